// A hook cannot tell a call in process from git's own command.
import { expect, test } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { configure, expectSound, hook, planItem, status, withEnvironment } from './support.mjs';

const HOOKS = 'pre-commit prepare-commit-msg commit-msg post-commit post-checkout pre-merge-commit post-merge';
// Each notes its name, arguments, folder, input and variables, what git tells it, and the message so far. The
// variables that it leaves out are those by which the route through git hands on its settings and the committer.
const SPY = `{
  echo "== $(basename "$0") $* in $(pwd -P) reading $(cat)"
  env | grep '^GIT' | grep -v '^GIT_CONFIG_PARAMETERS=\\|^GIT_COMMITTER_' | sort
  git rev-parse HEAD; git rev-parse -q --verify MERGE_HEAD; git diff --cached --name-status
  case "$0" in *-msg) cat "$1";; esac
} >>"$LOG" 2>&1`;

/** What the hooks see of an item's life on one route, and the history that it leaves. */
async function live(route, bodies, settings) {
  const home = scratch();
  const root = configure(repository(undefined, home.at('root')), settings);
  for (const name of HOOKS.split(' ')) hook(root, name, `${SPY}\n${bodies[name] ?? ''}`);
  const { item, tree } = planItem(api, root);
  const agents = new api.AgentWorktree(root.dir);
  const steps = [
    () => item.create(),
    () => (tree.write({ 'b.txt': 'b\n' }), item.commit('first')),
    () => item.integrate(),
    () => (tree.write({ 'c.txt': 'c\n' }), item.commit('second\n\n# kept', ['c.txt'])),
    () => (root.write({ 'd.txt': 'd\n' }), agents.commitWorkingTree('in the root')),
    () => item.integrate(),
  ];
  const outcomes = [];
  await withEnvironment({ AGENT_STATE_GIT: route, LOG: home.write({ log: '' }).path('log') }, async () => {
    for (const step of steps) outcomes.push(await step().catch(({ code }) => code));
  });
  expectSound(root);
  const history = root.git('log', '--all', '--format=%H %B', '--name-status');
  return { outcomes, history, status: status(root), log: home.read('log').replaceAll(home.dir, '').split('\n') };
}

test.each([
  ['do nothing', {}],
  ['edit the message', { 'prepare-commit-msg': 'echo "\n\nPrepared  " >>"$1"', 'commit-msg': 'echo Checked >>"$1"' }],
  ['stage a file', { 'pre-commit': 'git rev-parse HEAD >made.txt; git add made.txt' }],
  ['empty the message', { 'commit-msg': ': >"$1"' }],
  ['refuse a merge', { 'pre-merge-commit': 'exit 3' }],
  ["refuse a merge's message", { 'commit-msg': 'case "$1" in *MERGE_MSG) exit 1;; esac' }],
  ['fail afterwards', { 'post-commit': 'exit 1', 'post-merge': 'exit 1' }],
  ['do nothing, under merge.ff=false and commit.verbose', {}, { 'merge.ff': false, 'commit.verbose': true }],
])('hooks that %s see and do the same on both routes', async (_, bodies, settings = {}) => {
  const byGit = await live('cli', bodies, settings);
  expect(byGit.log.filter((line) => line.startsWith('==')).length).toBeGreaterThan(6);
  expect(await live('', bodies, settings)).toEqual(byGit);
});
