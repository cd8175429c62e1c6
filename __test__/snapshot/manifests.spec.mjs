// The stored form of a history, in a folder.
import fs from 'node:fs';
import zlib from 'node:zlib';
import { expect, test } from 'vitest';
import { sha256, tree } from '../parity/support/snapshot.mjs';
import { random, rejection, seeds } from '../support/index.mjs';
import { database, exactTree, fixture, transcript, unpackWithTar } from './support/archives.mjs';
import { MANIFEST_START } from './support/proxy.mjs';
import { fleet } from './support/workers.mjs';

/** Versions 4 to 6, on top of a version 3 that a TypeScript worker stored. */
function stored() {
  const world = fleet(undefined, undefined, { history: 5 });
  fs.cpSync(fixture('history-1'), world.shelf.dir, { recursive: true });
  return { ...world, manifest: fs.readFileSync(world.shelf.path('s1.v6.tar.br')) };
}

/** Stores other bytes as the manifest, under their own hash. */
function forge({ shelf }, bytes) {
  const meta = { ...JSON.parse(shelf.read('s1.meta.json')), contentHash: sha256(bytes) };
  shelf.write({ 's1.v6.tar.br': bytes, 's1.meta.json': JSON.stringify(meta) });
}

/** Each version's brotli stream, put together as docs/internals/formats.md describes. */
function streamsOf({ shelf }, manifest) {
  let at = 42 + 24 * manifest[41];
  const take = (length) => manifest.subarray(at, (at += length));
  const number = () => take(4).readUInt32LE();
  const list = (item) => Array.from({ length: number() }, item);
  const segments = list(() => {
    const pack = fs.readFileSync(shelf.path(`s1.packs/${take(8).toString('hex')}-${take(16).toString('hex')}`));
    expect(number()).toBe(pack.length);
    return list(() => pack.subarray(number()).subarray(0, take(36).readUInt32LE(32)));
  }).flat();
  let newer;
  const versions = list(() => {
    const [version, isFramed] = [take(24).readUInt32LE(), take(1)[0]];
    take(number());
    const step = (first) => (first >= 2 ** 31 ? [segments[first - 2 ** 31]] : newer.slice(first, number()));
    newer = list(() => step(number())).flat();
    return [version, Buffer.concat(isFramed ? newer : [Buffer.of(0x6b, 0), ...newer, Buffer.of(3)])];
  });
  expect(at).toBe(manifest.length);
  return new Map(versions);
}

test('a history of format 1 opens, with every version, and goes on', async () => {
  const { a } = stored();
  expect((await a.store.listVersions('s1')).map(({ turnKey }) => turnKey)).toEqual(['t6', 't5', 't4', 'turn-3']);
  expect(await a.run('t4')).toStrictEqual({ status: 'replayed', version: 4, result: 'result of t4' });
  expect(await a.run('turn-3')).toMatchObject({ status: 'replayed', version: 3, result: { content: 'answer 3' } });
  expect([(await a.run('t7')).version, a.session.read('log')]).toEqual([7, 't4;t5;t6;t7;']);
});

test('a worker that knows only archives finds the version, and cannot decode it', async () => {
  const { a, shelf } = fleet(undefined, undefined, { history: 1 });
  const { contentHash } = await a.turn(0, 't1');
  const meta = JSON.parse(shelf.read('s1.meta.json'));
  expect(meta).toMatchObject({ version: 1, turnKey: 't1', contentHash, tarFile: 's1.v1.tar.br', form: 'manifest' });
  const manifest = fs.readFileSync(shelf.path(meta.tarFile));
  expect(sha256(manifest)).toBe(contentHash);
  for (const decode of [zlib.brotliDecompressSync, zlib.gunzipSync])
    expect(() => decode(manifest)).toThrow(/failed|header/);
});

test('a manifest of a later format is refused, and is not replaced', async () => {
  const world = stored();
  forge(world, world.manifest.fill(2, MANIFEST_START.length - 1, MANIFEST_START.length));
  const [{ a }, before] = [world, tree(world.shelf)];
  for (const call of [() => a.fetch(), () => a.store.listVersions('s1'), () => a.turn(6, 't7'), () => a.run('t7')])
    expect((await rejection(call())).code).toBe('ERR_UNSUPPORTED_FORMAT');
  expect(tree(world.shelf)).toEqual(before);
});

test('a damaged manifest is no absent session, and a worker with the files replaces it', async () => {
  const world = stored();
  const { a, b, shelf } = world;
  await a.run('t6');
  forge(world, world.manifest.subarray(0, 100));
  for (const call of [b.fetch(), b.run('t7'), b.store.listVersions('s1'), b.store.fork('s1', 's2')].map(rejection))
    expect((await call).code).toBe('ERR_SNAPSHOT_DAMAGED');
  await a.commit(6, 't7');
  expect([(await b.fetch()).log, shelf.at('s1.packs').list().length]).toEqual(['t4;t5;t6;', 1]);
});

test.each(seeds(3))(
  'after random edits, each kept version comes back exactly, also through tar (seed %i)',
  async (seed) => {
    const [world, choices] = [fleet(undefined, undefined, { history: 4 }), random(seed)];
    const { a, b, shelf, root } = world;
    const edits = [
      ({ session }) => fs.appendFileSync(session.path('events'), transcript(choices, choices.below(200_000))),
      ({ session }) => fs.truncateSync(session.path('events'), choices.below(300_000)),
      ({ session }) => session.write({ db: database(choices, 70_000 + choices.below(100_000)) }),
      ({ session }) => session.write({ [`files/${choices.below(4)}`]: transcript(choices, choices.below(90_000)) }),
      ({ session }) => session.remove(`files/${choices.below(4)}`),
      ({ session }) => fs.copyFileSync(session.path('events'), session.path('copy')),
    ];
    const trees = [];
    a.seed('seed', { events: transcript(choices, 300_000) });
    for (let version = 1, writer = a; version <= 16; version += 1) {
      for (let count = 0; count < 2; count += 1) choices.pick(edits)(writer);
      await writer.commit(version - 1, `t${version}`);
      trees[version] = exactTree(writer.session);
      // A hydrate builds on the folder that it replaces, whatever that holds.
      writer = choices.pick([a, b]);
      if (writer.session.has()) choices.pick(edits)(writer);
      await writer.store.hydrateSnapshot('s1');
      expect(exactTree(writer.session)).toEqual(trees[version]);
    }
    const streams = streamsOf(world, fs.readFileSync(shelf.path('s1.v16.tar.br')));
    expect([[...streams.keys()], streams.get(16).length]).toEqual([[16, 15, 14, 13, 12], (await a.probe()).sizeBytes]);
    for (const [version, stream] of streams) {
      expect(exactTree(unpackWithTar(stream, root.at('unpacked')).at('s1'))).toEqual(trees[version]);
      await b.store.fork('s1', `fork-${version}`, { version });
      await a.store.hydrateSnapshot(`fork-${version}`);
      expect(exactTree(a.state.at(`fork-${version}`))).toEqual(trees[version]);
    }
  },
);

test('a stored list of turns, a table of names and a number of versions to keep are understood', async () => {
  const { a, shelf } = fleet();
  fs.cpSync(fixture('turns-1'), shelf.dir, { recursive: true });
  expect(`${await a.store.readFile('s1', 'notes', { version: 65 })}`).toBe('turn 65');
  for (const n of [1, 65]) expect(await a.run(`t${n}`)).toEqual({ status: 'replayed', version: n, result: { n } });
  await a.run('t67');
  expect((await a.store.listVersions('s1')).map(({ version }) => version)).toEqual([67, 66]);
});
