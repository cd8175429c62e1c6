// Calls that only report. Git itself says what is true.
import { isDeepStrictEqual } from 'node:util';
import { ensure } from '../../engine/run.mjs';
import { minus } from '../look/tokens.mjs';
import { ensureNone } from '../model/base.mjs';
import { call, itemIn } from './call.mjs';

/** The paths that `git status` lists, sorted. */
function uncommitted(game, name) {
  if (!game.view.trees[name].isWorktree) return [];
  const words = ['--no-optional-locks', 'status', '--porcelain', '-z', '--untracked-files=all', '--no-renames'];
  const entries = game.git(name, words).stdout.split('\0').filter(Boolean);
  return [...new Set(entries.map((entry) => entry.slice(3).replace(/\/$/, '')))].toSorted();
}

async function read(game, step, compare) {
  const result = await call(game, step, { on: itemIn(game, step.in), method: step.do });
  if (result.isDone && !game.interrupted.has(step.in)) {
    const [said, truth] = compare(result.value);
    ensure(
      isDeepStrictEqual(said, truth),
      `${step.do} is untrue`,
      `${JSON.stringify(said)}, not ${JSON.stringify(truth)}`,
    );
  }
  return result;
}

export const READING = {
  /** It lists the item's commits that the base lacks, but for those whose changes have landed. */
  async commits(game, step) {
    const { branches, trees } = game.view;
    const { branch } = game.project.places[step.in];
    if (trees[step.in].branch !== branch || game.interrupted.has(step.in)) return;
    const { value } = await call(game, step, { on: itemIn(game, step.in), method: 'commits' });
    const unlanded = minus(branches.get(branch).ancestors, branches.get('main').ancestors).map(({ id }) => id);
    ensureNone(
      minus(
        value.map(({ id }) => id),
        new Set(unlanded),
      ),
      'commits lists one that is not its own',
    );
  },

  async listItems(game, step) {
    const { value } = await call(game, step, { method: 'listItems', args: [game.project.root] });
    if (game.interrupted.size > 0) return;
    const { branches, trees } = game.view;
    const items = Object.values(game.project.places).filter(({ branch }) => branches.has(branch));
    const truth = items.map(({ name, branch, dir }) => `${branch} ${dir} ${trees[name].exists}`).toSorted();
    const said = value.map(({ branch, path, state }) => `${branch} ${path} ${state === 'open'}`);
    ensure(isDeepStrictEqual(said, truth), 'listItems is untrue', `${said}, not ${truth}`);
  },

  /** Each entry lists just the commits of its head that no branch has, and then perhaps others that none has. */
  async discardedCommits(game, step) {
    const { root } = game.project;
    const { value: entries } = await call(game, step, { method: 'listDiscarded', args: [root] });
    for (const { id, head } of entries.filter((entry) => entry.head).slice(0, 2)) {
      const { value } = await call(game, step, { method: 'discardedCommits', args: [root, id] });
      const truth = game.git('root', ['rev-list', head, '--not', '--branches']).stdout.split('\n').filter(Boolean);
      ensureNone(minus(truth, new Set(value.map((commit) => commit.id))), 'discardedCommits leaves a commit out');
    }
  },

  async diskUsage(game, step) {
    const { value } = await call(game, step, { method: 'diskUsage', args: [game.project.root] });
    if (game.interrupted.size > 0) return;
    const { trees } = game.view;
    const hasItem = Object.values(game.project.places).some(({ name }) => name !== 'root' && trees[name].isWorktree);
    ensure(!hasItem || value.items > 0, 'diskUsage leaves an item out', JSON.stringify(value));
  },

  isClean: (game, step) => read(game, step, (value) => [value, uncommitted(game, step.in).length === 0]),

  /** The watch then goes on, so that the item's later calls rely on it. */
  watch: (game, step) => READING.status(game, step),

  status: (game, step) =>
    read(game, step, ({ branch, head, ahead, behind, files }) => {
      const { trees, branches } = game.view;
      const tree = trees[step.in];
      const base = branches.get('main');
      const tip = tree.isWorktree ? tree.head : (branches.get(game.project.places[step.in].branch) ?? base);
      const beyond = (a, b) => minus(a.ancestors, b.ancestors).length;
      // A commit does not count if the base has its changes, or if it is part of what the item was started on.
      const isPossible = ahead <= beyond(tip, base);
      const paths = files.map(({ path }) => path.replace(/\/$/, '')).toSorted();
      return [
        [branch, head, isPossible, behind, paths],
        [tree.branch, tree.head.id, true, beyond(base, tip), uncommitted(game, step.in)],
      ];
    }),
};
