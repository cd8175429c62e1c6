// The lock and the staging files of a filesystem store, beside live workers of both kinds.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { staysPending } from '../parity/support/snapshot.mjs';
import { api, inProcess, rejection, scratch } from '../support/index.mjs';
import { fleet } from './support/workers.mjs';

const age = (path, seconds) => fs.utimesSync(path, 0, Date.now() / 1000 - seconds);

test("an old worker's lock is respected, also before it has a token, and waiting for it has an end", async () => {
  const { a, shelf } = fleet();
  fs.mkdirSync(shelf.path('s1.cas.lock'));
  age(shelf.path('s1.cas.lock'), 30);
  const { code, message } = await rejection(a.turn(0, 't1'));
  expect([code, message, shelf.list()]).toEqual([
    'ERR_LOCKED',
    expect.stringContaining('s1.cas.lock'),
    ['s1.cas.lock'],
  ]);
  age(shelf.path('s1.cas.lock'), 70);
  expect((await a.turn(0, 't1')).version).toBe(1);
});

test("a live writer's staged archive is never collected", async () => {
  const { a, b, shelf } = fleet();
  shelf.write({ 's1.cas.lock/owner': 'old worker', 's2.staging-1-2-x.tar': 'an old worker is writing this' });
  const waiting = a
    .seed('t1')
    .elsewhere(({ store, id }) => store.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' }));
  const staged = () => fs.readdirSync(shelf.dir, { recursive: true }).some((name) => name.endsWith('archive'));
  await expect.poll(staged, { timeout: 60_000 }).toBe(true);
  b.state.at('s2').write({ 'workspace.yaml': '' });
  await b.store.commitSnapshot('s2', { baseVersion: 0, turnKey: 't1' });
  await b.store.delete('s2');
  expect(await staysPending(waiting)).toBe(true);
  shelf.remove('s1.cas.lock');
  expect([(await waiting).value.version, shelf.has('s2.staging-1-2-x.tar')]).toEqual([1, true]);
});

test("deleting a session removes an old worker's leftovers once they are an hour old", async () => {
  const { a, shelf } = fleet();
  const names = ['s1.staging-1-2-x.tar', 's1.e2.meta.json.tmp-1-2', 's10.staging-1-2-x.tar'];
  for (const name of names) age(shelf.write({ [name]: '' }).path(name), 4000);
  await a.store.deleteAllEpochs('s1');
  expect(shelf.list()).toEqual(['s10.staging-1-2-x.tar']);
});

/** Commits as the TypeScript store does, under its lock, until the chain has `last` versions. */
async function oldWorker(_, { store, state, last }) {
  const [files, zlib, { createHash }] = ['node:fs', 'node:zlib', 'node:crypto'].map(require);
  const archive = zlib.brotliCompressSync(require('node:child_process').execFileSync('tar', ['-c', '-C', state, 's1']));
  const [lock, won] = [`${store}/s1.cas.lock`, []];
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    try {
      files.mkdirSync(lock);
    } catch {
      continue;
    }
    files.writeFileSync(`${lock}/owner`, 'old');
    const meta = JSON.parse(files.readFileSync(`${store}/s1.meta.json`));
    const [version, contentHash] = [meta.version + 1, createHash('sha256').update(archive).digest('hex')];
    await new Promise((resolve) => setTimeout(resolve, 3));
    if (version <= last) {
      const tarFile = `s1.v${version}.tar.br`;
      files.writeFileSync(`${store}/${tarFile}`, archive);
      files.writeFileSync(`${store}/old.tmp`, JSON.stringify({ version, turnKey: 'old', contentHash, tarFile }));
      files.renameSync(`${store}/old.tmp`, `${store}/s1.meta.json`);
      files.unlinkSync(`${store}/${meta.tarFile}`);
      won.push(version);
    }
    if (files.readFileSync(`${lock}/owner`, 'utf8') !== 'old') throw new Error('The lock was stolen');
    files.rmSync(lock, { recursive: true });
    if (version >= last) return won;
  }
}

test('racing an old worker, each version has one winner, and a reader never finds the chain absent', async () => {
  const { a, b, shelf } = fleet();
  await a.turn(0, 't1');
  const old = inProcess(oldWorker, { store: shelf.dir, state: b.seed('old').state.dir, last: 80 });
  await expect.poll(async () => (await a.probe()).version, { timeout: 60_000, interval: 1 }).toBeGreaterThan(1);
  const won = [];
  for (let version; (version = (await a.store.hydrateSnapshot('s1')).version) < 80;) {
    await a.commit(version, `ours-${version}`).then(
      (landed) => won.push(landed.version),
      (error) => expect(error.code).toBe('ERR_SNAPSHOT_CONFLICT'),
    );
  }
  const all = [...won, ...(await old).value].toSorted((x, y) => x - y);
  expect(all).toEqual(Array.from({ length: 79 }, (_, index) => index + 2));
});

test.each(['probeSnapshot', 'hydrateSnapshot'])(
  "%s waits for a meta file that the lock's holder is writing",
  async (method) => {
    const dir = scratch().write({ 'state/s1/workspace.yaml': 'id: s1' });
    const store = new api.FilesystemSessionStore(dir.path('store'), dir.path('state'));
    await store.commitSnapshot('s1', { baseVersion: 0, turnKey: 'first' });
    const meta = dir.read('store/s1.meta.json');
    dir.write({ 'store/s1.cas.lock/owner': 'another worker', 'store/s1.meta.json': '' });
    const reading = store[method]('s1').catch((error) => error);
    await new Promise((resolve) => setTimeout(resolve, 100));
    dir.write({ 'store/s1.meta.json': meta }).remove('store/s1.cas.lock');
    expect(await reading).toMatchObject({ version: 1, turnKey: 'first' });
  },
);
