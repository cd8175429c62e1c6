// What agents and the person in the root do with git. Nobody minds a command that fails.
import { LIBRARY, journalsIn } from '../project.mjs';

const COMMANDS = {
  MERGE_HEAD: 'merge',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
  'rebase-merge': 'rebase',
};

const commitAll = (git, ...options) => git('add', '--all') && git('commit', '--message', 'Work', ...options);
const within = (git, folder) => git.bind(null, '-C', folder);

export const GIT = {
  add: ({ git }, { file = '.', onlyIntends }) => git('add', onlyIntends ? '--intent-to-add' : '--all', '--', file),
  untrack: ({ git }, { file }) => git('rm', '--cached', '--', file),
  /** Only an agent is so careless as to commit on a detached HEAD. */
  gitCommit: ({ git, tree }) => (tree.branch || tree.name !== 'root') && commitAll(git),
  amend: ({ git, tree }) => tree.head.parents.length > 0 && commitAll(git, '--amend'),
  softReset: ({ git }, { to }) => git('reset', '--soft', to),
  hardReset: ({ git }) => git('reset', '--hard'),
  revert: ({ git, tree }) => tree.head.parents.length === 1 && git('revert', '--no-edit', 'HEAD'),
  stash: ({ git }, { untracked }) => git('stash', ...(untracked ? ['--include-untracked'] : [])),
  stashPop: ({ git }) => git('stash', 'pop'),
  clean: ({ git }) => git('clean', '-fdx'),
  gitMerge: ({ git }) => git('merge', '--no-edit', 'main'),
  gitRebase: ({ git }) => git('rebase', 'main'),
  cherryPick: ({ git }, { branch }) => git('cherry-pick', branch),
  giveUp: ({ git, tree }) => tree.unfinished && git(COMMANDS[tree.unfinished], '--abort'),
  carryOn: ({ git, tree }) => tree.unfinished && git('add', '--all') && git(COMMANDS[tree.unfinished], '--continue'),
  /** Pruning what a half-done merge needs takes a person to mend, which `kills.spec.mjs` tests. */
  gc: ({ git, project }) => git('gc', ...(journalsIn(project) > 0 ? [] : ['--prune=now'])),

  /** Without a branch, it detaches HEAD. A branch that does not exist is made. */
  switch({ git, tree, project, view }, { to }) {
    if (!to) return git('switch', '--detach');
    if (tree.name !== 'root' && !tree.branch && !tree.unfinished)
      project.leftBehind.push({ name: tree.name, id: tree.head.id });
    return git('switch', ...(view.branches.has(to) ? [] : ['--create']), to);
  },

  /** The person lands an item as a hosting service would. */
  squashByHand({ git, tree }, { branch }) {
    if (tree.branch !== 'main' || !git('diff', '--quiet', 'HEAD')) return;
    if (!(git('merge', '--squash', branch) && git('commit', '-m', 'Squashed by hand'))) git('reset', '--merge');
  },

  /** Makes a repository inside the tree. One whose name ends in `.git` is bare. */
  nest({ dir, git }, { folder, token, commits }) {
    if (dir.has(folder)) return;
    const work = folder.replace(/\.git$/, '.work');
    dir.write({ [`${work}/inner.txt`]: `${token}\n` });
    git('init', work);
    if (commits || work !== folder) commitAll(within(git, work));
    if (work !== folder && git('clone', '--bare', work, folder)) dir.remove(work);
  },

  editLibrary({ dir, git }, { token, commits }) {
    if (!dir.has(`${LIBRARY}/.git`)) return;
    dir.write({ [`${LIBRARY}/patch.txt`]: `${dir.read(`${LIBRARY}/patch.txt`) ?? ''}${token}\n` });
    if (commits) commitAll(within(git, LIBRARY));
  },

  updateLibrary: ({ git }) => git('submodule', 'update'),
  deleteFolder: ({ dir }) => dir.remove(),

  // The rest is how a careful person tidies up.
  quitRebase: ({ git }) => git('rebase', '--quit'),
  unnest: ({ dir, git }, { folder }) => (dir.remove(folder), git('rm', '--cached', '--force', folder)),

  nameStranded({ git, tree, view }) {
    for (const { id } of view.detached.get(tree.name)) git('branch', `rescued-${id}`, id);
  },

  resetLibrary({ dir, git }) {
    git('checkout', 'main', '--', '.gitmodules');
    git('reset', 'main', '--', LIBRARY);
    git('submodule', 'update', '--force');
    dir.remove(`${LIBRARY}/patch.txt`);
    // Merely staged, an earlier pointer may pass for a submodule that has stayed behind.
    git('commit', '--message', 'Back to a release', '--', LIBRARY);
  },
};
