// The checkpoints' folder looks after itself: under git's housekeeping, and under a clock that steps back.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, scratch } from '../support/index.mjs';
import { FIELDS, folderOf, inFolder, inRepository, plantFixture, remotely } from './support.mjs';

test.each([
  ['clean', '-fd'],
  ['stash', '-u'],
])('a checkpoint can rewind the git %s %s that came after it', async (...command) => {
  const { dir, store, capture } = inRepository();
  dir.write({ 'notes.txt': 'untracked' });
  const { id } = await capture();
  dir.git(...command);
  expect((await store.restoreFiles(id)).written).toEqual(['notes.txt']);
});

test("git add -A takes the user's part of .codeep, and no conversation", () => {
  const { dir } = inRepository();
  api.createCheckpoint({ workspaceRoot: dir.write({ '.codeep/rules.md': '' }).dir, ...FIELDS });
  dir.git('add', '-A');
  expect(dir.lines('diff', '--cached', '--name-only')).toEqual(['.codeep/rules.md']);
});

test.each([
  ['create', (store) => store.create(FIELDS)],
  ['restoreFiles', (store, id) => store.restoreFiles(id)],
  ['delete', (store, id) => store.delete(id)],
  ['prune', (store) => store.prune({ keepLast: 5 })],
])('a folder of an earlier release ignores itself after %s, but not after reading', async (_, write) => {
  const { dir, store } = inFolder({ a: '' });
  plantFixture(dir, 'checkpoint-files-v1');
  const [{ id }] = await store.list();
  await store.restoreFiles((await store.load(id)).id, { dryRun: true });
  expect(folderOf(dir).has('.gitignore')).toBe(false);
  await write(store, id);
  expect(folderOf(dir).read('.gitignore')).toBe('*\n');
});

test.each([
  ['', '*\n'],
  ['!*.json\n', '!*.json\n'],
])('a .gitignore of %j there becomes %j', async (before, after) => {
  const { dir, store } = inFolder({ '.codeep/checkpoints/.gitignore': before });
  await store.create(FIELDS);
  expect(folderOf(dir).read('.gitignore')).toBe(after);
});

test('checkpoints keep their order, across processes, after the clock has stepped back', async () => {
  const { dir, store, capture } = inFolder({ a: 'then' });
  const first = { ...(await capture()), createdAt: new Date(Date.now() + 3_600_000).toISOString() };
  folderOf(dir).write({ [`${first.id}.json`]: JSON.stringify(first, null, 2) });
  const second = (await remotely(dir, 'create', [FIELDS])).value;
  const third = api.createCheckpoint({ workspaceRoot: dir.write({ a: 'now' }).dir, ...FIELDS });
  const { undoId } = await store.restoreFiles(first.id);
  expect((await store.list()).map(({ id }) => id)).toEqual([undoId, third.id, second.id, first.id]);
  expect(await store.prune({ keepLast: 2 })).toEqual([second.id, first.id]);
});

test('the refusal to write through a linked .codeep says "symlink", which callers look for', () => {
  const { dir } = inRepository();
  fs.symlinkSync(scratch().dir, dir.path('.codeep'));
  expect(() => api.createCheckpoint({ workspaceRoot: dir.dir, ...FIELDS })).toThrow('symlink');
});
