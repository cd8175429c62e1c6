// The object store lies in the workspace, so it may be forged or damaged.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { scratch } from '../support/index.mjs';
import * as help from './support.mjs';

const { blobId, contents, folderOf, inFolder, inRepository, objectFile, objectStoreOf, packsOf, settle, storeGit } =
  help;

/** A workspace, and the means to give its checkpoint any tree. */
async function forgery() {
  const workspace = inRepository();
  const { dir } = workspace;
  const made = await workspace.capture();
  const write = (kind, bytes) => storeGit(dir, ['hash-object', '-w', '--literally', '-t', kind, '--stdin'], bytes);
  const entry = ([mode, name, id]) => Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(id, 'hex')]);
  const pointAt = (id) => folderOf(dir).write({ [`${made.id}.json`]: JSON.stringify({ ...made, files: { id } }) });
  const amend = (from, to) =>
    pointAt(write('commit', storeGit(dir, ['cat-file', 'commit', made.files.id]).replace(from, to)));
  const forge = {
    blob: (text) => write('blob', text),
    tree: (...entries) => write('tree', Buffer.concat(entries.map(entry))),
    file: (name) => ['100644', name, forge.blob('forged')],
    folder: (name, ...entries) => ['40000', name, forge.tree(...entries)],
  };
  return { ...workspace, id: made.id, forge, pointAt, amend, plant: (tree) => amend(/[0-9a-f]{40}/, tree) };
}

async function expectRefusal({ dir, store, id }, code, message = /./) {
  const everything = () => [contents(dir.at('..')), contents(dir.at('.git')), folderOf(dir).list()];
  const before = everything();
  await expect(store.restoreFiles(id)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  expect(everything()).toEqual(before);
}

describe('a forged tree is refused, with nothing changed', () => {
  const names = ['..', '.', '../x', '/tmp', '.git', '.GIT', '.git ', 'git~1', '.g\u200cit', '.git::$INDEX_ALLOCATION'];
  test.each([...names, '.codeep', '.Codeep.', '.goodvibes'])('with a folder named %j', async (name) => {
    const workspace = await forgery();
    const { tree, folder, file } = workspace.forge;
    for (const root of [tree(file('a'), folder(name, file('x'))), tree(folder('sub', folder(name, file('x'))))]) {
      workspace.plant(root);
      await expectRefusal(workspace, 'ERR_UNSAFE_PATH');
    }
  });

  test('with a link and a folder of one name', async () => {
    const workspace = await forgery();
    const { tree, folder, file, blob } = workspace.forge;
    workspace.plant(tree(['120000', 'a', blob('..')], file('a-'), folder('a', file('escaped'))));
    await expectRefusal(workspace, 'ERR_UNSAFE_PATH');
  });

  test.each([
    ['a submodule', ({ tree }) => tree(['160000', 'a', '1'.repeat(40)])],
    ['a missing file', ({ tree, file }) => tree(file('a'), ['100644', 'b', '1'.repeat(40)])],
    ['a tree for a file', ({ tree, file }) => tree(['100644', 'a', tree(file('x'))])],
    ['half an entry', ({ tree }) => tree(['100644', 'a', '11'])],
  ])('with %s', async (_, make) => {
    const workspace = await forgery();
    workspace.plant(make(workspace.forge));
    await expectRefusal(workspace, 'ERR_CHECKPOINT_DAMAGED');
  });

  test.each([
    ['entries', 40, ['a', 'b']],
    ['bytes', 20, ['a'.repeat(200), 'b'.repeat(200)]],
    ['nested folders', 130, ['a']],
  ])('that passes the limit on %s', async (limit, levels, folders) => {
    const workspace = await forgery();
    const { tree, file } = workspace.forge;
    let root = tree(file('x'));
    for (let level = 0; level < levels; level += 1) root = tree(...folders.map((name) => ['40000', name, root]));
    workspace.plant(root);
    await expectRefusal(workspace, 'ERR_LIMIT_EXCEEDED', new RegExp(`limit of \\d+ ${limit}`));
    expect(await workspace.store.prune({ keepLast: 1 })).toEqual([]);
  });
});

test('a file that cannot be made has the earlier steps taken back', async () => {
  const { dir, store, id, forge, plant } = await forgery();
  plant(forge.tree(forge.folder('a.txt', forge.file('x')), forge.file('b'), ['120000', 'z', forge.blob('nul\0')]));
  const before = contents(dir.write({ private: 'work' }, 0o600));
  await expect(store.restoreFiles(id)).rejects.toThrow('The files are as they were');
  expect([contents(dir), fs.statSync(dir.path('private')).mode & 0o777]).toEqual([before, 0o600]);
});

test.each(['../../../x', 7, '1'.repeat(40)])('a files.id of %j is reported as damage', async (id) => {
  const workspace = await forgery();
  workspace.pointAt(id);
  await expectRefusal(workspace, 'ERR_CHECKPOINT_DAMAGED');
});

test('a capture of a later format is neither restored nor freed', async () => {
  const workspace = await forgery();
  workspace.amend('capture 3', 'capture 4');
  await expectRefusal(workspace, 'ERR_UNSUPPORTED_FORMAT', /version 4/);
  await expect(workspace.store.prune({ keepLast: 1 })).rejects.toMatchObject({ code: 'ERR_UNSUPPORTED_FORMAT' });
});

describe.each([
  ['missing', () => null],
  ['empty', () => ''],
  ['cut short', (bytes) => bytes.subarray(0, bytes.length >> 1)],
  ['without its last bytes', (bytes) => bytes.subarray(0, -5)],
  ['not compressed', () => 'plain text'],
  ['another content', () => zlib.deflateSync('blob 5\0other')],
  ['larger than it says', () => zlib.deflateSync(`blob 5\0${'x'.repeat(100_000)}`)],
])('a loose object that is %s', (_, change) => {
  const TEXT = Array.from({ length: 2000 }, (_, index) => index ** 2).join();
  async function damaged() {
    const workspace = inFolder({ a: 'then', z: TEXT });
    await settle();
    const { id } = await workspace.capture();
    help.loosen(workspace.dir);
    const file = objectFile(workspace.dir, blobId(workspace.dir, TEXT));
    const bytes = change(fs.readFileSync(file));
    fs.rmSync(file);
    if (bytes !== null) fs.writeFileSync(file, bytes);
    return { ...workspace, id };
  }

  test('stops a restore before its first change, and is mended by a capture that has the content', async () => {
    const { dir, store, capture, id } = await damaged();
    dir.write({ a: 'now', z: 'now' });
    await expect(store.restoreFiles(id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
    expect(contents(dir)).toEqual({ a: 'now', z: 'now' });
    dir.write({ copy: TEXT });
    await capture();
    await store.restoreFiles(id);
    expect(contents(dir)).toEqual({ a: 'then', z: TEXT });
  });

  test('is mended before an undo relies on it', async () => {
    const { dir, store, capture } = await damaged();
    const { id } = await capture({ maxFileBytes: Infinity });
    const withoutZ = inFolder({ a: 'then' });
    const other = await withoutZ.capture();
    fs.cpSync(objectStoreOf(withoutZ.dir).path('objects'), objectStoreOf(dir).path('objects'), {
      recursive: true,
      force: false,
    });
    folderOf(dir).write({ [`${id}.json`]: JSON.stringify(other) });
    const { undoId, deleted } = await store.restoreFiles(id);
    await store.restoreFiles(undoId);
    expect([deleted, dir.read('z')]).toEqual([['z'], TEXT]);
  });
});

describe.each([
  ['is missing', '.pack', () => null],
  ['is empty', '.pack', () => ''],
  ['has lost its end', '.pack', (bytes) => bytes.fill(0, bytes.length >> 1)],
  ['has lost its index', '.idx', () => null],
  ['has an index that is cut short', '.idx', (bytes) => bytes.subarray(0, -5)],
])('after a pack %s', (_, extension, change) => {
  test('a capture stores unchanged files again, which mends the earlier checkpoint too', async () => {
    const { dir, store, capture } = inFolder({ 'folder/a': 'one', b: 'two' });
    const first = await settle().then(capture);
    const [name] = packsOf(dir)
      .list()
      .filter((it) => it.endsWith(extension));
    // The top tree, which a capture reads as a sample, is then in another pack.
    dir.write({ c: 'three' });
    await settle().then(capture);
    const bytes = change(fs.readFileSync(packsOf(dir).path(name)));
    packsOf(dir).remove(name);
    if (bytes !== null) packsOf(dir).write({ [name]: bytes });
    await expect(store.restoreFiles(first.id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
    dir.remove('c');
    await capture();
    dir.remove('folder').remove('b');
    await store.restoreFiles(first.id);
    expect(contents(dir)).toEqual({ 'folder/a': 'one', b: 'two' });
  });
});

test('an object that is damaged inside its pack stops a restore, and is mended by the next capture', async () => {
  const text = randomBytes(20_000).toString('hex');
  const { dir, store, capture } = inFolder({ a: text });
  const { id } = await settle().then(capture);
  const name = packsOf(dir).list().at(-1);
  const bytes = fs.readFileSync(packsOf(dir).path(name)).fill(0, 10_000, 10_100);
  packsOf(dir)
    .remove(name)
    .write({ [name]: bytes });
  dir.remove('a');
  await expect(store.restoreFiles(id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
  dir.write({ copy: text });
  await capture();
  await store.prune({ keepLast: 2 });
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual({ a: text });
});

test('a prune keeps a pack that does not open for as long as an object is missing', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const { id } = await capture();
  const [index, pack] = packsOf(dir).list();
  packsOf(dir).remove(index);
  await store.prune({ keepLast: 1 });
  storeGit(dir, ['index-pack', packsOf(dir).path(pack)]);
  dir.remove('a');
  expect((await store.restoreFiles(id)).written).toEqual(['a']);
});

test('a capture does not build on loose objects, which a power loss may have emptied', async () => {
  const { dir, store, capture } = inFolder({ 'folder/a': 'one', b: 'two' });
  await settle().then(capture);
  help.loosen(dir);
  empty(objectFile(dir, blobId(dir, 'one')));
  const { id } = await capture();
  dir.remove('folder').remove('b');
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual({ 'folder/a': 'one', b: 'two' });
});

function empty(file) {
  fs.chmodSync(file, 0o600);
  fs.truncateSync(file);
}

test('a damaged record of stamps costs only time', async () => {
  const { dir, capture } = inFolder({ a: 'one', b: 'two' });
  await settle();
  const { files } = await capture();
  const file = objectStoreOf(dir).path('stamps');
  const [one, two] = ['one', 'two'].map((text) => blobId(dir, text));
  const stamps = fs.readFileSync(file, 'hex');
  expect(stamps).toContain(one);
  fs.writeFileSync(file, stamps.replace(one, two), 'hex');
  expect((await capture()).files).toEqual(files);
});

test.each([
  ['is a link', (store, outside) => fs.symlinkSync(outside, store.remove().dir)],
  ['has a link for its objects', (store, outside) => fs.symlinkSync(outside, store.remove('objects').path('objects'))],
  [
    'has a link among its objects',
    (store, outside) => fs.symlinkSync(outside, store.remove('objects/ab').path('objects/ab')),
  ],
  [
    'has a pipe for an object',
    (store, _, object) =>
      execFileSync('mkfifo', [
        store
          .write({ [object]: '' })
          .remove(object)
          .path(object),
      ]),
  ],
  [
    'has a pipe for a pack',
    (store) => execFileSync('mkfifo', [store.write({ 'objects/pack/a.pack': '' }).path('objects/pack/a.idx')]),
  ],
  ['borrows objects', (store, outside) => store.write({ 'objects/info/alternates': outside })],
  ['belongs to another repository', (store, outside) => store.write({ commondir: outside })],
])('a store that %s is refused', async (_, tamper) => {
  const { dir, store, capture } = inFolder({ a: '' });
  const { id, files } = await capture();
  const outside = scratch().write({ ['1'.repeat(38)]: 'theirs' });
  tamper(objectStoreOf(dir), outside.dir, `objects/${files.id.slice(0, 2)}/${files.id.slice(2)}`);
  for (const call of [capture, () => store.restoreFiles(id), () => store.prune({ keepLast: 1 })]) {
    await expect(call()).rejects.toMatchObject({ code: 'ERR_UNSAFE_PATH' });
  }
  expect(outside.list()).toEqual(['1'.repeat(38)]);
});

test('git gc inside the store destroys nothing', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const { id } = await capture();
  storeGit(dir, ['gc', '--quiet', '--prune=now']);
  dir.remove('a');
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual({ a: 'then' });
});
