// land with verify, which makes it a merge queue.
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { describe, expect, test, vi } from 'vitest';
import { api, inProcess, packageRoot, rejection, repository, scratch, startProcess } from '../support/index.mjs';
import { HISTORY, LANDED, STRATEGIES, filesOn, readyToLand, subjects, tipOf } from './land.mjs';
import {
  expectRefusal,
  expectSound,
  filesIn,
  onBothRoutes,
  onDefaultRoute,
  request,
  startItem,
  status,
  watching,
} from './support.mjs';

/** Lands three items at once. Each check notes when it starts and ends, and how much it sees. */
function lane(addon, { top, name, log }) {
  const files = require('node:fs');
  const land = async (strategy) => {
    const id = `${name}-${strategy}`;
    const item = new addon.IsolatedWorktree(top, `${top}/.goodvibes/.worktrees/${id}`, `ws/${id}`, 'main');
    await item.open();
    files.writeFileSync(`${item.path}/${id}.work`, id);
    await item.commit(id);
    const verify = async ({ path }) => {
      files.appendFileSync(log, `sees ${files.readdirSync(path).filter((file) => file.endsWith('.work')).length}\n`);
      await new Promise((resolve) => setTimeout(resolve, 20));
      files.appendFileSync(log, 'passes\n');
    };
    return (await item.land({ strategy, verify })).status;
  };
  return Promise.all(['merge', 'squash', 'rebase'].map(land));
}

/** Starts a process whose check never ends, and waits until that runs. */
async function verifyingForEver(planned, strategy) {
  const signals = scratch();
  const work = (addon, { root, folder, args: [options, file] }) => {
    const verify = () => new Promise(() => setInterval(() => require('node:fs').writeFileSync(file, ''), 10));
    return new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').land({ ...options, verify });
  };
  const started = startProcess(work, request(planned, 'land', { strategy }, signals.path('runs')));
  await vi.waitUntil(() => signals.has('runs'), { timeout: 60_000 });
  return started;
}

/**
 * Lands the item `first` with a check, and asks to land those in `later` once the file `go` exists in `signals`.
 * Each check adds its item's name to the file `order` there.
 */
async function landInTurn(addon, { top, signals, first, later }) {
  const fs = require('node:fs');
  const { setTimeout: pause } = require('node:timers/promises');
  const land = (id, meanwhile) => {
    const item = new addon.IsolatedWorktree(top, `${top}/.goodvibes/.worktrees/ws/${id}`, `ws/${id}`, 'main');
    const verify = () => {
      fs.appendFileSync(`${signals}/order`, `${id}\n`);
      return meanwhile?.();
    };
    return item.land({ strategy: 'squash', verify });
  };
  let others;
  await land(first, async () => {
    while (!fs.existsSync(`${signals}/go`)) await pause(10);
    others = Promise.all(later.map((id) => land(id)));
    // This gives them the chance to jump the queue.
    await pause(100);
  });
  await others;
}

onDefaultRoute(() => {
  describe.each(STRATEGIES)('%s', (strategy) => {
    test.each(['the root', 'no worktree'])('verify sees just what lands, with the base in %s', async (place) => {
      const { item, root, tree } = await readyToLand(place);
      const before = tipOf(root);
      const verify = vi.fn(async ({ path, signal }) => {
        expect([path, signal.aborted, tipOf(root), filesIn(tree)]).toEqual([tree.dir, false, before, LANDED]);
        expect(await item.isClean()).toBe(true);
        tree.write({ 'report.txt': 'passed\n' });
      });
      expect(await item.land({ strategy, verify })).toEqual({ status: 'merged', hash: tipOf(root) });
      expect([verify.mock.calls.length, filesOn(root), subjects(root)]).toEqual([1, LANDED, HISTORY[strategy]]);
      expect([tipOf(root, 'ws/one'), status(tree), status(root)]).toEqual([tipOf(root), ['?? report.txt'], []]);
      expectSound(root);
    });

    test('what verify throws is the rejection, and all is as it was', async () => {
      const { item, root, tree } = await readyToLand();
      const thrown = { failures: 3 };
      const verify = () => Promise.reject(thrown);
      const outcome = await watching([root, tree], async () => ({
        error: await rejection(item.land({ strategy, verify })),
      }));
      expect([outcome.error === thrown, outcome.unchanged]).toEqual([true, true]);
      expectSound(root);
    });

    test('verify runs again when the base moves meanwhile', async () => {
      const { item, root, tree } = await readyToLand();
      const seen = [];
      const verify = () => seen.push(filesIn(tree)) > 1 || root.commit('Meanwhile', { 'late.txt': 'l\n' });
      await item.land({ strategy, verify });
      expect(seen).toEqual([LANDED, { ...LANDED, 'late.txt': 'l\n' }]);
      expect([filesIn(root), subjects(root)]).toEqual([seen[1], HISTORY[strategy].toSpliced(-2, 0, 'Meanwhile')]);
    });
  });

  test('a base that keeps moving ends the landing after four runs', async () => {
    const { item, root, tree } = await readyToLand();
    const before = [tipOf(root, 'ws/one'), filesIn(tree)];
    const verify = vi.fn(() => root.commit('Again', { 'late.txt': tipOf(root) }));
    expect((await rejection(item.land({ verify }))).code).toBe('ERR_FILE_CHANGED');
    expect([verify.mock.calls.length, tipOf(root, 'ws/one'), filesIn(tree)]).toEqual([4, ...before]);
  });

  test('a conflict needs no check, also one that arrives during a check', async () => {
    const { item, root } = await readyToLand();
    const before = tipOf(root, 'ws/one');
    const verify = vi.fn(() => root.commit('Clash', { 'two.txt': 'root\n' }));
    for (const strategy of STRATEGIES)
      expect(await item.land({ strategy, verify })).toEqual({ status: 'conflict', files: ['two.txt'] });
    expect([verify.mock.calls.length, tipOf(root, 'ws/one')]).toEqual([1, before]);
  });

  test.each([
    ['edits a tracked file', (tree) => tree.write({ 'two.txt': 'formatted\n' })],
    ['edits a file that the base has changed', (tree) => tree.write({ 'two.txt': 'formatted\n', 'shared.txt': '' })],
    ['commits', (tree) => tree.commit('Format', { 'two.txt': 'formatted\n' })],
  ])('a check that %s lands nothing, and its work stays', async (_, change) => {
    const { item, root, tree } = await readyToLand();
    const before = tipOf(root);
    const { code } = await rejection(item.land({ strategy: 'squash', verify: () => change(tree) }));
    expect([code, tipOf(root), tree.read('two.txt')]).toEqual(['ERR_FILE_CHANGED', before, 'formatted\n']);
    expectSound(root);
  });

  test('verify needs a worktree, and a clean one', async () => {
    const { item, root, tree } = await readyToLand();
    const verify = vi.fn();
    tree.write({ 'forgotten.txt': 'f\n' });
    const refusal = await expectRefusal('ERR_UNCOMMITTED_WORK', [root, tree], () => item.land({ verify }));
    await item.evict();
    await expectRefusal('ERR_NOT_A_WORKTREE', [root], () => item.land({ verify }));
    expect([refusal.paths, verify.mock.calls]).toEqual([['forgotten.txt'], []]);
  });

  test('an abort reaches verify, and does not wait for it', async () => {
    const { item, root, tree } = await readyToLand();
    const controller = new AbortController();
    const verify = vi.fn(() => new Promise(() => controller.abort('enough')));
    const refusal = await expectRefusal('ABORT_ERR', [root, tree], () =>
      item.land({ verify, signal: controller.signal }),
    );
    expect([refusal.cause, verify.mock.calls[0][0].signal.aborted]).toEqual(['enough', true]);
    expectSound(root);
  });

  test('verified landings take turns across processes, and each sees all before it', async () => {
    const [root, notes] = [repository(), scratch()];
    const lanes = [...'abc'].map((name) => inProcess(lane, { top: root.dir, name, log: notes.path('log') }));
    expect((await Promise.all(lanes)).flatMap(({ value, error }) => value ?? error)).toEqual(Array(9).fill('merged'));
    expect(notes.read('log')).toBe(Array.from({ length: 9 }, (_, at) => `sees ${at + 1}\npasses\n`).join(''));
    expect([root.lines('ls-files', '*.work').length, status(root)]).toEqual([9, []]);
    expectSound(root);
  });
});

onBothRoutes(() => {
  describe.each(STRATEGIES)('%s', (strategy) => {
    test('a process that dies in verify frees the queue, and loses nothing', async () => {
      const planned = await readyToLand();
      const { child } = await verifyingForEver(planned, strategy);
      const other = await startItem(api, planned.root, 'other');
      other.tree.commit('Other', { 'other.txt': 'o\n' });
      const verify = vi.fn();
      const waiting = other.item.land({ strategy: 'squash', verify });
      await sleep(200);
      expect(verify).not.toHaveBeenCalled();
      child.kill('SIGKILL');
      await waiting;
      await planned.item.land({ strategy, verify });
      expect(filesIn(planned.root)).toEqual({ ...LANDED, 'other.txt': 'o\n' });
      expect(subjects(planned.root)).toEqual(HISTORY[strategy].toSpliced(-2, 0, 'Other'));
      expectSound(planned.root);
    });
  });

  test('a landing that waits for its turn can be aborted, and holds up no plain one', async () => {
    const planned = await readyToLand();
    await verifyingForEver(planned, 'squash');
    const { item, tree } = await startItem(api, planned.root, 'other');
    tree.commit('Other', { 'other.txt': 'o\n' });
    const controller = new AbortController();
    const waiting = [1, 2].map(() => rejection(item.land({ verify() {}, signal: controller.signal })));
    expect((await item.land()).status).toBe('merged');
    controller.abort();
    expect((await Promise.all(waiting)).map(({ code }) => code)).toEqual(['ABORT_ERR', 'ABORT_ERR']);
  });

  // Without a fair queue, the waiting process may still win by chance.
  test.each([1, 2, 3])('a landing is not overtaken by those that another process asks for later (%i)', async () => {
    const [root, signals] = [repository(), scratch()];
    const later = ['c', 'd', 'e', 'f'];
    for (const id of ['a', 'b', ...later]) (await startItem(api, root, id)).tree.commit(id, { [id]: id });
    const places = { top: root.dir, signals: signals.dir };

    const busy = inProcess(landInTurn, { ...places, first: 'a', later });
    await vi.waitUntil(() => signals.has('order'), { timeout: 60_000 });
    const logged = { env: { AGENT_STATE_LOG: '1' }, wrapper: ['sh', '-c', 'exec "$@" 2>"$0"', signals.path('log')] };
    const waiting = inProcess(landInTurn, { ...places, first: 'b', later: [] }, logged);
    await vi.waitUntil(() => signals.read('log')?.includes('waiting for'), { timeout: 60_000 });
    signals.write({ go: '' });

    expect(await Promise.all([busy, waiting])).toEqual([{}, {}]);
    const [first, second, ...rest] = signals.read('order').trim().split('\n');
    expect([first, second, rest.toSorted()]).toEqual(['a', 'b', later]);
  });
});

test('processes that die while they verify or wait leave no file once another call has written', async () => {
  const planned = await readyToLand();
  const ours = () =>
    fs.readdirSync(planned.root.path('.git'), { recursive: true }).filter((name) => name.startsWith('agent-state-'));
  const verifying = await verifyingForEver(planned, 'squash');
  const land = (addon, { root, folder }) =>
    new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').land({ verify() {} });
  const waiting = startProcess(land, request(planned, 'land'));
  await vi.waitUntil(() => ours().some((name) => /\.queue.2\./.test(name)), { timeout: 60_000 });
  for (const { child, done } of [waiting, verifying]) {
    child.kill('SIGKILL');
    await done;
  }
  planned.tree.write({ 'more.txt': 'm\n' });
  await planned.item.commit('More');
  expect(ours()).toEqual([]);
});

test('a worker thread that is terminated in verify frees the queue', async () => {
  const { item, root, tree } = await readyToLand();
  const source = `const { parentPort, workerData: [api, ...names] } = require('node:worker_threads');
    const verify = () => new Promise(() => setInterval(() => parentPort.postMessage('runs'), 10));
    new (require(api).IsolatedWorktree)(...names, 'ws/one', 'main').land({ strategy: 'squash', verify });`;
  const worker = new Worker(source, { eval: true, workerData: [packageRoot, root.dir, tree.dir] });
  await once(worker, 'message');
  await worker.terminate();
  await item.land({ strategy: 'squash', verify() {} });
  expect([filesIn(root), subjects(root)]).toEqual([LANDED, HISTORY.squash]);
});
