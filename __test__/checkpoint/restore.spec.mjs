// What a restore changes, what it leaves alone, and its undo.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { random, scratch, seeds } from '../support/index.mjs';
import { edit } from './random-edits.mjs';
import {
  FIELDS,
  NOTHING,
  contents,
  folderOf,
  inFolder,
  inRepository,
  modeOf,
  opened,
  plantFixture,
  settle,
} from './support.mjs';

test('it brings the files back, and lists an undo that says what it undoes', async () => {
  const { dir, store, capture } = inRepository({ edited: 'then', 'src/removed': 'then', same: '' });
  const [then, { id }] = [contents(dir), await capture({ name: 'before the rewrite' })];
  const now = contents(dir.remove('src').write({ edited: 'now', 'new/deep/file': 'now' }));
  const untouched = fs.statSync(dir.path('same')).ino;

  const { undoId, ...lists } = await store.restoreFiles(id);
  expect(lists).toEqual({ written: ['edited', 'src/removed'], deleted: ['new/deep/file'], skipped: [] });
  expect([contents(dir), dir.has('new'), fs.statSync(dir.path('same')).ino]).toEqual([then, false, untouched]);
  const name = `Undo the restore of ${id} (before the rewrite)`;
  expect(await store.list()).toMatchObject([{ id: undoId, name, sessionId: 's' }, { id }]);
  expect(folderOf(dir).read(`${undoId}.json`)).toBe(JSON.stringify(await store.load(undoId), null, 2));
  expect(await store.restoreFiles(id)).toEqual(NOTHING);

  await store.restoreFiles(undoId);
  expect(contents(dir)).toEqual(now);
});

test.each([false, true])(
  'the undo holds the conversation that it is given (shareMessages: %s)',
  async (shareMessages) => {
    const { dir, store, capture } = opened(inFolder({ a: 'then' }).dir, { shareMessages });
    const { id } = await capture();
    const messages = [
      { role: 'user', content: `"${'long '.repeat(100)}"\n` },
      { role: 'tool', content: [{ half: '\ud83d' }] },
    ];
    dir.write({ a: 'now' });
    expect((await store.restoreFiles(id, { messages, dryRun: true })).undoId).toBe(null);
    const undo = await store.load((await store.restoreFiles(id, { messages })).undoId);
    expect(undo).toMatchObject({ ...FIELDS, messages, filesTouched: ['a'], undoOf: id });
    expect(folderOf(dir).read(`${undo.id}.json`)).toBe(shareMessages ? null : JSON.stringify(undo, null, 2));

    // The conversation is rewound even though no file differs.
    const { undoId, written } = await store.restoreFiles(id, { messages: messages.slice(1) });
    expect([written, (await store.load(undoId)).messages]).toEqual([[], messages.slice(1)]);
  },
);

test('it rejects a checkpoint without files, and says so', async () => {
  const { store } = inFolder({ a: '' });
  await expect(store.restoreFiles((await store.create(FIELDS)).id)).rejects.toMatchObject({
    code: 'ERR_CHECKPOINT_WITHOUT_FILES',
    message: expect.stringContaining('without captureFiles'),
  });
});

test('a dry run gives the same lists, and changes nothing', async () => {
  const { dir, store, capture } = inFolder({ a: 'then', 'b/c': 'then' });
  const { id } = await capture();
  dir.remove('b').write({ a: 'now', b: 'now' });
  const everything = () => [contents(dir), contents(folderOf(dir))];
  await settle();
  const before = everything();
  const dry = await store.restoreFiles(id, { dryRun: true });
  expect([dry, everything()]).toEqual([{ written: ['a', 'b/c'], deleted: ['b'], skipped: [], undoId: null }, before]);
  expect(await store.restoreFiles(id)).toEqual({ ...dry, undoId: expect.any(String) });
});

test('paths narrow it: literal, relative or absolute, with a folder for what it holds', async () => {
  const names = ['*', 'a', 'src/x', 'src2/x', 'swap/x', 'swap/y'];
  const filled = (text) => Object.fromEntries(names.map((name) => [name, text]));
  const { dir, store, capture } = inFolder(filled('then'));
  const { id } = await capture();
  dir
    .write({ ...filled('now'), 'src/new': '', new: '' })
    .remove('swap')
    .write({ swap: 'a file' });
  const lists = async (paths) => Object.values(await store.restoreFiles(id, { paths, dryRun: true })).slice(0, 2);
  expect(await lists([])).toEqual([[], []]);
  expect(await lists(['*', 'unknown'])).toEqual([['*'], []]);
  expect(await lists(['./src/', 'src2/../a'])).toEqual([['a', 'src/x'], ['src/new']]);
  expect(await lists([dir.path('new')])).toEqual([[], ['new']]);
  expect(await lists(['.'])).toEqual(await lists(undefined));
  expect(await store.restoreFiles(id, { paths: ['swap/x'] })).toMatchObject({ written: ['swap/x'], deleted: ['swap'] });
  expect([dir.read('a'), dir.list('swap')]).toEqual(['now', ['x']]);
});

describe('it leaves alone', () => {
  test('a file that was skipped then, or is too large now', async () => {
    const { dir, store, capture } = inFolder({ shrunk: 'far too large', grown: 'tiny', other: 'then' });
    const { id } = await capture({ maxFileBytes: 5 });
    const now = { shrunk: 'tiny', grown: 'far too large', new: 'far too large' };
    dir.write({ ...now, other: 'now' });
    const { undoId, ...lists } = await store.restoreFiles(id);
    expect([lists, contents(dir)]).toEqual([
      { written: ['other'], deleted: [], skipped: ['grown', 'new', 'shrunk'] },
      { ...now, other: 'then' },
    ]);
    expect((await store.load(undoId)).files.skipped).toEqual(['grown', 'new']);
  });

  test.each([
    ['.gitignore', '.env\nsub/\n'],
    ['.gitignore', '*\n'],
    ['.git/info/exclude', '.env\nsub/\n'],
  ])('a file that %s ignored then, as %j', async (rules, text) => {
    const { dir, store, capture } = inRepository();
    dir.git('rm', '--quiet', '.gitignore');
    dir.write({ [rules]: text, '.env': 'secret' });
    const { id } = await capture();
    dir.remove(rules).write({ 'sub/made/later': '' }).git('add', '.env');
    expect(await store.restoreFiles(id)).toMatchObject({ deleted: [] });
  });

  test('a file that a .gitignore in a subfolder ignored then', async () => {
    const { dir, store, capture } = inFolder({ 'venv/.gitignore': '*', 'venv/lib/a': '' });
    const { id } = await capture();
    dir.remove('venv/.gitignore');
    expect(await store.restoreFiles(id)).toEqual(NOTHING);
  });

  test('a file that is ignored now', async () => {
    const { dir, store, capture } = inFolder({ a: '' });
    const { id } = await capture();
    dir.write({ '.gitignore': '.env', '.env': 'secret' });
    expect(await store.restoreFiles(id)).toMatchObject({ deleted: ['.gitignore'], skipped: ['.env'] });
    expect(dir.read('.env')).toBe('secret');
  });

  test('a file that git ignores because it ignores case', async () => {
    const { dir, store, capture } = inRepository({ '.gitignore': '*.log\nbuild/\n' });
    dir.git('config', 'core.ignoreCase', 'true');
    const { id } = await capture();
    dir.write({ 'X.LOG': '', 'Build/out': '' });
    expect(await store.restoreFiles(id)).toEqual(NOTHING);
  });

  test('a folder that was there, empty', async () => {
    const { dir, store, capture } = inFolder({ 'logs/a': '' });
    dir.remove('logs/a');
    const { id } = await capture();
    dir.write({ 'logs/deep/b': '' });
    await store.restoreFiles(id);
    expect(dir.list('logs')).toEqual([]);
  });
});

test('a file that is ignored by now is restored, and the undo holds it', async () => {
  const { dir, store, capture } = inFolder({ 'out/edited': 'then', 'out/removed': 'then' });
  const [then, { id }] = [contents(dir), await capture()];
  const now = contents(dir.remove('out/removed').write({ '.gitignore': 'out/', 'out/edited': 'now' }));
  const { undoId } = await store.restoreFiles(id);
  expect(contents(dir)).toEqual(then);
  await store.restoreFiles(undoId);
  expect(contents(dir)).toEqual(now);
});

test.each([
  ['an ignored file inside a folder', { swap: 'then' }, { 'swap/new': '', 'swap/deep/x.log': 'work' }],
  ['a repository inside a folder', { swap: 'then' }, { 'swap/lib/.git/HEAD': 'work' }],
  ['a large file inside a folder', { swap: 'then' }, { 'swap/large': 'x'.repeat(200) }],
  ['a large file in place of a folder', { 'swap/a': 'then' }, { swap: 'x'.repeat(200) }],
  ['an ignored file that a new one resembles', { 'swap/a': 'then' }, { swap: '', SWAP: '', '.gitignore': 'swap' }],
  ['an ignored file in place of a folder', { 'swap/a': 'then' }, { swap: 'work', '.gitignore': 'swap' }],
])('it rejects, with nothing changed, when %s is in the way', async (_, then, now) => {
  const { dir, store, capture } = inFolder({ '.gitignore': '*.log', a: 'then', ...then });
  const { id } = await capture({ maxFileBytes: 100 });
  const before = contents(dir.remove('swap').write({ a: 'now', ...now }));
  for (const dryRun of [true, false]) {
    const refusal = { code: 'ERR_WOULD_OVERWRITE', paths: [expect.stringContaining('swap')] };
    await expect(store.restoreFiles(id, { dryRun })).rejects.toMatchObject(refusal);
  }
  expect([contents(dir), (await store.list()).length]).toEqual([before, 1]);
});

test('an undo deletes the ignored file that its restore brought back', async () => {
  const { dir, store, capture } = inRepository({ 'dist/x.js': 'x' });
  dir.commit('ignore', { '.gitignore': 'dist/' });
  const { id } = await capture();
  dir.git('rm', '--quiet', 'dist/x.js');
  const { undoId } = await store.restoreFiles(id);
  expect([await store.restoreFiles(undoId), dir.has('dist')]).toMatchObject([{ deleted: ['dist/x.js'] }, false]);
});

test('empty folders come back, also in place of a file, and so do those that a restore has replaced', async () => {
  const { dir, store, capture } = inFolder({ '.gitignore': '*.log\n', file: 'then' });
  for (const name of ['empty/inner', 'swap', 'kept.log/inner']) fs.mkdirSync(dir.path(name), { recursive: true });
  const { id } = await capture();
  dir.remove('empty').remove('swap').remove('file').remove('kept.log').write({ swap: 'now', 'kept.log': 'now' });
  fs.mkdirSync(dir.path('file/made/since'), { recursive: true });
  const { undoId, ...lists } = await store.restoreFiles(id);
  expect(lists).toEqual({ written: ['file'], deleted: ['swap'], skipped: [] });
  expect([dir.list('empty'), dir.list('swap'), dir.read('kept.log')]).toEqual([['inner'], [], 'now']);
  expect(await store.restoreFiles(id)).toEqual(NOTHING);
  await store.restoreFiles(undoId);
  expect([dir.read('swap'), dir.list('file/made')]).toEqual(['now', ['since']]);
});

test('a path may reach the workspace through a link', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const { id } = await capture();
  fs.symlinkSync(dir.write({ a: 'now' }).dir, dir.path('../alias'));
  expect((await store.restoreFiles(id, { paths: [dir.path('../alias/a')] })).written).toEqual(['a']);
});

test('it never writes through a symlink or a hard link', async () => {
  const outside = scratch().write({ a: 'outside', b: 'outside' });
  const { dir, store, capture } = inFolder({ 'folder/a': 'then', soft: 'then', hard: 'then' });
  const [then, { id }] = [contents(dir), await capture()];
  fs.symlinkSync(outside.dir, dir.remove('folder').path('folder'));
  fs.symlinkSync(outside.path('a'), dir.remove('soft').path('soft'));
  fs.linkSync(outside.path('b'), dir.remove('hard').path('hard'));
  fs.symlinkSync(outside.path('a'), dir.path('.agent-state-restoring'));
  await store.restoreFiles(id);
  expect([contents(dir), contents(outside)]).toEqual([then, { a: 'outside', b: 'outside' }]);
});

test.each([1, 2, 3])('a capture in format version %i is restored', async (version) => {
  const { dir, store } = inFolder({ surplus: '', 'debug.log': 'kept', 'large.bin': 'kept' });
  plantFixture(dir.write({ 'bin/run': 'private' }, 0o640), `checkpoint-files-v${version}`);
  const { skipped } = await store.restoreFiles((await store.list())[0].id);
  const database = { 'app.db': 'SQLite format 3\0', 'app.db-wal': 'log' };
  expect(contents(dir)).toEqual({
    '.gitignore': version === 1 ? '*.log\n' : '*.log\n*-wal\n',
    'bin/run': '+x #!/bin/sh\n',
    'src/ünï.txt': 'one\r\ntwo\r\n',
    link: '-> bin/run',
    'debug.log': 'kept',
    'large.bin': 'kept',
    ...(version > 1 && { ...database, 'lib/build.log': 'not ignored here' }),
  });
  // The first version has no permissions, so a file keeps those that it has.
  expect([skipped, modeOf(dir, 'bin/run')]).toEqual([['large.bin'], version === 1 ? '750' : '700']);
});

describe('skipped, in a dry run too,', () => {
  async function skippedBy(store, id, paths) {
    const { skipped } = await store.restoreFiles(id, { paths, dryRun: true });
    expect((await store.restoreFiles(id, { paths })).skipped).toEqual(skipped);
    return skipped;
  }

  test('names a captured file that has grown too large, if it was asked for', async () => {
    const { dir, store, capture } = inFolder({ 'data/a.csv': 'then', b: 'then' });
    const { id } = await capture({ maxFileBytes: 10 });
    dir.write({ 'data/a.csv': 'x'.repeat(20), b: 'now' });
    expect([await skippedBy(store, id, ['b']), await skippedBy(store, id, ['data'])]).toEqual([[], ['data/a.csv']]);
  });

  test('names what only a new rule ignores, and not what was ignored then', async () => {
    const { dir, store, capture } = inRepository({ '.gitignore': '*.log\n' });
    const { id } = await capture();
    dir.write({ '.gitignore': '*.log\nout/\n', 'out/bundle.js': 'later', 'run.log': 'later' });
    expect([await skippedBy(store, id), dir.read('.gitignore')]).toEqual([['out'], '*.log\n']);
  });

  test('names an ignored or a reserved path that was asked for by name', async () => {
    const { dir, store, capture } = inRepository({ '.gitignore': '.env*\nout/\n' });
    dir.write({ '.env': 'good', '.env.gone': 'good', 'out/a': '' });
    const { id } = await capture();
    dir.write({ '.env': 'bad' }).remove('.env.gone').remove('out');
    const paths = ['.env', '.env.gone', '.git/config', 'out'];
    expect(await skippedBy(store, id, [...paths, 'never-there'])).toEqual(paths);
  });

  test('names only the part of a skipped folder that was asked for', async () => {
    const { store, capture } = inFolder({ 'module/.git': 'gitdir: nowhere', 'module/a': '' });
    expect(await skippedBy(store, (await capture()).id, ['module/a'])).toEqual(['module/a']);
  });
});

/** Each file's content, with its permissions and then those of its folders. */
function described(dir) {
  const modes = (name) => (name === '.' ? [] : [fs.lstatSync(dir.path(name)).mode, ...modes(path.dirname(name))]);
  return Object.fromEntries(Object.entries(contents(dir)).map(([name, text]) => [name, [text, ...modes(name)]]));
}

test.each(seeds(12))('a restore gives the first tree back, and its undo the second (seed %i)', async (seed) => {
  const dice = random(seed);
  const { dir, store, capture } = (seed % 2 ? inRepository : inFolder)({ '.gitattributes': '* text=auto' });
  const scramble = async (edits) => {
    for (let count = 0; count < edits; count += 1) edit(dir, dice);
    if (dice.chance(0.5)) await settle();
    return described(dir);
  };
  for (let round = 0; round < 4; round += 1) {
    const [first, { id }] = [await scramble(20), await capture()];
    const second = await scramble(15);
    const { undoId, ...lists } = await store.restoreFiles(id);
    expect(described(dir)).toEqual(first);
    expect(lists).toEqual({
      written: Object.keys(first)
        .filter((name) => first[name][0] !== second[name]?.[0] || first[name][1] !== second[name][1])
        .sort(),
      deleted: Object.keys(second)
        .filter((name) => !(name in first))
        .sort(),
      skipped: [],
    });
    await store.prune({ keepLast: 1 });
    await store.restoreFiles(undoId);
    expect(described(dir)).toEqual(second);
  }
});
