// Servers that are up but busy. The pauses between retries are shortened, and the servers' clocks run as much faster.
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/index.mjs';
import { METHODS, expectAbort } from './suites/calls.mjs';
import { bucket, codeOf, complaint, nothingStored, onAzure, onS3, shortenPauses, startMock } from './support/mocks.mjs';

const SLOW_DOWN = complaint(503, 'SlowDown');
const isWrite = ({ method, url }) => method === 'PUT' && url.endsWith('s1.tar.gz');

async function sessionIds(store) {
  const ids = [];
  for await (const { sessionId } of store.listSessions()) ids.push(sessionId);
  return ids;
}

/** A bucket that gives the reply of `server.instead(request)`, if there is one. */
async function startBucket(config) {
  const server = { answer: bucket() };
  const mock = await startMock((request) => server.instead?.(request) || server.answer(request));
  return Object.assign(server, mock, onS3(mock, config));
}

describe.each(Object.entries({ Azure: onAzure, S3: onS3 }))('%s', (_, on) => {
  test.each([
    [429, 'TooManyRequests'],
    [503, 'ServerBusy'],
  ])('a request outlasts half a minute of %i, but not much more', async (status, name) => {
    const now = shortenPauses(100);
    let end;
    const mock = await startMock((it) => (now() < (end ??= now() + 30) ? complaint(status, name) : nothingStored(it)));
    expect(await codeOf(on(mock).a.probe())).toBe('ok');
    [end, mock.requests.length] = [Infinity, 0];
    expect(await codeOf(on(mock).a.run('t1'))).toBe('ERR_STORE_UNAVAILABLE');
    expect(mock.requests.length).toBeLessThan(30);
  });

  test.each([
    ['in seconds', { 'retry-after': '20' }],
    [
      "by the server's clock",
      { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:20 GMT' },
    ],
  ])('no retry comes before the time of Retry-After, %s', async (_how, headers) => {
    const now = shortenPauses(100);
    const times = [];
    const mock = await startMock((it) =>
      times.push(now()) === 1 ? complaint(500, 'Busy', headers) : nothingStored(it),
    );
    await on(mock).a.probe();
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(20);
  });

  test('a server that asks for an hour fails the call at once, and the error says so', async () => {
    const mock = await startMock(() => complaint(503, 'ServerBusy', { 'retry-after': '3600' }));
    const { code, message } = await rejection(on(mock).a.probe());
    expect(`${code} ${message}`).toMatch(/^ERR_STORE_UNAVAILABLE .* 3600 seconds/);
    expect(mock.requests).toHaveLength(1);
  });

  test.each(Object.keys(METHODS))('%s tries a server that is down six times, and no more', async (method) => {
    shortenPauses(100);
    const mock = await startMock(() => complaint(500, 'InternalError'));
    expect(await codeOf(METHODS[method](on(mock).a.seed()))).toBe('ERR_STORE_UNAVAILABLE');
    expect(mock.requests.length).toBeLessThanOrEqual(6);
  });

  test.each(Object.keys(METHODS))('an abort ends the pause of %s', async (method) => {
    const mock = await startMock(() => complaint(503, 'ServerBusy', { 'retry-after': '30' }));
    const { a } = on(mock);
    await expectAbort(
      (options) => METHODS[method](a.seed(), options),
      () => mock.requests.length > 0,
    );
  });
});

test.each([undefined, 1])(
  'every call gets through when each request is throttled at first (history: %s)',
  async (history) => {
    shortenPauses(1000);
    const server = await startBucket({ history });
    const { a, b, answer } = server;
    const counts = new Map();
    server.instead = ({ method, url }) => {
      const count = (counts.get(`${method} ${url}`) ?? 0) + 1;
      counts.set(`${method} ${url}`, count);
      return count % 4 > 0 && SLOW_DOWN;
    };
    for (const key of ['t1', 't2', 't3']) await a.run(key);
    expect(JSON.parse(answer.objects.get('s1.meta.json').body).version).toBe(3);
    await b.store.fork('s1', 's2');
    expect([(await b.fetch()).log, await b.store.verify('s1')]).toEqual(['t1;t2;t3;', { damagedVersions: [] }]);
    expect(await sessionIds(b.store)).toEqual(['s1', 's2']);
    for (const id of ['s1', 's2']) await b.store.deleteAllEpochs(id);
    expect([...answer.objects.keys()]).toEqual([]);
  },
);

test('turns are stored by a server that throttles every other request', async () => {
  shortenPauses(100);
  const server = await startBucket();
  let count = 0;
  server.instead = () => ++count % 2 && SLOW_DOWN;
  for (const base of [0, 1]) expect((await server.a.turn(base, `t${base}`)).version).toBe(base + 1);
});

test('many calls that wait for one throttled trial all get through', async () => {
  shortenPauses(100);
  const server = await startBucket({ history: 1 });
  let count = 0;
  server.instead = ({ method, url }) => !url.includes('/many-') && method !== 'HEAD' && ++count % 2 && SLOW_DOWN;
  const ids = Array.from({ length: 100 }, (_, number) => `many-${number}`);
  for (const id of ids) server.a.state.at(id).write({ 'workspace.yaml': id });
  const landed = await Promise.all(
    ids.map((id) => server.a.store.commitSnapshot(id, { baseVersion: 0, turnKey: 't' })),
  );
  expect(landed.map(({ version }) => version)).toEqual(ids.map(() => 1));
});

describe('an abort', () => {
  const LATER = complaint(503, 'SlowDown', { 'retry-after': '30' });

  test.each([
    ['commitSnapshot', isWrite],
    ['delete', ({ method, url }) => method === 'DELETE' && url.endsWith('s1.tar.gz')],
  ])('ends %s when the throttling begins with the request that would change the store', async (method, begins) => {
    const server = await startBucket();
    await server.a.seed().store.checkpoint('s1');
    const before = server.answer.objects.get('s1.tar.gz');
    let hasBegun = false;
    server.instead = (request) => (hasBegun ||= begins(request)) && LATER;
    await expectAbort(
      (options) => METHODS[method](server.a, options),
      () => hasBegun,
    );
    expect(server.answer.objects.get('s1.tar.gz')).toBe(before);
  });

  test('lets a commit that has landed resolve without its throttled mirror', async () => {
    const [server, controller] = [await startBucket(), new AbortController()];
    const isMirror = ({ url }) => url.endsWith('.meta.json');
    server.instead = (request) => isMirror(request) && (controller.abort(), LATER);
    expect((await METHODS.commitSnapshot(server.a.seed(), { signal: controller.signal })).version).toBe(1);
    expect(server.requests.filter(isMirror)).toHaveLength(1);
  });
});
