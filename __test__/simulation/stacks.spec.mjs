// Stacked items, a remote that moves on, and pull requests that are squashed there. See stacks/world.mjs.
import { simulate } from './engine/define.mjs';
import world from './stacks/world.mjs';

simulate(world, { runs: 8, leastShare: 1 });
