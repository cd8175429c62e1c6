// Calls that put an item's work on its base branch.
import { ensure } from '../../engine/run.mjs';
import { look } from '../look/index.mjs';
import { isOfLibrary, minus, tokensOf } from '../look/tokens.mjs';
import { checkLanded, ensureNone } from '../model/base.mjs';
import { checkUnchanged } from '../model/trees.mjs';
import { agentsOf, call, itemIn, namesOf, settle } from './call.mjs';

/** Checks the branch `target` after any outcome. Only a kill leaves it open whether the item has landed. */
function checkTarget(game, method, result, { name, target, status }) {
  const { before, after, isKilled, wasInterrupted } = result;
  const tipIn = (view) => (target ? view.branches.get(target) : view.trees.root.head);
  const [base, landed] = [tipIn(before), tipIn(after)];
  const { branch } = game.project.places[name];
  // The call may first have completed a removal that was killed, which leaves nothing to land.
  const isRemoved = wasInterrupted && status === 'empty' && !after.branches.has(branch);
  const item = isRemoved ? undefined : before.branches.get(branch);
  if (!isKilled) ensure((status === 'merged') === (base !== landed), `${method} is wrong about having landed`, status);
  if (item && (base !== landed || status === 'empty')) checkLanded({ base, item, landed }, game.ledger);
  if (status === 'conflict' && !wasInterrupted)
    checkUnchanged('a conflict changes something', before, after, new Set());
  if (status === 'merged' && after.trees.root.branch === target) settle(game, 'root');
}

async function landWith(game, step, request, rules) {
  const changes = [...namesOf(game, step.in), 'main', 'root'];
  const result = await call(game, step, { on: itemIn(game, step.in), ...request }, { changes, ...rules });
  const { status, hash } = result.value ?? {};
  checkTarget(game, request.method, result, { name: step.in, target: 'main', status });
  ensure(status !== 'merged' || hash === game.view.branches.get('main').id, 'a landing reports another commit', hash);
  if (status === 'merged' || status === 'empty') {
    const stranded = minus(game.strandedIn(step.in, result.before), game.view.branches.get('main').history);
    ensureNone(stranded, `${request.method} says that all has landed, but commits are off the branch`);
  }
  return result;
}

export const LANDING = {
  integrate: (game, step) => landWith(game, step, { method: 'integrate' }),

  /** `verify` is the verdict of the check. During its first run, a teammate may do the step `meanwhile`. */
  async land(game, step) {
    const { strategy, verify, meanwhile } = step;
    let verified;
    async function onVerify(start) {
      game.view = look(game.project);
      const isFirst = verified === undefined;
      verified = game.view.trees[step.in];
      if (isFirst && meanwhile && step.freeBlocks === undefined) {
        await game.play(meanwhile);
        const { trees, branches } = start.before;
        start.before = {
          ...start.before,
          trees: { ...trees, root: game.view.trees.root },
          branches: new Map([...branches, ['main', game.view.branches.get('main')]]),
        };
      }
      return verify;
    }
    const refusals = { throws: ['TESTS_FAIL'], false: ['ERR_VERIFY_FAILED'] }[verify];
    const request = { method: 'land', options: { strategy, ...(verify && { verify: true }) } };
    const result = await landWith(game, step, request, { onVerify, refusals });
    if (verify && result.value?.status === 'merged') {
      ensure(verify === 'passes' && verified, 'work lands that has not passed its check', verify);
      const landed = tokensOf(game.view.branches.get('main').files, (file) => !verified.nested.includes(file));
      const unseen = minus(landed, verified.onDisk).filter((token) => !isOfLibrary(token));
      ensureNone(unseen, 'the check has not seen what lands');
    }
    return result;
  },

  /** `AgentWorktree.merge`, into whatever the root is on. */
  async merge(game, step) {
    const target = game.view.trees.root.branch;
    const request = { on: agentsOf(game), method: 'merge', args: [game.project.places[step.in].agentId] };
    const result = await call(game, step, request, { changes: [...namesOf(game, step.in), 'root', target] });
    const status = result.isDone ? (result.value ? 'merged' : 'empty') : undefined;
    checkTarget(game, 'merge', result, { name: step.in, target, status });
    if (!result.error) game.evicted.delete(step.in);
    if (result.isDone) ensure(!game.view.trees[step.in].exists, 'merge leaves the folder', step.in);
    return result;
  },
};
