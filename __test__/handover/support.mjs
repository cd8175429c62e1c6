// Two machines, each with a clone and a state folder of its own, that share an upstream and a store.
import fs from 'node:fs';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import { filesIn } from '../worktree/support.mjs';
import { identify } from '../worktree/work.mjs';

export const SAVED = '.agent-state-worktree';
const FILES = { 'a.txt': 'a\n', 'b.txt': 'b\n', 'src/c.txt': 'c\n', '.gitignore': '.goodvibes/\n*.log\ndeps/\n' };

/** All that a turn promises to take along. */
export function picture(tree) {
  const marker = (name) => tree.git('rev-parse', '--path-format=absolute', '--git-path', name);
  const status = tree.git('--no-optional-locks', 'status', '--porcelain=2', '--branch', '-uall', '--no-renames');
  const ignored = tree.git('ls-files', '-z', '--others', '--ignored', '--exclude-standard').split('\0');
  return {
    status,
    index: tree.git('ls-files', '--stage'),
    files: Object.fromEntries(Object.entries(filesIn(tree)).filter(([name]) => !ignored.includes(name))),
    isMerging: fs.existsSync(marker('MERGE_HEAD')),
  };
}

/** A turn in a process of its own, whose body commits one file and leaves another uncommitted. */
export async function turnElsewhere(addon, { shelf, state, root, folder, turnKey }) {
  const files = require('node:fs');
  const worktree = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
  const store = new addon.FilesystemSessionStore(shelf, state, { requiredFiles: [] });
  const turn = { turnKey, worktree, signal: new AbortController().signal };
  const outcome = await store.runTurn('s1', turn, ({ sessionDir }) => {
    files.appendFileSync(`${sessionDir}/log`, `${turnKey};`);
    files.appendFileSync(`${folder}/b.txt`, `${turnKey};`);
    require('node:child_process').execFileSync('git', ['commit', '-qm', turnKey, 'b.txt'], { cwd: folder });
    files.appendFileSync(`${folder}/notes.txt`, `${turnKey};`);
  });
  return outcome.status;
}

export function machines({ files, options, origin = repository({ ...FILES, ...files }) } = {}) {
  const home = scratch();
  const shelf = home.at('store');
  let turns = 0;

  function machine(name, ...cloneOptions) {
    home.git('clone', '--quiet', ...cloneOptions, `file://${origin.dir}`, name);
    const [root, state] = [identify(home.at(name)), home.at(`${name}-state`)];
    const tree = root.at('.goodvibes/.worktrees/one');
    const item = new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', 'main');
    const store = new api.FilesystemSessionStore(shelf.dir, state.dir, { requiredFiles: [], ...options });
    /** Gives the outcome, whose result is the body's or else the picture that the body leaves. */
    const run = (body, turnKey = `turn ${(turns += 1)}`, id = 's1') =>
      store.runTurn(id, { turnKey, worktree: item }, async (context) => (await body?.(tree, context)) ?? picture(tree));
    const places = { shelf: shelf.dir, state: state.dir, root: root.dir, folder: tree.dir };
    return {
      root,
      tree,
      item,
      store,
      run,
      places,
      session: state.at('s1'),
      /** Runs a turn, and gives the picture that its body leaves. */
      work: async (body) => (await run(async (...args) => void (await body?.(...args)))).result,
      elsewhere: (turnKey, faults) => inProcess(turnElsewhere, { ...places, turnKey }, faults),
      discarded: () => api.listDiscarded(root.dir),
    };
  }
  return { origin, home, shelf, machine, east: machine('east'), west: machine('west') };
}

/** Leaves one of each kind of work. */
export function everyKind(tree) {
  tree.commit('first', { 'one.txt': '1\n' }).commit('second', { 'src/two.txt': '2\n' });
  tree.write({ 'a.txt': 'staged\n', 'added.txt': 'added\n' }).git('add', 'a.txt', 'added.txt');
  tree.write({ 'a.txt': 'edited since\r\n', 'new/é two.bin': Buffer.from([0, 255, 13, 10]), empty: '' });
  tree.write({ 'run.sh': '#!/bin/sh\n' }, 0o755).write({ 'intended.txt': 'i\n' }).git('add', '-N', 'intended.txt');
  tree.remove('src/c.txt').write({ 'src/c.txt/inner': 'a folder now\n' }).git('rm', '--quiet', '--cached', 'one.txt');
  fs.symlinkSync('../outside', tree.path('link'));
}

export const packsOf = ({ session }) => session.list(SAVED).filter((name) => name.endsWith('.pack'));
export const manifestOf = ({ session }) => JSON.parse(session.read(`${SAVED}/manifest.json`));
