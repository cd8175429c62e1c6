// listSessions, listVersions, fork and revert, on any store.
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { tree } from '../../parity/support/snapshot.mjs';
import { api, rejection } from '../../support/index.mjs';
import { exactTree } from '../support/archives.mjs';
import { LONG_TRANSCRIPT, fleet, inBothLayouts } from '../support/workers.mjs';

const NOT_FOUND = { code: 'ERR_SNAPSHOT_NOT_FOUND' };
const isRecent = (time) => new Date(time).toISOString() === time && Math.abs(Date.now() - new Date(time)) < 600_000;

export async function listed(store, options) {
  const entries = [];
  for await (const entry of store.listSessions(options)) entries.push(entry);
  return entries;
}

export function versions(server) {
  inBothLayouts((fleet) => inAnyLayout(server, fleet));

  describe('earlier versions', () => {
    test.each([
      [undefined, [4]],
      [0, [4]],
      [2, [4, 3, 2]],
      [50, [4, 3, 2, 1]],
    ])('with a history of %s, the versions %j are listed and can be forked, and no other', async (history, kept) => {
      const { a, worker, id } = fleet(server, undefined, { history });
      for (const turnKey of ['t1', 't2', 't3', 't4']) await a.run(turnKey);
      const { store, state } = worker({ history: undefined });
      const expected = kept.map((version) => ({
        version,
        turnKey: `t${version}`,
        storedAt: expect.toSatisfy(isRecent),
      }));
      expect(await store.listVersions(id)).toStrictEqual(expected);
      for (const version of [0, 1, 2, 3, 4, 5]) {
        const [copy, isKept] = [`${id}-${version}`, kept.includes(version)];
        const outcome = await store.fork(id, copy, { version }).catch((error) => error);
        expect([outcome, await store.exists(copy)]).toMatchObject([isKept ? { version: 1 } : NOT_FOUND, isKept]);
        if (isKept) await store.hydrateSnapshot(copy);
        else await expect(store.revert(id, { version, baseVersion: 4, turnKey: 'r' })).rejects.toMatchObject(NOT_FOUND);
        expect(state.at(copy).read('log')).toBe(isKept ? 't1;t2;t3;t4;'.slice(0, 3 * version) : null);
      }
    });

    test('a revert keeps the key of a commit by hand or of a revert just before it', async () => {
      const { a, b, id } = fleet(server, undefined, { history: 1 });
      await a.run('t1');
      await a.seed('by hand', { '.ps-turn-commit.json': '{"turnKey":"hand","result":"its result"}' }).commit(1, 'hand');
      await b.store.revert(id, { version: 1, baseVersion: 2, turnKey: 'undo' });
      await b.store.revert(id, { version: 3, baseVersion: 3, turnKey: 'again' });
      for (const turnKey of ['t5', 't6']) await b.run(turnKey);
      expect(await b.run('hand')).toEqual({ status: 'replayed', version: 2, result: 'its result' });
      expect((await rejection(b.run('undo'))).code).toBe('ERR_RESULT_NOT_KEPT');
    });

    test('a revert can itself be reverted, and its retry is alreadyCommitted once its source is gone', async () => {
      const { a, b, id } = fleet(server, undefined, { history: 1 });
      for (const turnKey of ['t1', 't2']) await a.run(turnKey);
      const undo = { version: 1, baseVersion: 2, turnKey: 'undo' };
      const { contentHash } = await b.store.revert(id, undo);
      expect(await b.store.revert(id, undo)).toStrictEqual({ version: 3, contentHash, alreadyCommitted: true });
      expect([a.session.read('log'), (await b.fetch()).log]).toEqual(['t1;t2;', 't1;']);
      await b.store.revert(id, { version: 2, baseVersion: 3, turnKey: 'redo' });
      expect([(await a.run('t5')).result, a.session.read('log')]).toEqual(['hydrated at 4', 't1;t2;t5;']);
    });
  });
}

function inAnyLayout(server, fleet) {
  describe('listSessions', () => {
    test('gives each session and epoch once, with any name, and takes a prefix literally', async () => {
      const { a, id } = fleet(server);
      const names = ['', '-a%_ &<b> ', '-a%x', '-会話', '.tar.gz', '.packs', '.v2', '.meta.json'].map((it) => id + it);
      const expected = [];
      for (const [sessionId, epoch] of [...names.map((name) => [name, 0]), [id, 7], [`${id}-later`, 2]]) {
        a.state.at(sessionId).write({ 'workspace.yaml': sessionId });
        if (sessionId.endsWith('.v2')) await a.store.checkpoint(sessionId);
        else await a.store.commitSnapshot(sessionId, { baseVersion: 0, turnKey: 't1' }, epoch);
        const sizeBytes = await a.store.getSnapshotSizeBytes(sessionId, epoch);
        expected.push({ sessionId, epoch, sizeBytes, updatedAt: expect.toSatisfy(isRecent) });
      }
      const sorted = (entries) => entries.toSorted((x, y) => (x.sessionId + x.epoch < y.sessionId + y.epoch ? -1 : 1));
      for (const prefix of [id, `${id}-a%_`, `${id}.`, `${id}.e7`, `${id}.packs/`, `${id}-会`, `${id}\n`]) {
        const matching = expected.filter(({ sessionId }) => sessionId.startsWith(prefix));
        expect(sorted(await listed(a.store, { prefix })), prefix).toStrictEqual(sorted(matching));
      }
      await a.store.deleteAllEpochs(id);
      const left = (await listed(a.store)).filter(({ sessionId }) => sessionId.startsWith(id));
      expect(sorted(left)).toStrictEqual(sorted(expected.filter(({ sessionId }) => sessionId !== id)));
    });

    test('stops when it is aborted between two entries', async () => {
      const { a, id } = fleet(server);
      for (const epoch of [0, 1]) await a.turn(0, 't1', epoch);
      const controller = new AbortController();
      const entries = a.store.listSessions({ prefix: id, signal: controller.signal })[Symbol.asyncIterator]();
      expect((await entries.next()).value.sessionId).toBe(id);
      controller.abort('why');
      expect(await rejection(entries.next())).toMatchObject({ name: 'AbortError', cause: 'why' });
    });
  });

  test('listVersions is empty for nothing, knows epochs, and gives a snapshot without a version as 0', async () => {
    const { a, id } = fleet(server);
    expect(await a.store.listVersions(id)).toEqual([]);
    await a.seed().store.checkpoint(id);
    await a.turn(6, '\ud83d', 1);
    const storedAt = expect.toSatisfy(isRecent);
    expect(await a.store.listVersions(id)).toStrictEqual([{ version: 0, storedAt }]);
    expect(await a.store.listVersions(id, { epoch: 1 })).toStrictEqual([{ version: 7, turnKey: '\ud83d', storedAt }]);
  });

  describe('fork', () => {
    test('makes an exact copy that shares nothing with its source, and touches no folder', async () => {
      const { a, b, id } = fleet(server);
      const copy = randomUUID();
      await a.seed('source', { 'events.jsonl': LONG_TRANSCRIPT, 'files/deep/note': 'note' }).commit(4, 't5', 3);
      const { alreadyCommitted, ...stored } = await b.store.fork(id, copy, { epoch: 3 });
      expect([alreadyCommitted, stored.version, b.state.list()]).toEqual([false, 1, []]);
      await a.store.deleteAllEpochs(id);
      expect(await b.store.hydrateSnapshot(copy)).toMatchObject(stored);
      expect(exactTree(b.state.at(copy))).toEqual(exactTree(a.session));
      expect(await b.store.runTurn(copy, { turnKey: 't5' }, () => {})).toMatchObject({
        status: 'committed',
        version: 2,
      });
    });

    test('conflicts with a session that exists in any form, and needs a source', async () => {
      const { a, id } = fleet(server);
      await expect(a.store.fork(id, `${id}-new`)).rejects.toMatchObject(NOT_FOUND);
      await a.turn(0, 't1');
      const [unversioned, later, forked] = ['unversioned', 'later', 'forked'].map((it) => `${id}-${it}`);
      for (const name of [unversioned, later]) a.state.at(name).write({ 'workspace.yaml': name });
      await a.store.checkpoint(unversioned);
      await a.store.commitSnapshot(later, { baseVersion: 0, turnKey: 't1' }, 2);
      await a.store.fork(id, forked);
      for (const name of [id, unversioned, later, forked]) {
        const before = await a.store.probeSnapshot(name);
        const error = await rejection(a.store.fork(id, name));
        expect([error instanceof api.SnapshotConflictError, error.message]).toEqual([
          true,
          expect.stringContaining(name),
        ]);
        expect(await a.store.probeSnapshot(name)).toEqual(before);
      }
    });

    test('of four at once onto one id, one wins', async () => {
      const { a, worker, id } = fleet(server);
      await a.seed().store.checkpoint(id);
      const forks = [1, 2, 3, 4].map(() => worker().store.fork(id, `${id}-copy`));
      const outcomes = await Promise.all(forks.map((fork) => fork.catch((error) => error)));
      expect(outcomes.map((it) => it.code ?? 'won').toSorted()).toEqual([
        ...Array(3).fill('ERR_SNAPSHOT_CONFLICT'),
        'won',
      ]);
      await a.store.hydrateSnapshot(`${id}-copy`);
      expect(tree(a.state.at(`${id}-copy`))).toEqual(tree(a.session));
    });
  });

  test('revert follows the rule of a commit, and stores the version rather than the folder', async () => {
    const { a, b, id } = fleet(server);
    const again = { version: 1, baseVersion: 1, turnKey: 'again', epoch: 2 };
    await expect(a.store.revert(id, again)).rejects.toMatchObject(NOT_FOUND);
    await a.turn(0, 't1', 2);
    expect(await a.seed('not stored').store.revert(id, again)).toMatchObject({ version: 2, alreadyCommitted: false });
    expect(await b.store.revert(id, again)).toMatchObject({ version: 2, alreadyCommitted: true });
    const error = await rejection(b.store.revert(id, { ...again, turnKey: 'stale' }));
    expect(error).toMatchObject({ name: 'SnapshotConflictError', storedVersion: 2, storedTurnKey: 'again' });
    expect([await b.fetch(2), a.session.read('workspace.yaml')]).toEqual([{ 'workspace.yaml': 't1' }, 'not stored']);
  });

  test('wrong arguments are refused, and so is a signal that is aborted already', async () => {
    const { a, worker, id } = fleet(server);
    await a.turn(0, 't1');
    const [{ store }, revert, copy] = [a, { version: 1, baseVersion: 1, turnKey: 'r' }, `${id}-copy`];
    const wrong = [
      () => listed(store, 'prefix'),
      () => store.revert(id),
      () => store.listVersions(id, { epoch: 0.5 }),
      () => store.fork(id, copy, { epoch: '1' }),
      () => store.revert(id, { ...revert, turnKey: undefined }),
      ...[7, '\ud83d'].map((prefix) => () => listed(store, { prefix })),
      ...['', '..', 'a/b', 'a.e1', 7, undefined].flatMap((name) => [
        () => store.listVersions(name),
        () => store.fork(name, copy),
        () => store.fork(id, name),
        () => store.revert(name, revert),
      ]),
      ...[-1, 1.5, NaN, Infinity, '1'].flatMap((number) => [
        async () => worker({ history: number }),
        () => store.fork(id, copy, { version: number }),
        ...['version', 'baseVersion'].map((key) => () => store.revert(id, { ...revert, [key]: number })),
      ]),
    ];
    for (const call of wrong) expect((await rejection(call())).code, `${call}`).toBe('ERR_INVALID_ARGUMENT');
    const signal = AbortSignal.abort('why');
    const aborted = [
      listed(store, { signal }),
      store.listVersions(id, { signal }),
      store.fork(id, copy, { signal }),
      store.revert(id, { ...revert, signal }),
    ];
    for (const error of await Promise.all(aborted.map(rejection)))
      expect(error).toMatchObject({ name: 'AbortError', cause: 'why' });
    expect([(await a.probe()).version, await store.exists(copy)]).toEqual([1, false]);
  });
}
