// runTurn, on any store.
import { randomUUID } from 'node:crypto';
import files from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { everyKind, machines, picture } from '../../handover/support.mjs';
import { tree } from '../../parity/support/snapshot.mjs';
import { api, rejection } from '../../support/index.mjs';
import { inBothLayouts } from '../support/workers.mjs';
import { setAside } from './serving.mjs';

const committed = (version, result) => ({ status: 'committed', version, result });

/** Each fault point of a turn that hydrates, and whether the turn is stored by then. */
const STEPS = {
  'turn-probed': false,
  'hydrate-unpacking': false,
  'hydrate-swapped': false,
  'turn-begun': false,
  'turn-worked': false,
  'turn-result-written': false,
  'commit-staged': false,
  'turn-committed': true,
  'turn-marked:2': true,
};

/** Leaves a file as a power loss does, with its size and time, and makes the marker one from before that. */
function losePower({ session }, name) {
  const { atime, mtime, size } = files.statSync(session.path(name));
  session.write({ [name]: Buffer.alloc(size) });
  files.utimesSync(session.path(name), atime, mtime);
  const marker = api.readSnapshotMarker(session.dir);
  if (marker.bootId) session.write({ [api.PS_MARKER_FILE]: JSON.stringify({ ...marker, bootId: randomUUID() }) });
  else files.utimesSync(session.path(api.PS_MARKER_FILE), 1000, 1000);
}

export const turns = (server) => inBothLayouts((fleet) => cases(server, fleet));

function cases(server, fleet) {
  describe('runTurn', () => {
    test('starts fresh, then warm, and hydrated after another worker has had a turn', async () => {
      const { a, b, id } = fleet(server);
      expect(await a.run('t1')).toStrictEqual(committed(1, 'fresh at 0'));
      expect(await a.run('t2')).toStrictEqual(committed(2, 'warm at 1'));
      expect(await b.run('t3')).toStrictEqual(committed(3, 'hydrated at 2'));
      expect(await a.run('t4')).toStrictEqual(committed(4, 'hydrated at 3'));
      expect(a.session.read('log')).toBe('t1;t2;t3;t4;');
      const { contentHash } = await a.probe();
      expect(api.readSnapshotMarker(a.session.dir)).toMatchObject({ version: 4, turnKey: 't4', contentHash });
      expect([api.readTurnSentinel(a.session.dir), a.state.list()]).toEqual([null, [id]]);
    });

    test('takes a worktree along', async () => {
      const [{ a, b, id }, { east, west }] = [fleet(server), machines()];
      await a.store.runTurn(id, { turnKey: 't1', worktree: east.item }, () => a.seed() && everyKind(east.tree));
      const { result } = await b.store.runTurn(id, { turnKey: 't2', worktree: west.item }, () => picture(west.tree));
      expect(result).toEqual(picture(east.tree));
    });

    test('a stored turn is replayed with its result, and its body does not run', async () => {
      const { a, b, id } = fleet(server);
      for (const [index, result] of [{ cut: '\ud83d', list: [1] }, undefined, null].entries()) {
        const turn = { turnKey: `\ud83d ${index}` };
        await a.store.runTurn(id, turn, () => a.seed() && result);
        const replay = await b.store.runTurn(id, turn, () => expect.unreachable());
        expect(replay).toStrictEqual({ status: 'replayed', version: index + 1, result });
      }
      expect(await b.run('next')).toEqual(committed(4, 'warm at 3'));
    });

    test('on an empty store, a folder that the caller has filled is warm', async () => {
      expect(await fleet(server).a.seed().run('t1')).toEqual(committed(1, 'warm at 0'));
    });

    test.each([
      ['has a sentinel', 0, (a) => api.writeTurnSentinel(a.session.dir)],
      ['came from a version', 0, (a) => api.writeSnapshotMarker(a.session.dir, { version: 7 })],
      ['lacks a required file', 0, (a) => a.session.remove('workspace.yaml')],
      ['is of another epoch', 2, (a) => api.writeSnapshotMarker(a.session.dir, { version: 3, epoch: 1 })],
      ['has no marker in an epoch', 1, () => {}],
    ])('on an empty store, a folder that %s is set aside', async (_, epoch, spoil) => {
      const { a, id } = fleet(server);
      spoil(a.seed('old', { log: 'only copy' }));
      expect(await a.run('t1', { epoch })).toEqual(committed(1, 'fresh at 0'));
      const [aside] = a.state.list().filter((name) => name !== id);
      expect([a.session.read('log'), a.state.at(aside).read('log')]).toEqual(['t1;', 'only copy']);
      expect(await a.run('t2', { epoch })).toEqual(committed(2, 'warm at 1'));
    });

    test('over a snapshot without a version, a clean folder is warm and any other is hydrated', async () => {
      for (const start of ['warm', 'hydrated']) {
        const { a, b, id } = fleet(server);
        await a.seed().store.checkpoint(id);
        api.writeSnapshotMarker(a.session.dir, { version: 5 });
        expect(await (start === 'warm' ? a : b).run('t1')).toEqual(committed(1, `${start} at 0`));
      }
    });

    test('a marker of the same version counts only if no hash contradicts it', async () => {
      const { a } = fleet(server);
      await a.run('t1');
      api.writeSnapshotMarker(a.session.dir, { version: 1 });
      expect((await a.run('t2')).result).toBe('warm at 1');
      api.writeSnapshotMarker(a.session.dir, { version: 2, contentHash: 'other' });
      expect((await a.run('t3')).result).toBe('hydrated at 2');
    });

    test.each(['runTurn', 'hand'])('a power loss in a folder marked by %s does not reach the store', async (by) => {
      const { a, b } = fleet(server);
      await a.run('t1');
      await b.run('t2');
      if (by === 'hand') api.writeSnapshotMarker(b.session.dir, { version: 2 });
      losePower(b, 'log');
      expect([(await b.run('t3')).result, (await b.run('t4')).result]).toEqual(['hydrated at 2', 'warm at 3']);
      expect((await a.fetch()).log).toBe('t1;t2;t3;t4;');
    });

    test.each([
      ['nothing', 'fresh at 0', 't1;'],
      ['no version', 'hydrated at 0', 'stored;t1;'],
    ])('after a power loss, a folder is set aside if %s is stored', async (stored, start, log) => {
      const { a, id } = fleet(server);
      if (stored !== 'nothing') await a.seed('seed', { log: 'stored;' }).store.checkpoint(id);
      api.writeSnapshotMarker(a.seed('seed', { log: 'torn', newer: 'only copy' }).session.dir, { version: 0 });
      losePower(a, 'log');
      expect([(await a.run('t1')).result, a.session.read('log')]).toEqual([start, log]);
      expect(a.state.list().map((name) => a.state.at(name).read('newer'))).toEqual([null, 'only copy']);
    });

    test('a twin that lands first is replayed, and another turn supersedes', async () => {
      const { a, b } = fleet(server);
      await a.run('t1');
      const twin = await a.run('t2', { meanwhile: () => b.run('t2') });
      expect(twin).toStrictEqual({ status: 'replayed', version: 2, result: 'hydrated at 1' });
      const late = await a.run('late', { meanwhile: () => b.run('t3') });
      expect(late).toStrictEqual({ status: 'superseded', storedVersion: 3, storedTurnKey: 't3', result: 'warm at 2' });
      expect(api.readTurnSentinel(a.session.dir).turnKey).toBe('late');
      await a.run('t4');
      expect(a.session.read('log')).toBe('t1;t2;t3;t4;');
    });

    test('when the body throws, or its result is not JSON, nothing is stored and the next turn restores', async () => {
      const { a, id } = fleet(server);
      await a.run('t1');
      const failure = new Error('from the body');
      expect(await rejection(a.run('t2', { meanwhile: () => Promise.reject(failure) }))).toBe(failure);
      expect((await rejection(a.store.runTurn(id, { turnKey: 't2' }, () => 1n))).code).toBe('ERR_INVALID_ARGUMENT');
      expect(await a.run('t2')).toEqual(committed(2, 'hydrated at 1'));
      expect(a.session.read('log')).toBe('t1;t2;');
    });

    test('no hydrate or dehydrate takes the folder from under a turn', async () => {
      const { a, b } = fleet(server);
      await a.run('t1');
      const meanwhile = async () => {
        const errors = await Promise.all([rejection(a.store.dehydrate(a.id)), rejection(a.fetch())]);
        expect(errors.map(({ code }) => code)).toEqual(['ERR_LOCKED', 'ERR_LOCKED']);
      };
      await a.run('t2', { meanwhile });
      expect((await b.fetch()).log).toBe('t1;t2;');
    });

    test.each([
      ['checkpoint', 'awaits'],
      ['dehydrate', 'awaits'],
      ['checkpoint', 'starts'],
      ['dehydrate', 'starts'],
    ])("a %s that a failing turn's body %s does not store its half-done files", async (method, how) => {
      const { a, b, id } = fleet(server);
      await a.seed('seed', { log: 'whole;' }).store.checkpoint(id);
      let call;
      const meanwhile = async () => {
        call = a.store[method](id).catch((error) => error.code);
        await (how === 'awaits' ? call : sleep(50));
        throw new Error('The turn failed');
      };
      await expect(a.run('half', { meanwhile })).rejects.toThrow('The turn failed');
      expect(await call).toBe(method === 'dehydrate' && how === 'awaits' ? 'ERR_LOCKED' : undefined);
      await a.store.checkpoint(id);
      expect([(await b.fetch()).log, a.state.list().map((name) => a.state.at(name).read('log'))]).toEqual([
        'whole;',
        ['whole;half;'],
      ]);
    });

    test("a body may await a checkpoint, and a caller's own sentinel does not stop one", async () => {
      const { a, b, id } = fleet(server);
      api.writeTurnSentinel(a.seed('by hand').session.dir);
      await a.store.checkpoint(id);
      expect(await b.fetch()).toEqual({ 'workspace.yaml': 'by hand' });
      expect(await b.run('t1', { meanwhile: () => b.store.checkpoint(id) })).toEqual(committed(1, 'warm at 0'));
    });

    test('a sentinel alone does not replace a dehydrated session', async () => {
      const { a, b } = fleet(server);
      await a.seed('kept').store.dehydrate(a.id);
      api.writeTurnSentinel(a.session.dir);
      await a.store.checkpoint(a.id);
      expect(await b.fetch()).toEqual({ 'workspace.yaml': 'kept' });
    });

    test('with requiredFiles: [] it serves any folder', async () => {
      const { worker, id } = fleet(server);
      const [a, b] = [worker({ requiredFiles: [] }), worker({ requiredFiles: [] })];
      await a.store.runTurn(id, { turnKey: 't1' }, () => void a.session.write({ notes: 'mine' }));
      const { result } = await b.store.runTurn(id, { turnKey: 't2' }, () => b.session.read('notes'));
      expect(result).toBe('mine');
    });

    test('turns on one folder run in order, and never overlap with those of other processes', async () => {
      const { a } = fleet(server);
      await a.run('start');
      const three = async ({ store, id, dir, fs }, name) => {
        for (const turnKey of [`${name}1`, `${name}2`, `${name}3`]) {
          await store.runTurn(id, { turnKey }, async () => {
            const before = fs.readFileSync(`${dir}/log`, 'utf8');
            await new Promise((resolve) => setTimeout(resolve, 20));
            fs.writeFileSync(`${dir}/log`, `${before}${turnKey};`);
          });
        }
        return 'done';
      };
      const others = ['p', 'q'].map((name) => a.elsewhere(three, name));
      const own = await Promise.all([1, 2, 3, 4].map((n) => a.run(`a${n}`, { meanwhile: () => sleep(40) })));
      expect(await Promise.all(others)).toEqual([{ value: 'done' }, { value: 'done' }]);
      expect(own.map(({ status, result }) => `${status} ${result.slice(0, 4)}`)).toEqual(
        Array(4).fill('committed warm'),
      );
      const log = (await a.fetch()).log.split(';');
      expect(log.filter((key) => key.startsWith('a'))).toEqual(['a1', 'a2', 'a3', 'a4']);
      expect(new Set(log).size).toBe(12);
    });

    test.each(Object.entries(STEPS))('killed at %s and retried, the turn is stored once', async (killAt, isStored) => {
      for (const retriedOn of ['another worker', 'the same folder']) {
        const { a, b, id } = fleet(server);
        await a.run('t1');
        const doomed = ({ store, id, dir, fs }) =>
          store.runTurn(id, { turnKey: 't2' }, () => fs.appendFileSync(`${dir}/log`, 't2;') ?? 'first attempt');
        expect(await b.elsewhere(doomed, null, { killAt })).toEqual({ signal: 'SIGKILL' });
        const retry = await (retriedOn === 'another worker' ? a : b).run('t2');
        expect(retry).toMatchObject(
          isStored ? { status: 'replayed', result: 'first attempt' } : { status: 'committed' },
        );
        expect((await b.run('t3')).version).toBe(3);
        const hasReturned = ['turn-result-written', 'commit-staged'].includes(killAt);
        if (hasReturned) expect(retry.result).toBe(retriedOn === 'another worker' ? 'warm at 1' : 'first attempt');
        const isSetAside = killAt === 'turn-worked' || (hasReturned && retriedOn === 'another worker');
        expect([tree(b.session).log, setAside(b)]).toEqual(['t1;t2;t3;', isSetAside ? ['t1;t2;'] : []]);
        expect(b.state.list().filter((name) => !name.includes('.set-aside-'))).toEqual([id]);
      }
    });
  });
}
