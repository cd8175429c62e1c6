// Many callers in one repository.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { expect, test, vi } from 'vitest';
import { api, inProcess, packageRoot, repository, scratch } from '../support/index.mjs';
import {
  branches,
  expectSound,
  hook,
  identity,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startItem,
  status,
} from './support.mjs';

/** Takes `count` items through their whole life, all at once. */
function lane(addon, { top, name, count, strategy }) {
  const live = async (_, number) => {
    const id = `${name}-${number}`;
    const item = new addon.IsolatedWorktree(top, `${top}/.goodvibes/.worktrees/${id}`, `ws/${id}`, 'main');
    await item.create();
    require('node:fs').writeFileSync(`${item.path}/${id}.txt`, id);
    await item.commit(`work on ${id}`, [`${id}.txt`]);
    const outcome = await (strategy ? item.land({ strategy }) : item.integrate());
    await item.remove();
    return outcome.status;
  };
  return Promise.all(Array.from({ length: count }, live));
}

async function inThread(work, input) {
  const source = `const { parentPort, workerData } = require('node:worker_threads');
    (${work})(require(${JSON.stringify(packageRoot)}), workerData).then((value) => parentPort.postMessage({ value }));`;
  const [outcome] = await once(new Worker(source, { eval: true, workerData: input }), 'message');
  return outcome;
}

function expectAllMerged(root, outcomes, count) {
  expect(outcomes.flatMap(({ value, error }) => value ?? error)).toEqual(Array(count).fill('merged'));
  expect([root.lines('ls-files', '*-*.txt').length, status(root), branches(root)]).toEqual([count, [], ['main']]);
  expectSound(root);
}

onDefaultRoute((route) => {
  test.each([
    ['processes', inProcess],
    ['worker threads', inThread],
  ])('four %s with five items each all merge', async (_, run) => {
    const root = repository();
    const outcomes = await Promise.all([...'abcd'].map((name) => run(lane, { top: root.dir, name, count: 5 })));
    expectAllMerged(root, outcomes, 20);
  });

  test('processes that each land in their own way all get through', async () => {
    const root = repository();
    const start = (strategy) => inProcess(lane, { top: root.dir, name: strategy ?? 'plain', count: 3, strategy });
    expectAllMerged(root, await Promise.all(['merge', 'squash', 'rebase', undefined].map(start)), 12);
  });

  test('landings on a base branch that is checked out nowhere lose none of each other', async () => {
    const root = repository();
    root.git('switch', '--quiet', '--detach');
    const start = (strategy) => inProcess(lane, { top: root.dir, name: strategy, count: 3, strategy });
    const outcomes = await Promise.all(['merge', 'squash', 'rebase'].map(start));
    root.git('switch', '--quiet', 'main');
    expectAllMerged(root, outcomes, 9);
  });

  test('200 calls at once get through with 256 file descriptors', async () => {
    const root = repository();
    const wrapper = ['sh', '-c', 'ulimit -n 256 && exec "$@"', 'sh'];
    // Through git, each item costs some thirty processes.
    const count = route && !process.env.LONG_TESTS ? 40 : 200;
    expectAllMerged(root, [await inProcess(lane, { top: root.dir, name: 'a', count }, { wrapper })], count);
  });

  test('of several processes that create one id, one wins', async () => {
    const root = repository();
    const create = (addon, top) => new addon.AgentWorktree(top).create('one').then(() => 'created');
    const outcomes = await Promise.all([1, 2, 3, 4].map(() => inProcess(create, root.dir)));
    expect(outcomes.map(({ value, error }) => value ?? error.code).toSorted()).toEqual([
      ...Array(3).fill('ERR_FOLDER_OCCUPIED'),
      'created',
    ]);
    expect(status(root.at('.goodvibes/.worktrees/agent-one'))).toEqual([]);
  });

  test("a worker thread's own environment applies", async () => {
    const root = repository().write({ 'b.txt': 'b\n' });
    await inThread((addon, top) => {
      process.env.GIT_AUTHOR_NAME = 'Thread';
      return new addon.AgentWorktree(top).commitWorkingTree('work');
    }, root.dir);
    expect(identity(root)[0]).toBe('Thread <test@example.com>');
  });
});

onBothRoutes(() => {
  test.each(['post-checkout', 'pre-commit'])("one worktree's %s hook holds up no other", async (name) => {
    const signals = scratch();
    const wait = `touch ${signals.path('waiting')}; until [ -e ${signals.path('go')} ] || [ ! -d ${signals.dir} ]; do sleep 0.02; done`;
    const root = hook(repository(), name, `case $PWD in */slow) ${wait};; esac`);
    const slow = planItem(api, root, 'slow');
    const held = slow.item.create().then(() => slow.tree.write({ 's.txt': 's\n' }) && slow.item.commit('slow work'));
    await vi.waitUntil(() => signals.has('waiting'), { timeout: 60_000 });

    const { item, tree } = await startItem(api, root, 'quick');
    tree.write({ 'q.txt': 'q\n' });
    await item.commit('quick work');
    expect([(await item.integrate()).status, await slow.item.currentHead()]).toEqual([
      'merged',
      root.git('rev-parse', 'main~'),
    ]);
    await item.remove();
    signals.write({ go: '' });
    expect((await held).hash).toBe(root.git('rev-parse', 'ws/slow'));
  });
});
