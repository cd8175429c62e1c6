// For the tests of stacked items, and of clones whose remote moves on.
import { spawnSync } from 'node:child_process';
import { api, repository } from '../support/index.mjs';
import { configure, planItem, text } from './support.mjs';
import { identify } from './work.mjs';

export const STRATEGIES = ['merge', 'squash', 'rebase'];
/** Each strategy, with a check and without. */
export const LANDINGS = STRATEGIES.flatMap((strategy) => [
  [strategy, { strategy }],
  [`verified ${strategy}`, { strategy, verify: () => {} }],
]);

export const project = () => repository({ 'a.txt': text() });

export async function opened(root, id, { base = 'main', ...setup } = {}) {
  const { tree } = planItem(api, root, id);
  const item = new api.IsolatedWorktree(root.dir, tree.dir, `ws/${id}`, base);
  await item.open(setup);
  return { item, tree };
}

/** `root` is a clone of `upstream`, where a teammate commits. */
export function cloned(prepare = () => {}) {
  const upstream = configure(project(), { 'user.name': 'Teammate', 'user.email': 'teammate@example.com' });
  prepare(upstream);
  upstream.git('clone', '--quiet', '.', '../clone');
  return { upstream, root: identify(upstream.at('../clone')) };
}

export function squashByHand(root, branch) {
  root.git('merge', '--quiet', '--squash', branch);
  return root.commit('Feature (#1)');
}

export const filesOf = (root, branch = 'main') =>
  root.lines('ls-tree', '-r', '--name-only', branch).filter((name) => name !== '.gitignore');
export const subjects = (root, range) => root.lines('log', '--topo-order', '--format=%s', range);
export const isAncestor = (root, one, other) =>
  spawnSync('git', ['merge-base', '--is-ancestor', one, other], { cwd: root.dir }).status === 0;

/** What each call that reads says of an item's own work. */
export async function ownWork(item) {
  return {
    ahead: (await item.status()).ahead,
    commits: (await item.commits()).map(({ message }) => message),
    diff: (await item.diff()).files,
    uncommitted: (await item.diff({ uncommitted: true })).files,
  };
}
