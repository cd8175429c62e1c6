// Whole lives of items in a repository that keeps a spare. Ours follow each other at once, so nothing can be put off.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { keepSpareWorktrees } from '../index.js';
import { figure } from './report.mjs';
import { sourceName, sourceText } from './source-text.mjs';
import { checkOut, folderOf, generated, gitSync } from './worktree-repositories.mjs';
import { startWorker } from './worktrees.mjs';

export const title = 'Spare worktrees';
export const baseline = 'the fewest git commands that do the job';

const OUR_LIVES_PER_ROUND = 5;
const [CREATE, REMOVE] = [0, 3];

/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @type {(folder: string) => string} */
const sizeOnDisk = (folder) =>
  `${figure(Number.parseInt(execFileSync('du', ['-sk', folder], { encoding: 'utf8' })) / 1024)} MB`;

/**
 * @param {string} name
 * @param {string} root
 * @param {number} count
 * @param {number} livesPerRound
 */
async function startSide(name, root, count, livesPerRound) {
  const worker = await startWorker(name);
  const cpuMs = async () => (await worker.ask(['currentHead', root, 'work'])).cpuMs;
  const cpuAtFirst = await cpuMs();
  /** @type {import('./measure.mjs').Timed[][][]} For each round, its lives, and their four steps. */
  const played = [];

  /** @type {(round: number, livesLeft: number) => Promise<import('./measure.mjs').Timed[]>} */
  async function live(round, livesLeft) {
    const branch = `item-${round}-${livesLeft}`;
    const steps = [await worker.ask(['create', root, branch])];
    const edited = Array.from({ length: 5 }, (_, n) => sourceName((n * count) / 5 + round));
    for (const file of edited) fs.writeFileSync(path.join(folderOf(root, branch), file), sourceText(count + livesLeft));
    steps.push(await worker.ask(['commit', root, branch, edited]), await worker.ask(['fastForward', root, branch]));
    // A real item lives for long enough that its files reach the disk.
    execFileSync('sync');
    return [...steps, await worker.ask(['remove', root, branch])];
  }

  return {
    /** @type {(step?: number) => import('./measure.mjs').Side} Without a step, whole lives. Each round is played once. */
    timing: (step) => ({
      timesItself: true,
      async run(round) {
        const lives = (played[round] ??= []);
        while (lives.length < livesPerRound) lives.push(await live(round, livesPerRound - lives.length));
        const steps = lives.flatMap((life) => (step === undefined ? life : [life[step]]));
        return {
          ms: sum(steps.map(({ ms }) => ms)) / livesPerRound,
          peakMegabytes: Math.max(...steps.map(({ peakMegabytes }) => peakMegabytes)),
        };
      },
      after: () => [gitSync(root, ['rev-parse', 'HEAD^{tree}']), gitSync(root, ['branch', '--list'])],
    }),
    async stop() {
      const perLife = ((await cpuMs()) - cpuAtFirst) / played.flat().length;
      worker.stop();
      return `${figure(perLife)} ms`;
    },
  };
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run({ quick, files, scratch, compare, note }) {
  const count = files ?? (quick ? 1000 : 20_000);
  const size = `${count.toLocaleString('en')} files`;
  const [origin, ourRoot, gitRoot] = ['origin', 'ours', 'git'].map((name) => path.join(scratch, name));
  generated(origin, count);
  for (const root of [ourRoot, gitRoot]) checkOut(origin, root);
  await keepSpareWorktrees(ourRoot, { count: 1 });
  // Git reads every file again until its index is a second younger than they are.
  await sleep(1100);
  for (const root of [ourRoot, gitRoot]) gitSync(root, ['status']);

  const ours = await startSide('ours', ourRoot, count, quick ? 2 : OUR_LIVES_PER_ROUND);
  const git = await startSide('baseline', gitRoot, count, 1);
  const common = { size, target: count >= 20_000 ? 10 : undefined, rounds: quick || count > 20_000 ? 3 : 10 };
  const operations = { 'create, commit, integrate, remove': undefined, create: CREATE, remove: REMOVE };
  for (const [operation, step] of Object.entries(operations)) {
    await compare({ operation, ...common, ours: ours.timing(step), baseline: git.timing(step) });
  }
  const cpu = `${await ours.stop()}, against ${await git.stop()}`;
  if (process.platform === 'linux') note(`CPU time of a life, with the background and child processes, ${size}`, cpu);
  const [pool, worktree] = [path.join(ourRoot, '.git/spare-worktrees'), folderOf(ourRoot, 'work')].map(sizeOnDisk);
  note(`Disk use of one spare, ${size}`, `${pool}, against ${worktree} for a worktree`);
}
