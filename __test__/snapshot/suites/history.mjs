// What the `history` option adds, on any store: small turns, replays, and packs that neither go missing nor leak.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { tree } from '../../parity/support/snapshot.mjs';
import { rejection } from '../../support/index.mjs';
import { contents, totalSize } from '../support/contents.mjs';
import { startProxy } from '../support/proxy.mjs';
import { fleet } from '../support/workers.mjs';
import { expectAbort } from './calls.mjs';
import { listed } from './versions.mjs';

const KILLED = { signal: 'SIGKILL' };
const KIB = 1024;
const DATABASE = Buffer.from('SQLite format 3\0');

/** Each call stores version 3 of the session, or version 1 of its fork. They travel to other processes as source text. */
const WRITES = {
  runTurn: ({ store, id, dir, fs }, options) =>
    store.runTurn(id, { turnKey: 't3', ...options }, () => fs.appendFileSync(`${dir}/log`, 't3;')),
  revert: ({ store, id }, options) => store.revert(id, { version: 1, baseVersion: 2, turnKey: 't3', ...options }),
  fork: ({ store, id }, options) => store.fork(id, `${id}-fork`, { version: 1, ...options }),
};

/** The fault points of a write, and whether it is stored by then. */
const POINTS = [
  ['hydrate-downloading', false],
  ['commit-packing', false],
  ['commit-uploading', false],
  ['commit-pack-stored', false],
  ['commit-staged', false],
  ['commit-swapped', true],
];
/** A revert finds all its segments stored, and so sends no pack. */
const STEPS = Object.keys(WRITES)
  .flatMap((method) => POINTS.map((point) => [method, ...point]))
  .filter(([method, point]) => method !== 'revert' || !/uploading|pack-stored/.test(point));

/** Overwrites one page of the file `db`. */
function changePage({ session }, page) {
  const file = fs.openSync(session.path('db'), 'r+');
  fs.writeSync(file, randomBytes(4 * KIB), 0, 4 * KIB, page * 4 * KIB);
  fs.closeSync(file);
}

export function history(server) {
  function keeping(history) {
    const world = fleet(server, undefined, { history });
    const kept = async (id = world.id) => (await world.b.store.listVersions(id)).map(({ version }) => version);
    return { ...world, ...contents(server, world), kept };
  }

  /** Once a commit without earlier versions has replaced every segment, any pack but its own is a leak. */
  async function expectNoLeak({ worker, packs }) {
    const last = worker({ history: 0 }).seed('last');
    fs.utimesSync(last.session.dir, 1, 1);
    await last.commit((await last.probe()).version, 'last');
    expect((await packs()).filter(({ name }) => name.startsWith(`${last.id}.`))).toHaveLength(1);
  }

  describe('a retry', () => {
    test('of any kept turn is replayed with its own result, and the folder holds the newest version', async () => {
      const { a, b, worker, id, kept } = keeping(2);
      for (const turnKey of ['t1', 't2', 't3', 't4']) await a.run(turnKey);
      for (const retrier of [a, b, worker({ history: undefined })]) {
        for (const version of [2, 3, 4]) {
          const replay = await retrier.store.runTurn(id, { turnKey: `t${version}` }, () => expect.unreachable());
          expect(replay).toStrictEqual({ status: 'replayed', version, result: `warm at ${version - 1}` });
          expect([retrier.session.read('log'), retrier.state.list()]).toEqual(['t1;t2;t3;t4;', [id]]);
        }
      }
      expect([await b.run('t1'), await kept()]).toEqual([
        { status: 'replayed', version: 1, result: 'fresh at 0' },
        [4, 3, 2],
      ]);
    });

    test('whose twin lands while it runs is replayed, even under later turns', async () => {
      const { a, b } = keeping(2);
      await a.run('t1');
      const twin = await a.run('t2', { meanwhile: () => b.run('t2').then(() => b.run('t3')) });
      expect(twin).toStrictEqual({ status: 'replayed', version: 2, result: 'hydrated at 1' });
      expect([a.session.read('log'), (await a.run('t4')).result]).toEqual(['t1;t2;t3;', 'warm at 3']);
    });
  });

  test('turning it on keeps the archive as a version, and turning it off leaves no pack', async () => {
    const { a, worker, id, kept, packs } = keeping(5);
    const plain = worker({ history: false });
    for (const turnKey of ['t1', 't2']) await plain.run(turnKey);
    await expect(a.turn(1, 'stale')).rejects.toMatchObject({ storedVersion: 2 });
    expect([(await a.run('t3')).result, await kept()]).toEqual(['hydrated at 2', [3, 2]]);
    expect(await a.run('t2')).toStrictEqual({ status: 'replayed', version: 2, result: 'warm at 1' });
    await expect(plain.commit(2, 'stale')).rejects.toMatchObject({ storedVersion: 3 });
    await plain.store.checkpoint(id);
    expect([(await plain.run('t4')).result, await kept(), await packs()]).toEqual(['hydrated at 3', [4], []]);
    expect((await a.fetch()).log).toBe('t1;t2;t3;t4;');
  });

  test('over 60 turns on two workers, each adds little, and the store holds few packs and few dead bytes', async () => {
    const { a, b, packs } = keeping(3);
    a.seed('aged', { db: Buffer.concat([DATABASE, randomBytes(2048 * KIB)]), events: randomBytes(300 * KIB) });
    const { sizeBytes } = await a.commit(0, 'first');
    let [before, added] = [await packs(), 0];
    for (let turn = 1; turn <= 60; turn += 1) {
      const worker = turn % 20 < 10 ? a : b;
      await worker.store.runTurn(a.id, { turnKey: `t${turn}` }, () => {
        changePage(worker, 1 + ((turn * 131) % 500));
        fs.appendFileSync(worker.session.path('events'), randomBytes(KIB));
        // Turns within one second would share headers, and so the clock would decide which packs are merged.
        for (const name of ['db', 'events']) fs.utimesSync(worker.session.path(name), turn, turn);
      });
      const now = await packs();
      added += totalSize(now.filter(({ name }) => !before.some((pack) => pack.name === name)));
      // A turn replaces at most two segments of the database and the end of the transcript, each of 64 KiB.
      expect(totalSize(now)).toBeLessThan(2 * (sizeBytes + 3 * 192 * KIB));
      expect(now.length).toBeLessThan(20);
      before = now;
    }
    expect(added / 60).toBeLessThan(sizeBytes / 6);
    b.session.remove();
    expect((await b.fetch()).db).toBe(tree(a.session).db);
  });

  test('a session may pass the size limit of a whole archive', async () => {
    const { a, b, worker, id, kept } = keeping(0);
    const noise = randomBytes(2 << 20);
    for (let part = 0; part < 130; part += 1) fs.appendFileSync(a.seed().session.path('noise'), noise);
    expect((await a.commit(0, 't1')).sizeBytes).toBeGreaterThan(256 << 20);
    await b.store.hydrateSnapshot(id);
    expect(fs.readFileSync(b.session.path('noise')).equals(Buffer.concat(Array(130).fill(noise)))).toBe(true);
    if (!server) return;
    const refused = await rejection(
      worker({ history: false }).store.revert(id, { version: 1, baseVersion: 1, turnKey: 'r' }),
    );
    expect([refused.code, await kept()]).toEqual(['ERR_LIMIT_EXCEEDED', [1]]);
  });

  test("a delete takes the packs of its epochs, and no other session's", async () => {
    const { a, worker, id, all } = keeping(1);
    for (const epoch of [0, 1, 2]) await a.turn(0, 't1', epoch);
    await a.store.fork(id, `${id}.extra`);
    const plain = worker({ history: undefined });
    await plain.store.delete(id, 1);
    expect([await plain.fetch(0), await plain.fetch(2)]).toEqual(Array(2).fill({ 'workspace.yaml': 't1' }));
    await plain.store.deleteAllEpochs(id);
    await plain.store.hydrateSnapshot(`${id}.extra`);
    await plain.store.delete(`${id}.extra`);
    expect(await all()).toEqual([]);
  });

  describe('a pack that is', () => {
    test.each(['missing', 'cut short', 'other bytes'])('%s fails a hydrate as damage, not absence', async (flaw) => {
      const { a, b, packs, write, remove, id } = keeping(1);
      await a.turn(0, 't1');
      const [{ name, size }] = await packs();
      await (flaw === 'missing' ? remove(name) : write(name, randomBytes(flaw === 'cut short' ? 1 : size)));
      expect((await rejection(b.seed('local').fetch())).code).toBe('ERR_SNAPSHOT_DAMAGED');
      expect([tree(b.session), b.state.list()]).toEqual([{ 'workspace.yaml': 'local' }, [id]]);
    });

    test.each(['missing', 'cut short'])(
      '%s is made good by the next turn of a worker that has the files',
      async (flaw) => {
        const { a, b, packs, write, remove } = keeping(1);
        await a.seed('seed', { blob: randomBytes(200 * KIB) }).run('t1');
        const [{ name }] = await packs();
        await (flaw === 'missing' ? remove(name) : write(name, randomBytes(1)));
        expect(await a.run('t2')).toMatchObject({ status: 'committed', version: 2 });
        expect(await b.fetch()).toMatchObject({ blob: tree(a.session).blob, log: 't1;t2;' });
      },
    );
  });

  describe('an interrupted', () => {
    async function prepared() {
      const world = keeping(1);
      for (const turnKey of ['t1', 't2']) await world.a.run(turnKey);
      const isStored = async () => (await world.kept())[0] === 3 || world.b.store.exists(`${world.id}-fork`);
      return { ...world, isStored };
    }

    test.each(STEPS)('%s, killed at %s (stored: %s), is stored once by its retry', async (method, killAt, landed) => {
      const world = await prepared();
      const { b, id, isStored, kept, packs } = world;
      expect([await b.elsewhere(WRITES[method], {}, { killAt }), await isStored()]).toEqual([KILLED, landed]);
      if (method !== 'fork' || !landed) await WRITES[method]({ ...b, dir: b.session.dir, fs });
      const target = method === 'fork' ? `${id}-fork` : id;
      await b.store.hydrateSnapshot(target);
      expect(b.state.at(target).read('log')).toBe(method === 'runTurn' ? 't1;t2;t3;' : 't1;');
      expect(await kept(target)).toEqual(method === 'fork' ? [1] : [3, 2]);
      expect((await packs()).filter(({ name }) => name.includes('-fork'))).toHaveLength(method === 'fork' ? 1 : 0);
      await expectNoLeak(world);
    });

    test.each(STEPS)('%s, aborted at %s (too late: %s), is all or nothing', async (method, abortAt, isTooLate) => {
      const { b, all, isStored } = await prepared();
      const before = await all();
      const aborted = `(worker) => (${WRITES[method]})(worker, { signal: new AbortController().signal })`;
      const { wasAborted, error } = await b.elsewhere(aborted, null, { abortAt });
      expect([wasAborted, error?.code, await isStored()]).toEqual([
        true,
        isTooLate ? undefined : 'ABORT_ERR',
        isTooLate,
      ]);
      if (!isTooLate) expect(await all()).toEqual(before);
      expect(b.state.list().filter((name) => name !== b.id)).toEqual([]);
    });

    test('clean-up is finished by the next commit, with or without a history', async () => {
      for (const history of [0, false]) {
        const { worker, packs } = await prepared();
        const [next, old] = [worker({ history }).seed('next'), (await packs()).map(({ name }) => name)];
        fs.utimesSync(next.session.dir, 1, 1);
        const commit = ({ store, id }) => store.commitSnapshot(id, { baseVersion: 2, turnKey: 't3' });
        expect(await next.elsewhere(commit, null, { killAt: 'commit-sweeping' })).toEqual(KILLED);
        const left = async () => (await packs()).filter(({ name }) => old.includes(name)).length;
        expect([await left(), (await next.commit(3, 't4')).version, await left()]).toEqual([2, 4, 0]);
      }
    });

    test('delete leaves the session absent, and is finished by another', async () => {
      const { a, id, all, packs } = await prepared();
      await a.turn(0, 't1', 4);
      const killAt = 'delete-packs-listed';
      expect(await a.elsewhere(({ store, id }) => store.deleteAllEpochs(id), null, { killAt })).toEqual(KILLED);
      expect([await listed(a.store, { prefix: id }), (await packs()).length]).toEqual([[], 3]);
      await a.store.deleteAllEpochs(id);
      expect(await all()).toEqual([]);
    });
  });

  test('writers that lose a race leave no pack, and a reader beside them always gets a whole version', async () => {
    const world = keeping(0);
    const { a, b, worker } = world;
    await a.seed('0', { twin: '0' }).commit(0, 'first');
    const write = async (writer, base) => {
      const mark = randomBytes(40 * KIB).toString('hex');
      await writer.seed(mark, { twin: mark }).commit(base, mark.slice(0, 9));
    };
    const racers = [worker(), worker(), worker()];
    for (let base = 1; base <= 12; base += 1) {
      b.session.remove();
      const [read, ...writes] = await Promise.allSettled([b.fetch(), ...racers.map((it) => write(it, base))]);
      expect([read.reason, read.value?.twin]).toEqual([undefined, read.value?.['workspace.yaml']]);
      expect(writes.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(2).fill('ERR_SNAPSHOT_CONFLICT'));
    }
    await expectNoLeak(world);
  });

  if (server) describe('over a network', () => overNetwork(server, keeping));
}

function overNetwork(server, keeping) {
  /** `far()` gives a new worker, which reaches the server through the proxy. */
  async function proxied(history) {
    const [world, proxy] = [keeping(history), await startProxy(server.port)];
    const traffic = async (work) => {
      Object.assign(proxy, { requestBytes: 0, replyBytes: 0 });
      await work();
      return { sent: proxy.requestBytes, received: proxy.replyBytes };
    };
    return { ...world, proxy, traffic, far: () => world.worker({}, { port: proxy.port }) };
  }

  test('only the change travels: from a new process, and to a worker that holds an earlier version', async () => {
    const { a, far, traffic } = await proxied(0);
    const [c, small] = [far(), expect.toSatisfy((bytes) => bytes < 200 * KIB)];
    await a.seed('large', { db: Buffer.concat([DATABASE, randomBytes(3072 * KIB)]) }).run('t1');
    expect((await traffic(() => c.run('t2'))).received).toBeGreaterThan(3072 * KIB);
    changePage(c, 100);
    const restarted = () => c.elsewhere(({ store, id }) => store.runTurn(id, { turnKey: 't3' }, () => {}));
    expect([await traffic(restarted), (await a.probe()).version]).toEqual([{ sent: small, received: small }, 3]);
    await a.run('t4', { meanwhile: () => changePage(a, 500) });
    expect(await traffic(() => c.run('t5'))).toEqual({ sent: small, received: small });
    expect(tree(c.session).db).toBe(tree(a.session).db);
    expect((await traffic(() => listed(c.store, { prefix: c.id }))).received).toBeLessThan(8 * KIB);
  });

  test('a manifest whose reply is lost is our own, also under later turns, and its packs stay', async () => {
    const { a, far, proxy, kept } = await proxied(3);
    const c = far();
    proxy.afterUpload.push(
      () => {},
      async () => void (await a.run('t3'), await a.run('t4')),
    );
    for (const version of [1, 2]) expect(await c.run(`t${version}`)).toMatchObject({ status: 'committed', version });
    expect([proxy.afterUpload, await kept()]).toEqual([[], [4, 3, 2, 1]]);
    expect(await far().run('t2')).toMatchObject({ status: 'replayed', result: 'warm at 1' });
  });

  test('a download that is cut short goes on, and one that stalls can be aborted', async () => {
    const { a, far, proxy, id } = await proxied(0);
    await a.seed('stored', { blob: randomBytes(400 * KIB) }).commit(0, 't1');
    proxy.cutAfter = [100 * KIB, 200 * KIB];
    const first = far();
    expect([await first.fetch(), proxy.cutAfter]).toEqual([tree(a.session), []]);
    // The proxy counts each connection's bytes, and the next store would share this one's.
    await first.store.close?.();
    const c = far();
    Object.assign(proxy, { stallAfter: { replyBytes: 100 * KIB }, stalls: 0 });
    await expectAbort(
      (options) => c.store.hydrateSnapshot(id, 0, options),
      () => proxy.stalls,
    );
    expect(c.state.list()).toEqual([]);
  });
}
