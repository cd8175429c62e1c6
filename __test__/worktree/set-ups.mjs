// Running a case in one of the set-ups that people really have.
import { isAvailable, settleIn } from '../../scripts/repository-set-ups.mjs';
import { scratch, testWith } from '../support/index.mjs';
import { hasNewGit, withEnvironment } from './support.mjs';

// Older gits score a rename without a last line that has no newline.
export const testIn = (setUp) =>
  testWith(hasNewGit && isAvailable(setUp), `This case needs git 2.47 or later, and ${setUp.needs ?? 'no more'}`);

/** Runs `play(clone)` under the set-up's variables. `clone(origin, root)` takes and gives the harness's Dir objects. */
export async function inSetUp(setUp, play) {
  const home = scratch();
  const { variables, clone } = settleIn(setUp, home.dir);
  try {
    return await withEnvironment(variables, () => play((origin, root) => (clone(origin.dir, root.dir), root)));
  } finally {
    setUp.stop?.(home.dir);
  }
}

/** The commands that show that a verb went to git. */
export const commandsBeyond = ({ steps = [] }, commands) =>
  commands.filter((command) => !steps.includes(command.match(/ -C \S+ (\S+)/)?.[1]));
