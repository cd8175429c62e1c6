// What hooks see, and what they may do.
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { changes, commitIn, divergedItem, expectRefusal, expectSound, hook, onBothRoutes, status } from './support.mjs';

onBothRoutes(() => {
  test.each([
    ['everything that is staged', []],
    ['only some of it', ['A  mine.txt']],
  ])('after a commit of %s, post-commit finds the real index', async (_, others) => {
    const root = repository({ 'a.txt': 'a\n', 'gone.txt': 'g\n' });
    const look = 'git status --short --untracked-files=no >.git/seen';
    hook(root, 'post-commit', `echo "$GIT_INDEX_FILE" >.git/named; unset GIT_INDEX_FILE; ${look}; git add late.txt`);
    if (others.length > 0) root.write({ 'mine.txt': 'm\n' }).git('add', 'mine.txt');
    root.write({ 'a.txt': 'edited\n', '[b].txt': 'b\n', 'late.txt': 'l\n' }).remove('gone.txt');
    await commitIn(api, root, ['a.txt', '[b].txt', 'gone.txt']);
    expect(changes(root)).toEqual(['A [b].txt', 'M a.txt', 'D gone.txt']);
    expect([root.read('.git/named'), root.read('.git/seen').trim()]).toEqual(['.git/index\n', others.join()]);
    expect(status(root)).toEqual(['A  late.txt', ...others]);
    expectSound(root);
  });

  test('with a post-commit hook, a refused commit still leaves the index as it was', async () => {
    const root = hook(hook(repository(), 'post-commit', 'true'), 'pre-commit', 'git add c.txt; exit 1');
    root.write({ 'a.txt': 'staged\n' }).git('add', 'a.txt');
    root.write({ 'a.txt': 'edited\n', 'b.txt': 'b\n', 'c.txt': 'c\n' });
    for (const paths of [['a.txt', 'b.txt'], ['b.txt']]) {
      await expectRefusal('ERR_GIT_FAILED', [root], () => commitIn(api, root, paths));
    }
    expectSound(root);
  });

  test('a merge that a hook edits and refuses is undone, and the edit is kept', async () => {
    const { item, root } = await divergedItem(api, repository());
    hook(root, 'pre-merge-commit', 'rm "$0"; echo fixed >>item.txt; exit 1');
    const { code, message } = await rejection(item.integrate());
    expect([code, status(root), root.state().merging]).toEqual(['ERR_GIT_FAILED', [], false]);
    const place = message.match(/kept in .*(\.git\/discarded-work\/\S+)$/)[1];
    expect([root.read(`${place}/item.txt`), (await item.integrate()).status]).toEqual(['i\nfixed\n', 'merged']);
  });
});
