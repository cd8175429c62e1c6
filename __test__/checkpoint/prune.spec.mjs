import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, inProcess } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, blobId, folderOf, inFolder, storedObjects } = help;

/** A checkpoint for each of `versions` of the file `a`. */
async function history(...versions) {
  const workspace = inFolder({ shared: 'shared' });
  const ids = [];
  for (const version of versions) {
    workspace.dir.write({ a: version });
    await help.settle();
    ids.push((await workspace.capture()).id);
  }
  const stored = () => versions.filter((text) => storedObjects(workspace.dir).includes(blobId(workspace.dir, text)));
  return { ...workspace, ids, stored };
}

test('it deletes all but the newest, and frees what only they needed', async () => {
  const { dir, store, ids, stored } = await history('1', '2', '3', '4');
  const plain = await store.create(FIELDS);
  expect(await store.prune({ keepLast: Infinity })).toEqual([]);
  expect(await store.prune({ keepLast: 3 })).toEqual([ids[1], ids[0]]);
  expect((await store.list()).map(({ id }) => id)).toEqual([plain.id, ids[3], ids[2]]);
  expect(stored()).toEqual(['3', '4']);
  dir.remove('shared');
  await store.restoreFiles(ids[2]);
  expect(help.contents(dir)).toEqual({ a: '3', shared: 'shared' });
});

test('it frees contents however their checkpoints were deleted', async () => {
  const { dir, store, ids, stored } = await history('1', '2', '3', '4');
  await store.delete(ids[0]);
  api.deleteCheckpoint(dir.dir, ids[1]);
  folderOf(dir).remove(`${ids[2]}.json`);
  expect([await store.prune({ keepLast: 9 }), stored()]).toEqual([[], ['4']]);
});

test('after everything was freed, a capture stores unchanged files again', async () => {
  const { dir, store, capture, stored } = await history('1');
  await store.prune({ keepLast: 0 });
  expect(help.objectStoreOf(dir).list('objects')).toEqual([]);
  await capture();
  expect(stored()).toEqual(['1']);
});

test('a checkpoint that was saved as UTF-16 is listed, and keeps its contents', async () => {
  const { dir, store, ids, stored } = await history('1');
  const [name, loaded] = [`${ids[0]}.json`, await store.load(ids[0])];
  folderOf(dir).write({ [name]: Buffer.from(`\ufeff${folderOf(dir).read(name)}`, 'utf16le') });
  expect([await store.prune({ keepLast: 1 }), stored(), await store.load(ids[0])]).toEqual([[], ['1'], loaded]);
  expect(await store.list()).toMatchObject([{ id: ids[0] }]);
});

test("it keeps a user's copy and a file that can be mended, with their contents", async () => {
  const { dir, store, ids, stored } = await history('1', '2', '3');
  const file = (name) => folderOf(dir).path(`${name}.json`);
  fs.copyFileSync(file(ids[0]), file('my copy'));
  fs.appendFileSync(file(ids[1]), ',');
  expect([await store.prune({ keepLast: 0 }), stored()]).toEqual([
    [ids[2], ids[0]],
    ['1', '2'],
  ]);
  expect(folderOf(dir).list()).toEqual(['.files.git', '.gitignore', `${ids[1]}.json`, 'my copy.json']);
});

test.each([
  ['checkpoint', (dir, { id }) => folderOf(dir).path(`${id}.json`)],
  ['capture', (dir, { files }) => help.objectFile(dir, files.id)],
])('it deletes nothing while a %s that stays is unreadable', async (_, fileOf) => {
  const { dir, store, ids, stored } = await history('1', '2');
  const file = fileOf(dir, await store.load(ids[1]));
  const user = help.unprivileged(dir);
  fs.chmodSync(file, 0);
  const { error } = await inProcess((api, root) => new api.CheckpointStore(root).prune({ keepLast: 1 }), dir.dir, user);
  fs.chmodSync(file, 0o644);
  expect(error).toMatchObject({ code: 'EACCES', message: expect.stringContaining(ids[1]) });
  expect([(await store.list()).length, stored()]).toEqual([2, ['1', '2']]);
});

test('it is safe beside captures in other processes', async () => {
  const { dir, store } = inFolder({ shared: 'shared' });
  const captureOften = async (api, { root, fields, name }) => {
    for (let round = 0; round < 15; round += 1) {
      for (let file = 0; file < 10; file += 1)
        require('node:fs').writeFileSync(`${root}/${name}${file}`, `${name}${file}.${round}`);
      await new api.CheckpointStore(root).create({ ...fields, captureFiles: true });
    }
  };
  const writers = Promise.all(
    ['x', 'y'].map((name) => inProcess(captureOften, { root: dir.dir, fields: FIELDS, name })),
  );
  const state = { done: false };
  void writers.finally(() => (state.done = true));
  while (!state.done) await store.prune({ keepLast: 100 });
  expect(await writers).toEqual([{}, {}]);
  const captures = (await store.list()).map(({ id }) => api.loadCheckpoint(dir.dir, id).files.id);
  expect(captures).toHaveLength(30);
  expect(() => help.storeGit(dir, ['rev-list', '--objects', ...captures])).not.toThrow();
});
