// A file that cannot be opened for lack of descriptors is not taken for a file that is absent.
import { expect, test } from 'vitest';
import { FIELDS, contents, folderOf, inFolder, packsOf, remotely } from './support.mjs';

/** The options for another process, in which every attempt to open `file` fails. */
function withoutDescriptorFor(file) {
  const failing = ['-P', file, '-e', 'trace=open,openat', '-e', 'inject=open,openat:error=EMFILE'];
  return { wrapper: ['strace', '-f', '-qq', '-o', '/dev/null', ...failing] };
}

const FAILED = { error: { code: 'EIO', message: expect.stringContaining('Too many open files') } };

test('a load does not give null, and the list does not leave the checkpoint out', async () => {
  const { dir, store } = inFolder({ a: '' });
  const { id } = await store.create(FIELDS);
  const options = withoutDescriptorFor(folderOf(dir).path(`${id}.json`));
  expect(await remotely(dir, 'load', [id], options)).toEqual(FAILED);
  expect(await remotely(dir, 'list', [], options)).toEqual(FAILED);
});

test('a capture does not go on without its ignore rules', async () => {
  // The file ignores itself, so it is opened only for its rules.
  const { dir, store } = inFolder({ '.gitignore': '.gitignore\n.env\n', '.env': 'secret' });
  const options = withoutDescriptorFor(dir.path('.gitignore'));
  expect(await remotely(dir, 'create', [{ ...FIELDS, captureFiles: true }], options)).toEqual(FAILED);
  expect(await store.list()).toEqual([]);
});

test("a capture does not go on without a database's ignored log", async () => {
  const log = Buffer.from([0x37, 0x7f, 0x06, 0x82]);
  const { dir } = inFolder({ '.gitignore': '*-wal\n', db: 'encrypted', 'db-wal': log });
  const options = withoutDescriptorFor(dir.path('db-wal'));
  expect(await remotely(dir, 'create', [{ ...FIELDS, captureFiles: true }], options)).toEqual(FAILED);
});

test('a prune does not free the files of a pack that it could not open', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const { id } = await capture();
  const options = withoutDescriptorFor(packsOf(dir).path(packsOf(dir).list()[0]));
  expect(await remotely(dir, 'prune', [{ keepLast: 1 }], options)).toEqual(FAILED);
  dir.write({ a: 'now' });
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual({ a: 'then' });
});
