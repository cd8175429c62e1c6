// open() creates, adopts, restores or repairs a worktree, or says why it cannot.
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { expectSound, filesIn, onDefaultRoute, planItem, startItem, status } from './support.mjs';

onDefaultRoute(() => {
  test('open creates, adopts and restores', async () => {
    const { root, item, tree } = planItem(api, repository());
    expect((await Promise.all([item.open(), item.open()])).toSorted()).toEqual(['adopted', 'created']);
    tree.write({ 'draft.txt': 'd\n' });
    expect([await item.open(), status(tree)]).toEqual(['adopted', ['?? draft.txt']]);
    await item.evict();
    root.git('tag', 'ws/one');
    expect([await item.open(), tree.read('draft.txt')]).toEqual(['restored', 'd\n']);
    tree.remove();
    expect([await item.open(), tree.read('draft.txt'), await item.isClean()]).toEqual(['restored', 'd\n', true]);
    expect(tree.git('symbolic-ref', 'HEAD')).toBe('refs/heads/ws/one');
    expect(root.state().worktrees).toHaveLength(2);
    expectSound(root);
  });

  test.each([
    ['its .git file', ({ tree }) => tree.remove('.git')],
    ['the content of its .git file', ({ tree }) => tree.write({ '.git': '' })],
    ['its index', ({ root }) => root.remove('.git/worktrees/one/index')],
  ])('open repairs a folder that has lost %s', async (_, damage) => {
    const started = await startItem(api, repository());
    started.tree.write({ 'a.txt': 'edited\n', 'draft.txt': 'd\n' });
    damage(started);
    expect([await started.item.open(), status(started.tree)]).toEqual(['adopted', [' M a.txt', '?? draft.txt']]);
  });

  test.each([
    [
      'has lost both its registration and its .git file',
      'ERR_NOT_A_WORKTREE',
      ({ root, tree }) => root.remove('.git/worktrees') && tree.remove('.git'),
    ],
    [
      'has a damaged index',
      'ERR_GIT_FAILED',
      ({ root }) => root.write({ '.git/worktrees/one/index': 'junk'.repeat(20) }),
    ],
    ['is a repository of its own', 'ERR_NOT_A_WORKTREE', ({ tree }) => tree.remove('.git').git('init', '-b', 'ws/one')],
    ['is on another branch', 'ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--create', 'other')],
    ['is detached', 'ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--detach')],
  ])('open rejects a folder that %s, and keeps its files', async (_, code, damage) => {
    const started = await startItem(api, repository());
    const files = filesIn(started.tree.write({ 'draft.txt': 'd\n' }));
    damage(started);
    expect([(await rejection(started.item.open())).code, filesIn(started.tree)]).toEqual([code, files]);
  });

  test.each(['open', 'commit', 'evict'])('with the index lost, %s takes no file for deleted', async (method) => {
    const root = repository({ 'a.txt': 'a\n', 'deep/b.txt': 'b\n', 'x.log': 'old\n' });
    const { item, tree } = await startItem(api, root.commit('ignore', { '.gitignore': '.goodvibes/\n*.log\n' }));
    const files = filesIn(tree.write({ 'x.log': 'edited\n' }));
    tree.remove('deep');
    root.remove('.git/worktrees/one/index');
    await (method === 'commit' ? item.commit('work') : item[method]());
    await item.open();
    expect(filesIn(tree)).toEqual(files);
  });

  test('a worktree that git did not finish checking out is broken, and is not adopted', async () => {
    const { item, root, tree } = planItem(api, repository());
    root.git('worktree', 'add', '--no-checkout', '--lock', '--reason=initializing', '-b', 'ws/one', tree.dir);
    expect((await api.listWorktrees(root.dir))[0].state).toBe('broken');
    for (const call of [() => item.open(), () => item.commit('work'), () => item.evict()]) {
      expect((await rejection(call())).code).toBe('ERR_INTERRUPTED');
    }
    root.git('worktree', 'remove', '--force', '--force', tree.dir);
    expect([await item.open(), status(tree)]).toEqual(['restored', []]);
  });

  test('open does not check a branch out twice', async () => {
    const { root } = await startItem(api, repository());
    for (const branch of ['ws/one', 'main']) {
      const twin = new api.IsolatedWorktree(root.dir, root.path('.goodvibes/twin'), branch, 'main');
      expect([(await rejection(twin.open())).code, root.has('.goodvibes/twin')]).toEqual(['ERR_BRANCH_EXISTS', false]);
    }
  });

  test('the commits of a deleted, detached worktree are not forgotten', async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('switch', '--detach');
    const work = tree.commit('detached work').git('rev-parse', 'HEAD');
    tree.remove();
    for (const call of [() => item.open(), () => item.evict()])
      expect((await rejection(call())).message).toContain(work);
    expect(root.git('worktree', 'list', '--porcelain')).toContain(work);
  });
});
