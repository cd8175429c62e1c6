// Listings that take many pages.
import { expect, test } from 'vitest';
import { available, startPostgres } from '../../scripts/servers.mjs';
import { inProcess } from '../support/index.mjs';
import { listed } from './suites/versions.mjs';
import { startMock } from './support/mocks.mjs';
import { describeWithServer, fleet, open } from './support/workers.mjs';

/** The sessions are `s0` to `s99999`. Holding them all would take far more than the heap that this allows. */
async function expectAllInLittleMemory(recipe) {
  const count = async (api, [className, ...args]) => {
    const seen = new Uint8Array(100_000);
    for await (const { sessionId } of new api[className](...args).listSessions()) seen[sessionId.slice(1)] += 1;
    return seen.filter((times) => times === 1).length;
  };
  const env = { NODE_OPTIONS: '--max-old-space-size=12' };
  expect(await inProcess(count, recipe, { env })).toEqual({ value: 100_000 });
}

test('a folder gives each of 2,500 sessions once, and one that is damaged too', async () => {
  const { a, shelf } = fleet();
  const ids = Array.from({ length: 2500 }, (_, index) => `s${index}`);
  shelf.write(Object.fromEntries(ids.map((id) => [`${id}.tar.gz`, id])));
  shelf.write({ 'damaged.meta.json': '{', 'README.txt': '', 'other.cas.lock/owner': '' });
  const sizes = Object.fromEntries([...ids.map((id) => [id, id.length]), ['damaged', 0]]);
  const entries = (await listed(a.store)).map(({ sessionId, sizeBytes }) => [sessionId, sizeBytes]);
  expect([entries.length, Object.fromEntries(entries)]).toEqual([2501, sizes]);
});

test('a folder of 100,000 archives without meta files, and of meta files without archives, is listed', async () => {
  const { a, shelf } = fleet();
  const write = (count, file) => shelf.write(Object.fromEntries(Array.from({ length: count }, (_, n) => file(n))));
  write(100_000, (n) => [`s${n}.tar.gz`, '']);
  // One that was listed would count as its number's second.
  write(10_000, (n) => [`x${n}.meta.json`, `{"version":3,"tarFile":"x${n}.v3.tar.br"}`]);
  await expectAllInLittleMemory(a.recipe);
  shelf.write({ 'x7.v4.tar.br': 'The meta file is behind, so this may be the last copy' });
  expect(await listed(a.store, { prefix: 'x' })).toMatchObject([{ sessionId: 'x7', sizeBytes: 0 }]);
});

test('a bucket is listed a page at a time, as the caller goes on, and through an outage', async () => {
  let isDown = true;
  const { url, requests } = await startMock((request) => {
    const page = Number(new URL(request.url, url).searchParams.get('continuation-token'));
    if (page === 50 && isDown) return [((isDown = false), 503)];
    const object = (_, index) => `<Contents><Key>s${page * 1000 + index}.tar.gz</Key><Size>7</Size></Contents>`;
    const next = page < 99 ? `<NextContinuationToken>${page + 1}</NextContinuationToken>` : '';
    return [200, `<ListBucketResult>${Array.from({ length: 1000 }, object).join('')}${next}</ListBucketResult>`];
  });
  const credentials = { accessKeyId: 'id', secretAccessKey: 'secret' };
  const recipe = ['S3SessionStore', { bucket: 'b', endpoint: url, credentials }];
  for await (const { sessionId } of open(recipe).listSessions()) if (sessionId === 's1500') break;
  expect(requests).toHaveLength(2);
  await expectAllInLittleMemory(recipe);
  expect(isDown).toBe(false);
});

test("Azure's folders may lie between its blobs, and on the page before their session", async () => {
  const modified = 'Tue, 01 Dec 2026 10:00:00 GMT';
  const properties = `<Properties><Last-Modified>${modified}</Last-Modified><Content-Length>7</Content-Length></Properties>`;
  const entry = (name) =>
    name.endsWith('/')
      ? `<BlobPrefix><Name>${name}</Name></BlobPrefix>`
      : `<Blob><Name>${name}</Name>${properties}</Blob>`;
  const page = (names, next) =>
    `<EnumerationResults><Blobs>${names.map(entry).join('')}</Blobs><NextMarker>${next}</NextMarker></EnumerationResults>`;
  const metadata = { etag: '"1"', 'x-ms-meta-psver': '1', 'x-ms-meta-psform': 'manifest', 'x-ms-meta-pssize': '900' };
  const { url } = await startMock(({ method, url }) => {
    if (method === 'HEAD') return [200, '', metadata];
    if (url.includes('marker=second')) return [200, page(['c.tar.gz', 'd.packs/'], '')];
    return [200, page(['a.meta.json', 'a.packs/', 'a.tar.gz', 'b.tar.gz', 'c.packs/'], 'second')];
  });
  const store = open(['SessionBlobStore', `BlobEndpoint=${url}/acme;AccountName=acme;AccountKey=a2V5`]);
  const updatedAt = '2026-12-01T10:00:00.000Z';
  const expected = Object.entries({ a: 900, b: 7, c: 900 });
  const entries = (await listed(store)).toSorted((x, y) => x.sessionId.localeCompare(y.sessionId));
  expect(entries).toEqual(expected.map(([sessionId, sizeBytes]) => ({ sessionId, epoch: 0, sizeBytes, updatedAt })));
});

describeWithServer('PostgreSQL', available.postgres, startPostgres, (server) => {
  test('100,000 sessions are listed in little memory', async () => {
    const { a } = fleet(server);
    await a.probe();
    server.sql(`INSERT INTO agent_state.agent_state_snapshots
      SELECT 's' || number, 0, 1, NULL, '', 0, '{}', '' FROM generate_series(0, 99999) AS number`);
    await expectAllInLittleMemory(a.recipe);
  });
});
