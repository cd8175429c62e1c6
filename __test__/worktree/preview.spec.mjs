// preview() tells what a merge would do, and changes nothing.
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { divergedItem, onDefaultRoute, startItem, text, watching } from './support.mjs';

onDefaultRoute(() => {
  test('preview counts lines and foresees conflicts, and changes nothing', async () => {
    const root = repository({ 'a.txt': text(), 'old.txt': text({}, 'old'), 'gone.txt': 'g\n' });
    const { item, tree } = await startItem(api, root);
    expect(await item.preview()).toEqual({ files: [], conflicts: [] });
    tree.remove('old.txt').remove('gone.txt');
    tree.commit('work', { 'a.txt': text({ 1: 'item\nmore' }), 'é.bin': '\0', 'new.txt': text({}, 'old') });
    root.commit('root work', { 'a.txt': text({ 1: 'root' }) });
    expect(await watching([root, tree], () => item.preview())).toStrictEqual({
      files: [
        { path: 'a.txt', added: 2, removed: 1 },
        { path: 'gone.txt', added: 0, removed: 1 },
        { path: 'new.txt', added: 0, removed: 0 },
        { path: 'é.bin', added: null, removed: null },
      ],
      conflicts: ['a.txt'],
      unchanged: true,
    });
    expect(await item.integrate()).toEqual({ status: 'conflict', files: ['a.txt'] });
  });

  test('preview shows all as new to a base branch without commits', async () => {
    const { item, root } = await startItem(api, repository());
    root.git('update-ref', '-d', 'refs/heads/main');
    const files = ['.gitignore', 'a.txt'].map((path) => ({ path, added: 1, removed: 0 }));
    expect(await item.preview()).toEqual({ files, conflicts: [] });
  });

  test('preview needs a base branch, but not one that is checked out', async () => {
    const { item, root } = await divergedItem(api, repository());
    const preview = await item.preview();
    root.git('switch', '--create', 'elsewhere');
    root.commit('a clash on another branch', { 'item.txt': 'other\n' });
    expect(await item.preview()).toEqual(preview);
    root.git('branch', '--delete', 'main');
    expect((await rejection(item.preview())).code).toBe('ERR_WRONG_BRANCH');
  });
});
