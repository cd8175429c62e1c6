// A capture links the repository's packs, and puts what is new into one flushed pack.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { inProcess, repository, scratch } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, contents, inFolder, opened, packsOf, remotely, settle, storeGit } = help;

const CAPTURE = [{ ...FIELDS, captureFiles: true }];
const noise = (length) => randomBytes(length / 2).toString('hex');
const packs = (dir, prefix) =>
  packsOf(dir)
    .list()
    .filter((name) => name.startsWith(prefix) && name.endsWith('.pack'));
const bytesIn = (dir, prefix) =>
  packs(dir, prefix).reduce((sum, name) => sum + fs.statSync(packsOf(dir).path(name)).size, 0);

/** Packs the repository, and has its index vouch for every file. */
async function packed(dir) {
  dir.git('gc', '--quiet');
  await settle();
  dir.git('update-index', '--refresh', '--force-write-index');
  return opened(dir);
}

/** A packed repository whose files are deltas of larger, earlier versions. */
function withHistory() {
  const files = { 'src/a': noise(40_000), 'src/b': noise(40_000) };
  const dir = repository({ 'src/a': `${files['src/a']} earlier`, 'src/b': `${files['src/b']} earlier` });
  dir.commit('shorter', files);
  return packed(dir);
}

/** The system calls of a capture in another process. */
async function traceOfCapture(dir, calls) {
  const log = scratch();
  const wrapper = ['strace', '-f', '-y', '-qq', '-e', `trace=${calls}`, '-o', log.path('trace')];
  expect(await remotely(dir, 'create', CAPTURE, { wrapper })).toHaveProperty('value');
  return log.read('trace');
}

test('a first capture of a clean checkout reads no file, and copies none', async () => {
  const { dir } = await withHistory();
  expect(await traceOfCapture(dir, 'open,openat')).not.toMatch(/src\/[ab]"/);
  expect([packs(dir, 'linked-').length, bytesIn(dir, 'pack-') < 1000]).toEqual([1, true]);
});

test.each([
  ['line endings', '* text=auto\n*.bat text eol=crlf\n'],
  ['a filter for other files', '* text=auto eol=lf\n*.psd filter=lfs diff=lfs -text\n/docs/** ident\n'],
])('attributes for %s do not make a first capture read the files', async (_, attributes) => {
  const { dir } = await packed(repository({ '.gitattributes': attributes, 'src/a': 'one\n' }));
  expect(await traceOfCapture(dir, 'open,openat')).not.toMatch(/src\/a"/);
});

/** Another working tree of `source`, which a git command makes at the path that follows it. */
async function checkout(source, ...command) {
  const dir = scratch().at('checkout');
  source.git(...command, dir.dir);
  await settle();
  dir.git('update-index', '--refresh', '--force-write-index');
  return opened(dir);
}

test.each([
  ['a linked worktree', () => ['worktree', 'add', '-q', '--detach']],
  ['a clone with alternates', ({ dir }) => ['clone', '-q', '--shared', dir]],
  ['a shallow clone', ({ dir }) => ['clone', '-q', '--depth=1', '-c', 'fetch.unpackLimit=1', pathToFileURL(dir).href]],
  ['a partial clone', ({ dir }) => ['clone', '-q', '--filter=blob:none', pathToFileURL(dir).href]],
])('a first capture of %s copies nothing, and outlives every repository', async (_, command) => {
  const { dir: source } = await withHistory();
  source.git('config', 'uploadpack.allowFilter', 'true');
  const { dir, store, capture } = await checkout(source, ...command(source));
  const [then, { id }] = [contents(dir), await capture()];
  expect(bytesIn(dir, 'pack-')).toBeLessThan(1000);
  source.remove();
  dir.remove('.git');
  for (const prunes of [false, true]) {
    if (prunes) await store.prune({ keepLast: 9 });
    dir.remove('src');
    await store.restoreFiles(id);
    expect(contents(dir)).toEqual(then);
  }
});

test('loose objects are copied, and outlive their repository beside the packed ones', async () => {
  const { dir, store, capture } = await withHistory();
  dir.commit('loose', { 'src/c': 'loose' });
  await settle();
  dir.git('update-index', '--refresh', '--force-write-index');
  const [then, { id }] = [contents(dir), await capture()];
  expect(bytesIn(dir, 'pack-')).toBeLessThan(1000);
  dir.remove('.git').remove('src');
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual(then);
});

test('packs that cannot be linked, as on another filesystem, have only the needed objects copied', async () => {
  const { dir, store } = await withHistory();
  const [then, earlier] = [contents(dir), dir.git('rev-parse', 'HEAD~:src/a')];
  const wrapper = ['strace', '-f', '-qq', '-o', scratch().path('trace'), '-e', 'inject=linkat:error=EXDEV'];
  const { value } = await remotely(dir, 'create', CAPTURE, { wrapper });
  expect([packs(dir, 'linked-'), help.storedObjects(dir).includes(earlier)]).toEqual([[], false]);
  dir.remove('.codeep').remove('src').remove('.git/objects/pack');
  await store.restoreFiles(value.id);
  expect(contents(dir)).toEqual(then);
});

test('what is new goes into one pack, which is flushed before the checkpoint appears', async () => {
  const { dir } = inFolder({ a: 'one', 'b/c': 'two', 'd/e/f': 'three' });
  const trace = await traceOfCapture(dir, 'fsync,rename,renameat,renameat2');
  const before = trace.slice(0, trace.search(/ck-[\w-]+\.json/));
  for (const name of ['_pack', '_idx', 'objects/pack']) expect(before).toMatch(new RegExp(`fsync\\(.*${name}>`));
  expect(packs(dir, '')).toHaveLength(1);
  expect(storeGit(dir, ['verify-pack', packsOf(dir).path(packs(dir, '')[0])])).toBe('');
});

test.each([
  ['git gc of a rewritten history', (dir) => rewrite(dir)],
  ['the loss of .git', (dir) => dir.remove('.git')],
])('a capture outlives %s, and a prune then keeps only what it needs', async (_, lose) => {
  const { dir, store, capture } = await withHistory();
  const earlier = dir.git('rev-parse', 'HEAD~:src/a');
  const [then, { id }] = [contents(dir), await capture()];
  lose(dir);
  for (const prunes of [false, true]) {
    if (prunes) await store.prune({ keepLast: 9 });
    dir.remove('src');
    await store.restoreFiles(id);
    expect([contents(dir), help.storedObjects(dir).includes(earlier)]).toEqual([then, !prunes]);
  }
});

function rewrite(dir) {
  dir.git('checkout', '--quiet', '--orphan', 'fresh');
  dir.remove('src/a').commit('a new start');
  dir.git('branch', '-D', 'main');
  dir.git('reflog', 'expire', '--expire=now', '--all');
  dir.git('gc', '--quiet', '--prune=now');
}

test("a prune links the repository's new pack in place of the old, and counts neither", async () => {
  const { dir, store, capture } = await withHistory();
  await capture();
  expect(await store.prune({ maxBytes: 10_000 })).toEqual([]);
  dir.commit('more', { more: 'more' }).git('gc', '--quiet');
  expect(await store.prune({ maxBytes: 10_000 })).toEqual([]);
  // The repository, the store and its backup each have a link.
  expect(packs(dir, 'linked-').map((name) => fs.statSync(packsOf(dir).path(name)).nlink)).toEqual([3]);
  await store.prune({ keepLast: 0 });
  expect(packsOf(dir).list()).toEqual([]);
});

const ROT13 = { 'filter.rot.clean': 'tr a-z n-za-m', 'filter.rot.smudge': 'tr a-z n-za-m' };
const LATIN = '* working-tree-encoding=IBM037\n';
test.each([
  [
    'line endings that were converted',
    { 'core.autocrlf': 'true' },
    {},
    (dir) => dir.git('config', 'core.autocrlf', '0'),
  ],
  ['a filter that keeps the size', ROT13, { '.gitattributes': 'file filter=rot\n' }],
  ['a filter that is no longer named', ROT13, { '.git/info/attributes': 'file filter=rot\n' }, forgetAttributes],
  ['an encoding that keeps the size', {}, { 'sub/.gitattributes': LATIN.replace('*', 'file') }],
  ['an encoding for a folder', {}, { '.gitattributes': LATIN.replace('*', '/sub/**') }],
  ['an encoding for a quoted name', {}, { '.gitattributes': LATIN.replace('*', '"fil\\145"') }],
  ['an encoding in a macro', {}, { '.gitattributes': `${LATIN.replace('*', '[attr]old')}file old\n` }],
  ['an encoding from the git folder', {}, { '.git/info/attributes': LATIN.replace('*', 'file') }],
  ['an encoding from above the workspace', {}, { '.gitattributes': LATIN.replace('*', 'file') }],
])('the index is not taken at its word under %s', async (_, settings, rules, afterwards) => {
  const root = repository({ 'sub/file': 'some\ntext\n' });
  for (const [key, value] of Object.entries(settings)) root.git('config', key, value);
  root.write(rules).remove('sub/file').git('checkout', '--', 'sub/file');
  await packed(root);
  afterwards?.(root);
  const { dir, store, capture } = opened(root.at('sub'));
  const [then, { id }] = [contents(dir), await capture()];
  expect(then.file).not.toBe('some\ntext\n');
  dir.remove('file');
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual(then);
});

function forgetAttributes(dir) {
  dir.remove('.git/info/attributes');
}

test('a file that is as large as its LFS pointer is read, even when no attribute names the filter any more', async () => {
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 128\n`;
  const dir = repository({ file: pointer });
  dir.git('config', 'filter.lfs.smudge', 'tr 0 1');
  dir.git('config', 'filter.lfs.clean', 'tr 1 0 | sed "s/v0/v1/; s/028/128/"');
  dir.write({ '.git/info/attributes': 'file filter=lfs\n' }).remove('file').git('checkout', '--', 'file');
  const { capture } = await packed(dir);
  forgetAttributes(dir);
  expect(`${storeGit(dir, ['show', `${(await capture()).files.id}:file`])}\n`).toBe(pointer.replaceAll('0', '1'));
});

test('a same-size edit with its time put back is captured, whatever the index says', async () => {
  const { dir, capture } = await packed(repository({ a: 'then' }));
  const { mtime } = fs.statSync(dir.path('a'));
  fs.utimesSync(dir.write({ a: 'edit' }).path('a'), mtime, mtime);
  expect(storeGit(dir, ['show', `${(await capture()).files.id}:a`])).toBe('edit');
});

test('the packs of a SHA-256 repository are not linked', async () => {
  const dir = scratch().at('repo').write({ a: 'then' });
  dir.git('init', '--quiet', '--object-format=sha256');
  dir.git('add', 'a');
  dir.git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'First');
  const { store, capture } = await packed(dir);
  const { id } = await capture();
  dir.remove('a');
  expect([(await store.restoreFiles(id)).written, packs(dir, 'linked-')]).toEqual([['a'], []]);
});

test('the packs of many captures are merged, and every capture stays whole', async () => {
  const { dir, store, capture } = inFolder({ large: randomBytes(5 << 20) });
  const ids = [];
  for (let round = 0; round < 40; round += 1) ids.push((dir.write({ a: `${round}` }), await capture()).id);
  expect(packs(dir, '').length).toBeLessThan(18);
  expect(storeGit(dir, ['fsck', '--strict', '--no-dangling'])).toBe('');
  for (const round of [0, 15, 16, 39]) {
    await store.restoreFiles(ids[round]);
    expect(dir.read('a')).toBe(`${round}`);
  }
});

test('the loose objects of an earlier format are packed by the next capture, and so outlive a clean', async () => {
  const { dir, store, capture } = help.inRepository();
  help.plantFixture(dir, 'checkpoint-files-v2');
  const [{ id }] = await store.list();
  await capture();
  expect(help.objectStoreOf(dir).list('objects')).toEqual(['pack']);
  dir.git('clean', '-fdxq');
  expect((await store.restoreFiles(id)).written).toContain('bin/run');
});

test('an aborted capture leaves no pack behind', async () => {
  const { dir } = inFolder({ a: randomBytes(5 << 20), b: randomBytes(5 << 20) });
  const create = (api, { root, options }) =>
    new api.CheckpointStore(root).create({ ...options, signal: new AbortController().signal });
  const input = { root: dir.dir, options: CAPTURE[0] };
  const { error } = await inProcess(create, input, { abortAt: 'checkpoint-object-written:2' });
  expect([error.code, packsOf(dir).list()]).toEqual(['ABORT_ERR', []]);
});
