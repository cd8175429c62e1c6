// What is stored is not trusted: archives, meta files, and their sizes.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { openStored, tree, ustar } from '../parity/support/snapshot.mjs';
import { api, rejection } from '../support/index.mjs';
import { fleet } from './support/workers.mjs';

/** One entry of a tar, with any type, link, mode and claimed size. */
function entry(name, { type = '0', link = '', body = '', size = Buffer.byteLength(body), mode = 0o644 } = {}) {
  const blocks = ustar({ [name]: body }).subarray(0, -1024);
  blocks.write(mode.toString(8).padStart(7, '0'), 100);
  blocks.fill(0, 124, 136).writeUInt8(0x80, 124);
  blocks.writeBigUInt64BE(BigInt(size), 128);
  blocks.write(`        ${type}${link}`, 148);
  const sum = blocks.subarray(0, 512).reduce((total, byte) => total + byte);
  blocks.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
  return blocks;
}

const symlink = (name, link) => entry(name, { type: '2', link });
const hardLink = (name, link) => entry(name, { type: '1', link });
const pax = (records) => {
  const record = ([key, value]) => `${`${key}=${value}`.length + 6}`.padStart(4, '0') + ` ${key}=${value}\n`;
  return entry('pax', { type: 'x', body: Object.entries(records).map(record).join('') });
};
const sparse = (realsize, map) => [
  pax({ 'GNU.sparse.name': 's1/holes', 'GNU.sparse.realsize': realsize }),
  entry('s1/placeholder', { body: `${map.join('\n')}\n`.padEnd(512, '\0') }),
];
const tarOf = (entries) => Buffer.concat([entry('s1/workspace.yaml'), ...entries, Buffer.alloc(1024)]);

/** Hydrates `entries` beside a neighbour and over a local folder. Gives the error, and checks what was spared. */
async function hydrate(entries, options) {
  const { worker, shelf, root } = fleet();
  const { state, session, store } = worker(options).seed('local');
  const outside = state.at('s2').write({ secret: 'neighbour' }, 0o600);
  const tar = entries(outside.dir);
  shelf.write({ 's1.tar.gz': zlib.gzipSync(Array.isArray(tar) ? tarOf(tar) : tar) });
  const look = () =>
    [fs.statSync(outside.path('secret')), fs.statSync(outside.dir)].map((it) => [it.mode, it.nlink, it.mtimeMs]);
  const [before, attributes] = [tree(root), look()];
  const error = await store.hydrateSnapshot('s1').then(
    () => undefined,
    (caught) => caught,
  );
  expect([look(), tree(outside), state.list()]).toEqual([attributes, { secret: 'neighbour' }, ['s1', 's2']]);
  if (error) expect(tree(root)).toEqual(before);
  return { error, session };
}

describe('no entry lands outside the session folder', () => {
  const refused = {
    'a path with ..': () => [entry('s1/../../../s2/secret')],
    'an absolute path': (outside) => [entry(`${outside}/secret`)],
    'a long name with ..': () => [entry('long', { type: 'L', body: 's1/a/../../s2/secret' }), entry('s1/harmless')],
    'a pax path': (outside) => [pax({ path: `${outside}/secret` }), entry('s1/harmless')],
    'a file through a link': (outside) => [symlink('s1/link', outside), entry('s1/link/secret')],
    'a file through a link, deeper': (outside) => [symlink('s1/a/link', outside), entry('s1/a//./link/new/file')],
    'a folder over a link': (outside) => [symlink('s1/link', outside), entry('s1/link/', { type: '5', mode: 0o777 })],
    'a link over a folder': (outside) => [
      entry('s1/a/', { type: '5' }),
      symlink('s1/a', outside),
      entry('s1/a/secret'),
    ],
    'a session folder that is a link': (outside) => Buffer.concat([symlink('s1', outside), tarOf([])]),
    'a hard link to an absolute path': (outside) => [hardLink('s1/copy', `${outside}/secret`)],
    'a hard link to a neighbour': () => [hardLink('s1/copy', 's2/secret')],
    'a hard link through a link': (outside) => [symlink('s1/link', outside), hardLink('s1/copy', 's1/link/secret')],
    'a hard link to nothing': () => [hardLink('s1/copy', 's1/missing')],
  };
  test.each(Object.keys(refused))('%s is refused', async (name) => {
    expect((await hydrate(refused[name])).error.code).toBe('ERR_UNSAFE_PATH');
  });

  test('a later entry replaces a link, and is not written through it', async () => {
    const { session } = await hydrate((outside) => [
      symlink('s1/link', `${outside}/secret`),
      hardLink('s1/same', 's1/link'),
      entry('s1/link', { body: 'file', mode: 0o777 }),
      entry('s1/same', { type: '6', mode: 0o777 }),
    ]);
    expect(tree(session)).toEqual({ link: 'file', same: '<fifo>', 'workspace.yaml': '' });
  });

  test('no device or set-id program is made', async () => {
    const { session } = await hydrate(() => [entry('s1/disk', { type: '4' }), entry('s1/su', { mode: 0o6755 })]);
    expect([session.list(), fs.statSync(session.path('su')).mode & 0o7777]).toEqual([['su', 'workspace.yaml'], 0o755]);
  });

  test("links and pipes under the protocol's names are not followed by a turn", async () => {
    const { a, shelf, root } = fleet();
    const secret = root.write({ secret: 'untouched' }).path('secret');
    const names = [
      api.PS_MARKER_FILE,
      api.PS_SENTINEL_FILE,
      `${api.PS_MARKER_FILE}.tmp`,
      `${api.PS_TURN_COMMIT_FILE}.tmp`,
    ];
    const planted = [
      ...names.map((name) => symlink(`s1/${name}`, secret)),
      entry(`s1/${api.PS_TURN_COMMIT_FILE}`, { type: '6' }),
    ];
    shelf.write({ 's1.tar.gz': zlib.gzipSync(tarOf(planted)) });
    expect([(await a.run('t1')).status, root.read('secret')]).toEqual(['committed', 'untouched']);
  });
});

describe('a malformed tar is refused', () => {
  const malformed = {
    'no end marker': () => tarOf([]).subarray(0, -1024),
    'a wrong checksum': () => [entry('s1/file').fill(0x41, 3, 4)],
    'a size beyond its data': () => [entry('s1/file', { size: 100_000 })],
    'a pax record of length 0': () => [entry('pax', { type: 'x', body: '0 path=s1/a\n' }), entry('s1/file')],
    'a negative pax size': () => [pax({ size: -1 }), entry('s1/file')],
    'sparse extents that overlap': () => sparse(100, [2, 0, 50, 10, 50]),
    'a sparse extent that overflows': () => sparse(100, [1, 2n ** 64n - 1n, 2]),
    'a sparse map without end': () => sparse(100, [2n ** 63n, 0, 0]),
  };
  test.each(Object.keys(malformed))('%s', async (name) => {
    const { error } = await hydrate(malformed[name]);
    expect(`${error.code} ${error.message}`).toMatch(/^ERR_SNAPSHOT_DAMAGED Snapshot integrity check failed/);
  });
});

describe('limits', () => {
  const bytes = /limit of 68719476736 unpacked bytes/;
  const small = { maxUnpackedBytes: 100_000, maxEntries: 10 };
  test.each([
    ['a header that claims 65 GiB', bytes, () => [entry('s1/bomb', { size: 65 * 2 ** 30 })]],
    ['a header that claims 16 EiB', bytes, () => [entry('s1/bomb', { size: 2n ** 64n - 1n })]],
    ['an entry beside the session', bytes, () => [entry('s2/bomb', { size: 65 * 2 ** 30 })]],
    ['a pax size', bytes, () => [pax({ size: 65 * 2 ** 30 }), entry('s1/bomb')]],
    ['a sparse file', bytes, () => sparse(65 * 2 ** 30, [0])],
    ['a long name of 8 GiB', /limit of 16 MiB of headers/, () => [entry('long', { type: 'L', size: 2 ** 33 })]],
    ['headers without end', /limit of 16 MiB of headers/, () => Array(40_000).fill(entry('global', { type: 'g' }))],
    ['a deep path', /limit of 3072 bytes/, () => [pax({ path: `s1/${'a/'.repeat(2000)}b` }), entry('s1/b')]],
    [
      'files that add up',
      /limit of 100000 unpacked/,
      () => [1, 2].map((n) => entry(`s1/${n}`, { body: 'x'.repeat(60_000) })),
      small,
    ],
    ['endless padding', /limit of 100000 unpacked/, () => [Buffer.alloc(4 << 20)], small],
    ['many entries', /limit of 10 entries/, () => Array(11).fill(entry('s1/again')), small],
    ['folders without entries', /limit of 10 entries/, () => [entry(`s1/${'a/'.repeat(11)}b`)], small],
  ])('%s is refused, and leaves nothing behind', async (_, message, entries, options) => {
    const { error } = await hydrate(entries, options);
    expect(error).toMatchObject({ code: 'ERR_LIMIT_EXCEEDED', message: expect.stringMatching(message) });
  });

  test('a million entries are refused from their headers, before the entries after the first few are made', async () => {
    // Making this entry would fail with another code.
    const trap = hardLink('s1/trap', 's1/missing');
    const block = zlib.gzipSync(Buffer.concat(Array(20_000).fill(entry('s1/', { type: '5' }))));
    const { a, shelf } = fleet();
    shelf.write({ 's1.tar.gz': Buffer.concat([block, zlib.gzipSync(trap), ...Array(50).fill(block)]) });
    await expect(a.fetch()).rejects.toThrow(/limit of 1000000 entries/);
    expect(a.state.list()).toEqual([]);
  });

  test('the deepest folder that is allowed is stored, hydrated and replaced', async () => {
    const { a } = fleet();
    const name = `${'d/'.repeat(1500)}file`;
    await a.seed('seed', { [name]: 'deep' }).commit(0, 't1');
    await a.store.hydrateSnapshot('s1');
    expect([a.session.read(name), a.state.list()]).toEqual(['deep', ['s1']]);
    await a.store.dehydrate('s1');
  });

  test('a commit stores all that the limits allow, and nothing that could not be hydrated', async () => {
    const { worker, shelf } = fleet();
    const a = worker({ maxUnpackedBytes: 100_000, maxEntries: 3 }).seed('', { file: 'x'.repeat(100_000) });
    await a.commit(0, 't1');
    await a.fetch();
    await expect(a.seed('x').commit(1, 't2')).rejects.toThrow(/limit of 100000 unpacked bytes/);
    await expect(a.seed('', { more: '' }).commit(1, 't2')).rejects.toThrow(/limit of 3 entries/);
    await expect(a.commit(1, 'k'.repeat(1 << 20))).rejects.toThrow(/turn key passes the limit/);
    expect(shelf.list()).toEqual(['s1.meta.json', 's1.v1.tar.br']);
  });

  test('JSON that is nested too deeply is refused, and stored nesting crashes nothing', async () => {
    const { a, shelf } = fleet();
    const text = '['.repeat(200_000) + ']'.repeat(200_000);
    const deep = JSON.parse(text);
    const { code, message } = await rejection(a.seed().store.dehydrate('s1', { deep }));
    expect([code, message, shelf.list()]).toEqual([
      'ERR_LIMIT_EXCEEDED',
      expect.stringMatching(/limit of .*nesting/),
      [],
    ]);
    expect(() => api.writeTurnCommitFile(a.session.dir, 't1', deep)).toThrow(/limit of .*nesting/);
    await a.commit(0, 't1');
    shelf.write({ 's1.meta.json': shelf.read('s1.meta.json').replace('{', `{"deep":${text},`) });
    expect((await a.probe()).version).toBe(1);
  });
});

test('a snapshot without a version has no hash, but a changed byte or a missing end is noticed', async () => {
  const { a, b, shelf } = fleet();
  await a.seed('seed', { noise: randomBytes(200_000) }).store.checkpoint('s1');
  const whole = fs.readFileSync(shelf.path('s1.tar.gz'));
  const archive = Buffer.from(whole);
  archive[100_000] ^= 1;
  for (const damaged of [archive, whole.subarray(0, -1), whole.subarray(0, 150_000)]) {
    shelf.write({ 's1.tar.gz': damaged });
    await expect(b.fetch()).rejects.toThrow(/^Snapshot integrity check failed/);
  }
});

test('a gzip archive may have several members, and zeros after them', async () => {
  const { b, shelf } = fleet();
  const tar = ustar({ 's1/workspace.yaml': 'stored' });
  const members = [tar.subarray(0, 700), tar.subarray(700)].map((part) => zlib.gzipSync(part));
  shelf.write({ 's1.tar.gz': Buffer.concat([...members, Buffer.alloc(10_000)]) });
  expect(await b.fetch()).toEqual({ 'workspace.yaml': 'stored' });
});

describe('meta files', () => {
  const withMeta = (change) => {
    const world = fleet();
    openStored('chain-v3', world.shelf);
    world.shelf.write({ 's1.meta.json': change(JSON.parse(world.shelf.read('s1.meta.json'))) });
    return world;
  };

  test('one that an editor saved reads the same', async () => {
    const { a } = withMeta((meta) => `\ufeff${JSON.stringify(meta, null, 2).replaceAll('\n', '\r\n')}\r\n`);
    expect(await a.store.hydrateSnapshot('s1')).toMatchObject({ version: 3, turnKey: 'turn-3' });
  });

  test.each([
    { tarFile: '../outside.v1.tar.br' },
    { tarFile: 's2.v1.tar.br' },
    { tarFile: 7 },
    { tarFile: undefined },
    { version: '3' },
    { version: 1.5 },
    { version: undefined },
    { version: undefined, tarFile: undefined },
    { contentHash: 7 },
  ])('one with %o is damaged: nothing is read, written or deleted through it', async (change) => {
    const { a, shelf, root } = withMeta((meta) => JSON.stringify({ ...meta, ...change }));
    root.write({ 'outside.v1.tar.br': 'kept', 'store/s2.v1.tar.br': 'kept' });
    for (const call of [() => a.probe(), () => a.fetch(), () => a.turn(3, 't4'), () => a.store.checkpoint('s1')]) {
      expect((await rejection(call())).code).toBe('ERR_SNAPSHOT_DAMAGED');
    }
    await a.store.delete('s1');
    expect([shelf.list(), root.read('outside.v1.tar.br')]).toEqual([['s2.v1.tar.br'], 'kept']);
  });

  test("a session called s1.v2 cannot read, replace or delete version 2 of s1's gzip chain", async () => {
    const { a, shelf } = fleet();
    openStored('chain-gzip', shelf);
    a.state.at('s1.v2').write({ 'workspace.yaml': 'intruder' });
    expect(await a.store.exists('s1.v2')).toBe(false);
    await expect(a.store.dehydrate('s1.v2')).rejects.toThrow(/belongs to another session/);
    await a.store.delete('s1.v2');
    await a.store.commitSnapshot('s1.v2', { baseVersion: 0, turnKey: 't1' });
    expect((await a.fetch())['workspace.yaml']).toContain('turn-2');
  });
});
