// Permissions come back as they were captured.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { NOTHING, contents, inFolder, modeOf, remotely, unprivileged } from './support.mjs';

const chmod = (dir, modes) => Object.entries(modes).forEach(([name, mode]) => fs.chmodSync(dir.path(name), mode));
const modesOf = (dir, like) => Object.fromEntries(Object.keys(like).map((name) => [name, modeOf(dir, name)]));

test('a private file or folder comes back private, whether it was deleted or replaced', async () => {
  const { dir, store, capture } = inFolder({ 'key.pem': 'secret', token: 'secret', 'vault/a': 'secret', b: 'b' });
  const then = { 'key.pem': '600', token: '600', vault: '700', 'vault/a': '664', b: '644' };
  chmod(dir, then);
  const { id } = await capture();
  dir.remove('key.pem').remove('token').remove('vault').remove('b').write({ token: 'placeholder' });
  await store.restoreFiles(id);
  expect(modesOf(dir, then)).toEqual(then);
});

test('a change of permissions alone is rewound, and undone', async () => {
  const { dir, store, capture } = inFolder({ 'folder/file': '' });
  const [then, now] = [
    { folder: '700', 'folder/file': '600' },
    { folder: '2775', 'folder/file': '666' },
  ];
  chmod(dir, then);
  const { id } = await capture();
  chmod(dir, now);
  const { undoId, written } = await store.restoreFiles(id);
  expect([written, modesOf(dir, then), await store.restoreFiles(id)]).toEqual([['folder/file'], then, NOTHING]);
  await store.restoreFiles(undoId);
  expect(modesOf(dir, now)).toEqual(now);
});

test('an undo brings a deleted private file and its folder back private', async () => {
  const { dir, store, capture } = inFolder({ a: '' });
  const [{ id }, now] = [await capture(), { vault: '700', 'vault/key': '400' }];
  chmod(dir.write({ 'vault/key': 'secret' }), now);
  const { undoId } = await store.restoreFiles(id);
  expect(dir.has('vault')).toBe(false);
  await store.restoreFiles(undoId);
  expect(modesOf(dir, now)).toEqual(now);
});

test('a private folder is never open to others while it is being filled', async () => {
  const { dir, capture } = inFolder({ 'vault/a': 'secret' });
  chmod(dir, { vault: '700' });
  const { id } = await capture();
  await remotely(dir.remove('vault'), 'restoreFiles', [id], { killAt: 'restore-staged' });
  expect([dir.list('vault').length, modeOf(dir, 'vault')]).toEqual([1, '700']);
});

test('a user without privileges gets a read-only folder back, and can undo that', async () => {
  const { dir, capture } = inFolder({ 'frozen/a': 'then' });
  chmod(dir, { frozen: '555' });
  const { id } = await capture();
  chmod(dir, { frozen: '755' });
  const user = unprivileged(dir.remove('frozen'));
  const { value } = await remotely(dir, 'restoreFiles', [id], user);
  expect([contents(dir), modeOf(dir, 'frozen')]).toEqual([{ 'frozen/a': 'then' }, '555']);
  await remotely(dir, 'restoreFiles', [value.undoId], user);
  expect(dir.has('frozen')).toBe(false);
});
