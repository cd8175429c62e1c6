// A sync by rebase, and a rebase of an item that was synced by merges.
import { expect, test } from 'vitest';
import { watching } from '../parity/support/worktree.mjs';
import { killsAt } from '../support/fault-points.mjs';
import { opened, project, subjects } from './stacks.mjs';
import {
  ITEM_POINTS,
  callItem,
  expectRefusal,
  expectSound,
  onBothRoutes,
  onDefaultRoute,
  request,
  status,
  text,
} from './support.mjs';

async function diverged(mine = { 'one.txt': '1\n' }, theirs = { 'theirs.txt': 't\n' }) {
  const root = project();
  const started = await opened(root, 'one');
  started.tree.commit('first', mine);
  return { root: root.commit('teammate', theirs), ...started };
}
const clashing = () => diverged({ 'a.txt': text({ 3: 'mine' }) }, { 'a.txt': text({ 3: 'theirs' }) });

onBothRoutes(() => {
  test('a sync by rebase copies the commits onto the base, and keeps the uncommitted edits', async () => {
    const { root, item, tree } = await diverged(undefined, { 'a.txt': text({ 1: 'theirs' }) });
    tree.write({ 'a.txt': text({ 9: 'draft' }), 'new.txt': 'n\n' });
    const outcome = await item.sync({ strategy: 'rebase' });
    expect([outcome, subjects(tree, '-2')]).toEqual([
      { status: 'updated', hash: await item.currentHead() },
      ['first', 'teammate'],
    ]);
    expect([tree.read('a.txt'), status(tree)]).toEqual([text({ 1: 'theirs', 9: 'draft' }), [' M a.txt', '?? new.txt']]);
    expect(await item.sync({ strategy: 'rebase' })).toEqual({ status: 'current' });
    expectSound(root);
  });

  test('its conflict changes nothing, and once a plain sync has resolved that, the item lands in a line', async () => {
    const { root, item, tree } = await clashing();
    tree.commit('second', { 'two.txt': '2\n' });
    expect(await watching([root, tree], () => item.sync({ strategy: 'rebase' }))).toEqual({
      status: 'conflict',
      files: ['a.txt'],
      unchanged: true,
    });
    await item.sync();
    tree.write({ 'a.txt': text({ 3: 'both' }) });
    await item.commit('resolve');
    tree.commit('third', { 'three.txt': '3\n' });
    expect((await item.land({ strategy: 'rebase' })).status).toBe('merged');
    expect([subjects(root, '-3'), root.git('log', '-1', '--format=%b', 'main~').trim()]).toEqual([
      ['third', 'first', 'teammate'],
      'second',
    ]);
    expect([root.read('a.txt'), root.has('two.txt')]).toEqual([text({ 3: 'both' }), true]);
  });

  test('a sync by rebase that is killed at any point can be run again, and keeps the edits', async () => {
    const planned = await diverged(undefined, { 'a.txt': text({ 1: 'theirs' }) });
    const { root, item, tree } = planned;
    tree.write({ 'a.txt': text({ 9: 'draft' }) });
    const points = [];
    const input = request(planned, 'sync', { strategy: 'rebase' });
    for await (const { point } of killsAt(ITEM_POINTS, root, callItem, input)) {
      points.push(point);
      await item.sync({ strategy: 'rebase' });
      expect([subjects(tree, '-2'), tree.read('a.txt')], point).toEqual([
        ['first', 'teammate'],
        text({ 1: 'theirs', 9: 'draft' }),
      ]);
    }
    expect(points.length).toBeGreaterThan(2);
  });
});

onDefaultRoute(() => {
  test('a sync by rebase fast-forwards an item without commits', async () => {
    const root = project();
    const { item } = await opened(root, 'one');
    const hash = root.commit('teammate').git('rev-parse', 'HEAD');
    expect(await item.sync({ strategy: 'rebase' })).toEqual({ status: 'updated', hash });
  });

  test('it rejects an edit that conflicts, and a strategy that it lacks', async () => {
    const { root, item, tree } = await diverged(undefined, { 'a.txt': text({ 3: 'theirs' }) });
    tree.write({ 'a.txt': text({ 3: 'draft' }) });
    await expectRefusal('ERR_WOULD_OVERWRITE', [root, tree], () => item.sync({ strategy: 'rebase' }));
    await expectRefusal('ERR_INVALID_ARGUMENT', [root, tree], () => item.sync({ strategy: 'squash' }));
  });

  test.each([false, true])('an item that was synced lands by rebase, in a line (verified: %s)', async (isVerified) => {
    const { root, item, tree } = await diverged();
    await item.sync();
    tree.commit('second', { 'two.txt': '2\n' });
    await item.land({ strategy: 'rebase', verify: isVerified ? () => {} : undefined });
    expect([subjects(root, '-3'), root.lines('rev-list', '--merges', 'main')]).toEqual([
      ['second', 'first', 'teammate'],
      [],
    ]);
  });

  test('a change that was made in a merge commit lands too', async () => {
    const { root, item, tree } = await diverged();
    tree.git('merge', '--no-commit', 'main');
    tree.commit('merge, and adapt', { 'adapted.txt': 'a\n' });
    await item.land({ strategy: 'rebase' });
    expect([subjects(root, '-3'), root.has('adapted.txt')]).toEqual([['merge, and adapt', 'first', 'teammate'], true]);
  });
});
