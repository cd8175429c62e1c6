// A submodule that stayed behind would count as an edit, and the item's next commit would take the base's change back.
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { STRATEGIES } from './land.mjs';
import { expectSound, killedAt, onBothRoutes, planItem, status, withEnvironment, withSubmodule } from './support.mjs';
import { submodule } from './work.mjs';

const CLASH = [{ 'own.txt': 'item\n' }, { 'own.txt': 'root\n' }];
const pinOn = (root, branch) => root.git('rev-parse', `${branch}:lib`);

/** The item has a commit, and the base branch one that moves the submodule, whose remote is gone. */
async function behind(itemsFiles = { 'own.txt': 'item\n' }, rootsFiles = {}) {
  const { root, lib } = withSubmodule();
  const planned = planItem(api, root);
  await planned.item.open({ submodules: true });
  planned.tree.commit('Work', itemsFiles);
  lib.commit('Newer', { 'newer.txt': 'n\n' });
  submodule(root, 'update', '--remote');
  root.commit('Move lib', rootsFiles);
  lib.remove();
  return { ...planned, root, pin: pinOn(root, 'main') };
}

function expectFollowed({ root, tree, pin }) {
  expect([pinOn(root, 'ws/one'), tree.at('lib').git('rev-parse', 'HEAD'), status(tree)]).toEqual([pin, pin, []]);
  expectSound(root);
}

onBothRoutes(() => {
  test('a submodule follows a sync', async () => {
    const planned = await behind();
    expect([(await planned.item.sync()).status, planned.tree.read('lib/newer.txt')]).toEqual(['updated', 'n\n']);
    expectFollowed(planned);
  });

  test('a submodule stays if it would write over an ignored file', async () => {
    const { item, root, tree } = await behind();
    root.write({ '.git/worktrees/one/modules/lib/info/exclude': 'newer.txt\n' });
    tree.write({ 'lib/newer.txt': 'mine\n' });
    expect([(await item.sync()).status, tree.read('lib/newer.txt'), status(tree)]).toEqual([
      'updated',
      'mine\n',
      [' M lib'],
    ]);
  });

  test('a submodule follows to a commit that only its remote has', async () => {
    const { root, lib } = withSubmodule();
    const planned = planItem(api, root);
    await planned.item.open({ submodules: true });
    const pin = lib.commit('Newer', { 'newer.txt': 'n\n' }).git('rev-parse', 'HEAD');
    root.git('update-index', '--cacheinfo', `160000,${pin},lib`);
    root.git('commit', '--message', 'Move lib');
    await withEnvironment({ GIT_ALLOW_PROTOCOL: 'file' }, () => planned.item.sync());
    expectFollowed({ ...planned, pin });
  });

  test.each(STRATEGIES)('a submodule follows a %s', async (strategy) => {
    const planned = await behind();
    await planned.item.land({ strategy });
    expectFollowed(planned);
  });

  test("a submodule follows a sync that conflicts, and the commit keeps the base branch's pointer", async () => {
    const planned = await behind(...CLASH);
    const { item, tree } = planned;
    await item.sync();
    expect(status(tree).toSorted()).toEqual(['AA own.txt', 'M  lib']);
    tree.write({ 'own.txt': 'both\n' });
    await item.commit('Resolve');
    expectFollowed(planned);
  });

  test("an eviction in the middle of a sync keeps the base branch's pointer", async () => {
    const { item, root, pin } = await behind(...CLASH);
    await item.sync();
    await item.evict();
    expect(pinOn(root, 'ws/one')).toBe(pin);
  });

  test('a submodule follows once a conflict in .gitmodules is resolved', async () => {
    const modules = (comment) => ({ '.gitmodules': `[submodule "lib"]\npath = lib\nurl = ./gone\n# ${comment}\n` });
    const planned = await behind(modules('item'), modules('root'));
    expect(await planned.item.sync()).toEqual({ status: 'conflict', files: ['.gitmodules'] });
    planned.tree.write(modules('both'));
    await planned.item.commit('Resolve');
    expect([pinOn(planned.root, 'ws/one'), status(planned.tree)]).toEqual([planned.pin, []]);
  });

  test("a submodule with an edit stays, and the sync's commit still has the base branch's pointer", async () => {
    const { item, root, tree, pin } = await behind(...CLASH);
    tree.write({ 'lib/a.txt': 'edited\n' });
    await item.sync();
    tree.write({ 'own.txt': 'both\n' });
    await item.commit('Resolve');
    expect([pinOn(root, 'ws/one'), tree.read('lib/a.txt'), tree.has('lib/newer.txt')]).toEqual([
      pin,
      'edited\n',
      false,
    ]);
  });

  test('the agent can keep its own pointer by staging it', async () => {
    const { item, root, tree } = await behind(...CLASH);
    const own = pinOn(root, 'ws/one');
    await item.sync();
    tree.at('lib').git('checkout', '--quiet', own);
    tree.write({ 'own.txt': 'both\n' }).git('add', 'lib');
    await item.commit('Resolve');
    expectFollowed({ root, tree, pin: own });
  });

  test.each([undefined, 'sync-given-up'])('abortSync takes a submodule back (killed at %s)', async (point) => {
    const planned = await behind(...CLASH);
    const own = pinOn(planned.root, 'ws/one');
    await planned.item.sync();
    if (point) await killedAt(point, planned, 'abortSync');
    await planned.item.abortSync();
    expectFollowed({ ...planned, pin: own });
  });

  test('abortSync leaves a submodule that the agent had moved before', async () => {
    const { item, root, tree, pin } = await behind(...CLASH);
    tree.at('lib').git('pull', '--quiet', root.path('lib'), 'HEAD');
    await item.sync();
    await item.abortSync();
    expect([tree.at('lib').git('rev-parse', 'HEAD'), status(tree)]).toEqual([pin, [' M lib']]);
  });

  test.each([
    ['head-moved', 'sync'],
    ['head-moved', 'land', { strategy: 'merge' }],
    ['head-moved:2', 'land', { strategy: 'merge' }],
    ['head-moved:2', 'land', { strategy: 'squash' }],
  ])('after a kill at %s in %s, the next commit takes no pointer back (%o)', async (point, method, options) => {
    const planned = await behind();
    await killedAt(point, planned, method, options);
    expect((await planned.item.commit('Nothing')).hash).toBeNull();
    await planned.item.land();
    expectFollowed(planned);
  });

  test('after a kill in a sync that conflicts, the submodule follows', async () => {
    const planned = await behind(...CLASH);
    await killedAt('sync-merged', planned, 'sync');
    await planned.item.open();
    expect(status(planned.tree).toSorted()).toEqual(['AA own.txt', 'M  lib']);
  });

  test.each([undefined, 'submodule-followed'])("a submodule's own submodule follows (killed at %s)", async (point) => {
    const [root, { root: middle, lib }] = [repository(), withSubmodule()];
    submodule(root, 'add', `file://${middle.dir}`, 'lib');
    submodule(root.commit('Add lib'), 'update', '--init', '--recursive');
    const planned = planItem(api, root);
    await planned.item.open({ submodules: true });
    lib.commit('Newer', { 'newer.txt': 'n\n' });
    submodule(middle, 'update', '--remote');
    middle.commit('Move lib');
    submodule(root, 'update', '--remote', '--recursive');
    root.commit('Move lib');
    for (const remote of [middle, lib]) remote.remove();
    if (point) await killedAt(point, planned, 'sync');
    await planned.item.sync();
    expect([planned.tree.read('lib/lib/newer.txt'), status(planned.tree)]).toEqual(['n\n', []]);
  });
});
