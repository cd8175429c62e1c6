// After a kill or an abort, no lock or ref of ours outlives the item's next open().
import { expect, test } from 'vitest';
import { killsAt } from '../support/fault-points.mjs';
import { api, inProcess, repository } from '../support/index.mjs';
import { readyToLand } from './land.mjs';
import {
  ITEM_POINTS,
  callItem,
  callWithSignal,
  divergedItem,
  locksAndStrayRefs,
  onBothRoutes,
  request,
  text,
} from './support.mjs';

async function withEdit() {
  const planned = await readyToLand();
  planned.tree.write({ 'shared.txt': text({ 1: 'item', 5: 'uncommitted' }), 'notes.txt': 'n\n' });
  return planned;
}

async function clashing() {
  const planned = await readyToLand();
  planned.root.commit('Clash', { 'two.txt': 'root\n' });
  return planned;
}

async function halfResolved() {
  const planned = await clashing();
  await planned.item.sync();
  planned.tree.write({ 'two.txt': 'half done\n' });
  return planned;
}

onBothRoutes(() => {
  test.each([
    ['a commit', withEdit, 'commit', 'work', null, {}],
    ['a squash', withEdit, 'land', { strategy: 'squash' }],
    ['a verified merge', readyToLand, 'land', { verify: true }],
    ['a sync that conflicts', clashing, 'sync', {}],
    ['abortSync', halfResolved, 'abortSync', {}],
    ['a removal', withEdit, 'remove', {}],
  ])('open leaves no lock or ref behind, wherever %s was killed or aborted', async (_, prepare, method, ...args) => {
    const planned = await prepare();
    const { item, root } = planned;
    const input = request(planned, method, ...args);
    const reached = [];
    for await (const { point, restore } of killsAt(ITEM_POINTS, root, callWithSignal, input)) {
      reached.push(point);
      await item.open();
      expect.soft(await locksAndStrayRefs(root), `killed at ${point}`).toEqual([]);

      restore();
      expect(await inProcess(callWithSignal, input, { abortAt: point })).toMatchObject({ wasAborted: true });
      await item.open();
      expect.soft(await locksAndStrayRefs(root), `aborted at ${point}`).toEqual([]);
    }
    expect(reached.length).toBeGreaterThan(1);
  });

  test("after a kill in a sync's merge driver, open leaves no lock in the way of the agent's git", async () => {
    const root = repository({ 'a.txt': text(), '.gitattributes': 'a.txt merge=custom\n' });
    const planned = await divergedItem(api, root, { 'a.txt': text({ 1: 'item' }) }, { 'a.txt': text({ 10: 'root' }) });
    // The driver only fixes the moment of the kill: while the merge is being worked out.
    root.git('config', 'merge.custom.driver', 'kill -9 $CALLER');
    const wrapper = ['sh', '-c', 'CALLER=$$ exec "$@"', 'sh'];
    expect(await inProcess(callItem, request(planned, 'sync'), { wrapper })).toEqual({ signal: 'SIGKILL' });
    root.git('config', '--remove-section', 'merge.custom');

    await planned.item.open();
    expect(await locksAndStrayRefs(root)).toEqual([]);
    expect(planned.tree.commit('more work', { 'b.txt': 'b\n' }).git('show', 'HEAD:b.txt')).toBe('b');
  });
});
