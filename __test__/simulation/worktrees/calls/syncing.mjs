// Calls that bring the base branch into an item, or give that up.
import { ensure } from '../../engine/run.mjs';
import { isOfLibrary, minus } from '../look/tokens.mjs';
import { ensureNone } from '../model/base.mjs';
import { checkUnchanged } from '../model/trees.mjs';
import { call, itemIn, namesOf, settle } from './call.mjs';

export const SYNCING = {
  async sync(game, step) {
    const { in: name, strategy } = step;
    const request = { on: itemIn(game, name), method: 'sync', options: { strategy } };
    const result = await call(game, step, request, { changes: namesOf(game, name) });
    if (!result.isDone) return result;
    settle(game, name);
    const { before, after, value, wasInterrupted } = result;
    const [was, tree, base] = [before.trees[name], after.trees[name], after.branches.get('main')];
    if (strategy === 'rebase' && value.status === 'conflict') {
      if (!wasInterrupted) checkUnchanged('a conflict changes something', before, after, new Set());
      return result;
    }
    const isTrue = {
      current: tree.head.ancestors.has(base) && (tree.head === was.head || wasInterrupted),
      updated: tree.head.ancestors.has(base) && tree.head.id === value.hash,
      conflict: tree.unfinished === 'MERGE_HEAD' && minus(tree.conflicts, new Set(value.files)).length === 0,
    };
    ensure(isTrue[value.status], 'sync says the wrong thing', JSON.stringify(value));
    const missing = (commit) => minus(commit.tokens, tree.head.tokens, game.ledger.deleted);
    ensureNone(missing(was.head), "sync takes the item's work out");
    if (value.status !== 'conflict') ensureNone(missing(base), "sync leaves the base's work out");
    return result;
  },

  async abortSync(game, step) {
    const request = { on: itemIn(game, step.in), method: 'abortSync' };
    const result = await call(game, step, request, { changes: namesOf(game, step.in), movesEdits: true });
    if (!result.isDone) return result;
    const [was, tree] = [result.before.trees[step.in], result.after.trees[step.in]];
    ensure(tree.unfinished !== 'MERGE_HEAD', 'abortSync leaves the merge open', step.in);
    if (was.unfinished !== 'MERGE_HEAD' || result.wasInterrupted) return result;
    ensure(tree.head === was.head, 'abortSync moves HEAD', tree.head.id);
    const missing = minus(tree.head.tokens, tree.onDisk, game.ledger.deleted).filter((token) => !isOfLibrary(token));
    ensureNone(missing, 'abortSync does not put the files back');
    return result;
  },
};
