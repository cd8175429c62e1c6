// Usage: fork with a side's name. Says which operations the side offers, then runs and times each that it is sent.
import { timed } from './measure.mjs';
import { SIDES } from './worktree-sides.mjs';

const operations = await SIDES[process.argv[2]]();

/** @param {[keyof typeof operations, string, string, string[]]} request */
async function answer([name, root, branch, paths]) {
  process.send?.(await timed(() => operations[name]?.(root, branch, paths)));
}

process.on('message', answer);
process.send?.(Object.keys(operations));
