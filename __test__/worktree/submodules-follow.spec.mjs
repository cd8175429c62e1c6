// A submodule that stayed behind would count as an edit, and the item's next commit would take the base's change back.
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { STRATEGIES } from './land.mjs';
import {
  expectSound,
  killedAt,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  status,
  testWithLfs,
  withEnvironment,
  withSubmodule,
} from './support.mjs';
import { conflict, identify, lost, submodule } from './work.mjs';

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

  test("a submodule with an edit in the way stays, and the sync's commit still has the base branch's pointer", async () => {
    const { item, root, tree, pin } = await behind(...CLASH);
    tree.write({ 'lib/newer.txt': 'mine\n' });
    await item.sync();
    tree.write({ 'own.txt': 'both\n' });
    await item.commit('Resolve');
    expect([pinOn(root, 'ws/one'), tree.read('lib/newer.txt')]).toEqual([pin, 'mine\n']);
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

/** The item has asked for submodules and has a commit. `change` then makes the base branch's next commit. */
async function afterChange(change, [itemsFiles, rootsFiles] = [{ 'own.txt': 'item\n' }, {}]) {
  const { root, lib } = withSubmodule();
  const planned = planItem(api, root);
  await planned.item.open({ submodules: true });
  planned.tree.commit('Work', itemsFiles);
  change(root);
  root.commit('Change the submodules', rootsFiles);
  lib.remove();
  return planned;
}

/** Each changes the root, and names the files that the item then has and lacks. */
const CHANGES = {
  gained: [(root) => submodule(root, 'add', repository().dir, 'plugin'), 'plugin/a.txt', 'nothing'],
  removed: [(root) => root.git('rm', '--quiet', 'lib'), 'a.txt', 'lib'],
  renamed: [(root) => root.git('mv', 'lib', 'moved'), 'moved/a.txt', 'lib'],
  'replaced by its files': [
    (root) => (root.git('rm', '--quiet', 'lib'), root.write({ 'lib/a.txt': 'vendored\n' })),
    'lib/a.txt',
    'lib/.git',
  ],
};

onBothRoutes(() => {
  test('a submodule takes its edits and its build output along', async () => {
    const { item, root, tree, pin } = await behind();
    tree.write({ 'lib/a.txt': 'edited\n', 'lib/lib.o': 'built' });
    await item.sync();
    await item.commit('More');
    await item.integrate();
    expect([pinOn(root, 'main'), status(tree.at('lib')), tree.has('lib/newer.txt')]).toEqual([
      pin,
      [' M a.txt', '?? lib.o'],
      true,
    ]);
  });

  test('a submodule that had to stay is never committed, and follows once it can', async () => {
    const planned = await behind(...CLASH);
    const { item, root, tree, pin } = planned;
    // It has been at the new commit before.
    await item.sync();
    await item.abortSync();
    tree.write({ 'lib/newer.txt': 'mine\n' });
    await item.sync();
    tree.write({ 'own.txt': 'both\n' });
    await item.commit('Resolve');
    for (const paths of [undefined, ['lib']]) {
      expect(await item.commit('More', paths)).toEqual({ hash: null, skippedIgnored: ['lib'] });
    }
    expect(pinOn(root, 'ws/one')).toBe(pin);
    tree.remove('lib/newer.txt');
    await item.commit('More');
    expectFollowed(planned);
  });

  test.each(['merge', 'rebase'])("a submodule that the agent's own git %s left behind catches up", async (command) => {
    const planned = await behind();
    planned.tree.git(command, '--quiet', 'main');
    expect((await planned.item.commit('Nothing')).hash).toBeNull();
    expectFollowed(planned);
  });

  test('it also catches up once the older entries of the reflog have expired', async () => {
    const planned = await behind();
    planned.tree.git('reflog', 'expire', '--expire=now', 'HEAD');
    planned.tree.git('merge', '--quiet', 'main');
    expect((await planned.item.commit('Nothing')).hash).toBeNull();
    expectFollowed(planned);
  });

  test.each([
    ['after a merge', []],
    ['in a merge that conflicts', CLASH],
  ])("the agent's git add -A does not get a lagging submodule committed, %s", async (_, files) => {
    const planned = await behind(...files);
    if (files.length > 0) conflict(planned.tree, 'merge', 'main');
    else planned.tree.git('merge', '--quiet', 'main');
    planned.tree.write({ 'own.txt': 'both\n' }).git('add', '-A');
    await planned.item.commit('Work');
    expectFollowed(planned);
  });

  test.each(['evict', 'land'])('such a submodule does not stop %s', async (method) => {
    const { item, root, tree, pin } = await behind();
    tree.git('merge', '--quiet', 'main');
    await item[method](method === 'land' ? { verify: () => {} } : {});
    expect(pinOn(root, 'ws/one')).toBe(pin);
  });

  test('a commit on top of a submodule that lags does not take the pointer back', async () => {
    const { item, root, tree, pin } = await behind();
    identify(tree.at('lib')).commit('Own', { 'own.txt': 'o\n' });
    await item.sync();
    expect([await item.commit('More'), pinOn(root, 'ws/one')]).toEqual([{ hash: null, skippedIgnored: ['lib'] }, pin]);
  });

  test('a submodule that the agent moves back on purpose is committed', async () => {
    const { item, root, tree } = await behind();
    const old = pinOn(root, 'ws/one');
    await item.sync();
    tree.at('lib').git('checkout', '--quiet', old);
    await item.commit('Go back');
    expect(pinOn(root, 'ws/one')).toBe(old);
  });

  test.each(Object.keys(CHANGES))('a sync and its abort follow a submodule that is %s', async (kind) => {
    const [change, present, absent] = CHANGES[kind];
    const { item, tree } = await afterChange(change, CLASH);
    const before = tree.list();
    await item.sync();
    expect([tree.has(present), tree.has(absent)]).toEqual([true, false]);
    await item.abortSync();
    expect([tree.list(), tree.read('lib/a.txt'), status(tree)]).toEqual([before, 'a\n', []]);
  });
});

onDefaultRoute(() => {
  test.each(Object.keys(CHANGES))('a trial and the way back follow a submodule that is %s', async (kind) => {
    const [change, present, absent] = CHANGES[kind];
    const { item, tree } = await afterChange(change);
    const [before, seen] = [tree.list(), []];
    const verify = () => {
      seen.push(tree.has(present), tree.has(absent));
      throw new Error('Refused');
    };
    await rejection(item.land({ strategy: 'squash', verify }));
    expect([seen, tree.list(), tree.read('lib/a.txt'), status(tree)]).toEqual([[true, false], before, 'a\n', []]);
    await item.land({ strategy: 'rebase' });
    expect([tree.has(present), tree.has(absent), status(tree)]).toEqual([true, false, []]);
  });

  test('a removed submodule stays for an edit, and its ignored files are kept', async () => {
    const edited = await afterChange(CHANGES.removed[0]);
    edited.tree.write({ 'lib/a.txt': 'edited\n' });
    await edited.item.sync();
    expect(edited.tree.read('lib/a.txt')).toBe('edited\n');

    const { item, root, tree } = await afterChange(CHANGES.removed[0]);
    root.write({ '.git/worktrees/one/modules/lib/info/exclude': 'notes\n' });
    tree.write({ 'lib/notes': 'my notes' });
    await item.sync();
    expect([tree.has('lib'), lost(root, 'my notes')]).toEqual([false, []]);
  });

  test('after a kill, the next call finishes taking a removed submodule away', async () => {
    const planned = await afterChange(CHANGES.removed[0]);
    await killedAt('submodule-emptying', planned, 'sync');
    expect([(await planned.item.commit('Nothing')).hash, planned.tree.has('lib')]).toEqual([null, false]);
  });

  test('a gained submodule stays empty until the item asks for submodules', async () => {
    const root = repository();
    const { item, tree } = planItem(api, root);
    await item.open();
    withSubmodule(root);
    await item.sync();
    expect(tree.list('lib')).toEqual([]);
    expect([await item.open({ submodules: true }), tree.read('lib/a.txt')]).toEqual(['adopted', 'a\n']);
  });

  /** The item has moved its submodule to a commit that the root lacks, and the remote is gone. */
  async function ahead() {
    const { root, lib } = withSubmodule();
    const planned = planItem(api, root);
    await planned.item.open({ submodules: true });
    const pin = lib.commit('Newer', { 'newer.txt': 'n\n' }).git('rev-parse', 'HEAD');
    submodule(planned.tree, 'update', '--remote');
    await planned.item.commit('Move lib');
    lib.remove();
    return { ...planned, pin };
  }

  test.each(STRATEGIES)("the root's submodule follows a %s", async (strategy) => {
    const { item, root } = await ahead();
    await item.land({ strategy });
    expect([root.read('lib/newer.txt'), status(root)]).toEqual(['n\n', []]);
  });

  test("the root's submodule stays for an edit, and the root's next commit leaves it out", async () => {
    const { item, root, pin } = await ahead();
    root.write({ 'lib/a.txt': 'edited\n' });
    await item.integrate();
    await new api.AgentWorktree(root.write({ 'more.txt': 'm\n' }).dir).commitWorkingTree('More');
    expect([pinOn(root, 'main'), root.has('lib/newer.txt'), status(root)]).toEqual([pin, false, [' M lib']]);
  });

  testWithLfs("a submodule's files in Git LFS come from the root's copy, at first and when it follows", async () => {
    const home = scratch();
    await withEnvironment({ GIT_CONFIG_GLOBAL: home.path('settings') }, async () => {
      home.git('lfs', 'install', '--skip-repo');
      const lib = repository({ '.gitattributes': '*.bin filter=lfs -text\n', 'model.bin': 'first\0' });
      const root = repository();
      submodule(root, 'add', lib.dir, 'lib');
      const first = root.commit('Add lib').git('rev-parse', 'HEAD');
      lib.commit('Newer', { 'model.bin': 'second\0' });
      const { item, tree } = planItem(api, root);
      await item.open({ submodules: true });
      submodule(root, 'update', '--remote');
      root.commit('Move lib');
      lib.remove();
      await item.sync();
      const late = planItem(api, root, 'late');
      await late.item.open({ submodules: true, startPoint: first });
      expect([tree.read('lib/model.bin'), late.tree.read('lib/model.bin')]).toEqual(['second\0', 'first\0']);
    });
  });
});
