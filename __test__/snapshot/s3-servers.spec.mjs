// What S3, and the servers that copy it, may answer.
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/index.mjs';
import { METHODS, expectAbort } from './suites/calls.mjs';
import { bucket, codeOf, complaint, nothingStored, onS3, startMock, useEnvironment } from './support/mocks.mjs';

const isWrite = ({ method, url }) => method === 'PUT' && url.endsWith('s1.tar.gz');

describe('conditional writes', () => {
  test('are tried once for a store, and the trial leaves nothing', async () => {
    const answer = bucket();
    const mock = await startMock(answer);
    const { a } = onS3(mock);
    await Promise.all([1, 2, 3].map((epoch) => a.turn(0, 't1', epoch)));
    await a.turn(1, 't2', 1);
    const trial = mock.requests.filter(({ url }) => !url.includes('s1.e'));
    expect(trial.map(({ method }) => method)).toEqual(['PUT', 'GET', 'PUT', 'PUT', 'PUT', 'GET', 'DELETE']);
    expect([...answer.objects.keys()].toSorted()).toEqual(['s1.e1.tar.br', 's1.e2.tar.br', 's1.e3.tar.br']);
  });

  test.each(['if-match', 'if-none-match'])('a server that ignores %s is refused, and stores nothing', async (name) => {
    const answer = bucket({ ignores: [name] });
    const { code, message } = await rejection(onS3(await startMock(answer)).a.turn(0, 't1'));
    expect(`${code} ${message}`).toMatch(/^ERR_STORE_FAILED .* does not honour conditional writes/);
    expect(answer.objects.size).toBe(0);
  });

  test('a server that has not implemented them is a refusal, not an outage', async () => {
    const answer = bucket();
    const mock = await startMock((it) => (it.headers['if-none-match'] ? complaint(501, 'NotImplemented') : answer(it)));
    expect(await codeOf(onS3(mock).a.turn(0, 't1'))).toBe('ERR_STORE_FAILED');
  });

  test('a server that matches a tag only without its quotes, as Ceph does, takes every turn', async () => {
    const answer = bucket();
    const quoted = ({ headers }) => headers['if-match'] && { ...headers, 'if-match': `"${headers['if-match']}"` };
    const { a } = onS3(
      await startMock((it) =>
        answer({ method: it.method, url: it.url, body: it.body, headers: quoted(it) || it.headers }),
      ),
    );
    for (const base of [0, 1, 2]) expect((await a.turn(base, `t${base}`)).version).toBe(base + 1);
  });

  test.each(['if-match', 'if-none-match'])('a server that refuses every %s takes no turn', async (name) => {
    const answer = bucket();
    const mock = await startMock((it) => (it.headers[name] ? complaint(412, 'PreconditionFailed') : answer(it)));
    const { code, message } = await rejection(onS3(mock).a.turn(0, 't1'));
    expect(`${code} ${message}`).toMatch(/^ERR_STORE_FAILED .* whose condition holds/);
    expect(answer.objects.size).toBe(0);
  });

  test('a put of the trial that lands although it fails is no verdict', async () => {
    const [answer, seen] = [bucket(), new Set()];
    const mock = await startMock((request) => {
      const [reply, kind] = [answer(request), 'if-match' in request.headers];
      const isLost = request.method === 'PUT' && !seen.has(kind) && seen.add(kind);
      return isLost ? complaint(500, 'InternalError') : reply;
    });
    expect([(await onS3(mock).a.turn(0, 't1')).version, seen.size]).toEqual([1, 2]);
  });

  test('an outage during the trial is no verdict', async () => {
    const [answer, outages] = [bucket(), [complaint(503, 'SlowDown')]];
    const mock = await startMock((request) => (request.headers['if-match'] && outages.pop()) || answer(request));
    expect([(await onS3(mock).a.turn(0, 't1')).version, outages]).toEqual([1, []]);
  });
});

test('a server that takes no SHA-256 as a checksum gets an MD5', async () => {
  const answer = bucket();
  const isRefused = ({ method, headers }) =>
    method === 'PUT' && (headers['x-amz-checksum-sha256'] || !headers['content-md5']);
  const mock = await startMock((request) => (isRefused(request) ? complaint(400, 'InvalidArgument') : answer(request)));
  expect((await onS3(mock, { history: 1 }).a.turn(0, 't1')).version).toBe(1);
  expect(mock.requests.filter(isRefused)).toHaveLength(1);
});

test('an endpoint that names the bucket too takes no turn, since it could not list or delete it', async () => {
  const answer = bucket();
  const { url } = await startMock(answer);
  const { code, message } = await rejection(onS3({ url: `${url}/b` }).a.turn(0, 't1'));
  expect(`${code} ${message}`).toMatch(/^ERR_STORE_FAILED .* must not name the bucket/);
  expect(answer.objects.size).toBe(0);
});

test('a list that is cut short without a token is an error', async () => {
  const { a } = onS3(
    await startMock(() => [200, '<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>']),
  );
  expect(await codeOf(a.store.listSessions()[Symbol.asyncIterator]().next())).toBe('ERR_STORE_FAILED');
});

test('a list goes through its pages, and an empty token ends it', async () => {
  const answer = bucket();
  const { a } = onS3(await startMock(answer));
  for (const epoch of [1, 2, 3]) await a.turn(0, 't1', epoch);
  await a.store.deleteAllEpochs('s1');
  expect(answer.objects.size).toBe(0);
});

test.each([
  [409, 'ConditionalRequestConflict'],
  [409, 'OperationAborted'],
  [503, 'SlowDown'],
  [400, 'RequestTimeout'],
])('a commit outlasts half a second of %i %s', async (status, code) => {
  const answer = bucket();
  let since;
  const isBusy = (request) => isWrite(request) && Date.now() - (since ??= Date.now()) < 500;
  const mock = await startMock((request) => (isBusy(request) ? complaint(status, code) : answer(request)));
  expect((await onS3(mock).a.turn(0, 't1')).version).toBe(1);
});

test('an abort ends the retries of a write that the server keeps refusing', async () => {
  const answer = bucket();
  const mock = await startMock((request) => (isWrite(request) ? complaint(503, 'SlowDown') : answer(request)));
  const { a } = onS3(mock);
  await expectAbort(
    (options) => METHODS.commitSnapshot(a.seed(), options),
    () => mock.requests.some(isWrite),
  );
  expect([answer.objects.size, a.state.list()]).toEqual([0, ['s1']]);
});

test.each([
  [301, 'PermanentRedirect'],
  [400, 'AuthorizationHeaderMalformed'],
])("after %i %s, the error names the bucket's region", async (status, code) => {
  const mock = await startMock(() => complaint(status, code, { 'x-amz-bucket-region': 'eu-west-2' }));
  await expect(onS3(mock).a.probe()).rejects.toThrow('is in the region eu-west-2');
});

test('AWS_REGION is the default region with explicit keys too', async () => {
  const mock = await startMock(nothingStored);
  useEnvironment({ AWS_REGION: 'eu-west-2' });
  const regionWith = async (config) => {
    await onS3(mock, config).a.probe();
    return mock.requests.at(-1).headers.authorization.split('/')[2];
  };
  expect([await regionWith({}), await regionWith({ region: 'eu-north-1' })]).toEqual(['eu-west-2', 'eu-north-1']);
});

test("a failed hydrate does not read as absent, even if the bucket's name has 404 in it", async () => {
  const { a } = onS3(await startMock(() => complaint(404, 'NoSuchBucket')), { bucket: 'team-404' });
  for (const method of ['hydrate', 'hydrateSnapshot']) {
    const { code, message } = await rejection(a.store[method]('s1'));
    expect([code, message.includes('404')]).toEqual(['ERR_STORE_NOT_FOUND', false]);
  }
});
