// Checkpoints in a working tree. A checkpoint's name is its token.
import { ensure } from '../../engine/run.mjs';
import { minus, tokensOf, union } from '../look/tokens.mjs';
import { ensureNone } from '../model/base.mjs';
import { missingFrom } from '../model/ledger.mjs';
import { isIgnored, isIn } from '../project.mjs';
import { call } from './call.mjs';

const storeIn = ({ project }, { in: name, shareMessages = false }) => [
  'CheckpointStore',
  project.places[name].dir,
  { shareMessages },
];

/** The files that a capture of this tree holds. */
const capturable = ({ files }) =>
  new Map([...files].filter(([file]) => !isIgnored(file) && !/(^|\/)\.git(\/|$)/.test(file)));

/** Notes that each checkpoint which the call has made holds the tree as it was before it. Says if there is one. */
function noteCaptures(game, { before, after }, name) {
  const ids = (view) => new Set(view.trees[name].checkpoints.map(({ id }) => id));
  const added = minus(ids(after), ids(before));
  for (const id of added) game.captures.set(id, before.trees[name]);
  return added.length > 0;
}

/** A restore gives the captured files back, with what has come in from others since. */
function checkRestore(game, then, { before, after, value }, { in: name, paths }) {
  const [was, tree] = [before.trees[name], after.trees[name]];
  const isUnder = (folders, file) => folders.some((folder) => isIn(folder, file));
  const [captured, old, now] = [then, was, tree].map(capturable);
  const hasNothingComeIn = then.head === was.head && !then.unfinished && !was.unfinished;
  const isWrong = (file) => {
    if (paths && !isUnder(paths, file)) return now.get(file) !== old.get(file);
    return hasNothingComeIn && now.get(file) !== (isUnder(value.skipped, file) ? old : captured).get(file);
  };
  const files = [...union(captured.keys(), old.keys(), now.keys())];
  ensureNone(files.filter(isWrong), 'a restore does not give the captured files back');
  if (paths || value.skipped.length > 0) return;
  const edits = minus(tokensOf(captured), then.head.tokens, then.merging.tokens);
  ensureNone(minus(edits, tree.onDisk, game.ledger.deleted), 'a restore does not give an uncommitted edit back');
  const arrived = minus(was.head.ancestors, then.head.ancestors, then.merging.ancestors).filter((it) => it.isTeammates);
  const theirs = arrived.flatMap(({ tokens, parents }) => minus(tokens, parents[0].tokens));
  const reverted = minus(theirs, tree.onDisk, game.ledger.deleted).filter((token) => was.onDisk.has(token));
  ensureNone(reverted, "a restore takes a teammate's work back");
}

export const CHECKPOINTS = {
  async checkpoint(game, step) {
    if (!game.view.trees[step.in].isCheckedOut) return;
    game.evicted.delete(step.in);
    game.project.hasCheckpoints = true;
    const { token, captureFiles } = step;
    const conversation = { sessionId: 's', provider: 'p', model: 'm', messages: [{ role: 'user', content: 'Go on.' }] };
    const options = { ...conversation, filesTouched: [], name: token, captureFiles };
    const result = await call(game, step, { on: storeIn(game, step), method: 'create', label: 'checkpoint', options });
    if (captureFiles) noteCaptures(game, result, step.in);
    const isListed = result.after.trees[step.in].tokens.has(token);
    ensure(result.isKilled || isListed === result.isDone, 'a checkpoint is listed unless it was saved', token);
  },

  /** Goes back to the `nth` newest capture, which may be the undo of an earlier restore. */
  async restoreFiles(game, step) {
    const was = game.view.trees[step.in];
    const ids = was.checkpoints.map(({ id }) => id).filter((id) => game.captures.has(id));
    if (ids.length === 0) return;
    const id = ids[step.nth % ids.length];
    const request = { on: storeIn(game, step), method: 'restoreFiles', args: [id], options: { paths: step.paths } };
    const drops = (result) => (noteCaptures(game, result, step.in) ? tokensOf(capturable(was)) : []);
    const wasInterrupted = game.interrupted.has(step.in);
    // A worktree that was still being made may not have all of its checkpoints yet.
    const refusals = ['ERR_COMMIT_NOT_FOUND', ...(wasInterrupted ? ['ERR_CHECKPOINT_DAMAGED'] : [])];
    const result = await call(game, step, request, { changes: [step.in], movesEdits: true, drops, refusals });
    // A killed restore leaves nothing for another call to finish.
    if (!wasInterrupted) game.interrupted.delete(step.in);
    if (result.isDone && !wasInterrupted) checkRestore(game, game.captures.get(id), result, step);
    game.ledger.noteDeletions(minus(missingFrom(result.after.trees[step.in]), missingFrom(was)));
  },
};
