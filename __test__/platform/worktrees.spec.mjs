// Worktrees on disks that fold names, or have no hard links.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { onDiskWithoutLinks, onFoldingDisk } from '../support/disks.mjs';
import { api, rejection, repository } from '../support/index.mjs';
import {
  branches,
  changes,
  commitIn,
  divergedItem,
  expectSound,
  onBothRoutes,
  startItem,
  status,
} from '../worktree/support.mjs';

const itemOn = (root, branch) => new api.IsolatedWorktree(root.dir, root.path('../item'), branch, 'main');

onBothRoutes(() => {
  onFoldingDisk(() => {
    test.each([
      ['ws/fix', 'packed', 'ws/Fix'],
      ['ws/fix', 'loose', 'ws/Fix'],
      ['WS/other', 'packed', 'ws'],
      ['WS/other', 'loose', 'ws'],
      ['WS/Fix', 'loose', 'ws'],
    ])('the branch %s neither hides nor takes a %s ws/Fix', async (branch, form, named) => {
      const root = repository();
      const tip = root.git('commit-tree', '-p', 'HEAD', '-m', 'theirs', 'HEAD^{tree}');
      root.git('branch', 'ws/Fix', tip);
      if (form === 'packed') root.git('pack-refs', '--all');
      const item = itemOn(root, branch);
      for (const method of ['create', 'open']) {
        const { code, message } = await rejection(item[method]());
        expect([code, message]).toEqual(['ERR_BRANCH_EXISTS', expect.stringContaining(`collides with ${named},`)]);
      }
      await item.remove({ keepDiscarded: false });
      expect([branches(root), root.git('rev-parse', 'ws/Fix')]).toEqual([['main', 'ws/Fix'], tip]);
    });

    test('a path in another case commits the file that it names', async () => {
      const root = repository({ 'Readme.md': 'r\n', 'src/Gone.txt': 'g\n', 'src/kept.txt': 'k\n' });
      root.write({ 'Readme.md': 'edited\n', 'src/New.txt': 'n\n', 'Docs/Page.md': 'p\n' }).remove('src/Gone.txt');
      await commitIn(api, root, ['README.md', 'SRC/new.txt', 'SRC/gone.txt', 'docs']);
      expect(changes(root)).toEqual(['A Docs/Page.md', 'M Readme.md', 'D src/Gone.txt', 'A src/New.txt']);
      expect(status(root)).toEqual([]);
    });

    test.each([[undefined], [['SRC/b.txt']], [['src']]])(
      'a new file in a folder whose case has changed joins the tracked folder, given %j',
      async (paths) => {
        const root = repository({ 'src/a.txt': 'a\n' });
        fs.renameSync(root.path('src'), root.path('SRC'));
        await commitIn(api, root.write({ 'SRC/b.txt': 'b\n' }), paths);
        expect([changes(root), status(root)]).toEqual([['A src/b.txt'], []]);
      },
    );
  });

  onDiskWithoutLinks(() => {
    test('items are committed, merged and evicted', async () => {
      const { item, root, tree } = await divergedItem(api, repository());
      tree.write({ 'b.txt': 'b\n' });
      await item.commit('work');
      expect([(await item.integrate()).status, root.read('b.txt')]).toEqual(['merged', 'b\n']);
      await item.remove();
      const other = await startItem(api, root, 'two');
      other.tree.write({ 'c.txt': 'c\n' });
      expect(changes(root, (await other.item.evict()).preservedCommit)).toEqual(['A c.txt']);
      expectSound(root);
    });
  });
});
