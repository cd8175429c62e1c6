// Worktrees with a long history and with a large file.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { checkOut, folderOf, generated, gitSync, importCommit, longHistory } from './worktree-repositories.mjs';
import { startWorker } from './worktrees.mjs';

export { baseline } from './worktrees.mjs';
export const title = 'Long histories and large files';

/** @param {import('./measure.mjs').Bench} bench */
async function mergeAnOldFork({ quick, scratch, compare }) {
  const [origin, count] = [path.join(scratch, 'long'), quick ? 1000 : 50_000];
  longHistory(origin, count);
  const fork = gitSync(origin, ['rev-parse', `main~${count}`]);
  const workers = { ours: await startWorker('ours'), baseline: await startWorker('baseline') };
  const [ours, baseline] = Object.entries(workers).map(([side, worker]) => {
    const root = path.join(scratch, side);
    checkOut(origin, root);
    return {
      before(/** @type {number} */ round) {
        gitSync(root, ['reset', '--quiet', '--hard', 'origin/main']);
        importCommit(root, 'side', fork, { 'side.txt': `${round}\n` });
      },
      timesItself: true,
      run: () => worker.ask(['merge', root, 'side']),
      after: () => gitSync(root, ['rev-parse', 'HEAD^{tree}']),
    };
  });
  const size = `${count.toLocaleString('en')} commits`;
  await compare({ operation: 'integrate an old fork', size, target: 1, rounds: quick ? 3 : 9, ours, baseline });
  for (const worker of Object.values(workers)) worker.stop();
}

/** @param {import('./measure.mjs').Bench} bench */
async function carryALargeFile({ quick, scratch, note }) {
  const [origin, root, megabytes] = [path.join(scratch, 'small'), path.join(scratch, 'large'), quick ? 16 : 1024];
  generated(origin, 250);
  checkOut(origin, root);
  // It compresses well, which saves time and not memory.
  const megabyte = Buffer.alloc(1 << 20, Buffer.concat([Buffer.of(0), randomBytes(1023)]));
  for (let n = 0; n < megabytes; n += 1) fs.appendFileSync(path.join(folderOf(root, 'work'), 'model.bin'), megabyte);
  const worker = await startWorker('ours');
  const idle = await worker.ask(['currentHead', root, 'work']);
  const steps = { commit: 'sweep work', diff: 'diff work', integrate: 'merge work', create: 'create next' };
  for (const [label, step] of Object.entries(steps)) {
    const [operation, branch] = step.split(' ');
    const growth = Math.round((await worker.ask([operation, root, branch])).peakMegabytes - idle.peakMegabytes);
    note(`${label}, a file of ${megabytes.toLocaleString('en')} MB`, `memory +${growth} MB`, 'under +50 MB');
  }
  worker.stop();
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  await mergeAnOldFork(bench);
  await carryALargeFile(bench);
}
