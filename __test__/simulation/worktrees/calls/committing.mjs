// Calls that commit, and the real orchestrator's way to finish an item.
import { FATAL } from '../../../worktree/work.mjs';
import { ensure } from '../../engine/run.mjs';
import { isOfLibrary, minus, tokensOf, union } from '../look/tokens.mjs';
import { ensureNone } from '../model/base.mjs';
import { BINARY, LIBRARY, isIgnored, isIn } from '../project.mjs';
import { agentsOf, call, itemIn, namesOf, settle } from './call.mjs';

/** The tokens in the files that a commit of `paths`, or else of everything, is asked to take. */
function askedFor({ files, nested }, paths) {
  const isNamed = (file) => paths?.some((path) => isIn(path, file)) ?? true;
  return tokensOf(files, (file) => isNamed(file) && !isIgnored(file) && !nested.some((folder) => isIn(folder, file)));
}

/** What the agent has staged, and has not deleted since. */
const stagedWork = (tree) => minus(tree.staged, tree.head.tokens).filter((token) => tree.onDisk.has(token));

/** A caller may name only the old path of a renamed file, or keep one side of a conflict without markers by naming it. */
function noteRequestedDeletions({ view, ledger }, { in: name, paths = [] }) {
  const tree = view.trees[name];
  const isNamed = (file) => paths.some((path) => isIn(path, file));
  for (const file of BINARY.filter(isNamed)) ledger.keepOneSide(view, name, file);
  for (const files of [tree.head.files, tree.index]) {
    ledger.noteDeletions(
      minus(
        tokensOf(files, (file) => isNamed(file) && file !== LIBRARY),
        askedFor(tree, paths),
      ),
    );
  }
}

function checkCommit(game, method, { before, after, value, wasInterrupted }, { in: name, paths }) {
  const [was, tree] = [before.trees[name], after.trees[name]];
  settle(game, name);
  ensure(value.hash === null || value.hash === tree.head.id, `${method} reports another commit`, value.hash);
  if (wasInterrupted) return;
  ensure((value.hash === null) === (tree.head === was.head), `${method} is wrong about having committed`, value.hash);
  const asked = askedFor(was, paths);
  const wanted = union(asked, name === 'root' ? [] : stagedWork(was));
  ensureNone(minus(wanted, tree.head.tokens), `${method} leaves work out`);
  ensureNone(
    minus(was.head.tokens, tree.head.tokens, game.ledger.deleted),
    `${method} takes out what nobody has deleted`,
  );
  const ignored = (paths ?? []).filter((path) => isIgnored(path) && was.files.has(path));
  ensureNone(minus(ignored, new Set(value.skippedIgnored)), `${method} does not report an ignored path`);
  ensureNone([...tree.head.files.keys()].filter(isIgnored), `${method} commits an ignored file`);
  if (name !== 'root') return;
  const gained = minus(tree.head.tokens, was.head.tokens, asked).filter((token) => !isOfLibrary(token));
  ensureNone(gained, `${method} takes more than its paths`);
}

export const COMMITTING = {
  async commit(game, step) {
    noteRequestedDeletions(game, step);
    const request = { on: itemIn(game, step.in), method: 'commit', args: ['Item work', step.paths] };
    const result = await call(game, step, request, {
      changes: namesOf(game, step.in),
    });
    if (result.isDone) checkCommit(game, 'commit', result, step);
    return result;
  },

  async commitWorkingTree(game, step) {
    const { branch } = game.view.trees.root;
    if (!branch) return undefined;
    noteRequestedDeletions(game, step);
    const request = { on: agentsOf(game), method: 'commitWorkingTree', args: ['Root work', step.paths] };
    const result = await call(game, step, request, { changes: ['root', branch] });
    if (result.isDone) checkCommit(game, 'commitWorkingTree', result, step);
    return result;
  },

  /** It reads no error's code, and goes on after most failed commits. The item must land whole, or stay in sight. */
  async finish(game, { in: name, paths }) {
    const tree = game.view.trees[name];
    const work = game.interrupted.has(name) ? [] : union(askedFor(tree, paths), stagedWork(tree));
    const { error } = await game.play({ do: 'commit', in: name, paths });
    const hasFailed = FATAL.some((phrase) => error?.message.toLowerCase().includes(phrase));
    const { value } = await game.play({ do: hasFailed ? 'isClean' : 'integrate', in: name });
    if (value !== true && !['merged', 'empty'].includes(value?.status)) return;
    await game.play({ do: 'remove', in: name });
    const { trees, branches } = game.view;
    const inSight = [trees[name].onDisk, ...[...branches.values()].map((tip) => tip.tokens)];
    const hidden = minus(work, game.ledger.deleted, ...inSight);
    ensure(hidden.length === 0, 'an item neither lands whole nor stays in sight', `${hidden}; ${error?.message}`);
  },
};
