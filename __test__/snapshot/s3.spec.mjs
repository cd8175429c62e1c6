import net from 'node:net';
import { describe, expect, test } from 'vitest';
import { available, startMinio } from '../../scripts/servers.mjs';
import { sha256 } from '../parity/support/snapshot.mjs';
import { api, rejection } from '../support/index.mjs';
import { calls } from './suites/calls.mjs';
import { conformance } from './suites/conformance.mjs';
import { http, network } from './suites/network.mjs';
import { turns } from './suites/turns.mjs';
import { startMock, startTcp, useEnvironment } from './support/mocks.mjs';
import { describeWithServer, fleet } from './support/workers.mjs';

const metadataOf = ({ headers }) => Object.fromEntries([...headers].filter(([name]) => name.startsWith('x-amz-meta-')));

describeWithServer('MinIO', available.s3, startMinio, (server) => {
  conformance(server, async ({ id }) => {
    const headers = metadataOf(await server.request(`${id}.tar.gz`, { method: 'HEAD' }));
    await server.request(`${id}.tar.gz`, { method: 'PUT', headers, body: 'other bytes' });
  });
  turns(server);
  calls(server);
  network(server);
  http(server);

  test('virtualHosted reaches the same sessions, with the bucket in the host', async () => {
    const { a, worker, id } = fleet(server, undefined, { history: 1 });
    // The relay stands in as a proxy, so no host name is ever looked up.
    const sent = [];
    const port = await startTcp((near) => {
      const far = net.connect(server.port, '127.0.0.1').on('error', () => {});
      near.on('data', (bytes) => sent.push(...(bytes.toString('latin1').match(/^[A-Z]+ http:\S+/) ?? [])));
      near.pipe(far).pipe(near);
    });
    useEnvironment({ HTTP_PROXY: `http://127.0.0.1:${port}` });
    const hosted = worker({ endpoint: `http://s3.localhost:${server.port}`, virtualHosted: true });
    await a.run('t1');
    expect([(await hosted.run('t2')).version, (await a.fetch()).log]).toEqual([2, 't1;t2;']);
    await hosted.store.deleteAllEpochs(id);
    expect(await a.store.exists(id)).toBe(false);
    expect(sent).toContain(`PUT http://sessions.s3.localhost:${server.port}/${id}.tar.gz`);
  });

  test('objects have the names and metadata of Azure, under a prefix with or without its slash', async () => {
    const { a, worker, id } = fleet(server);
    const [plain, slashed] = [worker({ prefix: 'team a/prod' }), worker({ prefix: 'team a/prod/' })];
    const { contentHash, rawSizeBytes } = await plain.turn(0, 't1', 2);
    const object = await server.request(`team%20a/prod/${id}.e2.tar.br`);
    const expected = {
      psver: '1',
      psturnkey: 't1',
      pssha: contentHash,
      pscodec: 'brotli',
      psraw: `${rawSizeBytes}`,
      psepoch: '2',
    };
    expect(metadataOf(object)).toEqual(
      Object.fromEntries(Object.entries(expected).map(([key, it]) => [`x-amz-meta-${key}`, it])),
    );
    expect(sha256(Buffer.from(await object.arrayBuffer()))).toBe(contentHash);
    expect([await slashed.store.exists(id, 2), await a.store.exists(id, 2)]).toEqual([true, false]);
    await slashed.store.deleteAllEpochs(id);
    expect(await plain.store.exists(id, 2)).toBe(false);
  });
});

describe('credentials', () => {
  const startCloud = async () => {
    const Expiration = new Date(Date.now() + 3_600_000).toISOString();
    const role = JSON.stringify({ AccessKeyId: 'MOCKKEY', SecretAccessKey: 'secret', Token: 'mock-token', Expiration });
    const cloud = await startMock(({ url }) => {
      if (!url.startsWith('/latest/')) return [404, '<Error><Code>NoSuchKey</Code></Error>'];
      return [200, url.endsWith('/role') ? role : 'role'];
    });
    useEnvironment({ AWS_EC2_METADATA_SERVICE_ENDPOINT: cloud.url, AWS_REGION: 'eu-north-1' });
    return cloud;
  };

  test("'ambient' asks the identity endpoint, and signs with its keys", async () => {
    const { url, requests } = await startCloud();
    expect(await new api.S3SessionStore({ bucket: 'b', endpoint: url, credentials: 'ambient' }).exists('s1')).toBe(
      false,
    );
    expect(requests.at(-1).headers).toMatchObject({
      authorization: expect.stringMatching(/Credential=MOCKKEY\/\d+\/eu-north-1\//),
      'x-amz-security-token': 'mock-token',
    });
  });

  test('explicit keys never reach it, and missing or malformed ones are refused', async () => {
    const { url, requests } = await startCloud();
    const keys = { accessKeyId: 'id', secretAccessKey: 'hunter2' };
    const wrong = [
      undefined,
      'hunter2',
      {},
      { accessKeyId: '', secretAccessKey: '' },
      { ...keys, sessionToken: 'hunter2\n' },
    ];
    const configs = [
      ...wrong.map((credentials) => ({ credentials })),
      { bucket: 'a/b' },
      { region: 'é' },
      { prefix: '../x' },
    ];
    const store = async (config) =>
      new api.S3SessionStore({ bucket: 'b', endpoint: url, credentials: keys, ...config });
    for (const config of configs) {
      const error = await rejection(store(config));
      expect(error.code).toBe('ERR_INVALID_ARGUMENT');
      expect(error.message).not.toContain('hunter2');
    }
    await (await store()).exists('s1');
    expect(new Set(requests.map((request) => request.url))).toEqual(new Set(['/b/s1.tar.gz']));
  });
});
