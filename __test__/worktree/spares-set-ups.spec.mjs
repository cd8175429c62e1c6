// Spares in the set-ups that people really have.
import { expect } from 'vitest';
import { SET_UPS } from '../../scripts/repository-set-ups.mjs';
import { api, repository, scratch } from '../support/index.mjs';
import { inSetUp, testIn } from './set-ups.mjs';
import { everythingAbout, identityOf, spares } from './spares-support.mjs';
import { onDefaultRoute, startItem, status } from './support.mjs';

async function reuseTwice(clone) {
  const root = clone(repository({ 'src/App.txt': 'app\n', 'README.md': 'r\n' }), scratch().at('root'));
  await api.keepSpareWorktrees(root.dir, { count: 1 });
  const original = identityOf(spares(root)[0], 'src/App.txt');
  const earlier = await startItem(api, root, 'earlier');
  earlier.tree.write({ 'README.md': 'edited\n' });
  await earlier.item.remove();
  const { tree } = await startItem(api, root, 'next');
  expect(identityOf(tree, 'src/App.txt')).toBe(original);

  await api.keepSpareWorktrees(root.dir, { count: 0 });
  expect(everythingAbout(tree)).toEqual(everythingAbout((await startItem(api, root, 'fresh')).tree));
  expect(status(tree)).toEqual([]);
}

onDefaultRoute(() => {
  for (const [name, setUp] of Object.entries(SET_UPS).filter(([it]) => !it.endsWith('signing'))) {
    testIn(setUp)(`${name}: a worktree from a spare is as a fresh one`, () => inSetUp(setUp, reuseTwice));
  }
});
