import fs from 'node:fs';
import { inspect } from 'node:util';
import { ContainerSASPermissions, generateAccountSASQueryParameters } from '@azure/storage-blob';
import { describe, expect, test } from 'vitest';
import { available, freePort, startAzurite } from '../../scripts/servers.mjs';
import { sha256, tree } from '../parity/support/snapshot.mjs';
import { api, rejection } from '../support/index.mjs';
import { calls } from './suites/calls.mjs';
import { conformance } from './suites/conformance.mjs';
import { http, network } from './suites/network.mjs';
import { turns } from './suites/turns.mjs';
import { fixture, storedArchive, unpackWithTar } from './support/archives.mjs';
import { startMock, useEnvironment } from './support/mocks.mjs';
import { describeWithServer, fleet, open } from './support/workers.mjs';

describeWithServer('Azurite', available.azure, startAzurite, (server) => {
  const blob = (name) => server.container.getBlockBlobClient(name);
  const metadataOf = async (name) => (await blob(name).getProperties()).metadata;

  conformance(server, async ({ id }) => {
    await blob(`${id}.tar.gz`).uploadData(Buffer.from('other bytes'), { metadata: await metadataOf(`${id}.tar.gz`) });
  });
  turns(server);
  calls(server);
  network(server);
  http(server);

  describe('beside a TypeScript worker on @azure/storage-blob', () => {
    test('it finds our names, metadata, mirror and archive', async () => {
      const { a, id, root } = fleet(server);
      const turnKey = 'orchestration:1  "turn" %41';
      const { contentHash, rawSizeBytes, sizeBytes } = await a.turn(0, turnKey);
      const described = { psver: '1', psturnkey: turnKey, pscodec: 'brotli', psraw: `${rawSizeBytes}` };
      expect(await metadataOf(`${id}.tar.gz`)).toEqual({ ...described, pssha: contentHash });
      const archive = await blob(`${id}.tar.gz`).downloadToBuffer();
      expect([sha256(archive), tree(unpackWithTar(archive, root.at('out')))]).toEqual([contentHash, tree(a.state)]);
      const mirror = JSON.parse(await blob(`${id}.meta.json`).downloadToBuffer());
      expect(mirror).toMatchObject({
        sessionId: id,
        version: 1,
        turnKey,
        contentHash,
        sizeBytes,
        reason: 'turn-commit',
      });
      expect(mirror).not.toHaveProperty('tarFile');

      const later = await a.turn(0, turnKey, 2);
      expect(await metadataOf(`${id}.e2.tar.br`)).toEqual({ ...described, pssha: later.contentHash, psepoch: '2' });
      const names = [];
      for await (const { name } of server.container.listBlobsFlat({ prefix: id })) names.push(name);
      expect(names).toEqual([`${id}.e2.tar.br`, `${id}.meta.json`, `${id}.tar.gz`]);
      await a.store.deleteAllEpochs(id);
      expect(await blob(`${id}.meta.json`).exists()).toBe(false);
    });

    test('we read its gzip blob without metadata, and go on with its chain', async () => {
      const { a } = fleet(server, 's1');
      await blob('s1.tar.gz').uploadData(storedArchive('legacy-gzip/s1.tar.gz'));
      expect(await a.probe()).toStrictEqual({ exists: true, version: 0, legacy: true });
      expect((await a.fetch())['workspace.yaml']).toContain('turn: legacy');

      const archive = storedArchive('chain-v3/s1.v3.tar.br');
      const metadata = { psver: '3', psturnkey: 'turn-3', pssha: sha256(archive), pscodec: 'brotli', psraw: '10240' };
      await blob('s1.tar.gz').uploadData(archive, { metadata });
      expect(await a.run('turn-3')).toMatchObject({ status: 'replayed', result: { content: 'answer 3' } });
      expect(await a.run('turn-4')).toMatchObject({ status: 'committed', version: 4 });
    });

    test('damaged metadata is not taken for a snapshot without a version', async () => {
      const { a, id } = fleet(server);
      await blob(`${id}.tar.gz`).uploadData(Buffer.from('chain'), { metadata: { psver: 'three' } });
      expect((await rejection(a.seed().store.checkpoint(id))).code).toBe('ERR_SNAPSHOT_DAMAGED');
      await a.store.delete(id);
      expect(await a.store.exists(id)).toBe(false);
    });
  });

  test("an endpoint that is the container's own URL lists and deletes what it stores", async () => {
    const { a, id } = fleet(server);
    const [name, connectionString, ...rest] = server.recipe(a.seed().state.dir, { history: 1 });
    const store = open([name, connectionString.replace('/tests;', '/tests/sessions;'), ...rest]);
    await store.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' });
    expect((await store.listSessions()[Symbol.asyncIterator]().next()).value.sessionId).toBe(id);
    expect(await blob(`sessions/${id}.tar.gz`).exists()).toBe(true);
    await store.deleteAllEpochs(id);
    expect((await server.container.listBlobsFlat({ prefix: 'sessions/' }).next()).done).toBe(true);
  });

  test('a session whose blob has blob snapshots can be deleted', async () => {
    const { a, id } = fleet(server);
    await a.turn(0, 't1');
    await blob(`${id}.tar.gz`).createSnapshot();
    await a.store.delete(id);
    expect(await a.store.exists(id)).toBe(false);
  });

  test('the objects that the first release stored open', async () => {
    for (const { id, name, archive, metadata, turnKey } of JSON.parse(fs.readFileSync(fixture('objects-1.json')))) {
      await blob(name).uploadData(Buffer.from(archive, 'base64'), { metadata });
      const { a } = fleet(server, id);
      expect([(await a.probe()).turnKey, await a.fetch()]).toEqual([turnKey, { 'workspace.yaml': id }]);
    }
  });

  test.each(['account', 'container'])(
    'a shared access signature for the %s works, and is never shown',
    async (scope) => {
      const { a, id } = fleet(server);
      const expiresOn = new Date(Date.now() + 3_600_000);
      const account = { expiresOn, permissions: 'rwdl', services: 'b', resourceTypes: 'co' };
      const signature =
        scope === 'account'
          ? `${generateAccountSASQueryParameters(account, server.service.credential)}`
          : (
              await server.container.generateSasUrl({ expiresOn, permissions: ContainerSASPermissions.parse('rwdl') })
            ).split('?')[1];
      const store = (port, container) => {
        const connectionString = `BlobEndpoint=http://127.0.0.1:${port}/tests/;SharedAccessSignature=${signature}`;
        return open(['SessionBlobStore', connectionString, container, a.seed().state.dir]);
      };
      const working = store(server.port, 'sessions');
      for (const epoch of [0, 1]) await working.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' }, epoch);
      expect((await working.hydrateSnapshot(id)).version).toBe(1);
      await working.deleteAllEpochs(id);
      expect([await working.exists(id), await working.exists(id, 1)]).toEqual([false, false]);

      const broken = [store(server.port, 'missing'), store(await freePort(), 'sessions')];
      const shown = inspect(await Promise.all(broken.map((it) => rejection(it.exists(id)))));
      expect(shown).not.toMatch(/sig=|sv=/);
    },
  );
});

describe('credentials', () => {
  const startCloud = async () => {
    const token = JSON.stringify({ access_token: 'mock-token', expires_on: `${Math.floor(Date.now() / 1000) + 3600}` });
    const cloud = await startMock(({ url }) =>
      url.startsWith('/token') ? [200, token] : [404, '<Error><Code>BlobNotFound</Code></Error>'],
    );
    useEnvironment({ IDENTITY_ENDPOINT: `${cloud.url}/token` });
    return cloud;
  };

  test("'ambient' asks the identity endpoint, and uses its token", async () => {
    const { url, requests } = await startCloud();
    expect(await new api.SessionBlobStore({ accountUrl: `${url}/acme`, credentials: 'ambient' }).exists('s1')).toBe(
      false,
    );
    expect(requests[0].url).toMatch(/^\/token/);
    expect(requests[1]).toMatchObject({
      url: '/acme/copilot-sessions/s1.tar.gz',
      headers: { authorization: 'Bearer mock-token' },
    });
  });

  test('without that word, missing or malformed credentials are refused before any request', async () => {
    const { url, requests } = await startCloud();
    const endpoint = `BlobEndpoint=${url}/acme;AccountName=acme`;
    const accounts = [
      endpoint,
      `${endpoint};AccountKey=`,
      `${endpoint};AccountKey=hunter2!`,
      `${endpoint};SharedAccessSignature=hunter2`,
      `BlobEndpoint=${url}/acme?sig=hunter2;AccountKey=a2V5`,
      'hunter2',
      { accountUrl: url },
      { accountUrl: url, credentials: 'hunter2' },
      undefined,
    ];
    for (const account of accounts) {
      const error = await rejection((async () => new api.SessionBlobStore(account))());
      expect(error.code).toBe('ERR_INVALID_ARGUMENT');
      expect(error.message).not.toContain('hunter2');
    }
    expect(requests).toEqual([]);
  });
});
