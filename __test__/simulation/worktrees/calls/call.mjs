// Makes one call, and checks what must hold after any.
import { ensure } from '../../engine/run.mjs';
import { look } from '../look/index.mjs';
import { union } from '../look/tokens.mjs';
import { checkEditsStay, checkUnchanged } from '../model/trees.mjs';
import { journalsIn } from '../project.mjs';
import { callProduct } from './caller.mjs';

/** The refusals that name something which a person or an agent has done. Any other error needs an injected cause. */
const REFUSALS = new Set([
  'ERR_BRANCH_EXISTS',
  'ERR_FOLDER_OCCUPIED',
  'ERR_MERGE_CONFLICT',
  'ERR_MERGE_IN_PROGRESS',
  'ERR_NESTED_REPOSITORY',
  'ERR_NOT_A_WORKTREE',
  'ERR_UNCOMMITTED_WORK',
  'ERR_WOULD_OVERWRITE',
  'ERR_WRONG_BRANCH',
]);

export const itemIn = ({ project }, name) => {
  const { dir, branch } = project.places[name];
  return ['IsolatedWorktree', project.root, dir, branch, 'main'];
};
export const agentsOf = ({ project }) => ['AgentWorktree', project.root];

function isExplained({ code }, { abortAt, freeBlocks }, { refusals = [] }, wasInterrupted) {
  if (REFUSALS.has(code) || refusals.includes(code)) return true;
  if (code === 'ABORT_ERR') return abortAt !== undefined;
  if (code === 'ERR_INTERRUPTED') return wasInterrupted;
  // A filter or a signer does not always say why it could not write.
  return ['ENOSPC', 'ERR_GIT_FAILED'].includes(code) && freeBlocks !== undefined;
}

/**
 * Sends `request`, with the faults that `step` has. Gives the outcome, with the looks `before` and `after` it.
 *
 * `rules.changes` names the trees and branches that the call may change if it succeeds. `rules.drops(outcome)` gives the
 * tokens that the caller has asked to drop. With `rules.movesEdits`, uncommitted edits may leave their files.
 */
export async function call(game, step, request, rules = {}) {
  const { project, ledger, interrupted, disk, tally } = game;
  const method = request.label ?? request.method;
  const { changes = [], drops = () => ledger.deleted } = rules;
  const start = { before: game.view };
  const send = () => callProduct(request, game.variables(), { ...step, onVerify: () => rules.onVerify(start) });
  const isFull = disk !== null && step.freeBlocks !== undefined;
  const journals = journalsIn(project);
  const outcome = await (isFull ? disk.whileFull(step.freeBlocks, send) : send());
  const { error, isKilled } = outcome;
  tally.count(method, isKilled ? 'killed' : error ? error.code : 'ok');

  game.view = look(project);
  const result = { ...outcome, before: start.before, after: game.view, isDone: !error && !isKilled };
  const { before, after } = result;
  // The call may first finish or undo what an earlier one has left half done.
  const mended = changes.filter((name) => interrupted.has(name));
  result.wasInterrupted = mended.length > 0;
  // On a full disk even an undo can fail, and a landing may leave the item to follow later. Both are like a kill.
  const isHalfDone =
    isKilled ||
    (isFull && (error ? error.message.includes('the next call will try again') : journalsIn(project) > journals));
  if (isHalfDone) for (const name of changes) interrupted.add(name);

  if (error) {
    const isKnown = isExplained(error, step, rules, result.wasInterrupted);
    ensure(isKnown, `${method} fails with ${error.code}`, error.message);
  }
  const excused = union(drops(result), mended.length > 0 ? ledger.deleted : []);
  ledger.check(method, before, after, { excused, isInterrupted: interrupted.size > 0 });
  checkUnchanged(`${method} changes what is not its own`, before, after, new Set(changes));
  if (error && !isHalfDone && !result.wasInterrupted) {
    checkUnchanged(`${method} rejects with ${error.code}, but changes something`, before, after, new Set());
  }
  for (const name of result.isDone && !rules.movesEdits ? changes : []) {
    const tree = after.trees[name];
    if (tree?.exists && !mended.includes(name)) checkEditsStay(method, before.trees[name], tree, ledger);
  }
  return result;
}

/** A call has gone through in this tree, so nothing is half done there any more. */
export function settle({ interrupted, project, view }, name) {
  interrupted.delete(name);
  interrupted.delete(project.places[name].branch ?? view.trees.root.branch);
}

/** The names of an item's tree and branch. */
export const namesOf = ({ project }, name) => [name, project.places[name].branch];
