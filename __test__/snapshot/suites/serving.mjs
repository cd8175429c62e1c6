// What a service with many workers and tenants relies on, on any store: no finished work is lost, and a delete sticks.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { machines } from '../../handover/support.mjs';
import { api, rejection } from '../../support/index.mjs';
import { fleet as plainFleet, inBothLayouts } from '../support/workers.mjs';

const committed = (version, result) => ({ status: 'committed', version, result });
const neverRuns = () => expect.unreachable();
const failing = { meanwhile: () => Promise.reject(new Error('The body fails')) };

/** What the file `name` holds in each folder that the worker has set aside, oldest first. */
export const setAside = ({ state }, name = 'log') =>
  state
    .list()
    .filter((it) => it.includes('.set-aside-'))
    .map((it) => state.at(it).read(name));

/** A turn whose body returns, and whose commit fails. */
export async function finishUnstored(worker, turnKey, options) {
  const controller = new AbortController();
  const body = () => {
    worker.seed('session', { log: `${worker.session.read('log') ?? ''}${turnKey};` });
    controller.abort();
    return 'first attempt';
  };
  const turn = worker.store.runTurn(worker.id, { turnKey, signal: controller.signal, ...options }, body);
  expect((await rejection(turn)).code).toBe('ABORT_ERR');
}

export function serving(server) {
  inBothLayouts((fleet) => {
    describe('a finished turn', () => finishedTurns(server, fleet));
    describe('a delete', () => deletes(server, fleet));
    describe('a turn key', () => turnKeys(server, fleet));
    describe('a folder', () => folders(server, fleet));
  });
  describe('a snapshot without a version', () => withoutVersion(server, plainFleet));
  describe("a turn's worktree", () => worktrees(server, plainFleet));
}

function finishedTurns(server, fleet) {
  test.each([0, 1])('on version %i is stored by its retry, whose body does not run', async (base) => {
    const { a, b, id } = fleet(server);
    if (base) await a.run('t1');
    await finishUnstored(a, 'work');
    expect(await a.store.runTurn(id, { turnKey: 'work' }, neverRuns)).toStrictEqual(
      committed(base + 1, 'first attempt'),
    );
    expect([(await b.fetch()).log, (await a.run('next')).result]).toEqual([
      `${base ? 't1;' : ''}work;`,
      `warm at ${base + 1}`,
    ]);
    expect(setAside(a)).toEqual([]);
  });

  test.each([
    ['another turn', ({ a }) => a.run('other')],
    ['its retry on a newer version', ({ a, b }) => b.run('other').then(() => a.run('work'))],
    ['a hydrate', ({ a }) => a.fetch()],
    ['dehydrate', ({ a, id }) => a.store.dehydrate(id)],
  ])('is set aside by %s', async (_, next) => {
    const world = fleet(server);
    await world.a.run('t1');
    await finishUnstored(world.a, 'work');
    await next(world);
    expect(setAside(world.a)).toEqual(['t1;work;']);
  });

  test('whose result is no JSON, or that was superseded, is set aside', async () => {
    const { a, b, id } = fleet(server);
    await a.run('t1');
    await rejection(a.store.runTurn(id, { turnKey: 't2' }, () => a.seed('session', { log: 'work' }) && 1n));
    await a.run('late', { meanwhile: () => b.run('t2') });
    await a.run('t3');
    expect(setAside(a)).toEqual(['work', 't1;late;']);
  });

  test.each(['t2', 'progress'])('that has saved its progress under the key %s is stored whole', async (turnKey) => {
    const { a, b } = fleet(server);
    await a.run('t1');
    const meanwhile = () => a.commit(1, turnKey).then(() => a.session.write({ rest: 'second half' }));
    expect(await a.run('t2', { meanwhile })).toEqual(committed(3, 'warm at 1'));
    expect([(await b.fetch()).rest, (await b.run('t2')).version]).toEqual(['second half', 3]);
  });

  test.each(['t2', 'progress'])('runs again on the progress that it saved as %s before it threw', async (turnKey) => {
    const { a, b } = fleet(server);
    await a.run('t1');
    await rejection(a.run('t2', { meanwhile: () => a.commit(1, turnKey).then(failing.meanwhile) }));
    expect(await b.run('t2')).toEqual(committed(3, 'hydrated at 2'));
  });
}

function deletes(server, fleet) {
  test('is not undone by a turn that was running', async () => {
    const { a, b, id } = fleet(server);
    await a.run('private');
    const outcome = await a.run('t2', { meanwhile: () => b.store.deleteAllEpochs(id) });
    expect([outcome, await b.store.exists(id)]).toEqual([
      { status: 'superseded', storedVersion: 0, result: 'warm at 1' },
      false,
    ]);
  });

  test.each([0, 1])("is not undone by a body's progress on version %i", async (base) => {
    const { a, b, id } = fleet(server);
    if (base) await a.run('private');
    const meanwhile = async () => {
      await (base ? b : a).store.delete(id);
      expect((await rejection(a.commit(base, 'progress'))).code).toBe('ERR_SNAPSHOT_CONFLICT');
    };
    expect([(await a.run('t2', { meanwhile })).status, await b.store.exists(id)]).toEqual(['superseded', false]);
  });

  test.each([0, 1])("is not undone by this worker's first turn in epoch %i, running or finished", async (epoch) => {
    const { a, id } = fleet(server);
    const outcome = await a.run('t1', { epoch, meanwhile: () => a.store.deleteAllEpochs(id) });
    expect([outcome.status, await a.store.exists(id, epoch)]).toEqual(['superseded', false]);
    await finishUnstored(a, 't2', { epoch });
    await a.store.delete(id, epoch);
    const ofAnother = () => a.store.delete(id, 7);
    expect(await a.run('t2', { epoch, meanwhile: ofAnother })).toEqual(committed(1, 'fresh at 0'));
  });

  test('keeps a slow turn from overwriting the session that was started anew', async () => {
    const { a, b, id } = fleet(server);
    await a.run('old');
    const outcome = await a.run('slow', { meanwhile: () => b.store.delete(id).then(() => b.run('new')) });
    expect([outcome.status, (await b.fetch()).log]).toEqual(['superseded', 'new;']);
  });

  test.each([
    ['a turn', (a) => a.run('private')],
    ['a commit', (a) => a.seed('session', { log: 'private;' }).commit(0, 't1')],
    ['a checkpoint', (a) => a.seed('session', { log: 'private;' }).store.checkpoint(a.id)],
  ])('is not undone by the folder of %s', async (_, store) => {
    for (const method of ['runTurn', 'checkpoint', 'dehydrate']) {
      const { a, b, id } = fleet(server);
      await store(a);
      await b.store.delete(id);
      if (method === 'runTurn')
        expect([(await a.run('new')).result, (await b.fetch()).log]).toEqual(['fresh at 0', 'new;']);
      else expect([await a.store[method](id), await b.store.exists(id)]).toEqual([undefined, false]);
      expect(setAside(a)).toEqual(method === 'checkpoint' ? [] : ['private;']);
    }
  });

  test("takes this worker's set-aside folders of that epoch", async () => {
    const { a, id } = fleet(server);
    for (const epoch of [0, 1]) await finishUnstored(a, `in ${epoch}`, { epoch });
    await a.run('t1', { epoch: 2 });
    await a.store.delete(id, 1);
    expect(setAside(a)).toEqual(['in 0;']);
    await a.store.deleteAllEpochs(id);
    expect(a.state.list()).toEqual([id]);
  });
}

function turnKeys(server, fleet) {
  test('is replayed after later turns, on any worker, and a folder that is right is not swapped', async () => {
    const { a, b, id } = fleet(server);
    for (const turnKey of ['t1', 't2', 't3', 't4']) await a.run(turnKey);
    const open = fs.openSync(a.session.path('log'), 'a');
    for (const { store } of [a, b]) {
      expect(await store.runTurn(id, { turnKey: 't1' }, neverRuns)).toStrictEqual({
        status: 'replayed',
        version: 1,
        result: 'fresh at 0',
      });
      expect((await store.runTurn(id, { turnKey: 't4' }, neverRuns)).version).toBe(4);
    }
    await a.store.runTurn(id, { turnKey: 't5' }, () => fs.writeSync(open, 't5;'));
    fs.closeSync(open);
    expect((await b.fetch()).log).toBe('t1;t2;t3;t4;t5;');
  });

  test('whose twin lands under later turns while it runs is replayed', async () => {
    const { a, b } = fleet(server);
    const meanwhile = async () => {
      for (const turnKey of ['t1', 't2', 't3', 't4']) await b.run(turnKey);
    };
    expect(await a.run('t1', { meanwhile })).toMatchObject({ status: 'replayed', version: 1 });
  });

  test('whose result is not kept rejects, and one that was stored by hand is known from then on', async () => {
    const { a, b, id } = fleet(server);
    api.writeTurnCommitFile(a.seed().session.dir, 'by hand', 'its result');
    await a.commit(0, 'by hand');
    await a.store.runTurn(id, { turnKey: 'large' }, () => 'x'.repeat(200_000));
    for (const turnKey of ['t3', 't4', 't5']) await a.run(turnKey);
    await a.commit(5, 'without a result');
    expect((await b.store.runTurn(id, { turnKey: 'by hand' }, neverRuns)).result).toBe('its result');
    for (const turnKey of ['large', 'without a result']) {
      expect((await rejection(b.store.runTurn(id, { turnKey }, neverRuns))).code).toBe('ERR_RESULT_NOT_KEPT');
    }
  });

  test('that was stored by hand is known after more commits by hand', async () => {
    const { a, b, id } = fleet(server);
    await a.run('t1');
    await a.turn(1, 'h2');
    await b.fetch();
    for (const base of [2, 3, 4, 5]) await b.turn(base, `h${base + 1}`);
    await a.run('t7');
    for (const turnKey of ['h2', 'h3', 'h6']) {
      expect((await rejection(a.store.runTurn(id, { turnKey }, neverRuns))).code).toBe('ERR_RESULT_NOT_KEPT');
    }
  });

  test('is known although a body clears its folder, and is free again in a fork', async () => {
    const { a, b, id } = fleet(server);
    await a.run('t1');
    await a.run('t2', { meanwhile: () => a.session.remove() && a.seed() });
    await a.store.fork(id, `${id}-fork`);
    expect((await b.run('t1')).status).toBe('replayed');
    expect(await b.store.runTurn(`${id}-fork`, { turnKey: 't1' }, () => 'runs')).toEqual(committed(2, 'runs'));
  });
}

function folders(server, fleet) {
  test.each(['log', 'files/deep/note', 'files'])('that has lost %s is hydrated', async (name) => {
    const { a, b } = fleet(server);
    await a.seed('session', { 'files/deep/note': 'note' }).run('t1');
    a.session.remove(name);
    expect((await a.run('t2')).result).toBe('hydrated at 1');
    expect([await b.fetch(), setAside(a)]).toMatchObject([{ log: 't1;t2;', 'files/deep/note': 'note' }, []]);
  });

  test("stays warm when a database's side files go, or a file comes", async () => {
    const { a, b } = fleet(server);
    await a.seed('session', { 'app.db': 'old', 'app.db-wal': 'log', 'app.db-shm': '' }).run('t1');
    a.session.remove('app.db-wal').remove('app.db-shm').write({ 'app.db': 'new', upload: 'attached' });
    expect((await a.run('t2')).result).toBe('warm at 1');
    expect(Object.keys(await b.fetch()).filter((name) => /^(app|upload)/.test(name))).toEqual(['app.db', 'upload']);
  });

  test.each([
    ['dehydrate', ({ a, id }) => a.store.dehydrate(id)],
    ['a turn elsewhere', ({ a, b }) => b.run('t2').then(() => a.run('t3'))],
    ['a failed turn', ({ a }) => rejection(a.run('t2', failing)).then(() => a.run('t3'))],
  ])('is set aside after %s only if it was written between two turns', async (_, next) => {
    for (const isWritten of [false, true]) {
      const world = fleet(server);
      await world.a.run('t1');
      if (isWritten) world.a.session.write({ upload: 'attached' });
      await next(world);
      expect(setAside(world.a, 'upload')).toEqual(isWritten ? ['attached'] : []);
    }
  });

  test('that is many turns behind is replaced, and one of a session that was started anew is set aside', async () => {
    const { a, b, id } = fleet(server);
    await a.run('t1');
    for (let turn = 2; turn < 20; turn += 1) await b.run(`t${turn}`);
    expect([(await a.run('t20')).result, setAside(a)]).toEqual(['hydrated at 19', []]);
    await b.store.delete(id);
    await b.run('anew');
    expect([(await a.run('next')).result, setAside(a).length]).toEqual(['hydrated at 1', 1]);
  });

  test("of another store's session is never started from, stored, evicted or deleted", async () => {
    const { a, root, id } = fleet(server);
    const other = new api.FilesystemSessionStore(root.path('other'), a.state.dir, { requiredFiles: [] });
    await other.runTurn(id, { turnKey: 't1' }, () => void a.seed('other', { log: 'secret' }));
    for (const method of ['checkpoint', 'dehydrate']) {
      expect((await rejection(a.store[method](id))).code).toBe('ERR_SNAPSHOT_CONFLICT');
    }
    expect(await a.store.evictLocal({ maxBytes: 0 })).toEqual([]);
    expect([(await a.run('t1')).result, a.session.read('log')]).toEqual(['fresh at 0', 't1;']);
    await a.store.delete(id);
    expect(setAside(a)).toEqual(['secret']);
  });

  test("of another store's session may be committed to a store that lacks it, but not over a session", async () => {
    const { a, b, root, id } = fleet(server);
    const other = new api.FilesystemSessionStore(root.path('other'), a.state.dir, { requiredFiles: [] });
    await a.run('own');
    await other.runTurn(id, { turnKey: 't1' }, () => void a.seed('other', { log: 'secret' }));
    expect([(await rejection(a.commit(1, 'over'))).code, (await b.fetch()).log]).toEqual([
      'ERR_SNAPSHOT_CONFLICT',
      'own;',
    ]);
    await b.store.delete(id);
    await a.commit(0, 'moved');
    expect((await b.fetch()).log).toBe('secret');
  });
}

function withoutVersion(server, fleet) {
  test('that is newer than a folder is not overwritten from it', async () => {
    const { a, b, id } = fleet(server);
    await a.seed('session', { log: 'one;' }).store.checkpoint(id);
    await b.store.hydrate(id);
    await b.seed('session', { log: 'one;newer;' }).store.dehydrate(id);
    expect((await rejection(a.store.checkpoint(id))).code).toBe('ERR_SNAPSHOT_CONFLICT');
    expect([(await a.run('next')).result, (await b.fetch()).log]).toEqual(['hydrated at 0', 'one;newer;next;']);
  });

  test('is built on by the folder that it was made from, whatever has changed there', async () => {
    const { a, b, id } = fleet(server);
    await a.seed('session', { log: 'one;', old: '' }).store.checkpoint(id);
    a.seed('session', { log: randomBytes(4).toString('hex') }).session.remove('old');
    await a.store.checkpoint(id);
    a.seed('session', { log: 'rewritten;' });
    expect([(await a.run('t1')).result, (await b.fetch()).log]).toEqual(['warm at 0', 'rewritten;t1;']);
  });

  test('is not replaced by what a late write left after dehydrate', async () => {
    const { a, b, id } = fleet(server);
    await a.seed('session', { log: 'whole' }).store.dehydrate(id);
    a.seed('late', { 'logs/exit.log': 'shut down' });
    expect((await rejection(a.store.checkpoint(id))).code).toBe('ERR_SNAPSHOT_CONFLICT');
    await a.store.dehydrate(id);
    expect([(await b.fetch()).log, setAside(a, 'logs/exit.log')]).toEqual(['whole', ['shut down']]);
  });
}

function worktrees(server, fleet) {
  function withItem(options) {
    const [{ worker, id }, { east, west }] = [fleet(server), machines()];
    const a = worker({ requiredFiles: [], ...options });
    const turn = (turnKey, body = () => {}, worktree = east.item) =>
      a.store.runTurn(id, { turnKey, worktree }, async () => (await body(east.tree), 'done'));
    return { a, id, turn, west, ...east };
  }

  test("keeps a person's commit and edit, also through a turn that fails", async () => {
    const { turn, tree } = withItem();
    await turn('t1');
    tree.commit('by hand', { 'fix.txt': 'committed' }).write({ 'a.txt': 'edited' });
    await rejection(turn('t2', () => tree.write({ 'a.txt': 'half', half: '' }) && failing.meanwhile()));
    await turn('t3');
    expect([tree.git('log', '-1', '--format=%s'), tree.read('a.txt'), tree.has('half')]).toEqual([
      'by hand',
      'edited',
      false,
    ]);
  });

  test('is never left behind by a commit of the transcript, in the body or after it', async () => {
    const { a, id, turn, item, west } = withItem();
    const refused = async () => expect((await rejection(a.commit(1, 't2'))).code).toBe('ERR_SESSION_NOT_READY');
    await turn('t1');
    await turn('t2', refused);
    await finishUnstored(a, 't3', { worktree: item });
    expect((await rejection(a.commit(2, 't3'))).code).toBe('ERR_SESSION_NOT_READY');
    fs.writeFileSync(`${item.path}/late.js`, 'code');
    expect(await a.store.runTurn(id, { turnKey: 't3', worktree: item }, neverRuns)).toMatchObject({ version: 3 });
    await turn('t4', undefined, west.item);
    expect(west.tree.read('late.js')).toBe('code');
  });

  test('does not conflict with its own landing', async () => {
    const { turn, item } = withItem();
    await turn('t1', (tree) => tree.commit('draft', { 'x.js': 'draft\n' }).commit('first', { 'x.js': 'first\n' }));
    await item.land({ strategy: 'squash' });
    await turn('t2', (tree) => tree.commit('second', { 'x.js': 'second\n' }));
    expect((await item.land({ strategy: 'squash' })).status).toBe('merged');
  });

  test('is taken back by a revert to before the first code, on any clone', async () => {
    const { a, id, turn, tree, item, west } = withItem({ history: 10 });
    await item.create();
    tree.write({ mine: 'from before' });
    await a.store.runTurn(id, { turnKey: 'plan' }, () => {});
    await turn('build', () => tree.commit('build', { 'bad.js': '' }));
    await turn('build', neverRuns, west.item);
    await a.store.revert(id, { version: 1, baseVersion: 2, turnKey: 'undo' });
    for (const worktree of [item, west.item]) await turn('plan', neverRuns, worktree);
    expect([tree.has('bad.js'), west.tree.has('bad.js'), tree.read('mine')]).toEqual([false, false, 'from before']);
  });

  test('that the agent left off its branch is stored by a retry once it is back, or its transcript is set aside', async () => {
    const { a, turn, tree } = withItem();
    const wander = (log) => () => a.seed('session', { log }) && tree.git('switch', '--quiet', '-c', log);
    expect((await rejection(turn('t1', wander('first')))).code).toBe('ERR_WRONG_BRANCH');
    tree.git('switch', '--quiet', 'ws/one');
    expect(await turn('t1', neverRuns)).toEqual(committed(1, 'done'));
    await rejection(turn('t2', wander('second')));
    await turn('t3');
    expect([a.session.read('log'), setAside(a)]).toEqual(['first', ['second']]);
  });
}
