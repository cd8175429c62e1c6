// Calls that take a worktree away, or drop what was kept of one.
import { ensure } from '../../engine/run.mjs';
import { minus, union } from '../look/tokens.mjs';
import { agentsOf, call, itemIn, namesOf, settle } from './call.mjs';

/** Gives up what only this item has. After a kill, that may go with a later call. */
function release(game, { before }, name) {
  const { branch } = game.project.places[name];
  const tree = before.trees[name];
  const own = union(
    tree.tokens,
    before.branches.get(branch)?.history ?? [],
    game.strandedIn(name, before),
    game.evicted.get(name) ?? [],
  );
  const otherTrees = Object.values(before.trees).filter((other) => other !== tree);
  const otherTips = [...before.branches].filter(([other]) => other !== branch);
  const elsewhere = [...otherTrees.map(({ tokens }) => tokens), ...otherTips.map(([, { history }]) => history)];
  for (const token of minus(own, ...elsewhere)) game.ledger.released.add(token);
  return [];
}

export const REMOVING = {
  async remove(game, step) {
    const { agentId, branch } = game.project.places[step.in];
    const options = step.keepsNothing ? { keepDiscarded: false } : {};
    const request = agentId
      ? { on: agentsOf(game), method: 'cleanup', args: [agentId], options }
      : { on: itemIn(game, step.in), method: 'remove', options };
    const drops = (result) => (step.keepsNothing && !result.error ? release(game, result, step.in) : []);
    const result = await call(game, step, request, { changes: namesOf(game, step.in), movesEdits: true, drops });
    if (!result.error) game.evicted.delete(step.in);
    if (!result.isDone) return result;
    settle(game, step.in);
    ensure(!result.after.trees[step.in].exists, `${request.method} leaves the folder`, step.in);
    if (!result.after.branches.has(branch)) return result;
    // Deleting a branch takes space, so the item's next call may have to do that.
    ensure(step.freeBlocks !== undefined, `${request.method} leaves the branch`, branch);
    for (const name of namesOf(game, step.in)) game.interrupted.add(name);
    return result;
  },

  async evict(game, step) {
    const rules = { changes: namesOf(game, step.in), movesEdits: true, drops: () => [] };
    const result = await call(game, step, { on: itemIn(game, step.in), method: 'evict' }, rules);
    const { before, after, value, wasInterrupted } = result;
    const was = before.trees[step.in];
    if (was.isWorktree && !after.trees[step.in].exists && !wasInterrupted) {
      // A copy of what the root has need not come back, and nor need a version that only the index had.
      const stagedOnly = new Set(minus(was.staged, was.onDisk));
      game.evicted.set(step.in, minus(was.tokens, before.trees.root.onDisk, stagedOnly));
    }
    if (!result.isDone) return result;
    settle(game, step.in);
    const [old, tip] = [before, after].map((view) => view.branches.get(game.project.places[step.in].branch));
    ensure(!after.trees[step.in].exists, 'evict leaves the folder', step.in);
    if (wasInterrupted) return result;
    ensure(!old || tip?.ancestors.has(old), 'evict does not keep the branch', step.in);
    ensure(
      value.preservedCommit === (tip === old ? null : tip.id),
      'evict reports another commit',
      value.preservedCommit,
    );
    return result;
  },

  pruneDiscarded(game, step) {
    const request = { method: 'pruneDiscarded', args: [game.project.root], options: { olderThanMs: 0 } };
    const awaited = union(...game.evicted.values());
    return call(game, step, request, { drops: ({ before }) => minus(before.discarded, awaited) });
  },
};
