// What differs between checkpoints, as a patch that git can apply.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { random, repository, scratch, seeds } from '../support/index.mjs';
import { edit } from './random-edits.mjs';
import { FIELDS, contents, folderOf, inFolder, inRepository, remotely } from './support.mjs';

const gitApply = (dir, input, ...flags) =>
  execFileSync('git', ['apply', '--whitespace=nowarn', ...flags], { cwd: dir.dir, input, stdio: 'pipe' });

test('it lists and counts the changes, saves nothing, and needs no git', async () => {
  const { dir, capture } = inRepository({ edited: 'one\ntwo\n', gone: 'a\n', image: '\0a', same: '' });
  const { id } = await capture();
  dir.remove('gone').write({ edited: 'one\n2\n3\n', image: '\0b', 'new/file': 'no newline' });
  const before = contents(folderOf(dir));
  const { value } = await remotely(dir, 'diff', [id], { env: { PATH: scratch().dir } });
  expect(value.files).toEqual([
    { path: 'edited', status: 'modified', added: 2, removed: 1 },
    { path: 'gone', status: 'deleted', added: 0, removed: 1 },
    { path: 'image', status: 'modified', added: null, removed: null },
    { path: 'new/file', status: 'added', added: 1, removed: 0 },
  ]);
  expect(contents(folderOf(dir))).toEqual(before);
  dir.git('add', '-A');
  const ofText = await remotely(dir, 'diff', [id, { paths: ['edited', 'gone', 'new'] }]);
  expect(ofText.value.unifiedDiff).toBe(`${dir.git('diff', '--cached', '--full-index', '--', ':!image')}\n`);
});

test('content that a string cannot carry, large or empty files, and modes survive the patch', async () => {
  const then = {
    latin: Buffer.from('caf\xe9\n', 'latin1'),
    large: randomBytes(600_000),
    emptied: '\0',
    empty: '',
    run: 'x',
  };
  const { dir, store, capture } = inFolder({ ...then, bom: '\ufeffé\r\n' });
  const [first, { id }] = [contents(dir), await capture()];
  dir.remove('empty').write({ latin: Buffer.from('th\xe9\n', 'latin1'), large: randomBytes(500_001), emptied: '' });
  fs.chmodSync(dir.write({ bom: '\ufeffè\r\n', 'new empty': '' }).path('run'), 0o755);
  const [second, { unifiedDiff }] = [contents(dir), await store.diff(id)];
  await store.restoreFiles(id);
  gitApply(dir, unifiedDiff);
  expect(contents(dir)).toEqual(second);
  gitApply(dir, unifiedDiff, '--reverse');
  expect(contents(dir)).toEqual(first);
});

test('what either side ignored or skipped is neither added nor deleted', async () => {
  const { dir, store, capture } = inFolder({
    '.gitignore': '.env\n',
    '.env': 'secret',
    grows: 'a',
    shrinks: 'x'.repeat(30),
  });
  const from = await capture({ maxFileBytes: 20 });
  dir.remove('.gitignore').write({ grows: 'x'.repeat(30), shrinks: 'a' });
  const to = await capture({ maxFileBytes: 20 });
  repository({ a: '' }, dir.at('clone'));
  for (const options of [{}, { to: to.id }]) {
    expect((await store.diff(from.id, options)).files).toMatchObject([{ path: '.gitignore', status: 'deleted' }]);
  }
  expect(await store.diff(to.id, { to: to.id })).toEqual({ files: [], unifiedDiff: '' });
});

test('it says which checkpoint is missing or has no files', async () => {
  const { store, capture } = inFolder({ a: '' });
  const [{ id }, plain] = [await capture(), await store.create(FIELDS)];
  await expect(store.diff(plain.id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_WITHOUT_FILES' });
  const missing = { code: 'ERR_CHECKPOINT_NOT_FOUND', message: expect.stringContaining('unknown') };
  await expect(store.diff(id, { to: 'unknown' })).rejects.toMatchObject(missing);
});

test.each(seeds(12))('git applies the patch to the first tree, and gets the second (seed %i)', async (seed) => {
  const [dice, { dir, store, capture }] = [random(seed), inFolder({ a: '' })];
  // Git looks through a link that its patch deletes, and refuses the patch if it finds another link there.
  const dangling = (name) => [`nowhere/${name}`];
  for (let round = 0; round < 3; round += 1) {
    for (let count = 0; count < 20; count += 1) edit(dir, dice, dangling);
    const { id } = await capture();
    for (let count = 0; count < 15; count += 1) edit(dir, dice, dangling);
    const [second, diff] = [contents(dir), await store.diff(id)];
    expect(await store.diff(id, { to: (await capture()).id })).toEqual(diff);
    await store.restoreFiles(id);
    // Git replaces a folder by a file only if deleting its files leaves nothing in it.
    execFileSync('find', ['.', '-mindepth', '1', '-type', 'd', '-empty', '-not', '-path', './.codeep/*', '-delete'], {
      cwd: dir.dir,
    });
    gitApply(dir, diff.unifiedDiff);
    expect(contents(dir)).toEqual(second);
  }
});

test.each(['sha1', 'sha256'])("git apply accepts a binary file's patch in a repository of %s", async (format) => {
  const { dir, store, capture } = inFolder({ 'logo.png': '\0old' });
  dir.git('init', '--quiet', `--object-format=${format}`);
  const { id } = await capture();
  dir.write({ 'logo.png': '\0new', 'added.png': '\0added' });
  const { unifiedDiff } = await store.diff(id);
  await store.restoreFiles(id);
  gitApply(dir, unifiedDiff);
  expect([dir.read('logo.png'), dir.read('added.png')]).toEqual(['\0new', '\0added']);
});
