// Careless agents, a teammate, a person in the root and an orchestrator, in one repository.
//
//   choose/      picks each step           people/   what people and agents do, with files and git alone
//   game.mjs     plays it                  calls/    the product's calls, each with the check of its result
//   ending.mjs   lands what is left        look/     reads where each token is, without the product
//   project.mjs  the set-ups               model/    the promises that hold after every call
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { chooser } from './choose/index.mjs';
import { finish } from './ending.mjs';
import { Game } from './game.mjs';
import { setUpFor, startProject } from './project.mjs';
import { mountSmallDisk } from './small-disk.mjs';

export default {
  name: 'worktrees',
  length: 125,
  start({ seed, home, tally }) {
    const setUp = setUpFor(seed);
    const route = seed % 4 === 3 ? 'cli' : '';
    const disk = seed % 5 === 0 ? null : mountSmallDisk(home);
    try {
      const game = new Game({ project: startProject(setUp, home), route, disk, tally });
      return {
        title: `${setUp}, ${route ? 'through git' : 'in process'}`,
        choose: chooser(seed, game),
        play: (step) => game.play(step),
        finish: () => finish(game),
        stop({ keep }) {
          const copy = `${home}-kept`;
          if (disk && keep) execFileSync('cp', ['-a', home, copy]);
          disk?.unmount();
          if (disk && keep) fs.renameSync(copy, home);
        },
      };
    } catch (error) {
      disk?.unmount();
      throw error;
    }
  },
};
