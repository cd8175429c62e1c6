// Calls that give an item a worktree.
import { ensure } from '../../engine/run.mjs';
import { minus, tokensIn } from '../look/tokens.mjs';
import { ensureNone } from '../model/base.mjs';
import { missingFrom } from '../model/ledger.mjs';
import { LIBRARY } from '../project.mjs';
import { agentsOf, call, itemIn, namesOf, settle } from './call.mjs';

const optionsFor = ({ project }, { copiesEnv }) => ({
  ...(copiesEnv && { copyIgnored: ['/.env'] }),
  ...(project.pins.size > 0 && { submodules: true }),
});

const pinsOwnCommit = (commit) => commit.files.get(LIBRARY)?.startsWith('Subproject');

function checkOnBranch(game, method, name) {
  const { branch, isWorktree } = game.view.trees[name];
  ensure(isWorktree && branch === game.project.places[name].branch, `${method} gives no worktree on the branch`, name);
  settle(game, name);
}

/** A new worktree has the files of `start`, and nothing of anyone else's but what was copied from the root. */
function checkFresh(method, { before, after, wasInterrupted }, name, start) {
  const tree = after.trees[name];
  if (wasInterrupted) return;
  ensure(tree.head === start, `${method} starts at the wrong commit`, tree.head.id);
  ensureNone([...missingFrom(tree)], `${method} leaves files out`);
  // The look cannot read the files of a submodule's own commit, which the start may pin.
  const pinned = pinsOwnCommit(start) ? tokensIn(tree.files.get(`${LIBRARY}/patch.txt`)) : [];
  const foreign = minus(tree.onDisk, start.tokens, before.trees.root.onDisk, new Set(pinned));
  ensureNone(foreign, `${method} brings another item's files`);
}

export async function listDiscarded(game) {
  return (await call(game, {}, { method: 'listDiscarded', args: [game.project.root] })).value;
}

export const OPENING = {
  async create(game, step) {
    const { agentId } = game.project.places[step.in];
    const request = agentId
      ? { on: agentsOf(game), method: 'create', args: [agentId] }
      : { on: itemIn(game, step.in), method: 'create', options: optionsFor(game, step) };
    const result = await call(game, step, request, { changes: namesOf(game, step.in) });
    if (!result.isDone) return result;
    checkOnBranch(game, 'create', step.in);
    checkFresh('create', result, step.in, result.before.trees.root.head);
    return result;
  },

  async open(game, step) {
    const startPoint =
      game.view.branches.has(step.startPoint) && game.interrupted.size === 0 ? step.startPoint : undefined;
    const request = { on: itemIn(game, step.in), method: 'open', options: { ...optionsFor(game, step), startPoint } };
    const result = await call(game, step, request, { changes: namesOf(game, step.in) });
    if (!result.isDone) return result;
    checkOnBranch(game, 'open', step.in);
    const { before, after, value } = result;
    const tip = before.branches.get(game.project.places[step.in].branch);
    const expected = before.trees[step.in].isWorktree ? 'adopted' : tip ? 'restored' : 'created';
    ensure(value === expected || result.wasInterrupted, 'open says the wrong thing', `${value}, not ${expected}`);
    if (value === 'created') checkFresh('open', result, step.in, before.branches.get(startPoint ?? 'main'));
    const evicted = value === 'created' ? [] : (game.evicted.get(step.in) ?? []);
    ensureNone(
      minus(evicted, after.trees[step.in].tokens, game.ledger.deleted),
      'an evicted item does not get all of its work back',
    );
    game.evicted.delete(step.in);
    return result;
  },

  /** Recovers the `nth` newest entry. The ledger sees to it that all which the entry held is somewhere afterwards. */
  async recover(game, step) {
    const entries = await listDiscarded(game);
    if (entries.length === 0) return undefined;
    const { id, path } = entries[step.nth % entries.length];
    const request = { on: itemIn(game, step.in), method: 'recover', args: [id], options: optionsFor(game, step) };
    const result = await call(game, step, request, {
      changes: namesOf(game, step.in),
      movesEdits: true,
      drops: () => [],
    });
    const owner = Object.values(game.project.places).find(({ dir }) => dir === path);
    if (!result.error) game.evicted.delete(owner?.name);
    if (result.isDone) checkOnBranch(game, 'recover', step.in);
    return result;
  },

  keepSpares: (game, step) =>
    call(game, step, {
      method: 'keepSpareWorktrees',
      args: [game.project.root],
      options: { count: step.count, keepIgnored: ['node_modules/'] },
    }),
};
