// Kills and aborts while spares are made, taken and given back.
import { expect, test } from 'vitest';
import { api, inProcess, repository } from '../support/index.mjs';
import { keepSpares, settled, shelf, spares } from './spares-support.mjs';
import { expectSound, filesIn, killedAt, onBothRoutes, planItem, request, startItem, status } from './support.mjs';

const FILES = { '.gitignore': '.goodvibes/\nnode_modules/\n', 'a.txt': 'a\n', 'src/b.txt': 'b\n', 'lib/c.txt': 'c\n' };
const keep = (root, count) => keepSpares(root, { count, keepIgnored: ['node_modules/'] });
const keepThere = (addon, { cwd, count }) =>
  addon.keepSpareWorktrees(cwd, { count, signal: new AbortController().signal });

/** With a spare that has ignored paths, and a file that is out of date. The lives of its items are in other processes. */
async function stocked() {
  const root = repository({ ...FILES, 'src/b.txt': 'old\n' });
  await keep(root, 1);
  const earlier = planItem(api, root);
  const life = async (addon, { root: cwd, folder }) => {
    const item = new addon.IsolatedWorktree(cwd, folder, 'ws/one', 'main');
    await item.create();
    require('node:fs').cpSync(`${folder}/src`, `${folder}/node_modules`, { recursive: true });
    await item.remove();
  };
  expect(await inProcess(life, request(earlier))).toEqual({});
  return root.commit('new', FILES);
}

async function expectNoLeak(root) {
  await keep(root, 1);
  await settled(root, 1);
  expect(filesIn(spares(root)[0])).toEqual(FILES);
  expectSound(root);
}

const checkedOut = (tree) =>
  Object.fromEntries(Object.entries(filesIn(tree)).filter(([it]) => !it.startsWith('node_')));

onBothRoutes(() => {
  const TAKING = ['worktree-registered', 'spare-taken', 'spare-pruning', 'spare-moving:3', 'ignored-passed-on'];

  test.each([...TAKING, 'worktree-filled'])('a creation that was killed at %s can be repeated', async (point) => {
    const planned = planItem(api, await stocked());
    await killedAt(point, planned, 'create');
    await planned.item.create();
    expect([checkedOut(planned.tree), status(planned.tree)]).toEqual([FILES, []]);
    await expectNoLeak(planned.root);
  });

  test('an edit to an inherited file after such a kill is kept', async () => {
    const planned = planItem(api, await stocked());
    await killedAt('worktree-filled', planned, 'create');
    planned.tree.write({ 'node_modules/b.txt': 'mine' });
    expect([await planned.item.open(), planned.tree.read('node_modules/b.txt')]).toEqual(['adopted', 'mine']);
  });

  test.each(TAKING.slice(1))('an abort at %s leaves no worktree', async (abortAt) => {
    const planned = planItem(api, await stocked());
    const before = planned.root.state();
    const create = (addon, { root, folder }) =>
      new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').create({ signal: new AbortController().signal });
    const { error, wasAborted } = await inProcess(create, request(planned), { abortAt });
    expect([error.code, wasAborted, planned.tree.has()]).toEqual(['ABORT_ERR', true, false]);
    expect(planned.root.state()).toEqual(before);
    await expectNoLeak(planned.root);
  });

  test.each(['removal-noted', 'folder-moved', 'spare-returned', 'spare-pruning', 'spare-pruned'])(
    'a removal that was killed at %s loses no work, and passes none on',
    async (point) => {
      const root = repository(FILES);
      await keep(root, 1);
      const started = await startItem(api, root);
      started.tree.write({ 'src/b.txt': 'work\n', 'node_modules/m': 'm' });
      await killedAt(point, started, 'remove');
      await started.item.remove();
      const [{ id }, ...others] = await api.listDiscarded(root.dir);
      expect([root.read(`.git/discarded-work/${id}/files/src/b.txt`), others]).toEqual(['work\n', []]);
      expect(checkedOut((await startItem(api, root, 'next')).tree)).toEqual(FILES);
      await expectNoLeak(root);
    },
  );

  test('what a killed call was making is cleared up in the background', async () => {
    const root = repository(FILES);
    const killed = await inProcess(keepThere, { cwd: root.dir, count: 2 }, { killAt: 'spare-made:2' });
    expect([killed, spares(root).length, shelf(root).length]).toEqual([{ signal: 'SIGKILL' }, 1, 3]);
    await startItem(api, root);
    await settled(root, 2);
  });

  test.each([0, 1])('an abort leaves the count at %i', async (count) => {
    const root = repository(FILES);
    await keep(root, count);
    const before = root.read('.git/spare-worktrees/settings.json');
    const { error } = await inProcess(keepThere, { cwd: root.dir, count: 3 }, { abortAt: 'spare-made:2' });
    expect([error.code, root.read('.git/spare-worktrees/settings.json')]).toEqual(['ABORT_ERR', before]);
    expect(shelf(root)).toHaveLength(count);
  });
});

test('spares that a killed call was turning off go with the next removal', async () => {
  const root = repository(FILES);
  await keep(root, 2);
  const killed = await inProcess(keepThere, { cwd: root.dir, count: 0 }, { killAt: 'spares-turned-off' });
  expect(killed).toEqual({ signal: 'SIGKILL' });
  await (await startItem(api, root)).item.remove();
  expect(root.has('.git/spare-worktrees')).toBe(false);
  expectSound(root);
});
