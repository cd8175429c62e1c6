// One look at the whole project: where each token is now.
import fs from 'node:fs';
import path from 'node:path';
import { api } from '../../../support/index.mjs';
import { LIBRARY } from '../project.mjs';
import { readFolder } from './folder.mjs';
import { idIn, list, namesIn, readHead, readHeadLog, readIndex, readRefs } from './git-folder.mjs';
import { read } from './objects.mjs';
import { tokensIn, tokensOf, union } from './tokens.mjs';

const UNFINISHED = ['rebase-merge', 'MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD'];
const NO_COMMIT = {
  id: null,
  parents: [],
  files: new Map(),
  tokens: new Set(),
  history: new Set(),
  ancestors: new Set(),
};

/** All the tokens below a folder. */
export function tokensBelow(project, folder, except) {
  const { files, stored } = readFolder(project, folder, except);
  return union(tokensOf(files), stored);
}

/** What git knows of a working tree. */
function lookAtGit({ objects, gitDir: commonDir }, gitDir, refs) {
  const names = new Set(gitDir ? namesIn(gitDir) : []);
  const commit = (id) => (id ? objects.commit(commonDir, id) : NO_COMMIT);
  const { branch = null, id } = gitDir ? readHead(gitDir, refs) : {};
  const entries = gitDir ? readIndex(gitDir, objects) : [];
  const index = new Map();
  for (const entry of entries) index.set(entry.file, (index.get(entry.file) ?? '') + objects.text(commonDir, entry));
  return {
    isWorktree: names.has('HEAD'),
    isCheckedOut: names.has('index'),
    branch,
    head: commit(id),
    merging: commit(names.has('MERGE_HEAD') && idIn(`${gitDir}/MERGE_HEAD`)),
    unfinished: UNFINISHED.find((name) => names.has(name)),
    index,
    conflicts: [...new Set(entries.filter(({ stage }) => stage > 0).map(({ file }) => file))],
  };
}

function linkedGitDir(dir) {
  const link = /^gitdir: (.+)/.exec(read(`${dir}/.git`, 'utf8') ?? '')?.[1];
  return link && path.resolve(dir, link);
}

/**
 * `libraryAt` is the submodule's commit, as a pointer to it reads. `library` is that too, if it has no work of its own.
 * A call may leave a commit that another branch pins, so the work in such a commit `mayLeave` the files.
 */
function lookAtLibrary({ objects }, dir, index, files) {
  const gitDir = linkedGitDir(dir);
  if (!gitDir) return {};
  const { id } = readHead(gitDir, readRefs(gitDir));
  const libraryAt = objects.pointerTo(id);
  const isLeftOver = objects.committedPointers.has(id) && libraryAt !== index.get(LIBRARY);
  return {
    libraryAt,
    library: fs.existsSync(`${dir}/patch.txt`) ? undefined : objects.pins.get(id),
    mayLeave: isLeftOver ? tokensIn(files.get(`${LIBRARY}/patch.txt`)) : [],
  };
}

function lookAtTree(project, { name, dir }, refs) {
  const gitDir = name === 'root' ? project.gitDir : linkedGitDir(dir);
  const git = lookAtGit(project, gitDir, refs);
  const exists = fs.existsSync(dir);
  const { files, nested, stored } = readFolder(project, dir, ['.git', '.goodvibes', '.codeep', 'node_modules']);
  const inSubmodule = gitDir && project.pins.size > 0 ? tokensBelow(project, `${gitDir}/modules`) : [];
  const library = nested.includes(LIBRARY) && lookAtLibrary(project, `${dir}/${LIBRARY}`, git.index, files);
  const checkpoints = exists && project.hasCheckpoints ? api.listCheckpoints(dir) : [];
  const onDisk = tokensOf(files);
  const staged = tokensOf(git.index);
  const saved = checkpoints.flatMap((checkpoint) => tokensIn(checkpoint.name));
  const tokens = union(onDisk, staged, stored, inSubmodule, saved);
  return { name, exists, ...git, files, nested, ...library, checkpoints, onDisk, staged, tokens };
}

/** For each item, the commits that only its own git folder may hold: a detached HEAD, and those left behind on one. */
function detachedCommits({ gitDir, places, leftBehind, objects }) {
  const commits = new Map();
  for (const entry of list(`${gitDir}/worktrees`)) {
    const own = `${gitDir}/worktrees/${entry.name}`;
    const folder = path.resolve(own, read(`${own}/gitdir`, 'utf8')?.trim() ?? '', '..');
    const name = Object.values(places).find(({ dir }) => dir === folder)?.name;
    const left = leftBehind.filter((it) => it.name === name && readHeadLog(own).includes(it.id));
    const ids = [readHead(own, new Map()).id, ...left.map(({ id }) => id)].filter((id) => id && /[^0]/.test(id));
    commits.set(
      name,
      ids.map((id) => objects.commit(gitDir, id)),
    );
  }
  return commits;
}

/**
 * Gives the `trees` by name, the `branches` with their commits, and the tokens that are `live` in a tree or a commit, or
 * `discarded`. A commit that only a reflog has does not count. With an `earlier` look, only the tree `changed` is read.
 */
export function look(project, earlier, changed) {
  const { gitDir, objects } = project;
  const refs = readRefs(gitDir);
  const trees = {};
  for (const place of Object.values(project.places)) {
    const isSame = earlier && place.name !== changed && changed !== 'root';
    trees[place.name] = isSame ? earlier.trees[place.name] : lookAtTree(project, place, refs);
  }
  const commit = (id) => objects.commit(gitDir, id);
  const under = (prefix) => [...refs].filter(([name]) => prefix.test(name));
  const histories = (ids) => [...new Set(ids)].filter(Boolean).map((id) => commit(id).history);
  const users = under(/^refs\/(heads|remotes|tags|stash)/).map(([, id]) => id);
  const detached = detachedCommits(project);
  const committed = union(
    ...histories([...users, trees.root.head.id, ...[...detached.values()].flat().map(({ id }) => id)]),
  );
  const live = union(committed, ...Object.values(trees).map((tree) => tree.tokens));
  const discarded =
    earlier?.discarded ??
    union(
      tokensBelow(project, `${gitDir}/discarded-work`),
      ...histories(under(/^refs\/discarded/).map(([, id]) => id)),
    );
  const branches = new Map(under(/^refs\/heads\//).map(([name, id]) => [name.slice('refs/heads/'.length), commit(id)]));
  return { trees, branches, detached, live, discarded, all: union(live, discarded) };
}
