// Usage: fork with a side's name. Says which operations the side offers, then runs and times each that it is sent.
import fs from 'node:fs';
import { timed } from './measure.mjs';
import { SIDES } from './worktree-sides.mjs';

const operations = await SIDES[process.argv[2]]();

/** So far, of all threads, and on Linux of the child processes too. */
function cpuMs() {
  const { user, system } = process.cpuUsage();
  const fields =
    process.platform === 'linux' ? fs.readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ') : [];
  // In hundredths of a second.
  const children = Number(fields[13] ?? 0) + Number(fields[14] ?? 0);
  return (user + system) / 1000 + children * 10;
}

/** @param {[keyof typeof operations, string, string, string[]]} request */
async function answer([name, root, branch, paths]) {
  const took = await timed(() => operations[name]?.(root, branch, paths));
  process.send?.({ ...took, cpuMs: cpuMs() });
}

process.on('message', answer);
process.send?.(Object.keys(operations));
