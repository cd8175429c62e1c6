import { randomBytes } from 'node:crypto';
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
  expect(help.packsOf(dir).list()).toEqual([]);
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
  ['capture', (dir, { files }) => (help.loosen(dir), help.objectFile(dir, files.id))],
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

const remaining = async (store) => (await store.list()).map(({ id }) => id);

test('by age it deletes what is older, and every limit that is given holds', async () => {
  const { dir, store, ids } = await history('1', '2', '3', '4');
  for (const [index, hours] of [30, 20, 10].entries()) {
    const aged = { ...(await store.load(ids[index])), createdAt: new Date(Date.now() - hours * 3_600_000) };
    folderOf(dir).write({ [`${aged.id}.json`]: JSON.stringify(aged) });
  }
  expect(await store.prune({ olderThanMs: Infinity })).toEqual([]);
  expect(await store.prune({ olderThanMs: 25 * 3_600_000, keepLast: 9 })).toEqual([ids[0]]);
  expect(await store.prune({ olderThanMs: 25 * 3_600_000, keepLast: 2 })).toEqual([ids[1]]);
  expect(await store.prune({ olderThanMs: 0 })).toEqual([ids[3], ids[2]]);
});

test.each([false, true])(
  'by size it counts files and messages, each once (shareMessages: %s)',
  async (shareMessages) => {
    const { dir, store, capture } = help.opened(inFolder({ common: randomBytes(50_000) }).dir, { shareMessages });
    const [ids, common] = [[], randomBytes(10_000).toString('hex')];
    for (let round = 0; round < 4; round += 1) {
      dir.write({ own: randomBytes(20_000) });
      ids.push((await capture({ messages: [common, randomBytes(5000).toString('hex')] })).id);
    }
    const all = help.bytesOf(dir);
    expect(await store.prune({ maxBytes: all })).toEqual([]);
    expect(await store.prune({ maxBytes: all - 100 })).toEqual([ids[0]]);
    const ownBytes = shareMessages ? 30_000 : 50_000;
    const maxBytes = help.bytesOf(dir) - 1.5 * ownBytes;
    expect(await store.prune({ maxBytes })).toEqual([ids[2], ids[1]]);
    expect(help.bytesOf(dir)).toBeLessThanOrEqual(maxBytes);
    expect(await store.prune({ maxBytes: 0 })).toEqual([ids[3]]);
  },
);

test("by session it neither counts nor harms another's checkpoints", async () => {
  const { dir, store, capture } = inFolder({ a: randomBytes(50_000) });
  const made = [];
  for (const sessionId of ['theirs', 'ours', 'ours', 'theirs']) made.push((await capture({ sessionId })).id);
  expect(await store.prune({ sessionId: 'ours', maxBytes: 10_000 })).toEqual([]);
  expect(await store.prune({ sessionId: 'ours', keepLast: 1 })).toEqual([made[1]]);
  expect(await store.prune({ sessionId: 'ours', keepLast: 0 })).toEqual([made[2]]);
  dir.remove('a');
  expect((await store.restoreFiles(made[0])).written).toEqual(['a']);
});

test('keepNamed spares what the caller named, whatever the name, and no undo', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const named = await capture({ name: 'release' });
  const lookalike = await capture({ name: `Undo the restore of ${named.id}` });
  await capture({ name: '' });
  dir.write({ a: 'now' });
  await store.restoreFiles(named.id);
  const last = await capture();
  await store.prune({ keepLast: 1, keepNamed: true });
  expect(await remaining(store)).toEqual([last.id, lookalike.id, named.id]);
});

test('keepNamed knows the undo of an earlier release by its name', async () => {
  const { dir, store } = inFolder({ a: '' });
  help.plantFixture(dir, 'checkpoint-files-v1');
  const [id] = await remaining(store);
  const undo = { ...(await store.load(id)), name: `Undo the restore of ${id}`, messages: [] };
  folderOf(dir).write({ [`${id}.json`]: JSON.stringify(undo) });
  expect(await store.prune({ keepLast: 0, keepNamed: true })).toEqual([id]);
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
