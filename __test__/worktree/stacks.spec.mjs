// What lands is the item's own change, also after the commits below it were squashed or rebased.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, rejection, scratch } from '../support/index.mjs';
import { LANDINGS, cloned, filesOf, opened, ownWork, project, squashByHand, subjects } from './stacks.mjs';
import { expectRefusal, onBothRoutes, onDefaultRoute, planItem, status, text } from './support.mjs';
import { identify } from './work.mjs';

const FEATURE = { 'feature.txt': 'f\n', 'dump.sql': 'rows\n', 'a.txt': text({ 3: 'debug' }) };
const tidyUp = (tree) => tree.remove('dump.sql').commit('tidy up', { 'a.txt': text() });
const TIDIED = { ahead: 1, commits: ['tidy up'], diff: ['a.txt', 'dump.sql'], uncommitted: ['a.txt', 'dump.sql'] };

/** The upper item takes out a part of what the lower one has added. */
async function stack(root = project(), setup = { startPoint: 'ws/lower' }) {
  const lower = await opened(root, 'lower');
  lower.tree.commit('feature', FEATURE);
  const upper = await opened(root, 'upper', setup);
  tidyUp(upper.tree);
  return { root, lower, ...upper };
}

/** Each way for the commit "feature" to reach main under another id, and the item that then tidies up. */
const REWRITES = {
  async 'the item below was squashed'() {
    const stacked = await stack();
    await stacked.lower.item.land({ strategy: 'squash', message: 'Feature' });
    await stacked.lower.item.remove();
    return stacked;
  },
  async 'the item below went on, and was rebased'() {
    const stacked = await stack();
    stacked.lower.tree.commit('go on', { 'feature.txt': 'f2\n' });
    stacked.root.commit('root work', { 'a.txt': text({ 9: 'root' }) }).commit('root work undone', { 'a.txt': text() });
    await stacked.lower.item.land({ strategy: 'rebase' });
    return stacked;
  },
  async 'its own first commit was squashed elsewhere'() {
    const root = project();
    const started = await opened(root, 'one');
    started.tree.commit('feature', FEATURE);
    squashByHand(root, 'ws/one');
    tidyUp(started.tree);
    return { root, ...started };
  },
  async 'the item below was squashed elsewhere, and main has changed it again'() {
    const stacked = await stack();
    squashByHand(stacked.root, 'ws/lower').commit('polish', { 'feature.txt': 'polished\n' });
    return stacked;
  },
};

const expectTidied = (root) => expect([filesOf(root), root.read('a.txt')]).toEqual([['a.txt', 'feature.txt'], text()]);

describe.each(Object.entries(REWRITES))('after %s', (_, make) => {
  onBothRoutes(() => {
    test('the calls that read show only the rest, and a sync keeps its deletions', async () => {
      const { root, item, tree } = await make();
      expect([await ownWork(item), (await item.preview()).conflicts]).toEqual([TIDIED, []]);
      expect([
        await item.readFile('dump.sql'),
        Buffer.from(await item.readFile('dump.sql', { at: 'base' })).toString(),
      ]).toEqual([null, 'rows\n']);
      expect((await item.sync()).status).toBe('updated');
      expect([tree.has('dump.sql'), await ownWork(item)]).toEqual([false, { ...TIDIED, ahead: 2 }]);
      const before = root.git('rev-parse', 'main');
      await item.land({ strategy: 'rebase' });
      expectTidied(root);
      expect(subjects(root, `${before}..main`)).toEqual(['tidy up']);
    });
  });

  onDefaultRoute(() => {
    test.each(LANDINGS)('a %s lands its deletions', async (_name, options) => {
      const { root, item } = await make();
      expect((await item.land(options)).status).toBe('merged');
      expectTidied(root);
      if (options.strategy !== 'merge') expect(root.git('log', '-1', '--format=%B', 'main').trim()).toBe('tidy up');
      expect([(await item.status()).ahead, await item.branchHasCommits()]).toEqual([0, false]);
    });

    test('so does integrate', async () => {
      const { root, item } = await make();
      await item.integrate();
      expectTidied(root);
    });

    test('a sync by rebase copies only the rest', async () => {
      const { root, item, tree } = await make();
      await item.sync({ strategy: 'rebase' });
      expect([subjects(root, `main..${item.branch}`), tree.has('dump.sql')]).toEqual([['tidy up'], false]);
    });
  });
});

onDefaultRoute(() => {
  test('an item that was synced before the one below was squashed lands its own change', async () => {
    const { root, lower, item } = await stack();
    root.commit('root work', { 'root.txt': 'r\n' });
    await item.sync();
    expect(await ownWork(item)).toEqual({ ...TIDIED, ahead: 2 });
    await lower.item.land({ strategy: 'squash', message: 'Feature' });
    expect(await ownWork(item)).toEqual({ ...TIDIED, ahead: 2 });
    await item.land({ strategy: 'squash' });
    expect(filesOf(root)).toEqual(['a.txt', 'feature.txt', 'root.txt']);
  });

  test('an item whose base is another item lands there, after that one was squashed', async () => {
    const { lower, item } = await stack(project(), { base: 'ws/lower' });
    await lower.item.land({ strategy: 'squash', message: 'Feature' });
    await item.land({ strategy: 'squash' });
    expect([lower.tree.has('dump.sql'), lower.tree.read('a.txt')]).toEqual([false, text()]);
  });

  test.each(['squash', 'rebase'])(
    'what an item was started on goes along with its %s, and lands only once',
    async (strategy) => {
      const { root, lower, item } = await stack();
      expect(await ownWork(item)).toEqual(TIDIED);
      await item.land({ strategy });
      expect([subjects(root, '-1'), await lower.item.land()]).toEqual([['tidy up'], { status: 'empty' }]);
      expectTidied(root);
    },
  );

  test('a sync by rebase remembers which of the copies are its own', async () => {
    const { root, item } = await stack();
    root.commit('root work', { 'root.txt': 'r\n' });
    await item.sync({ strategy: 'rebase' });
    expect([subjects(root, 'main..ws/upper'), await ownWork(item)]).toEqual([['tidy up', 'feature'], TIDIED]);
  });

  test('once its base has landed and gone, the figures of an item stay true, and it is told where to land', async () => {
    const { root, lower, item, tree } = await stack(project().commit('second'), { base: 'ws/lower' });
    lower.tree.commit('more', { 'more.txt': 'm\n' });
    await item.sync({ strategy: 'rebase' });
    await lower.item.land({ strategy: 'squash', message: 'Feature' });
    await lower.item.remove();
    root.git('gc', '--quiet', '--prune=now');
    expect(await ownWork(item)).toEqual(TIDIED);
    for (const method of ['land', 'sync', 'preview'])
      await expectRefusal('ERR_WRONG_BRANCH', [root, tree], () => item[method]());
    await new api.IsolatedWorktree(root.dir, tree.dir, item.branch, 'main').land({ strategy: 'squash' });
    expect(filesOf(root)).toEqual(['a.txt', 'feature.txt', 'more.txt']);
  });

  test('without a base or a record, no figure is made up', async () => {
    const root = project();
    root.git('worktree', 'add', '--quiet', '-b', 'old', '../old');
    const item = new api.IsolatedWorktree(root.dir, root.path('../old'), 'old', 'gone');
    for (const call of [() => item.status(), () => item.commits(), () => item.diff({ uncommitted: true })]) {
      expect((await rejection(call())).code).toBe('ERR_WRONG_BRANCH');
    }
  });

  describe.each([
    [
      'was amended, and has landed',
      async ({ item, tree }) => (tree.remove('secret').git('commit', '--all', '--amend', '--no-edit'), item.land()),
    ],
    [
      'gained a commit, and was squashed elsewhere',
      ({ tree }, root) => (
        tree.remove('secret').commit('review', { 'feature.txt': 'reviewed\n' }),
        squashByHand(root, 'ws/lower')
      ),
    ],
  ])('what the item below took out before it %s', (_, finish) => {
    test.each([false, true])('does not land with the upper one (the lower is removed: %s)', async (isRemoved) => {
      const root = project();
      const lower = await opened(root, 'lower');
      lower.tree.commit('feature', { 'feature.txt': 'f\n', secret: 's\n' });
      const { item, tree } = await opened(root, 'upper', { startPoint: 'ws/lower' });
      tree.commit('more', { 'more.txt': 'm\n' });
      await finish(lower, root);
      if (isRemoved) await lower.item.remove();
      await item.land({ strategy: 'squash' });
      expect(filesOf(root)).toEqual(['a.txt', 'feature.txt', 'more.txt']);
    });
  });

  test("commits that the base has dropped are the item's own, and so is a landing that was undone", async () => {
    const root = project().commit('by mistake on main', { 'b.txt': 'b\n' });
    const { item, tree } = await opened(root, 'one');
    tree.commit('work', { 'c.txt': 'c\n' });
    await item.land();
    root.git('reset', '--quiet', '--hard', 'HEAD~2');
    const files = ['b.txt', 'c.txt'];
    expect(await ownWork(item)).toEqual({
      ahead: 2,
      commits: ['work', 'by mistake on main'],
      diff: files,
      uncommitted: files,
    });
  });

  test('an item that was rebased does not land again what the one above it has taken along', async () => {
    const { root, lower, item } = await stack();
    root.commit('root work', { 'root.txt': 'r\n' });
    await lower.item.sync({ strategy: 'rebase' });
    await item.land({ strategy: 'squash' });
    expect([await lower.item.land(), root.has('dump.sql')]).toEqual([{ status: 'empty' }, false]);
  });

  test('a commit that a rebase drops for a patch that was reverted is kept', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    const tip = tree.commit('feature', FEATURE).git('rev-parse', 'HEAD');
    squashByHand(root, 'ws/one').git('revert', '--no-edit', 'HEAD');
    await item.land({ strategy: 'rebase' });
    expect(await api.listDiscarded(root.dir)).toMatchObject([{ head: tip, reason: 'displaced' }]);
  });

  test('a commit that the base has picked is not counted', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    tree.commit('first', { 'one.txt': '1\n' }).commit('a fix', { 'a.txt': text({ 2: 'fixed' }) });
    root.git('cherry-pick', 'ws/one');
    expect((await item.commits()).map(({ message }) => message)).toEqual(['first']);
  });

  test('a file that the base has deleted since a squash made elsewhere does not come back', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    tree.commit('feature', { 'feature.txt': 'f\n' }).commit('a dump', { 'dump.sql': 'rows\n' });
    squashByHand(root, 'ws/one').remove('dump.sql').commit('take the dump out');
    tree.commit('follow up', { 'more.txt': 'm\n' });
    await item.land({ strategy: 'squash' });
    expect([filesOf(root), subjects(root, '-1')]).toEqual([['a.txt', 'feature.txt', 'more.txt'], ['follow up']]);
  });

  test('work that the base has had and reverted lands again', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    tree.commit('feature', FEATURE);
    squashByHand(root, 'ws/one').git('revert', '--no-edit', 'HEAD');
    root.commit('more in the same file', { 'a.txt': text({ 9: 'root' }) });
    expect([(await item.land()).status, root.has('feature.txt')]).toEqual(['merged', true]);
  });

  test('so does a later commit, which the base has picked and reverted by itself', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    for (const name of ['one', 'two', 'three']) tree.commit(name, { [`${name}.txt`]: `${name}\n` });
    root.commit('root work', { 'root.txt': 'r\n' }).git('cherry-pick', 'ws/one~2', 'ws/one~');
    root.git('revert', '--no-edit', 'HEAD');
    await item.land();
    expect(filesOf(root)).toEqual(['a.txt', 'one.txt', 'root.txt', 'three.txt', 'two.txt']);
  });

  test('the fork point outlives an eviction and a move of the project', async () => {
    const { root, item } = await stack();
    await item.evict();
    const moved = root.at('../moved');
    fs.renameSync(root.dir, moved.dir);
    const again = planItem(api, moved, 'upper');
    expect((await api.listItems(moved.dir))[1]).toMatchObject({ path: again.tree.dir, state: 'evicted', ahead: 1 });
    await again.item.open();
    expect([await ownWork(again.item), status(again.tree)]).toEqual([TIDIED, []]);
  });

  test('and a hand-over to another clone', async () => {
    const { upstream, root } = cloned();
    const { item } = await stack(root);
    upstream.git('clone', '--quiet', '.', '../west');
    const west = planItem(api, identify(upstream.at('../west')), 'upper');
    const shelf = scratch();
    for (const [turnKey, worktree] of Object.entries({ east: item, west: west.item })) {
      const store = new api.FilesystemSessionStore(shelf.path('store'), shelf.path(turnKey), { requiredFiles: [] });
      await store.runTurn('s', { turnKey, worktree }, () => null);
    }
    expect(await ownWork(west.item)).toEqual(TIDIED);
  });
});

test('a record and a log of rewrites in format 1 are read', async () => {
  const { root, item } = await stack();
  const [feature, tidy] = root.lines('rev-parse', 'ws/lower', 'ws/upper');
  const fixture = (name) => fs.readFileSync(new URL(`../fixtures/items-v1/${name}`, import.meta.url), 'utf8');
  const items = root.at('.git/items');
  const file = items.list().find((name) => items.read(name).includes('ws/upper'));
  items.write({ [file]: fixture('record.json').replace(/[0-9a-f]{40}/, feature) });
  expect((await api.listItems(root.dir))[1]).toMatchObject({ createdAt: '2027-01-01T06:00:00.000Z', ahead: 1 });
  const copy = root.commit('a copy that only the log knows of').git('rev-parse', 'HEAD');
  items.write({ rewrites: fixture('rewrites').replace(/\w{40} \w{40}/, `${tidy} ${copy}`) });
  expect(await item.commits()).toEqual([]);
});
