// What takes the disk, and what discarded work holds.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { cloned, opened, project } from './stacks.mjs';
import { conversation, onBothRoutes } from './support.mjs';

const megabytes = (count) => randomBytes(count * 750_000).toString('base64');
const inMegabytes = async ({ dir }) =>
  Object.values(await api.diskUsage(dir)).map((bytes) => Math.floor(bytes / 1_000_000));
const capture = ({ dir }) => new api.CheckpointStore(dir).create({ ...conversation(), captureFiles: true });

onBothRoutes(() => {
  test('diskUsage counts each file once, and none that has a link elsewhere', async () => {
    needs('posix');
    const root = repository({ '.gitignore': '.goodvibes/\nnode_modules/\n', tracked: megabytes(1) });
    root.write({ 'node_modules/linked': megabytes(8) });
    const [kept, removed] = [
      await opened(root, 'kept', { linkIgnored: ['/node_modules/'] }),
      await opened(root, 'removed'),
    ];
    removed.tree.write({ draft: megabytes(2) });
    await removed.item.remove();
    await api.keepSpareWorktrees(root.dir, { count: 1 });
    // The checkpoints lie inside the item, and their backup has the same files.
    await capture(kept.tree.write({ draft: megabytes(4) }));
    const [items, discarded, spares, checkpoints] = await inMegabytes(root);
    expect([items, discarded, spares, checkpoints >= 3 && checkpoints <= 5]).toEqual([5, 2, 1, true]);
    expect(await inMegabytes(kept.tree)).toEqual([items, discarded, spares, checkpoints]);
  });

  test("discardedCommits has what no branch has, and not the upstream's", async () => {
    const { upstream, root } = cloned();
    upstream.commit('theirs', { 'theirs.txt': 't\n' });
    root.git('fetch', '--quiet');
    const { item, tree } = await opened(root, 'one', { startPoint: 'origin/main' });
    tree.commit('safe', { 'b.txt': '1\n' }).git('branch', 'copy');
    tree.commit('first', { 'b.txt': '2\n' }).commit('second', { 'b.txt': '3\n' });
    await item.remove();
    const [{ id, head }] = await api.listDiscarded(root.dir);
    const messages = async () => (await api.discardedCommits(root.dir, id)).map(({ message }) => message);
    expect([await messages(), (await api.discardedCommits(root.dir, id))[0].id]).toEqual([['second', 'first'], head]);
    root.git('branch', '--delete', '--force', 'copy');
    expect(await messages()).toEqual(['second', 'first', 'safe']);
  });
});

test('outside a repository only checkpoints take space', async () => {
  const folder = scratch().write({ file: megabytes(2) });
  await capture(folder);
  expect((await inMegabytes(folder)).map(Boolean)).toEqual([false, false, false, true]);
});

test('both calls obey their signal, and an unknown id is refused', async () => {
  const root = project();
  await opened(root, 'one');
  const signal = AbortSignal.abort();
  const calls = [api.diskUsage(root.dir, { signal }), api.discardedCommits(root.dir, 'x', { signal })];
  const errors = await Promise.all([...calls, api.discardedCommits(root.dir, '../x')].map(rejection));
  expect(errors.map(({ code }) => code)).toEqual(['ABORT_ERR', 'ABORT_ERR', 'ERR_INVALID_ARGUMENT']);
});
