// Items in a clone whose remote has moved on. Pushed commits reach the base branch as they are.
import { describe, expect, test } from 'vitest';
import { api } from '../support/index.mjs';
import { LANDINGS, cloned, filesOf, isAncestor, opened, ownWork, subjects } from './stacks.mjs';
import { expectRefusal, onBothRoutes, onDefaultRoute, text } from './support.mjs';

const MINE = { ahead: 1, commits: ['my work'], diff: ['mine.txt'], uncommitted: ['mine.txt'] };

/** The item has started at origin/main, which has two commits that main lacks. */
async function aheadOfMain() {
  const { upstream, root } = cloned();
  upstream.commit('their first', { 'one.txt': '1\n' }).commit('their second', { 'two.txt': '2\n' });
  root.git('fetch', '--quiet');
  const started = await opened(root, 'one', { startPoint: 'origin/main' });
  started.tree.commit('my work', { 'mine.txt': 'm\n' });
  return { upstream, root, ...started };
}

onDefaultRoute(() => {
  describe.each([
    ['is behind it', () => []],
    ['has a commit of its own', (root) => (root.commit('local work', { 'local.txt': 'l\n' }), ['local.txt'])],
  ])('an item that started at origin/main, while main %s,', (_, prepare) => {
    test.each(LANDINGS)('lands by %s without a copy of a pushed commit', async (_name, options) => {
      const { root, item } = await aheadOfMain();
      const local = prepare(root);
      expect(await ownWork(item)).toEqual(MINE);
      await item.land(options);
      const unpushed = root.lines('log', '--no-merges', '--format=%an: %s', 'origin/main..main').toSorted();
      expect([filesOf(root), isAncestor(root, 'origin/main', 'main'), unpushed]).toEqual([
        ['a.txt', ...local, 'mine.txt', 'one.txt', 'two.txt'],
        true,
        [...local.map(() => 'Test: local work'), 'Test: my work'],
      ]);
    });

    test('syncs by rebase without one', async () => {
      const { root, item } = await aheadOfMain();
      prepare(root);
      await item.sync({ strategy: 'rebase' });
      expect(['main', 'origin/main'].map((branch) => isAncestor(root, branch, 'ws/one'))).toEqual([true, true]);
      expect(await ownWork(item)).toEqual(MINE);
    });
  });

  test.each(['squash', 'rebase'])('what the agent has pulled is no part of its %s', async (strategy) => {
    const { upstream, root } = cloned();
    const { item, tree } = await opened(root, 'one');
    tree.commit('my work', { 'mine.txt': 'm\n' });
    upstream.commit('their work', { 'one.txt': '1\n' });
    tree.git('pull', '--quiet', '--no-rebase', '--no-edit', 'origin', 'main');
    expect(await ownWork(item)).toEqual({ ...MINE, ahead: 2 });
    await item.land({ strategy });
    expect([subjects(root, 'origin/main..main'), isAncestor(root, 'origin/main', 'main')]).toEqual([['my work'], true]);
  });

  test('an item with nothing but pushed commits has none, and leaves nothing', async () => {
    const { root } = await aheadOfMain();
    const { item } = await opened(root, 'idle', { startPoint: 'origin/main' });
    expect(await item.branchHasCommits()).toBe(false);
    await item.remove();
    expect(await api.listDiscarded(root.dir)).toEqual([]);
  });
});

onBothRoutes(() => {
  test('a base that a fresh clone has only as a remote branch is the same for every call', async () => {
    const { upstream, root } = cloned((remote) => {
      remote.git('switch', '--quiet', '--create', 'develop');
      remote.commit('on develop', { 'develop.txt': 'd\n' }).git('switch', '--quiet', 'main');
    });
    const { item, tree } = await opened(root, 'one', { base: 'develop' });
    tree.commit('my work', { 'mine.txt': 'm\n' });
    expect([await ownWork(item), (await item.preview()).files.length]).toEqual([MINE, 1]);
    upstream.git('switch', '--quiet', 'develop');
    upstream.commit('more', { 'more.txt': 'm\n' });
    root.git('fetch', '--quiet');
    expect([(await item.status()).behind, (await item.sync()).status]).toEqual([1, 'updated']);
    await item.land({ strategy: 'squash' });
    expect(subjects(root, 'origin/develop..develop')).toEqual(['my work']);
  });

  test('preview names the conflicts with origin/main, on which nothing can land', async () => {
    const { upstream, root } = cloned();
    const { item, tree } = await opened(root, 'one', { base: 'origin/main' });
    tree.commit('my work', { 'a.txt': text({ 3: 'mine' }) });
    upstream.commit('their work', { 'a.txt': text({ 3: 'theirs' }) });
    root.git('fetch', '--quiet');
    expect(await item.preview()).toEqual({ files: [{ path: 'a.txt', added: 1, removed: 1 }], conflicts: ['a.txt'] });
    await expectRefusal('ERR_WRONG_BRANCH', [root, tree], () => item.land());
  });
});
