// Bringing the base branch into an item, and resolving or giving up a conflict.
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { conflict } from './work.mjs';
import {
  configure,
  divergedItem,
  expectRefusal,
  expectSound,
  filesIn,
  hook,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startItem,
  status,
  withEnvironment,
} from './support.mjs';

const parents = (dir) => dir.git('log', '-1', '--format=%P').split(' ');
const CONFLICT = { status: 'conflict', files: ['a.txt', 'b.txt'] };

/** Both sides have changed a.txt and b.txt. The base branch has also added, edited and deleted a file. */
async function clashing() {
  const files = Object.fromEntries(
    ['a', 'b', 'c', 'gone', 'mine', 'other'].map((name) => [`${name}.txt`, `${name}\n`]),
  );
  const started = await startItem(api, repository(files));
  started.tree.commit('item work', { 'a.txt': 'item\n', 'b.txt': 'item\n' });
  started.root.remove('gone.txt');
  started.root.commit('root work', { 'a.txt': 'root\n', 'b.txt': 'root\n', 'c.txt': 'root\n', 'new/d.txt': 'd\n' });
  return started;
}

onDefaultRoute(() => {
  test.each(['true', 'false', 'only'])('sync fast-forwards or merges, though merge.ff is %s', async (setting) => {
    const { item, root, tree } = await startItem(api, configure(repository(), { 'merge.ff': setting }));
    expect(await item.sync()).toStrictEqual({ status: 'current' });
    root.commit('first', { 'first.txt': '1\n' });
    expect(await item.sync()).toStrictEqual({ status: 'updated', hash: root.git('rev-parse', 'main') });

    tree.commit('item work', { 'item.txt': 'i\n' }).write({ 'a.txt': 'edited\n' });
    root.commit('second', { 'second.txt': '2\n' });
    const sides = root.lines('rev-parse', 'ws/one', 'main');
    expect(await item.sync()).toEqual({ status: 'updated', hash: tree.git('rev-parse', 'HEAD') });
    expect([parents(tree), status(tree), tree.read('second.txt')]).toEqual([sides, [' M a.txt'], '2\n']);
    expect(tree.git('log', '-1', '--format=%s')).toBe("Merge branch 'main' into ws/one");
    expect(await item.sync()).toEqual({ status: 'current' });
    expectSound(root);
  });

  test.each([[undefined], [['a.txt']], [['invented.txt']]])(
    'a conflict stays in the files until commit(%j) concludes it',
    async (paths) => {
      const { item, root, tree } = await clashing();
      const sides = root.lines('rev-parse', 'ws/one', 'main');
      expect(await item.sync()).toStrictEqual(CONFLICT);
      expect(tree.read('a.txt')).toBe('<<<<<<< HEAD\nitem\n=======\nroot\n>>>>>>> main\n');
      expect(status(tree)).toEqual(['UU a.txt', 'UU b.txt', 'M  c.txt', 'D  gone.txt', 'A  new/d.txt']);
      await expectRefusal('ERR_MERGE_IN_PROGRESS', [root, tree], () => item.sync());

      tree.write({ 'a.txt': 'both\n' });
      const refusal = await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('Resolve', paths));
      expect([refusal.message.includes('unmerged'), refusal.paths]).toEqual([true, ['b.txt']]);
      tree.write({ 'b.txt': 'item\n' });
      await item.commit('Resolve', paths);
      expect([parents(tree), status(tree), (await item.status()).unfinished]).toEqual([sides, [], null]);
      expect((await item.land({ strategy: 'squash' })).status).toBe('merged');
      expect(filesIn(root)).toMatchObject({ 'a.txt': 'both\n', 'b.txt': 'item\n', 'c.txt': 'root\n' });
      expect(filesIn(tree)).toEqual(filesIn(root));
      expectSound(root);
    },
  );

  test('a conflict without markers is settled by naming the file', async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.commit('item work', { 'a.txt': 'item\n' });
    root.remove('a.txt').commit('root work');
    expect(await item.sync()).toEqual({ status: 'conflict', files: ['a.txt'] });
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('Resolve'));
    await item.commit('Keep it', ['a.txt']);
    expect([parents(tree).length, tree.git('show', 'HEAD:a.txt'), status(tree)]).toEqual([2, 'item', []]);
  });

  test('abortSync puts all back, and keeps what was edited since as discarded work', async () => {
    const { item, root, tree } = await clashing();
    tree.write({ 'mine.txt': 'before\n', 'notes.txt': 'before\n' });
    const before = [filesIn(tree), tree.state()];
    await item.sync();
    await item.abortSync();
    expect([filesIn(tree), tree.state(), await api.listDiscarded(root.dir)]).toEqual([...before, []]);

    await item.sync();
    const edits = { 'a.txt': 'half done\n', 'helper.txt': 'h\n', 'new/d.txt': 'edited\n', 'other.txt': 'edited\n' };
    tree.write(edits).git('add', 'a.txt');
    await item.abortSync();
    await item.abortSync();
    expect([filesIn(tree), tree.state()]).toEqual(before);
    const [{ id, files }, ...others] = await api.listDiscarded(root.dir);
    expect([files, others]).toEqual([Object.keys(edits), []]);
    const again = planItem(api, root, 'again');
    await again.item.recover(id);
    expect(filesIn(again.tree)).toMatchObject(edits);
    expectSound(root);
  });

  test("of the agent's own merge, abortSync puts back only the merge's files", async () => {
    const { item, root, tree } = await clashing();
    conflict(tree, 'merge', 'main').write({ 'a.txt': 'half done\n', 'mine.txt': 'edited\n' });
    await item.abortSync();
    expect([status(tree), tree.state().merging]).toEqual([[' M mine.txt'], false]);
    expect((await api.listDiscarded(root.dir)).map(({ files }) => files)).toEqual([['a.txt']]);
  });

  test('abortSync keeps a later edit to a file that was already edited, staged or not', async () => {
    const { item, tree } = await clashing();
    tree.write({ 'mine.txt': 'before\n' });
    await item.sync();
    tree.write({ 'mine.txt': 'later\n' }).git('add', 'mine.txt');
    await item.abortSync();
    expect([status(tree), tree.read('mine.txt')]).toEqual([[' M mine.txt'], 'later\n']);
  });

  test.each([
    ['an edit', 'ERR_WOULD_OVERWRITE', ({ tree }) => tree.write({ 'c.txt': 'edited\n' })],
    ['an edit in a conflict', 'ERR_WOULD_OVERWRITE', ({ tree }) => tree.write({ 'a.txt': 'edited\n' })],
    ['an untracked file', 'ERR_WOULD_OVERWRITE', ({ tree }) => tree.write({ 'new/d.txt': 'mine\n' })],
    ['an ignored file', 'ERR_WOULD_OVERWRITE', ({ tree }) => tree.write({ 'new/d.txt': 'm', 'new/.gitignore': '*' })],
    ['a staged change', 'ERR_UNCOMMITTED_WORK', ({ tree }) => tree.write({ 'mine.txt': 'm' }).git('add', '.')],
    ['another branch', 'ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--quiet', '--create', 'other')],
    ['a missing base', 'ERR_WRONG_BRANCH', ({ root }) => root.git('branch', '--move', 'trunk')],
  ])('%s stops a sync', async (_, code, prepare) => {
    const started = await clashing();
    prepare(started);
    const files = filesIn(started.tree);
    await expectRefusal(code, [started.root, started.tree], () => started.item.sync());
    expect(filesIn(started.tree)).toEqual(files);
    expectSound(started.root);
  });

  test('an open conflict does not land', async () => {
    const { item, root, tree } = await clashing();
    await item.sync();
    expect(await item.land({ strategy: 'squash' })).toEqual(CONFLICT);
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [root, tree], () => item.land({ verify() {} }));
    await item.evict();
    for (const strategy of ['merge', 'squash']) expect(await item.land({ strategy })).toEqual(CONFLICT);
  });
});

onBothRoutes(() => {
  test('a hook that refuses the merge leaves the item as it was', async () => {
    const { item, root, tree } = await divergedItem(api, hook(repository(), 'commit-msg', 'exit 1'));
    await expectRefusal('ERR_GIT_FAILED', [root, tree], () => item.sync());
  });
});

test('without git, a sync that would conflict says so and changes nothing', async () => {
  const { item, root, tree } = await clashing();
  const sync = () => withEnvironment({ PATH: '/nowhere' }, () => item.sync());
  expect((await rejection(sync())).code).toBe('ERR_GIT_REQUIRED');
  expect(status(tree)).toEqual([]);
  expectSound(root);
});
