// What the stores behind a network do when it, or the server, fails.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { freePort } from '../../../scripts/servers.mjs';
import { tree } from '../../parity/support/snapshot.mjs';
import { rejection } from '../../support/index.mjs';
import { startTcp } from '../support/mocks.mjs';
import { httpReply, startProxy } from '../support/proxy.mjs';
import { fleet } from '../support/workers.mjs';

/** `c` reaches the server through a proxy; `a` and `b` reach it directly. */
export async function proxied(server) {
  const [world, proxy] = [fleet(server), await startProxy(server.port)];
  return { ...world, proxy, c: world.worker({}, { port: proxy.port }) };
}

const FAILING = 'probeSnapshot exists getSnapshotSizeBytes hydrateSnapshot hydrate checkpoint dehydrate delete'.split(
  ' ',
);

/** The errors of every method, all at once. */
function failures({ store, id }) {
  const calls = [
    ...[...FAILING, 'deleteAllEpochs'].map((method) => store[method](id)),
    store.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' }),
    store.runTurn(id, { turnKey: 't1' }, () => expect.unreachable()),
  ];
  return Promise.all(calls.map(rejection));
}

export function network(server) {
  describe('a failing network', () => {
    test.each([0, 1])('a write on base %i whose reply is lost is reported as our own, once', async (base) => {
      const { a, c, proxy } = await proxied(server);
      if (base) await a.turn(0, 'first');
      proxy.afterUpload.push(() => {});
      const landed = await c.turn(base, 'mine');
      expect(landed).toMatchObject({ version: base + 1, alreadyCommitted: false });
      expect(await a.probe()).toMatchObject({ version: base + 1, contentHash: landed.contentHash });
      expect([proxy.afterUpload, proxy.uploads]).toEqual([[], 1]);
    });

    test('it is still our own when other turns have landed on top of it', async () => {
      const { a, b, c, proxy } = await proxied(server);
      proxy.afterUpload.push(async () => void (await a.run('t2'), await b.run('t3')));
      expect(await c.run('t1')).toMatchObject({ status: 'committed', version: 1 });
      expect((await c.fetch()).log).toBe('t1;t2;t3;');
    });

    test('where nothing shows whose write it was, the error says so, and is no conflict', async () => {
      const { a, c, proxy } = await proxied(server);
      proxy.afterUpload.push(
        async () => void (await a.turn(1, 't2'), await a.store.delete(a.id), await a.turn(5, 't6')),
      );
      const { code, message } = await rejection(c.turn(0, 't1'));
      expect(`${code} ${message}`).toMatch(/^ERR_STORE_FAILED Cannot tell whether version 1/);
    });

    test('a download that is cut short is fetched again, and never damages the folder', async () => {
      const { a, c, proxy, id } = await proxied(server);
      await a.seed('stored', { blob: randomBytes(400_000) }).commit(0, 't1');
      proxy.cutAfter.push(...Array(50).fill(100_000));
      expect((await rejection(c.seed('local').fetch())).code).toBe('ERR_STORE_UNAVAILABLE');
      expect(tree(c.state)).toEqual({ [`${id}/`]: null, [`${id}/workspace.yaml`]: 'local' });
      proxy.cutAfter = [100_000, 399_000];
      expect([await c.fetch(), proxy.cutAfter]).toEqual([tree(a.session), []]);
    });

    test('a finished turn outlasts an outage at its commit, and is stored by its retry', async () => {
      const { a, c, proxy, id } = await proxied(server);
      await c.run('t1');
      const meanwhile = () => void (proxy.cutAfter = Array(50).fill(1));
      expect((await rejection(c.run('t2', { meanwhile }))).code).toBe('ERR_STORE_UNAVAILABLE');
      proxy.cutAfter = [];
      const retry = await c.store.runTurn(id, { turnKey: 't2' }, () => expect.unreachable());
      expect([retry, (await a.fetch()).log]).toEqual([
        { status: 'committed', version: 2, result: 'warm at 1' },
        't1;t2;',
      ]);
    });

    test('a probe transfers no archive', async () => {
      const { a, c, proxy } = await proxied(server);
      await a.seed('stored', { blob: randomBytes(400_000) }).commit(0, 't1');
      expect((await c.probe()).sizeBytes).toBeGreaterThan(400_000);
      expect(proxy.replyBytes).toBeLessThan(4000);
    });

    test.each([
      ['ERR_STORE_NOT_FOUND', async () => ({ space: 'missing' })],
      ['ERR_STORE_ACCESS_DENIED', async () => ({ secret: 'V3JvbmdTZWNyZXQx' })],
      ['ERR_STORE_UNAVAILABLE', async () => ({ port: await freePort() })],
    ])('every method rejects with %s, keeps the folder, and shows no secret', async (code, detour) => {
      const worker = fleet(server).worker({}, await detour());
      const errors = await failures(worker.seed('local'));
      expect(errors.map((error) => error.code)).toEqual(Array(errors.length).fill(code));
      expect(tree(worker.session)).toEqual({ 'workspace.yaml': 'local' });
      const shown = inspect([errors, worker.store], { showHidden: true, depth: null }) + JSON.stringify(worker.store);
      expect(shown).toContain('127.0.0.1');
      expect(errors[FAILING.indexOf('hydrate')].message).not.toMatch(/404|BlobNotFound|blob does not exist/);
      for (const secret of [server.secret, 'V3JvbmdTZWNyZXQx']) expect(shown).not.toContain(secret);
    });

    test('a server that never answers is given up on', async () => {
      const { code, message } = await rejection(
        fleet(server)
          .worker({}, { port: await startTcp() })
          .probe(),
      );
      expect(`${code} ${message}`).toMatch(/^ERR_STORE_UNAVAILABLE .* timed out/);
    });
  });

  test('of three large archives on one base, one wins, and it comes back whole', async () => {
    const { a, worker } = fleet(server);
    for (const base of [0, 1]) {
      const racers = [1, 2, 3].map((number) => worker().seed(`${number}`, { noise: randomBytes(3 << 20) }));
      const results = await Promise.all(racers.map((it, index) => it.commit(base, `${index}`).catch((error) => error)));
      expect(results.map((it) => it.code ?? 'won').toSorted()).toEqual([
        ...Array(2).fill('ERR_SNAPSHOT_CONFLICT'),
        'won',
      ]);
      expect(await a.fetch()).toEqual(tree(racers[results.findIndex((it) => !it.code)].session));
    }
  });

  test('an archive above the size limit is refused, and leaves nothing behind', async () => {
    const { a, id } = fleet(server);
    await a.turn(0, 't1');
    const noise = randomBytes(8 << 20);
    for (let part = 0; part < 33; part += 1) fs.appendFileSync(a.session.path('noise'), noise);
    const { code, message } = await rejection(a.commit(1, 't2'));
    expect(`${code} ${message}`).toMatch(/^ERR_LIMIT_EXCEEDED .* size limit of 256 MiB/);
    expect([(await a.probe()).version, a.state.list()]).toEqual([1, [id]]);
  });
}

export function http(server) {
  describe('a server that answers with errors', () => {
    test.each([500, 503])('%i before or after the write loses and doubles no version', async (status) => {
      const { a, c, proxy } = await proxied(server);
      // The first turn on S3 also tries the server's conditions.
      await c.turn(0, 't0');
      proxy.uploads = 0;
      proxy.insteadOfRequest.push({ method: 'HEAD', status }, { method: 'PUT', status });
      proxy.afterUpload.push(() => httpReply(status));
      expect(await c.turn(1, 't1')).toMatchObject({ version: 2, alreadyCommitted: false });
      // A server that stays busy gets the write once more without a look, and refuses it for its condition.
      expect([proxy.insteadOfRequest, proxy.afterUpload, proxy.uploads]).toEqual([[], [], status === 503 ? 2 : 1]);
      proxy.insteadOfRequest.push({ method: 'GET', status });
      expect([await c.fetch(), (await a.probe()).version]).toEqual([{ 'workspace.yaml': 't1' }, 2]);
    });

    test('a failed write is a conflict once other turns have taken its version', async () => {
      const { a, c, proxy } = await proxied(server);
      await c.run('t1');
      proxy.insteadOfRequest.push({ method: 'PUT', status: 503, meanwhile: () => a.run('t2').then(() => a.run('t3')) });
      expect(await c.run('mine')).toMatchObject({ status: 'superseded', storedVersion: 3 });
    });

    test('a failed look never lets dehydrate overwrite a chain or drop the folder', async () => {
      const { a, c, proxy, id } = await proxied(server);
      await a.turn(0, 't1');
      proxy.insteadOfRequest.push(...Array(50).fill({ method: 'HEAD', status: 500 }));
      expect((await rejection(c.seed('stale').store.dehydrate(id))).code).toBe('ERR_STORE_UNAVAILABLE');
      expect([c.session.has(), await a.fetch()]).toEqual([true, { 'workspace.yaml': 't1' }]);
    });

    test('a commit is one look and one conditional write, and gives up after five lost races', async () => {
      const { c, proxy } = await proxied(server);
      await c.turn(0, 't1', 1);
      proxy.methods.length = 0;
      await c.turn(1, 't2', 1);
      expect(proxy.methods.splice(0)).toEqual(['HEAD', 'PUT']);
      proxy.insteadOfRequest.push(...[412, 409, 412, 409, 412, 412].map((status) => ({ method: 'PUT', status })));
      expect((await rejection(c.turn(2, 't3', 1))).code).toBe('ERR_STORE_UNAVAILABLE');
      expect(proxy.methods).toEqual(Array(5).fill(['HEAD', 'PUT']).flat());
    });

    test("a 404 that is not the service's own never reads as no snapshot", async () => {
      const { c, proxy } = await proxied(server);
      proxy.insteadOfRequest.push({ method: 'HEAD', status: 404 }, { method: 'GET', status: 404 });
      expect((await rejection(c.probe())).code).toBe('ERR_STORE_NOT_FOUND');
    });
  });
}
