// Workers that are killed, on a filesystem store.
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { describe, expect, test } from 'vitest';
import { staysPending, tree } from '../parity/support/snapshot.mjs';
import { packageRoot, random, seeds } from '../support/index.mjs';
import { LONG_TRANSCRIPT, fleet } from './support/workers.mjs';

const KILLED = { signal: 'SIGKILL' };
const commitSecond = ({ store, id }) => store.commitSnapshot(id, { baseVersion: 1, turnKey: 't2' });

// A lock that was not recognised as dead would make these commits reject, since they give up after 10 seconds.
describe('a commit that is killed', () => {
  test.each([
    ['commit-packing', 1],
    ['commit-staged', 1],
    ['commit-locked', 1],
    ['commit-archive-placed', 1],
    ['commit-meta-placed', 2],
    ['commit-previous-removed', 2],
  ])('at %s leaves version %i, and the next worker carries on and tidies up', async (killAt, version) => {
    const { a, b, shelf } = fleet();
    await a.turn(0, 't1');
    expect(await a.seed('t2').elsewhere(commitSecond, null, { killAt })).toEqual(KILLED);
    expect([(await b.probe()).version, await b.fetch()]).toEqual([version, { 'workspace.yaml': `t${version}` }]);
    await b.turn(version, 'next');
    expect(shelf.list()).toEqual(['s1.meta.json', `s1.v${version + 1}.tar.br`]);
  });

  test('after its commit point is tidied up by a retry that has nothing to write', async () => {
    const { a, shelf } = fleet();
    await a.turn(0, 't1');
    expect(await a.elsewhere(commitSecond, null, { killAt: 'commit-meta-placed' })).toEqual(KILLED);
    expect((await a.commit(1, 't2')).alreadyCommitted).toBe(true);
    expect(shelf.list()).toEqual(['s1.meta.json', 's1.v2.tar.br']);
  });

  test('as it replaces a snapshot without a version leaves nothing of that one', async () => {
    const { a, shelf } = fleet();
    await a.seed().store.checkpoint('s1');
    const first = ({ store, id }) => store.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' });
    expect(await a.elsewhere(first, null, { killAt: 'commit-meta-placed' })).toEqual(KILLED);
    await a.turn(1, 't2');
    expect(shelf.list()).toEqual(['s1.meta.json', 's1.v2.tar.br']);
  });
});

test.each([
  ['hydrate-unpacking:2', 'old'],
  ['hydrate-unpacked', 'old'],
  ['hydrate-swapped', 'new'],
])('a hydrate that is killed at %s leaves the whole %s folder', async (killAt, which) => {
  const { a, b } = fleet();
  await a.seed('new', { 'only/new': '' }).commit(0, 't1');
  const folders = { new: tree(a.session), old: tree(b.seed('old', { 'only/old': '' }).session) };
  expect(await b.elsewhere(({ store, id }) => store.hydrateSnapshot(id), null, { killAt })).toEqual(KILLED);
  expect(tree(b.session)).toEqual(folders[which]);
  await b.fetch();
  expect(b.state.list()).toEqual(['s1']);
});

test.each([
  ['commit-locked', 'first', true],
  ['commit-archive-placed', 'second', true],
  ['dehydrate-stored', 'second', true],
  ['dehydrate-moved', 'second', false],
])('a dehydrate that is killed at %s has stored the %s folder', async (killAt, stored, isKept) => {
  const { a, b } = fleet();
  await a.seed('first').store.checkpoint('s1');
  expect(await a.seed('second').elsewhere(({ store, id }) => store.dehydrate(id), null, { killAt })).toEqual(KILLED);
  expect([await b.fetch(), tree(a.session)]).toEqual([
    { 'workspace.yaml': stored },
    isKept ? { 'workspace.yaml': 'second' } : null,
  ]);
});

test('a delete that is killed can be repeated', async () => {
  const { a, shelf } = fleet();
  await a.turn(0, 't1');
  const killAt = 'delete-archives-removed';
  expect(await a.elsewhere(({ store, id }) => store.delete(id), null, { killAt })).toEqual(KILLED);
  expect(await a.store.exists('s1')).toBe(false);
  await a.store.delete('s1');
  expect(shelf.list()).toEqual([]);
});

test.each(seeds(2))('killed at random, no acknowledged turn is lost or doubled (seed %i)', async (seed) => {
  const [{ a, b, worker, root, shelf }, { below }] = [fleet(), random(seed)];
  const acknowledged = root.write({ acknowledged: '' }).path('acknowledged');
  await a.seed('session', { log: '', 'events.jsonl': LONG_TRANSCRIPT }).commit(0, 'start');
  const endless = async ({ store, id, dir, fs }, file) => {
    for (;;) {
      const { status, version } = await store.runTurn(id, { turnKey: `${Math.random()}` }, ({ baseVersion }) => {
        fs.appendFileSync(`${dir}/log`, `${baseVersion + 1};`);
      });
      if (status === 'committed') fs.appendFileSync(file, `${version}\n`);
    }
  };
  const reader = worker();
  for (let round = 0; round < 6; round += 1) {
    const before = fs.statSync(acknowledged).size;
    const running = [a, b].map((it) => it.start(endless, acknowledged));
    await expect.poll(() => fs.statSync(acknowledged).size, { timeout: 60_000, interval: 5 }).toBeGreaterThan(before);
    for (const { child, done } of running) {
      await sleep(below(60));
      child.kill('SIGKILL');
      expect(await done).toEqual(KILLED);
    }
    const versions = root.read('acknowledged').trim().split('\n').map(Number);
    const { version } = await reader.store.hydrateSnapshot('s1');
    expect(new Set(versions).size).toBe(versions.length);
    expect(version).toBeGreaterThanOrEqual(Math.max(...versions));
    expect(reader.session.read('log')).toBe(
      Array.from({ length: version - 1 }, (_, index) => `${index + 2};`).join(''),
    );
  }
  for (const it of [a, b]) await it.run(it.state.dir);
  // A turn that was overtaken, or killed after its body, is set aside. Nothing else may stay.
  const others = ({ state }) => state.list().filter((name) => !name.startsWith('s1.set-aside-'));
  expect([shelf.list().length, others(a), others(b)]).toEqual([2, ['s1'], ['s1']]);
});

test('a worker thread that is terminated in a turn does not keep the folder locked', async () => {
  const { a } = fleet();
  await a.run('t1');
  const source = `const { parentPort, workerData: [root, className, ...args] } = require('node:worker_threads');
    new (require(root)[className])(...args).runTurn('s1', { turnKey: 'stuck' }, () => new Promise((resolve) => {
      parentPort.once('message', resolve).postMessage('in the turn');
    }));`;
  const thread = new Worker(source, { eval: true, workerData: [packageRoot, ...a.recipe] });
  await once(thread, 'message');
  const next = a.run('t2');
  expect(await staysPending(next)).toBe(true);
  await thread.terminate();
  expect(await next).toMatchObject({ status: 'committed', result: 'hydrated at 1' });
});
