// The seeded simulation of worktrees and checkpoints. `worktrees/world.mjs` has a map of it.
import { describe } from 'vitest';
import { hasNewGit } from '../worktree/support.mjs';
import { testOnLinuxWith } from '../support/index.mjs';
import { simulate } from './engine/define.mjs';
import world from './worktrees/world.mjs';

describe('careless agents, a teammate, a person and an orchestrator lose no work', () => {
  // Seventeen seeds go through each set-up once.
  if (process.platform === 'linux' && hasNewGit) simulate(world, { runs: 17, leastShare: 0.8 });
  else testOnLinuxWith(false, 'The simulation needs git 2.47 or later')('the simulation can run');
});
