// What the requests of the Azure and S3 stores carry, and which replies they believe.
import { createHash, randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, rejection } from '../support/index.mjs';
import { METHODS } from './suites/calls.mjs';
import { bucket, codeOf, complaint, onAzure, onS3, shortenPauses } from './support/mocks.mjs';
import { startMock, startSecureMock, useEnvironment } from './support/mocks.mjs';

const digest = (algorithm, bytes) => createHash(algorithm).update(bytes).digest('base64');
const STORES = Object.entries({ Azure: onAzure, S3: onS3 });
const KEY = randomBytes(32);

/** The requests of a session's life, in both layouts. */
async function life(on, config, start = startMock) {
  const mock = await start(bucket());
  if (mock.authority) useEnvironment({ NODE_EXTRA_CA_CERTS: mock.authority });
  for (const history of [undefined, 1]) {
    const { a, b } = on(mock, { ...config, history });
    await a.seed('large', { noise: randomBytes(700_000) }).commit(0, 't1');
    expect((await b.fetch())['workspace.yaml']).toBe('large');
    await a.store.deleteAllEpochs('s1');
  }
  return mock.requests;
}

test.each([
  ['Azure', onAzure, 'content-md5', 'md5'],
  ['S3', onS3, 'x-amz-checksum-sha256', 'sha256'],
])('each put to %s carries the checksum of its body', async (_, on, header, algorithm) => {
  const puts = (await life(on)).filter(({ method }) => method === 'PUT');
  expect(puts.length).toBeGreaterThan(4);
  expect(puts.map(({ headers }) => headers[header])).toEqual(puts.map(({ body }) => digest(algorithm, body)));
});

const STRANGERS = Object.entries({
  'a sign-in page': [200, '<html><body>Sign in</body></html>', { 'content-type': 'text/html', etag: '"page"' }],
  'another API': [200, '{"ok":true}', { 'content-type': 'application/json', etag: 'W/"api"' }],
  'a health check': [200],
  'a conflict without a condition': [409],
});

describe.each(STRANGERS)('%s in the place of the service', (_, reply) => {
  test.each(STORES)('fails every call to %s, and the folder stays', async (_store, on) => {
    const { a } = on(await startMock(() => reply));
    a.seed('local');
    const calls = [...Object.values(METHODS), ({ store }) => store.listSessions()[Symbol.asyncIterator]().next()];
    for (const call of calls) expect(await codeOf(call(a)), `${call}`).toBe('ERR_STORE_FAILED');
    expect(a.session.read('workspace.yaml')).toBe('local');
  });

  test.each(['PUT', 'GET'])('is not believed when it answers only the %s of a pack', async (method) => {
    const answer = bucket();
    let isOn = false;
    const mock = await startMock((it) =>
      isOn && it.method === method && it.url.includes('.packs/') ? reply : answer(it),
    );
    const { a, b } = onS3(mock, { history: 1 });
    await a.turn(0, 't1');
    isOn = true;
    expect(await codeOf(method === 'PUT' ? a.turn(1, 't2') : b.store.verify('s1'))).toBe('ERR_STORE_FAILED');
    isOn = false;
    expect(await b.fetch()).toEqual({ 'workspace.yaml': 't1' });
  });
});

describe('serverSideEncryption', () => {
  const encryptionOf = ({ headers }) =>
    Object.fromEntries(Object.entries(headers).filter(([name]) => name.includes('-encryption')));
  const S3 = 'x-amz-server-side-encryption';

  test.each([
    [onS3, { algorithm: 'AES256' }, { [S3]: 'AES256' }],
    [
      onS3,
      { algorithm: 'aws:kms', kmsKeyId: 'alias/agents', bucketKeyEnabled: true },
      { [S3]: 'aws:kms', [`${S3}-aws-kms-key-id`]: 'alias/agents', [`${S3}-bucket-key-enabled`]: 'true' },
    ],
    [onAzure, { scope: 'agents' }, { 'x-ms-encryption-scope': 'agents' }],
  ])('goes with every put, and with nothing else (%#)', async (on, serverSideEncryption, headers) => {
    const requests = await life(on, { serverSideEncryption });
    expect(requests.map(encryptionOf)).toEqual(requests.map(({ method }) => (method === 'PUT' ? headers : {})));
  });

  test.each([
    [onS3, KEY, `${S3}-customer`, 'md5'],
    [onAzure, `\ufeff${KEY.toString('base64')}\r\n`, 'x-ms-encryption', 'sha256'],
  ])(
    "a customer's key goes with reads too, but not with lists or deletes (%#)",
    async (on, customerKey, stem, hash) => {
      const requests = await life(on, { serverSideEncryption: { customerKey } }, startSecureMock);
      const headers = {
        [`${stem}-algorithm`]: 'AES256',
        [`${stem}-key`]: KEY.toString('base64'),
        [`${stem}-key-${hash}`]: digest(hash, KEY),
      };
      const needsKey = ({ method, url }) => method !== 'DELETE' && !url.includes('?');
      expect(requests.map(encryptionOf)).toEqual(requests.map((request) => (needsKey(request) ? headers : {})));
    },
  );

  test.each(STORES)('no error, log or store of %s shows the key, even if the server quotes it', async (_, on) => {
    const customerKey = KEY.toString('base64');
    const quote = `<Error><Code>InvalidArgument</Code><ArgumentValue>${customerKey}</ArgumentValue></Error>`;
    const mock = await startSecureMock(() => [400, quote]);
    useEnvironment({ NODE_EXTRA_CA_CERTS: mock.authority });
    const { a, root } = on(mock, { serverSideEncryption: { customerKey } });
    needs('posix');
    const logging = { env: { AGENT_STATE_LOG: '1' }, wrapper: ['sh', '-c', 'exec "$@" 2>"$0"', root.path('log')] };
    const logged = [await a.elsewhere(({ store, id }) => store.exists(id), null, logging), root.read('log')];
    const shown = inspect([logged, await rejection(a.probe()), a.store], {
      showHidden: true,
      depth: null,
      maxStringLength: null,
    });
    expect(shown).toContain('the server answered 400');
    expect(shown).not.toContain(customerKey.slice(0, 12));
  });

  test.each(STORES)('%s refuses what would protect less than was meant, without quoting it', (_, on) => {
    const customerKey = 'hunter22'.repeat(5);
    const wrong = [
      'hunter2',
      {},
      { customerKey: undefined },
      { customerKey },
      { customerKey: 'hunter2!' },
      { customerKey: KEY, scope: 'hunter2' },
      { algorithm: 'hunter2' },
      { algorithm: 'aws:kms', keyId: 'hunter2' },
      { algorithm: 'AES256', kmsKeyId: 'hunter2' },
      { algorithm: 'aws:kms', kmsKeyId: 'hunter2\r\nx: y' },
      { scope: '' },
    ];
    const refusal = { code: 'ERR_INVALID_ARGUMENT', message: expect.not.stringContaining('hunter2') };
    for (const serverSideEncryption of wrong) {
      expect(() => on({ url: 'https://127.0.0.1' }, { serverSideEncryption })).toThrow(
        expect.objectContaining(refusal),
      );
    }
    expect(() => on({ url: 'http://127.0.0.1' }, { serverSideEncryption: { customerKey: KEY } })).toThrow(
      'needs https',
    );
  });

  test('a store that has none refuses the option', () => {
    const config = { connectionString: 'host=127.0.0.1', serverSideEncryption: { algorithm: 'AES256' } };
    expect(() => new api.PostgresSessionStore(config)).toThrow('serverSideEncryption is not an option');
  });
});

test.each([
  [{ url: 'http://127.0.0.1:9000' }, 'b', 'not with an IP address'],
  [{ url: 'http://localhost:9000' }, 'Upper', 'a-z'],
  [{ url: 'http://localhost:9000' }, 'a..b', 'a-z'],
])('virtualHosted refuses %j with the bucket %s', (server, name, words) => {
  expect(() => onS3(server, { bucket: name, virtualHosted: true })).toThrow(words);
});

test('a body that was damaged on its way is sent again', async () => {
  shortenPauses(100);
  const [answer, flaws] = [bucket(), ['BadDigest', 'Md5Mismatch', 'XAmzContentChecksumMismatch']];
  const mock = await startMock((it) =>
    it.method === 'PUT' && flaws.length > 0 ? complaint(400, flaws.pop()) : answer(it),
  );
  expect([(await onAzure(mock).a.turn(0, 't1')).version, flaws]).toEqual([1, []]);
});
