// Chooses the steps of a run. Each seed has a style of its own, in which some actions are common and others absent. That
// reaches more corners than the same mix in every run does.
import { random, weighted } from '../../../support/random.mjs';
import { BINARY, TRACKED, UNTRACKED } from '../project.mjs';
import { detailsFor } from './details.mjs';
import { chooseFault } from './faults.mjs';
import { ALL_ACTIONS, oddsIn } from './odds.mjs';

/** Without these, a run would stand still. */
const STAPLES = new Set(['open', 'write', 'commit', 'resolve', 'push']);

function styleOf(seed) {
  const { pick } = random(-seed);
  return {
    factors: new Map(ALL_ACTIONS.map((action) => [action, STAPLES.has(action) ? 1 : pick([0, 1, 1, 1, 1, 5])])),
    trees: { root: 4, one: 7, two: pick([0, 2, 5]), three: pick([0, 3, 7]) },
    faultOdds: pick([0, 0.15, 0.15, 0.5]),
    /** The file that everyone keeps editing, which makes conflicts. */
    hotFile: pick([...TRACKED, ...UNTRACKED, ...BINARY]),
  };
}

export function chooser(seed, game) {
  const style = styleOf(seed);
  return (choices) => {
    const tree = game.view.trees[weighted(choices, style.trees)];
    const odds = Object.entries(oddsIn(game, tree)).map(([name, usual]) => [name, usual * style.factors.get(name)]);
    const action = weighted(choices, Object.fromEntries(odds));
    const details = detailsFor(choices, game, tree, style)[action]?.();
    return { do: action, in: tree.name, ...details, ...chooseFault(choices, action, style) };
  };
}
