// What the tests of land share.
import { api, repository } from '../support/index.mjs';
import { startItem, text } from './support.mjs';

export const STRATEGIES = ['merge', 'squash', 'rebase'];

/** Each puts the base branch somewhere, and gives the working tree that then has it. */
export const PLACES = {
  'the root': (root) => root,
  'another worktree': (root) => {
    root.git('switch', '--quiet', '--create', 'human');
    root.git('worktree', 'add', '--quiet', '../holder', 'main');
    return root.at('../holder');
  },
  'no worktree': (root) => void root.git('switch', '--quiet', '--create', 'human'),
};

/** The item has two commits, and the base branch one. Both sides have edited shared.txt, at different lines. */
export async function readyToLand(place = 'the root') {
  const started = await startItem(api, repository({ 'shared.txt': text(), 'gone.txt': 'g\n', 'mine.txt': 'm\n' }));
  started.tree.commit('First', { 'shared.txt': text({ 1: 'item' }), 'd/one.txt': '1\n' });
  started.tree.remove('gone.txt').commit('Second', { 'd/one.txt': 'one\n', 'two.txt': '2\n' });
  started.root.commit('Root work', { 'shared.txt': text({ 10: 'root' }) });
  return { ...started, holder: PLACES[place](started.root) };
}

/** The files that landing such an item gives. */
export const LANDED = {
  '.gitignore': '.goodvibes/\n',
  'd/one.txt': 'one\n',
  'mine.txt': 'm\n',
  'shared.txt': text({ 1: 'item', 10: 'root' }),
  'two.txt': '2\n',
};

/** The subjects on the base branch afterwards, newest first, along the first parents. */
export const HISTORY = {
  merge: ["Merge branch 'ws/one'", 'Root work', 'seed'],
  squash: ['First', 'Root work', 'seed'],
  rebase: ['Second', 'First', 'Root work', 'seed'],
};

export const subjects = (root) => root.lines('log', '--first-parent', '--format=%s', 'main');
export const tipOf = (root, branch = 'main') => root.git('rev-parse', `refs/heads/${branch}`);
export const filesOn = (root, branch = 'main') =>
  Object.fromEntries(
    root
      .lines('ls-tree', '-r', '--name-only', branch)
      .map((name) => [name, `${root.git('show', `${branch}:${name}`)}\n`]),
  );
