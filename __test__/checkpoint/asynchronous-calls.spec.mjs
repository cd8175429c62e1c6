// CheckpointStore as the six functions' asynchronous twin, and what both do with a wrong argument.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, scratch } from '../support/index.mjs';
import { FIELDS, contents, folderOf, inFolder, inRepository } from './support.mjs';

test('the store and the functions share one folder', async () => {
  const { dir, store } = inRepository();
  const older = api.createCheckpoint({ workspaceRoot: dir.dir, ...FIELDS });
  const newer = await store.create({ ...FIELDS, name: 'newer' });
  expect(newer).not.toHaveProperty('files');
  expect(newer.gitHead).toBe(dir.git('rev-parse', '--short', 'HEAD'));
  expect(await store.load(older.id)).toStrictEqual(older);
  expect(api.loadCheckpoint(dir.dir, newer.id)).toStrictEqual(newer);
  expect(await store.list()).toStrictEqual(api.listCheckpoints(dir.dir));
  expect([await store.delete(older.id), await store.delete(older.id), await store.load(older.id)]).toEqual([
    true,
    false,
    null,
  ]);
  expect(folderOf(dir).list()).toEqual(['.backup-id', '.gitignore', `${newer.id}.json`]);
});

test('the messages are saved as they were at the call', async () => {
  const { store } = inFolder({ a: '' });
  const messages = [{ role: 'user', content: 'before' }];
  const creating = store.create({ ...FIELDS, messages });
  messages[0].content = 'after';
  expect((await store.load((await creating).id)).messages).toEqual([{ role: 'user', content: 'before' }]);
});

test('a capture adds only the files key', async () => {
  const { dir, capture } = inRepository({ big: 'x'.repeat(50) });
  const made = await capture({ name: 'n', maxFileBytes: 20 });
  expect(Object.keys(made)).toEqual(['id', 'name', 'createdAt', ...Object.keys(FIELDS), 'gitHead', 'files']);
  expect(made.files).toEqual({ id: expect.stringMatching(/^[0-9a-f]{40}$/), skipped: ['big'] });
  expect(folderOf(dir).read(`${made.id}.json`)).toBe(JSON.stringify(made, null, 2));
  expect(folderOf(dir).list()).toEqual(['.backup-id', '.files.git', '.gitignore', `${made.id}.json`]);
});

test('reading and pruning create nothing', async () => {
  const { dir, store } = inFolder({ a: '' });
  expect([await store.list(), await store.load('ck-2026-05-18-00000001')]).toEqual([[], null]);
  expect(await store.prune({ keepLast: 0 })).toEqual([]);
  await expect(store.restoreFiles('../x')).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_NOT_FOUND' });
  expect(dir.list()).toEqual(['a']);
});

test('a relative workspace is fixed when the store is made', async () => {
  const [dir, before] = [scratch(), process.cwd()];
  process.chdir(dir.dir);
  const store = new api.CheckpointStore('inside');
  process.chdir(before);
  const { id } = await store.create(FIELDS);
  expect(folderOf(dir.at('inside')).list()).toEqual(['.gitignore', `${id}.json`]);
});

test.each([
  ['options', (store) => store.create()],
  ['messages', (store) => store.create({ ...FIELDS, messages: 'hello' })],
  ['messages', (store) => store.create({ ...FIELDS, messages: [1n] })],
  ['filesTouched[0]', (store) => store.create({ ...FIELDS, filesTouched: [1] })],
  ['captureFiles', (store) => store.create({ ...FIELDS, captureFiles: 'yes' })],
  ['maxFileBytes', (store) => store.create({ ...FIELDS, captureFiles: true, maxFileBytes: -1 })],
  ['id', (store) => store.load(7)],
  ['id', (store) => store.delete()],
  ['paths', (store, id) => store.restoreFiles(id, { paths: 'a' })],
  ['outside', (store, id) => store.restoreFiles(id, { paths: ['a', '../a'] })],
  ['outside', (store, id) => store.restoreFiles(id, { paths: ['/etc'] })],
  ['empty', (store, id) => store.restoreFiles(id, { paths: [''] })],
  ['dryRun', (store, id) => store.restoreFiles(id, { dryRun: 1 })],
  ['messages', (store, id) => store.restoreFiles(id, { messages: [1n] })],
  ['from', (store) => store.diff()],
  ['outside', (store, id) => store.diff(id, { paths: ['..'] })],
  ['shareMessages', async () => new api.CheckpointStore('.', { shareMessages: 'yes' })],
  ['keepLast', (store) => store.prune({})],
  ['keepLast', (store) => store.prune({ sessionId: 's', keepNamed: true })],
  ['olderThanMs', (store) => store.prune({ olderThanMs: -1 })],
  ['maxBytes', (store) => store.prune({ maxBytes: NaN })],
  ...[-1, 0.5, NaN].map((keepLast) => ['keepLast', (store) => store.prune({ keepLast })]),
])('a wrong argument rejects with a word on %s, and changes nothing (%#)', async (word, call) => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const { id } = await capture();
  dir.write({ a: 'now' });
  const error = await rejection(call(store, id));
  expect(error).toMatchObject({ code: 'ERR_INVALID_ARGUMENT', message: expect.stringContaining(word) });
  expect([(await store.list()).length, contents(dir)]).toEqual([1, { a: 'now' }]);
});

test.each(['.codeep', '.codeep/checkpoints'])('nothing is written or deleted through a link at %s', async (link) => {
  const elsewhere = inFolder({ a: 'theirs' });
  const { id } = await elsewhere.capture();
  const before = contents(folderOf(elsewhere.dir));
  const { dir, store, capture } = inFolder({ a: 'ours', '.codeep/keep': '' });
  fs.symlinkSync(elsewhere.dir.path(link), dir.remove(link).path(link));
  for (const call of [() => store.create(FIELDS), capture, () => store.restoreFiles(id)]) {
    await expect(call()).rejects.toMatchObject({ code: 'ERR_UNSAFE_PATH' });
  }
  expect([await store.delete(id), await store.prune({ keepLast: 0 })]).toEqual([false, []]);
  expect([contents(folderOf(elsewhere.dir)), dir.read('a')]).toEqual([before, 'ours']);
});
