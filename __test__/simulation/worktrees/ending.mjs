// The end of a run: no item is stuck, and all that was kept can be had back.
import path from 'node:path';
import { ensure } from '../engine/run.mjs';
import { listDiscarded } from './calls/opening.mjs';
import { look } from './look/index.mjs';
import { minus } from './look/tokens.mjs';
import { ensureNone } from './model/base.mjs';
import { NESTED } from './project.mjs';

/** Plays a call that has no reason left to fail. */
async function insist(game, step) {
  const { value, error } = await game.play(step);
  ensure(!error, `an item is stuck at ${step.do} with ${error?.code}`, `${step.in}: ${error?.message}`);
  return value;
}

/** What a careful person does in a tree, with git alone, before asking the product again. */
async function tidy(game, name) {
  const tree = () => game.view.trees[name];
  const { branch = 'main' } = game.project.places[name];
  const act = (action, details) => game.play({ do: action, in: name, ...details });
  if (!tree().isWorktree) return;
  await act('resolve', { keep: 'both', stages: true });
  if (tree().unfinished?.startsWith('rebase')) await act('quitRebase');
  if (tree().nested.includes(NESTED[0]) || tree().index.has(NESTED[0])) await act('unnest', { folder: NESTED[0] });
  if (game.project.pins.size > 0) await act('resetLibrary');
  if (tree().branch !== branch) {
    if (!tree().branch) await act('switch', { to: `detached-${name}` });
    await act('gitCommit');
    await act('switch', { to: branch });
  }
  if (game.view.detached.get(name)?.length > 0) await act('nameStranded');
}

async function landWhole(game, name) {
  const step = (action, details) => ({ do: action, in: name, ...details });
  const { error } = await game.play(step('open'));
  // The git folder of a deleted worktree may hold commits that are on no branch. A removal keeps those.
  const isHeldBack =
    ['ERR_WRONG_BRANCH', 'ERR_NESTED_REPOSITORY'].includes(error?.code) && !game.view.trees[name].exists;
  if (isHeldBack) return insist(game, step('remove'));
  if (error) {
    await tidy(game, name);
    await insist(game, step('open'));
  }
  await tidy(game, name);
  await insist(game, step('commit'));
  if ((await insist(game, step('sync'))).status === 'conflict') {
    await tidy(game, name);
    await insist(game, step('commit'));
  }
  let outcome = await insist(game, step('land', { strategy: 'squash' }));
  if (outcome.status === 'conflict') {
    // An eviction has committed a conflict without markers, which naming the file settles.
    await insist(game, step('commit', { paths: outcome.files }));
    outcome = await insist(game, step('land', { strategy: 'squash' }));
  }
  ensure(outcome.status !== 'conflict', 'an item is stuck at a conflict that is resolved', `${name}: ${outcome.files}`);
  return insist(game, step('remove'));
}

/** Recovers each entry in turn, after the person's housekeeping. The ledger checks each recovery. */
async function recoverAll(game) {
  const { project } = game;
  if ((await listDiscarded(game)).length === 0) return;
  if (project.setUp === 'LFS') game.git('root', ['lfs', 'prune']);
  project.places.again = { name: 'again', dir: path.join(project.root, '../again'), branch: 'ws/again' };
  game.view = look(project);
  for (let round = 0; (await listDiscarded(game)).length > 0; round += 1) {
    ensure(round < 100, 'the discarded work never ends', round);
    await insist(game, { do: 'recover', in: 'again', nth: 0 });
    await insist(game, { do: 'remove', in: 'again', keepsNothing: true });
  }
}

export async function finish(game) {
  const items = Object.values(game.project.places).filter(({ branch }) => branch);
  if (game.interrupted.has('root')) await game.play({ do: 'commitWorkingTree', in: 'root', paths: ['made/up.txt'] });
  await tidy(game, 'root');
  await insist(game, { do: 'commitWorkingTree', in: 'root' });
  for (const { name, branch } of items) {
    const isThere = game.view.trees[name].exists || game.view.branches.has(branch) || game.interrupted.has(name);
    if (isThere) await landWhole(game, name);
  }
  await recoverAll(game);
  ensureNone(
    minus(game.ledger.owed, game.view.live, game.ledger.deleted, game.ledger.released),
    'work was kept, but cannot be recovered',
  );
  const fsck = game.git('root', ['fsck', '--connectivity-only', '--no-dangling']);
  ensure(fsck.status === 0, 'git fsck fails', fsck.stdout + fsck.stderr);
}
