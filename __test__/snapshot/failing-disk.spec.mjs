// A disk that fails, and files that change while they are stored.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { tree } from '../parity/support/snapshot.mjs';
import { needs } from '../support/applicable.mjs';
import { nearlyFullDisk, testWithMounts } from '../support/disks.mjs';
import { api, rejection } from '../support/index.mjs';
import { unpackWithTar } from './support/archives.mjs';
import { fleet } from './support/workers.mjs';

const commit = ({ store, id }) => store.commitSnapshot(id, { baseVersion: 1, turnKey: 't2' });
const hydrate = ({ store, id }) => store.hydrateSnapshot(id);
const dehydrate = ({ store, id }) => store.dehydrate(id);

/** Root can read and write anything, so there the call runs as nobody. */
function unprivileged(root) {
  needs('modes');
  if (process.getuid() !== 0) return {};
  execFileSync('chown', ['-R', '65534:65534', root.dir]);
  return { user: 65534 };
}

describe('a failing disk', () => {
  /** A write past this size fails as one on a full disk does, with an error of its own. */
  const nearlyFull = { wrapper: ['sh', '-c', 'trap "" XFSZ && ulimit -f 200 && exec "$@"', 'sh'] };

  test.each([commit, hydrate, dehydrate])('$name rejects when a write fails, and changes nothing', async (call) => {
    const { a, b, root } = fleet();
    const blob = { blob: randomBytes(500_000) };
    if (call !== dehydrate) await a.seed('t1', blob).commit(0, 't1');
    b.seed('local', blob);
    const before = tree(root);
    expect((await b.elsewhere(call, null, nearlyFull)).error).toMatchObject({ code: 'EFBIG' });
    expect(tree(root)).toEqual(before);
  });

  test.each([
    ['a read-only store', commit, 'store', 0o555],
    ['an unreadable meta file', commit, 'store/s1.meta.json', 0],
    ['an unreadable file', commit, 'worker-1/s1/files/note', 0],
    ['an unreadable large file', commit, 'worker-1/s1/large', 0],
    ['an unreadable folder', commit, 'worker-1/s1/files', 0],
    ['a read-only state folder', hydrate, 'worker-1', 0o555],
    ['an unreadable archive', hydrate, 'store/s1.v1.tar.br', 0],
    ['an unreadable store', ({ store, id }) => store.exists(id), 'store', 0],
  ])('%s is reported with its path, and nothing changes', async (_, call, name, mode) => {
    const { a, root } = fleet();
    await a.turn(0, 't1');
    a.seed('t2', { 'files/note': '', large: Buffer.alloc(100_000) });
    const [before, options] = [tree(root), unprivileged(root)];
    fs.chmodSync(root.path(name), mode);
    const { error } = await a.elsewhere(call, null, options);
    fs.chmodSync(root.path(name), 0o755);
    expect(error).toEqual({ code: 'EACCES', message: expect.stringContaining(root.path(name)) });
    expect(tree(root)).toEqual(before);
  });

  testWithMounts('a session can be deleted from a store whose disk is full', async () => {
    const { a, shelf } = fleet(undefined, 's1', { history: 2 });
    await a.seed('t1', { log: randomBytes(500_000) }).commit(0, 't1');
    const deleteIt = async ({ store, id }) => {
      await store.delete(id);
      return store.exists(id);
    };
    const wrapper = nearlyFullDisk(shelf, { ballast: 'ballast', freeKiB: 0 });
    expect(await a.elsewhere(deleteIt, null, { wrapper })).toEqual({ value: false });
  });

  test('read-only folders in a session are hydrated, replaced and removed', async () => {
    const { a, root } = fleet();
    fs.chmodSync(a.seed('t1', { 'cache/module/file': 'kept' }).session.path('cache/module'), 0o555);
    await a.commit(0, 't1');
    const options = unprivileged(root);
    expect((await a.elsewhere(hydrate, null, options)).value.version).toBe(1);
    expect(fs.statSync(a.session.path('cache/module')).mode & 0o777).toBe(0o555);
    expect([await a.elsewhere(dehydrate, null, options), a.state.list()]).toEqual([{}, []]);
  });

  test('a turn retries a failing store, and then rejects and is stored by its retry', async () => {
    const { a, shelf, root } = fleet();
    await a.run('t1');
    const unplug = () => void (fs.renameSync(shelf.dir, root.path('away')), root.write({ store: 'a file' }));
    const plugIn = () => fs.renameSync(root.remove('store').path('away'), shelf.dir);
    const blip = () => void (unplug(), setTimeout(plugIn, 100));
    expect((await a.run('t2', { meanwhile: blip })).version).toBe(2);
    expect((await rejection(a.run('t3', { meanwhile: unplug }))).code).toBe('ERR_STORE_UNAVAILABLE');
    plugIn();
    expect(await a.store.runTurn('s1', { turnKey: 't3' }, () => expect.unreachable())).toMatchObject({
      version: 3,
      result: 'warm at 2',
    });
  });
});

describe('a huge file', () => {
  test('in the place of a marker, a result or a meta file is not loaded', async () => {
    const { a, shelf } = fleet();
    await a.run('t1');
    for (const path of [
      a.session.path(api.PS_MARKER_FILE),
      a.session.path(api.PS_TURN_COMMIT_FILE),
      shelf.path('s1.meta.json'),
    ]) {
      fs.truncateSync(path, 2 ** 36);
    }
    expect([api.readSnapshotMarker(a.session.dir), api.readTurnCommitFile(a.session.dir)]).toEqual([null, null]);
    expect((await rejection(a.probe())).code).toBe('ERR_SNAPSHOT_DAMAGED');
  });

  test('is refused even where the limit is lifted', async () => {
    const worker = fleet().worker({ maxUnpackedBytes: Infinity }).seed('seed', { huge: '' });
    fs.truncateSync(worker.session.path('huge'), 2 ** 41);
    expect((await rejection(worker.commit(0, 't1'))).code).toBe('ERR_LIMIT_EXCEEDED');
  });
});

describe('a file that changes during a commit', () => {
  const SIZE = 3_000_000;

  /**
   * Another process runs `change(fs, file, count)` in a loop, with pauses that grow until a commit fits into one.
   * Gives the file as each commit that landed stored it.
   */
  async function commitWhile(change, content) {
    const { a, shelf, root } = fleet();
    a.seed('seed', { file: content, 'zz last': 'intact' });
    const loop = `({ fs, dir }) => {
      fs.writeFileSync(dir + '/../running', '');
      for (let count = 1; ; count += 1) {
        (${change})(fs, dir + '/file', count);
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, count % 40 ? 1 : 40 + count / 2);
      }
    }`;
    const { child, done } = a.start(loop);
    await expect.poll(() => a.state.has('running'), { timeout: 60_000 }).toBe(true);
    const stored = [];
    while (stored.length < 6) {
      const landed = await a.commit(stored.length, `t${stored.length}`).catch((error) => error);
      if (landed instanceof Error) {
        expect(landed).toMatchObject({ code: 'ERR_FILE_CHANGED', message: expect.stringContaining(a.session.dir) });
        continue;
      }
      const copy = unpackWithTar(fs.readFileSync(shelf.path(`s1.v${landed.version}.tar.br`)), root.at('out')).at('s1');
      expect(copy.read('zz last')).toBe('intact');
      stored.push(copy.read('file'));
    }
    child.kill('SIGKILL');
    expect([await done, shelf.list().length]).toEqual([{ signal: 'SIGKILL' }, 2]);
    return stored;
  }

  test.each([10, SIZE])('one of %i bytes that grows is stored up to some point', async (size) => {
    const append = (files, file) => files.appendFileSync(file, 'tick\n');
    for (const text of await commitWhile(append, 'x'.repeat(size))) {
      expect(text.slice(0, size) === 'x'.repeat(size) && /^(tick\n)*$/.test(text.slice(size))).toBe(true);
    }
  });

  test('dehydrate keeps a folder that was written to after it was read', async () => {
    const { a, b, shelf } = fleet();
    shelf.write({ 's1.cas.lock/owner': 'another worker' });
    const dehydrating = rejection(a.seed('early').store.dehydrate('s1'));
    const isStaged = () => fs.readdirSync(shelf.dir, { recursive: true }).some((name) => name.endsWith('meta'));
    await expect.poll(isStaged, { timeout: 8000 }).toBe(true);
    a.seed('late');
    shelf.remove('s1.cas.lock');
    expect([(await dehydrating).code, tree(a.session)]).toEqual(['ERR_FILE_CHANGED', { 'workspace.yaml': 'late' }]);
    await a.store.dehydrate('s1');
    expect([a.session.has(), await b.fetch()]).toEqual([false, { 'workspace.yaml': 'late' }]);
  });

  test('a folder that a hydrate replaces meanwhile is stored as the old or the new one', async () => {
    const { a, b } = fleet();
    const filled = (label) => Object.fromEntries(Array.from({ length: 200 }, (_, index) => [index, label]));
    for (const epoch of [1, 2]) await a.seed(`${epoch}`, filled(`${epoch}`)).commit(0, 't1', epoch);
    for (let round = 0; round < 12; round += 1) {
      const swapping = a.store.hydrateSnapshot('s1', 1 + (round % 2));
      await sleep(round * 3);
      const [landed] = await Promise.all([a.commit(0, 't1').catch((error) => error), swapping]);
      if (landed instanceof Error) expect(landed.code).toBe('ERR_FILE_CHANGED');
      else expect(new Set(Object.values(await b.fetch())).size).toBe(1);
      await a.store.delete('s1');
    }
  });

  test('one that shrinks is never padded', async () => {
    const shrink = (files, file, count) => files.truncateSync(file, 3_000_000 - count * 10);
    for (const text of await commitWhile(shrink, 'x'.repeat(SIZE))) expect(text.search(/[^x]/)).toBe(-1);
  });

  test('one that vanishes or is replaced is whole or absent', async () => {
    const replace = (files, file, count) => {
      if (count % 3 === 0) return files.rmSync(file);
      const next = file.replace(/s1.file$/, 'next');
      files.writeFileSync(next, `${count % 10}`.repeat(300_000 + (count % 10)));
      files.renameSync(next, file);
    };
    for (const text of await commitWhile(replace, '0'.repeat(300_000))) {
      expect(text === null || text === text[0].repeat(300_000 + Number(text[0]))).toBe(true);
    }
  });

  test('a database that is written in place is never a mix of two moments', async () => {
    // The start is written first, so at any one moment the end is equal to it, or one behind.
    const write = (files, file, count) => {
      const descriptor = files.openSync(file, 'r+');
      for (const position of [100, 2_900_000]) files.writeSync(descriptor, `${count}`.padStart(8, '0'), position);
      files.closeSync(descriptor);
    };
    for (const text of await commitWhile(write, 'SQLite format 3\0'.padEnd(SIZE, '0'))) {
      expect([0, 1]).toContain(Number(text.slice(100, 108)) - Number(text.slice(2_900_000, 2_900_008)));
    }
  });
});
