// The worktree operations in each set-up that people really have, beside git in the same set-up.
import fs from 'node:fs';
import path from 'node:path';
import { SET_UPS, isAvailable, settleIn } from '../scripts/repository-set-ups.mjs';
import { NO_HOUSEKEEPING, addWorktree, folderOf, generated, gitSync } from './worktree-repositories.mjs';
import { runIn } from './worktrees.mjs';

export { baseline } from './worktrees.mjs';
export const title = 'Set-ups';
export const isGrid = true;

/** @type {Record<string, number>} */
const TARGETS = { create: 1.4, isClean: 1.3, commit: 3, diff: 2, fastForward: 3, merge: 4 };
/** @type {Record<string, number>} */
const WITH_STEPS_OF_GIT = { ...TARGETS, commit: 2, fastForward: 2, merge: 2 };
const THROUGH_GIT = Object.fromEntries(Object.keys(TARGETS).map((operation) => [operation, 0.8]));

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  const usualOrigin = path.join(bench.scratch, 'origin');
  const fileCount = bench.quick ? 250 : 20_000;
  generated(usualOrigin, fileCount);
  const { plain, ...others } = SET_UPS;
  const throughGit = { ...plain, variables: { AGENT_STATE_GIT: 'cli' } };
  for (const [name, setUp] of Object.entries({ ...others, 'AGENT_STATE_GIT=cli': throughGit })) {
    if (!isAvailable(setUp) && !process.env.CI) {
      console.error(`  ${name} is left out, since it needs ${setUp.needs}`);
      continue;
    }
    const [home, outside] = [fs.mkdtempSync(path.join(bench.scratch, 'home-')), process.env];
    const { variables, clone } = settleIn({ ...setUp, global: { ...NO_HOUSEKEEPING, ...setUp.global } }, home);
    const targets = setUp === throughGit ? THROUGH_GIT : setUp.steps || setUp.hasOwnHash ? WITH_STEPS_OF_GIT : TARGETS;
    process.env = { ...outside, ...variables };
    try {
      const origin = setUp.hasOwnHash ? path.join(home, 'origin') : usualOrigin;
      if (setUp.hasOwnHash) generated(origin, fileCount);
      await runIn(bench, {
        size: name,
        origin,
        clone(root) {
          clone(origin, root);
          addWorktree(root);
          gitSync(folderOf(root, 'work'), ['submodule', '--quiet', 'update', '--init']);
        },
        target: (step) => targets[step.operation],
        sides: ['ours', 'baseline'],
        rounds: bench.quick ? { slow: 1, least: 2, most: 2 } : { slow: 3, least: 9, most: 9 },
      });
    } finally {
      process.env = outside;
      setUp.stop?.(home);
    }
  }
}
