// After a kill or an abort, no lock or ref of ours outlives the session's next turn.
import { expect, test } from 'vitest';
import { faultPoints, killsAt } from '../support/fault-points.mjs';
import { locksAndStrayRefs, onBothRoutes } from '../worktree/support.mjs';
import { machines, turnElsewhere } from './support.mjs';

// The stores' own points have their own tests, and do not touch the repository.
const POINTS = faultPoints({ except: ['checkpoint', 'snapshot', 'spares', 'land'] });

onBothRoutes(() => {
  test('the next turn leaves no lock or ref behind, wherever a turn was killed or aborted', async () => {
    const { east, west, home } = machines();
    await east.work((tree) => tree.commit('t0', { 'b.txt': 't0;' }).write({ 'notes.txt': 't0;' }));
    east.root.remove();
    // This work is in the way, so the turn must keep it before it restores the worktree.
    await west.item.create();
    west.tree.commit('local', { 'src/c.txt': 'only committed\n' }).write({ 'a.txt': 'only edited\n' });

    const reached = [];
    for await (const { point, restore } of killsAt(POINTS, home, turnElsewhere, { ...west.places, turnKey: 't1' })) {
      reached.push(point);
      await west.run(() => 'done');
      expect.soft(await locksAndStrayRefs(west.root), `killed at ${point}`).toEqual([]);

      restore();
      expect(await west.elsewhere('t1', { abortAt: point })).toMatchObject({ wasAborted: true });
      await west.run(() => 'done');
      expect.soft(await locksAndStrayRefs(west.root), `aborted at ${point}`).toEqual([]);
    }
    expect(reached.length).toBeGreaterThan(3);
  });
});
