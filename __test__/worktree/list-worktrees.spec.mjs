// listWorktrees tells what state each worktree is in.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { filesIn, onDefaultRoute, startItem } from './support.mjs';

onDefaultRoute(() => {
  test('listWorktrees tells every state apart, and changes nothing', async () => {
    const root = repository();
    const ids = ['pruned', 'missing', 'locked', 'dirty', 'detached', 'clean', 'broken', 'ahead'];
    const trees = {};
    for (const id of ids) trees[id] = (await startItem(api, root, id)).tree;
    const seed = root.git('rev-parse', 'HEAD');
    const ahead = trees.ahead.commit('one').commit('two').git('rev-parse', 'HEAD');
    const lost = trees.missing.commit('lost').git('rev-parse', 'HEAD');
    trees.missing.remove();
    trees.broken.remove('.git');
    trees.detached.git('switch', '--detach');
    trees.dirty.write({ 'draft.txt': 'd\n' });
    root.remove('.git/worktrees/pruned').git('worktree', 'lock', trees.locked.dir);
    fs.utimesSync(trees.clean.path('a.txt'), 1e9, 1e9);

    const before = filesIn(root.at('.git'));
    const row = (id, more) => ({
      path: trees[id].dir,
      branch: `ws/${id}`,
      head: seed,
      state: 'clean',
      locked: false,
      unmergedCommits: 0,
      ...more,
    });
    expect(await api.listWorktrees(root.dir)).toStrictEqual([
      row('ahead', { head: ahead, unmergedCommits: 2 }),
      row('broken', { state: 'broken' }),
      row('clean'),
      row('detached', { branch: null }),
      row('dirty', { state: 'dirty' }),
      row('locked', { locked: true }),
      row('missing', { state: 'missing', head: lost, unmergedCommits: 1 }),
    ]);
    expect(filesIn(root.at('.git'))).toEqual(before);
  });

  test('listWorktrees is empty without worktrees, and outside a repository', async () => {
    const folders = [repository().dir, scratch().dir, scratch().path('missing')];
    expect(await Promise.all(folders.map(api.listWorktrees))).toEqual([[], [], []]);
  });
});
