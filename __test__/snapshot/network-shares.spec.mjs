// A filesystem store on a network share, whose file locks may stay on one machine and whose renames may be seen half done.
import fs from 'node:fs';
import os from 'node:os';
import { expect, test } from 'vitest';
import { staysPending } from '../parity/support/snapshot.mjs';
import { rejection } from '../support/index.mjs';
import { fleet } from './support/workers.mjs';

const age = (path, seconds) => fs.utimesSync(path, 0, Date.now() / 1000 - seconds);

test('a chain whose meta file is missing is not absent, and is not overwritten', async () => {
  const { a, b, shelf } = fleet();
  await a.turn(2, 't3');
  shelf.remove('s1.meta.json');
  for (const call of [() => b.probe(), () => b.fetch(), () => b.turn(0, 'stale'), () => b.run('fresh')]) {
    const { code, message } = await rejection(call());
    expect(`${code} ${message}`).toMatch(/^ERR_SNAPSHOT_DAMAGED .* is missing beside s1.v3.tar.br/);
  }
  expect(shelf.list()).toEqual(['s1.v3.tar.br']);
  await a.store.delete('s1');
  expect(await a.store.exists('s1')).toBe(false);
});

test.each([0, 1])("a reader waits for a meta file on base %i that the lock's holder is replacing", async (base) => {
  const { a, shelf } = fleet();
  await a.turn(base, 'turn');
  const meta = shelf.read('s1.meta.json');
  shelf.write({ 's1.cas.lock/owner': 'another worker' }).remove('s1.meta.json');
  const probing = a.probe();
  expect(await staysPending(probing)).toBe(true);
  shelf.write({ 's1.meta.json': meta }).remove('s1.cas.lock');
  expect((await probing).version).toBe(base + 1);
});

test.each([0, 7])('a first commit on base %i that is killed half-way leaves the chain absent', async (baseVersion) => {
  const { a, shelf } = fleet();
  const commit = ({ store, id }, base) => store.commitSnapshot(id, { baseVersion: base, turnKey: 't' });
  expect(await a.seed().elsewhere(commit, baseVersion, { killAt: 'commit-archive-placed' })).toEqual({
    signal: 'SIGKILL',
  });
  expect(await a.store.exists('s1')).toBe(false);
  await a.commit(baseVersion, 't');
  expect(shelf.list()).toEqual(['s1.meta.json', `s1.v${baseVersion + 1}.tar.br`]);
});

test.each(['agent-state:another-host:1234', `agent-state@00000000:${os.hostname()}:1234`])(
  'the lock of another machine, %s, is respected until it is a minute old',
  async (token) => {
    const { a, shelf } = fleet();
    age(shelf.write({ 's1.cas.lock/owner': token }).path('s1.cas.lock'), 40);
    const commit = a.turn(0, 't1');
    expect([await staysPending(commit), shelf.read('s1.cas.lock/owner')]).toEqual([true, token]);
    age(shelf.path('s1.cas.lock'), 70);
    expect((await commit).version).toBe(1);
  },
);

test('the lock of a dead worker of the first release on this machine is taken over at once', async () => {
  const { a, shelf } = fleet();
  shelf.write({ 's1.cas.lock/owner': `agent-state:${os.hostname()}:1234` });
  expect((await a.turn(0, 't1')).version).toBe(1);
});

test('what another machine has staged is left alone for an hour, although its lock looks free', async () => {
  const { a, shelf } = fleet();
  const claim = '.agent-state-staging/on-00000000-scratch-1';
  shelf.write({ [`${claim}.lock`]: '', [`${claim}.tmp/archive`]: 'half written' });
  await a.turn(0, 't1');
  expect(shelf.read(`${claim}.tmp/archive`)).toBe('half written');
  for (const suffix of ['.lock', '.tmp', '.tmp/archive']) age(shelf.path(`${claim}${suffix}`), 4000);
  await a.turn(1, 't2');
  expect(shelf.list()).toEqual(['s1.meta.json', 's1.v2.tar.br']);
});
