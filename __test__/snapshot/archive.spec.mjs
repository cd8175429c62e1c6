// The incremental archive: what it reuses, and that any tar and brotli read it.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { sha256, tree } from '../parity/support/snapshot.mjs';
import { random, seeds } from '../support/index.mjs';
import { database, exactTree, fixture, readIndex, transcript, unpackWithTar } from './support/archives.mjs';
import { fleet } from './support/workers.mjs';

const MIB = 1 << 20;

function fill(worker, choices, transcriptBytes) {
  const notes = Array.from({ length: 100 }, (_, index) => [`files/${index}.md`, transcript(choices, 2000)]);
  const large = { 'events.jsonl': transcript(choices, transcriptBytes), 'session.db': database(choices, MIB) };
  return worker.seed('seed', { ...large, ...Object.fromEntries(notes) });
}

function overwrite(file, position, bytes) {
  const descriptor = fs.openSync(file, 'r+');
  fs.writeSync(descriptor, bytes, position);
  fs.closeSync(descriptor);
}

/** Commits, and checks that both we and the system's tools unpack exactly the worker's folder. */
async function commitExactly({ a, b, shelf, root }, base) {
  await a.commit(base, `t${base + 1}`);
  const archive = fs.readFileSync(shelf.path(`s1.v${base + 1}.tar.br`));
  const expected = exactTree(a.session);
  expect(exactTree(unpackWithTar(archive, root.at('unpacked')).at('s1'))).toEqual(expected);
  await b.fetch();
  expect(exactTree(b.session)).toEqual(expected);
  return archive;
}

test('after a small change, a commit compresses only a small part, and tar unpacks it exactly', async () => {
  const [world, choices] = [fleet(), random(1)];
  const { session } = fill(world.a, choices, 10 * MIB + 100_000);
  const first = await commitExactly(world, 0);
  fs.appendFileSync(session.path('events.jsonl'), transcript(choices, 20_000));
  for (const page of [3, 100, 200]) overwrite(session.path('session.db'), page * 4096, transcript(choices, 4096));
  session.write({ 'files/50.md': 'rewritten', 'a new first file': 'shifts all that follows' });
  const second = await commitExactly(world, 1);

  const known = new Set(readIndex(first).segments.map(({ key }) => key));
  const fresh = readIndex(second).segments.filter(({ key }) => !known.has(key));
  expect(fresh.reduce((sum, { size }) => sum + size, 0) / second.length).toBeLessThan(0.06);
});

test('an archive whose parts are decoded side by side is the same tar to every reader', async () => {
  const [world, choices] = [fleet(), random(2)];
  const { session } = world.a.seed('seed', { 'session.db': database(choices, 5 * MIB), 'z.txt': 'last' });
  session.write({ 'events.jsonl': transcript(choices, 13 * MIB + 70_000) });
  const archive = await commitExactly(world, 0);
  const isRestart = ({ offset }) => archive.toString('latin1', offset + 2, offset + 10) === 'agstnew\x01';
  const large = readIndex(archive).segments.filter(({ size }) => size > 200_000);
  expect(large.map(isRestart)).toEqual([true, false, true, false, true, false, false]);

  const kept = world.worker({ history: 1 });
  await kept.fetch();
  await kept.commit(1, 't2');
  const cold = world.worker();
  await cold.fetch();
  expect(exactTree(cold.session)).toEqual(exactTree(kept.session));
});

test('a store whose archive has restarts of format 1 opens', async () => {
  const { a, shelf } = fleet();
  fs.cpSync(fixture('restarts-1'), shelf.dir, { recursive: true });
  await a.fetch();
  expect([a.session.read('workspace.yaml'), a.session.read('events.jsonl')]).toEqual(['last', 'tick\n'.repeat(20_000)]);
});

test('a store of the first release opens and goes on', async () => {
  const world = fleet();
  fs.cpSync(fixture('store-1'), world.shelf.dir, { recursive: true });
  const stored = fs.readFileSync(world.shelf.path('s1.v2.tar.br'));
  expect(await world.a.fetch()).toEqual(tree(unpackWithTar(stored, world.root.at('unpacked')).at('s1')));
  expect(world.a.session.read('events.jsonl')).toBe('{"type":"tick"}\n'.repeat(10_000));
  await commitExactly(world, 2);
});

test('odd times, names that are not UTF-8, and sizes at every boundary come back', async () => {
  const world = fleet();
  const sizes = [511, 512, 65_535, 65_536, 65_537, 262_145, MIB, MIB + 1];
  const { session } = world.a.seed('seed', Object.fromEntries(sizes.map((size) => [size, randomBytes(size)])));
  fs.utimesSync(session.path('511'), 0, new Date('1960-01-01'));
  fs.utimesSync(session.path('512'), 0, new Date('2300-01-01'));
  await commitExactly(world, 0);

  const latin1 = ({ dir }) => Buffer.concat([Buffer.from(`${dir}/caf`), Buffer.of(0xe9)]);
  fs.writeFileSync(latin1(session), 'bytes');
  await world.a.commit(1, 't2');
  await world.b.store.hydrateSnapshot('s1');
  expect(fs.readFileSync(latin1(world.b.session), 'utf8')).toBe('bytes');
});

test.each(['gnu', 'posix'])('sparse files and line breaks in names unpack from the %s format', async (format) => {
  const { a, b, shelf } = fleet();
  const file = a.seed('seed', { holes: '', [`${'long'.repeat(40)}\nname`]: 'text' }).session.path('holes');
  for (let extent = 1; extent <= 40; extent += 1) overwrite(file, extent * 50_000, `extent ${extent}`);
  fs.truncateSync(file, 3_000_000);
  execFileSync('tar', ['-czSf', shelf.path('s1.tar.gz'), `--format=${format}`, '-C', a.state.dir, 's1']);
  await b.fetch();
  expect(exactTree(b.session)).toEqual(exactTree(a.session));
});

describe('a damaged previous archive costs a full commit, never wrong bytes', () => {
  const flip = (archive, at) => void (archive[at] ^= 0x55);
  const damages = {
    'a byte of each segment': (archive, { segments }) => segments.forEach(({ offset }) => flip(archive, offset + 5)),
    'two keys swapped': (archive, { end }) => {
      const [one, other] = [end - 72, end - 108];
      const kept = Buffer.from(archive.subarray(one, one + 16));
      archive.copy(archive, one, other, other + 16);
      kept.copy(archive, other);
    },
    "a segment's size": (archive, { end }) => void archive.writeUInt32LE(0xffffffff, end - 40),
    "the index's length": (archive, { end }) => void archive.writeUInt32LE(0xffffffff, end + 16),
    'a later format': (archive) => flip(archive, archive.length - 2),
    'a missing start': (archive) => archive.subarray(1000),
    'a missing end': (archive) => archive.subarray(0, -10),
    'nothing left': () => '',
  };
  test.each(Object.keys(damages))('%s', async (name) => {
    const world = fleet();
    await fill(world.a, random(2), 400_000).commit(0, 't1');
    const archive = fs.readFileSync(world.shelf.path('s1.v1.tar.br'));
    world.shelf.write({ 's1.v1.tar.br': damages[name](archive, readIndex(archive)) ?? archive });
    expect(sha256(await commitExactly(world, 1))).toBe((await world.a.probe()).contentHash);
  });
});

test.each(seeds(4))('random edits with the times put back always unpack exactly (seed %i)', async (seed) => {
  const [world, choices] = [fleet(), random(seed)];
  const { below, pick } = choices;
  const { session } = world.a.seed();
  const text = transcript(choices, 3 * MIB);
  const size = () =>
    pick([0, 1, 512, 3000, 65_535, 65_536, 200_000, 262_144, 700_000, MIB + 70_000]) + pick([0, below(999)]);
  // Slices of one text: equal pieces then turn up in other places, after other context.
  const content = (length = size()) => text.slice(pick([0, 65_536, below(MIB)])).slice(0, length);
  const anyName = () => pick(['a', 'b.db', 'c/d', 'c/e', 'c/f/g', 'ü ñ', 'n'.repeat(120)]);
  const vacant = () => {
    const name = anyName();
    for (const above of ['c', 'c/f'].filter((it) => name.startsWith(`${it}/`))) {
      if (!fs.lstatSync(session.path(above), { throwIfNoEntry: false })?.isDirectory())
        fs.mkdirSync(session.remove(above).path(above));
    }
    fs.rmSync(session.path(name), { force: true });
    return session.path(name);
  };
  const edits = [
    () => fs.writeFileSync(vacant(), content()),
    () => fs.writeFileSync(vacant(), `SQLite format 3\0${content()}`),
    () => fs.writeFileSync(vacant(), Buffer.alloc(size())),
    () => fs.symlinkSync(anyName(), vacant()),
    () => session.remove('c').write({ c: 'was a folder' }),
    (file) => fs.appendFileSync(file, content()),
    (file) => fs.truncateSync(file, size()),
    (file) => overwrite(file, below(fs.statSync(file).size), pick(['x', content(5000)])),
    (file) => overwrite(file, below(fs.statSync(file).size), 'y'),
    (file) => fs.writeFileSync(file, Buffer.concat([Buffer.from(content(pick([1, 65_536]))), fs.readFileSync(file)])),
    (file) => fs.chmodSync(file, pick([0o600, 0o644, 0o755])),
    (file) => fs.renameSync(file, session.path(`moved-${below(3)}`)),
    (file) => fs.linkSync(file, session.path(`linked-${below(1e9)}`)),
    (file) => fs.rmSync(file),
  ];
  const entries = () => Object.keys(tree(session)).map((name) => session.path(name));
  for (let base = 0; base < 10; base += 1) {
    for (let count = base === 0 ? 12 : 1 + below(4); count > 0; count -= 1) {
      const files = entries().filter((file) => fs.lstatSync(file).isFile() && !file.endsWith('.yaml'));
      (files.length < 3 ? edits[0] : pick(edits))(pick(files));
    }
    for (const entry of [...entries(), session.dir]) fs.lutimesSync(entry, 1_700_000_000, 1_700_000_000);
    await commitExactly(world, base);
  }
});
