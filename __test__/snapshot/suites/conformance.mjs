// What every store does, whatever is behind it.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { tree } from '../../parity/support/snapshot.mjs';
import { api, rejection } from '../../support/index.mjs';
import { LONG_TRANSCRIPT, inBothLayouts } from '../support/workers.mjs';

const TURN_KEYS = [
  'plain',
  'two  spaces "quoted" 100%25 \\ ; --',
  '',
  ' edge ',
  'tür-回合-😀',
  'line\r\nx-ms-meta-psver: 9\t\0',
  '\ud83d',
  '\ud83e',
  '=?UTF-8?B?w7w=?=',
  'k'.repeat(1500),
  'k'.repeat(20_000),
  '長'.repeat(20_000),
];

/** `tamper(fleet)` swaps the stored archive or manifest of epoch 0, version 1, for other bytes, and leaves its description. */
export const conformance = (server, tamper) => inBothLayouts((fleet) => cases(server, tamper, fleet));

function cases(server, tamper, fleet) {
  describe('compare-and-swap', () => {
    test('an empty store holds nothing', async () => {
      const { a, id } = fleet(server);
      a.seed('local');
      expect(await a.probe()).toStrictEqual({ exists: false, version: 0 });
      expect([await a.store.exists(id), await a.store.getSnapshotSizeBytes(id)]).toEqual([false, undefined]);
      for (const method of ['hydrate', 'hydrateSnapshot']) {
        const error = await rejection(a.store[method](id));
        expect([error.code, error.message]).toEqual(['ERR_SNAPSHOT_NOT_FOUND', `Session archive not found: ${id}`]);
      }
      await a.store.deleteAllEpochs(id);
      expect(tree(a.state)).toEqual({ [`${id}/`]: null, [`${id}/workspace.yaml`]: 'local' });
    });

    test('another worker probes and hydrates what was committed', async () => {
      const { a, b, id } = fleet(server);
      a.seed('one', { 'events.jsonl': LONG_TRANSCRIPT, 'files/blob': randomBytes(300_000) });
      fs.symlinkSync('nowhere', a.session.path('link'));
      execFileSync('mkfifo', [a.session.path('pipe')]);
      const { alreadyCommitted, ...stored } = await a.commit(0, 't1');
      expect([alreadyCommitted, stored.version]).toEqual([false, 1]);
      expect(await b.probe()).toStrictEqual({ exists: true, turnKey: 't1', ...stored });
      expect(await b.store.hydrateSnapshot(id)).toStrictEqual({ turnKey: 't1', ...stored });
      expect(await b.store.getSnapshotSizeBytes(id)).toBe(stored.sizeBytes);
      expect(tree(b.state)).toEqual(tree(a.state));

      fs.appendFileSync(b.session.path('events.jsonl'), 'more');
      await b.commit(1, 't2');
      expect(await a.fetch()).toEqual(tree(b.session));
    });

    test('a retry is alreadyCommitted, and any other base conflicts', async () => {
      const { a, b } = fleet(server);
      await a.turn(0, 't1');
      const { contentHash } = await a.turn(1, 't2');
      expect(await b.seed('retry').commit(1, 't2')).toStrictEqual({ version: 2, contentHash, alreadyCommitted: true });
      for (const [base, turnKey] of Object.entries(['t2', 'other'])) {
        const error = await rejection(b.commit(Number(base), turnKey));
        expect(error).toBeInstanceOf(api.SnapshotConflictError);
        expect(error).toMatchObject({ code: 'ERR_SNAPSHOT_CONFLICT', storedVersion: 2, storedTurnKey: 't2' });
      }
      await expect(b.commit(3, 't4')).rejects.toMatchObject({ storedVersion: 2 });
      expect(await b.fetch()).toEqual({ 'workspace.yaml': 't2' });
    });

    test('after a delete, the chain goes on from the base of the caller', async () => {
      const { a, id } = fleet(server);
      await a.turn(0, 't1');
      await a.store.delete(id);
      expect(await a.store.getSnapshotSizeBytes(id)).toBeUndefined();
      await a.turn(2 ** 40, 'next');
      expect((await a.probe()).version).toBe(2 ** 40 + 1);
    });

    test.each([0, 1])('with identical files on base %i, one turn wins, and one twin', async (base) => {
      for (const keyOf of [(index) => `turn-${index}`, () => 'twin']) {
        const { a, worker } = fleet(server);
        const alike = (it) => {
          for (const name of ['workspace.yaml', '.']) fs.utimesSync(it.seed().session.path(name), 1, 1);
          return it;
        };
        if (base) await alike(a).commit(0, 'first');
        const racers = Array.from({ length: 6 }, () => alike(worker()));
        const results = await Promise.all(racers.map((it, index) => it.commit(base, keyOf(index)).catch((e) => e)));
        const loser = keyOf(0) === 'twin' ? 'true' : 'ERR_SNAPSHOT_CONFLICT';
        const outcomes = results.map((it) => it.code ?? `${it.alreadyCommitted}`);
        expect(outcomes.toSorted()).toEqual(['false', ...Array(5).fill(loser)].toSorted());
        expect((await a.probe()).contentHash).toBe(results[outcomes.indexOf('false')].contentHash);
      }
    });

    test('four processes racing for 32 versions give one winner for each', async () => {
      const { a, worker } = fleet(server);
      const race = async ({ store, id, dir, fs }, name) => {
        const won = [];
        for (;;) {
          const version = (await store.exists(id)) ? (await store.hydrateSnapshot(id)).version : 0;
          if (version >= 32) return won;
          fs.appendFileSync(`${dir}/log`, `${version + 1}:${name} `);
          try {
            const landed = await store.commitSnapshot(id, { baseVersion: version, turnKey: `${name}-${version}` });
            won.push(`${landed.version}:${name}`);
          } catch (error) {
            if (error.name !== 'SnapshotConflictError') throw error;
          }
        }
      };
      const results = await Promise.all(['p', 'q', 'r', 's'].map((name) => worker().seed().elsewhere(race, name)));
      expect(results.filter((result) => !result.value)).toEqual([]);
      const wins = results.flatMap(({ value }) => value).toSorted((x, y) => parseInt(x) - parseInt(y));
      expect(wins.map((win) => parseInt(win))).toEqual(Array.from({ length: 32 }, (_, index) => index + 1));
      await a.fetch();
      expect(a.session.read('log')).toBe(`${wins.join(' ')} `);
    });

    test('any string is a turn key', async () => {
      const { a, b, id } = fleet(server);
      for (const [base, turnKey] of TURN_KEYS.entries()) {
        await a.seed().commit(base, turnKey);
        expect((await b.probe()).turnKey).toBe(turnKey);
        expect((await b.store.hydrateSnapshot(id)).turnKey).toBe(turnKey);
        expect((await b.commit(base, turnKey)).alreadyCommitted).toBe(true);
        expect((await rejection(b.commit(base, `${turnKey}x`))).storedTurnKey).toBe(turnKey);
      }
    });

    test('hydrating checks the hash, and keeps the local folder', async () => {
      const world = fleet(server);
      const { a, b, id } = world;
      await a.turn(0, 't1');
      await tamper(world);
      b.seed('local');
      for (const method of ['hydrate', 'hydrateSnapshot']) {
        const { code, message } = await rejection(b.store[method](id));
        expect(`${code} ${message}`).toMatch(/^ERR_SNAPSHOT_DAMAGED Snapshot integrity check failed/);
      }
      expect(tree(b.state)).toEqual({ [`${id}/`]: null, [`${id}/workspace.yaml`]: 'local' });
    });
  });

  describe('names and epochs', () => {
    test.each(['a b+c', '会話', "it's; --", '100%25?x=1#y', '-a*[b]&<c>', 'a.tar.gz'])('the id %s', async (name) => {
      const { a, b, id } = fleet(server, name);
      for (const epoch of [0, 3]) {
        await a.turn(0, `in ${epoch}`, epoch);
        expect(await b.fetch(epoch)).toEqual({ 'workspace.yaml': `in ${epoch}` });
      }
      await a.store.deleteAllEpochs(id);
      expect([await b.store.exists(id), await b.store.exists(id, 3)]).toEqual([false, false]);
    });

    test('every method refuses a wrong argument', async () => {
      const { a, id } = fleet(server);
      const input = { baseVersion: 0, turnKey: 't1' };
      const methods = 'probeSnapshot hydrateSnapshot hydrate dehydrate checkpoint exists getSnapshotSizeBytes delete';
      const calls = [
        () => a.store.commitSnapshot(id),
        () => a.store.commitSnapshot(id, { baseVersion: 0 }),
        () => a.store.commitSnapshot(id, { ...input, baseVersion: 2 ** 53 }),
        () => a.store.commitSnapshot(id, input, '1'),
        () => a.store.dehydrate(id, { big: 1n }),
        () => a.store.runTurn(id, input),
        () => a.store.runTurn(id, { turnKey: 't1', epoch: 0.5 }, () => {}),
      ];
      for (const bad of ['', '.', '..', 'a/b', 'a\\b', 'a\0', 'a.e1', '\ud83d', 'x'.repeat(300), 7, undefined]) {
        calls.push(...`${methods} deleteAllEpochs`.split(' ').map((method) => () => a.store[method](bad)));
        calls.push(...['commitSnapshot', 'runTurn'].map((method) => () => a.store[method](bad, input, () => {})));
      }
      a.seed();
      for (const call of calls) expect((await rejection(call())).code, `${call}`).toBe('ERR_INVALID_ARGUMENT');
      expect(await a.store.exists(id)).toBe(false);
    });

    test('each epoch is a chain of its own, and deleting spares other epochs and sessions', async () => {
      const { a, id } = fleet(server);
      const neighbours = ['0', '.extra', '.e1x'].map((suffix) => `${id}${suffix}`);
      for (const epoch of [0, 1, 10]) {
        for (const name of [id, ...neighbours]) {
          a.state.at(name).write({ 'workspace.yaml': `${epoch}` });
          await a.store.commitSnapshot(name, { baseVersion: 0, turnKey: 't1' }, epoch);
        }
      }
      const left = (name) => Promise.all([0, 1, 10].map((epoch) => a.store.exists(name, epoch)));
      expect(await a.fetch(1)).toEqual({ 'workspace.yaml': '1' });
      await a.store.delete(id, 1);
      expect(await left(id)).toEqual([true, false, true]);
      await a.store.delete(id);
      expect(await left(id)).toEqual([false, false, true]);
      await a.store.deleteAllEpochs(id);
      expect(await left(id)).toEqual([false, false, false]);
      for (const name of neighbours) expect(await left(name)).toEqual([true, true, true]);
    });
  });

  describe('snapshots without a version', () => {
    test('checkpoint and dehydrate replace each other, until the first commit replaces them', async () => {
      const { a, b, id } = fleet(server);
      await a.store.checkpoint(id);
      expect(await a.store.exists(id)).toBe(false);
      await a.seed('first').store.checkpoint(id);
      await a.seed('second').store.dehydrate(id, { reason: 'idle', version: 7, cut: '\ud83d\0' });
      expect(a.state.list()).toEqual([]);
      expect(await b.probe()).toStrictEqual({ exists: true, version: 0, legacy: true });
      const sizes = { sizeBytes: await b.store.getSnapshotSizeBytes(id), rawSizeBytes: 2560 };
      expect(await b.store.hydrateSnapshot(id)).toStrictEqual({ version: 0, legacy: true, ...sizes });
      expect(b.session.read('workspace.yaml')).toBe('second');
      await expect(b.commit(1, 't2')).rejects.toMatchObject({ storedVersion: 0 });
      expect((await b.turn(0, 't1')).version).toBe(1);
    });

    test('they never overwrite a chain, even one that starts at the same moment', async () => {
      for (let round = 0; round < 8; round += 1) {
        const { a, b, worker, id } = fleet(server);
        const c = worker().seed('stale');
        await Promise.all([b.seed('stale').store.checkpoint(id), a.turn(0, 't1'), c.store.dehydrate(id)]);
        await b.store.checkpoint(id);
        await b.store.dehydrate(id);
        expect([b.session.has(), await a.fetch()]).toEqual([false, { 'workspace.yaml': 't1' }]);
      }
    });

    test('a folder needs its required files', async () => {
      const { worker, id } = fleet(server);
      const picky = worker({ requiredFiles: ['state/agent.json'] }).seed();
      const message = /^Session state directory not ready during commit: .* lacks state\/agent.json/;
      await expect(picky.commit(0, 't1')).rejects.toThrow(message);
      await expect(picky.store.dehydrate(id)).rejects.toThrow(/^Session state directory not ready during dehydrate/);
      expect((await picky.seed('', { 'state/agent.json': '{}' }).commit(0, 't1')).version).toBe(1);
    });
  });

  test.runIf(process.platform === 'linux')(
    'an archive of 132 MB takes less than 100 MB of memory, on its way out and back',
    async () => {
      const { a, b } = fleet(server);
      const noise = randomBytes(12e6);
      for (let part = 0; part < 11; part += 1) fs.appendFileSync(a.seed().session.path('noise'), noise);
      const measured = async ({ store, id }, method) => {
        const idle = process.memoryUsage.rss();
        const { sizeBytes } = await store[method](
          id,
          ...(method === 'commitSnapshot' ? [{ baseVersion: 0, turnKey: 't1' }] : []),
        );
        // The figure in `resourceUsage` starts at that of the parent process.
        const peak = /VmHWM:\s*(\d+)/.exec(require('node:fs').readFileSync('/proc/self/status', 'utf8'))[1] * 1024;
        return { sizeBytes, grown: peak - idle };
      };
      for (const [worker, method] of [
        [a, 'commitSnapshot'],
        [b, 'hydrateSnapshot'],
      ]) {
        const { value } = await worker.elsewhere(measured, method);
        expect([value.sizeBytes > 132e6, value.grown]).toEqual([true, expect.toSatisfy((bytes) => bytes < 100e6)]);
      }
      await a.store.delete(a.id);
    },
  );

  test('200 calls at once finish with few file descriptors, and an open store lets the process end', async () => {
    const { a } = fleet(server);
    const busy = async ({ store, id, dir, fs }) => {
      const play = async (_, index) => {
        fs.cpSync(dir, `${dir}-${index}`, { recursive: true });
        await store.commitSnapshot(`${id}-${index}`, { baseVersion: 0, turnKey: 't1' });
        return (await store.hydrateSnapshot(`${id}-${index}`)).version;
      };
      globalThis.stillOpen = store;
      return Promise.all(Array.from({ length: 200 }, play));
    };
    const wrapper = ['sh', '-c', 'ulimit -n 192 && exec "$@"', 'sh'];
    expect(await a.seed().elsewhere(busy, null, { wrapper })).toEqual({ value: Array(200).fill(1) });
  });
}
