// Workers, tenants and an operator act at random on two stores. See sessions/world.mjs.
import { simulate } from './engine/define.mjs';
import world from './sessions/world.mjs';

simulate(world, { runs: 24, leastShare: 0.8 });
