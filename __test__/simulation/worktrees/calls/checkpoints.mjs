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

/** Notes that each checkpoint which the call has made holds the files as they were before it. Says if there is one. */
function noteCaptures(game, { before, after }, name) {
  const ids = (view) => new Set(view.trees[name].checkpoints.map(({ id }) => id));
  const added = minus(ids(after), ids(before));
  for (const id of added) game.captures.set(id, capturable(before.trees[name]));
  return added.length > 0;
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
    const { after, value, isDone } = await call(game, step, request, { changes: [step.in], movesEdits: true, drops });
    const tree = after.trees[step.in];
    // A killed restore leaves nothing for another call to finish.
    if (!wasInterrupted) game.interrupted.delete(step.in);
    game.ledger.noteDeletions(minus(missingFrom(tree), missingFrom(was)));
    if (!isDone) return;
    const isUnder = (folders, file) => folders.some((folder) => isIn(folder, file));
    const isRestored = (file) => (!step.paths || isUnder(step.paths, file)) && !isUnder(value.skipped, file);
    const [captured, old, now] = [game.captures.get(id), capturable(was), capturable(tree)];
    const files = [...union(captured.keys(), old.keys(), now.keys())];
    ensureNone(
      files.filter((file) => now.get(file) !== (isRestored(file) ? captured : old).get(file)),
      'a restore does not give the captured files back',
    );
  },
};
