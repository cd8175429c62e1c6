// Whole lives of items: create, commit, land and remove. Each side has a clone of its own, and gets the same edits.
import fs from 'node:fs';
import path from 'node:path';
import { keepSpareWorktrees } from '../index.js';
import { megabytesIn, quietDisk } from './disk.mjs';
import { figure } from './report.mjs';
import { stopWatchers, subjectsOf, tunings } from './subjects.mjs';
import { clone, edit, editableIn, folderOf, gitSync, settle, spreadOver } from './worktree-repositories.mjs';
import { startWorker } from './worktrees.mjs';

export const title = 'Lives';
export { baseline } from './worktrees.mjs';

/** @import { Bench, Side, Timed } from './measure.mjs' */
/** @typedef {Awaited<ReturnType<typeof startWorker>>} Worker */

const [CREATE, REMOVE] = [0, 3];
const BACK_TO_BACK = 5;

/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The CPU time of the child processes that have ended, and of theirs. Linux counts it in hundredths of a second. */
function cpuMsOfChildren() {
  const fields = fs.readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ');
  return 10 * (Number(fields[13]) + Number(fields[14]));
}

/** One side's repository, in which items come and go. */
class Player {
  lives = 0;
  /** @type {Timed[][]} For each round, the four steps of its life. */
  played = [];

  /**
   * @param {string} side
   * @param {string} root
   */
  constructor(side, root) {
    this.side = side;
    this.root = root;
    this.files = editableIn(root);
  }

  /** @type {(worker: Worker, pause?: () => Promise<void>) => Promise<Timed[]>} */
  async live(worker, pause) {
    this.lives += 1;
    const branch = `item-${this.lives}`;
    const edited = spreadOver(this.files, this.lives, 5);
    /** @param {string} operation */
    const step = (operation) => worker.ask([operation, this.root, branch, edited]);
    await pause?.();
    const steps = [await step('create')];
    edit(folderOf(this.root, branch), edited);
    steps.push(await step('commit'), await step('fastForward'));
    await pause?.();
    return [...steps, await step('remove')];
  }

  /**
   * Times one step, or without one the whole life. Each round is played once. A real item lives for long enough that
   * its files reach the disk, so the disk is flushed before the removal.
   * @type {(worker: Worker, step?: number) => Side}
   */
  timing(worker, step) {
    return {
      timesItself: true,
      run: async (round) => {
        const life = (this.played[round] ??= await this.live(worker, () => quietDisk(this.root)));
        const steps = step === undefined ? life : [life[step]];
        return {
          ms: sum(steps.map(({ ms }) => ms)),
          peakMegabytes: Math.max(...steps.map(({ peakMegabytes }) => peakMegabytes)),
        };
      },
      after: () => [gitSync(this.root, ['rev-parse', 'HEAD^{tree}']), gitSync(this.root, ['branch', '--list'])],
    };
  }

  /** Lives without a pause, until their process has ended, so that nothing can be put off. */
  async backToBack() {
    const worker = await startWorker(this.side);
    await quietDisk(this.root);
    const cpuAtFirst = cpuMsOfChildren();
    const start = performance.now();
    for (let life = 0; life < BACK_TO_BACK; life += 1) await this.live(worker);
    await worker.stop();
    const [ms, cpu] = [performance.now() - start, cpuMsOfChildren() - cpuAtFirst];
    return `${figure(ms / BACK_TO_BACK)} ms (CPU ${figure(cpu / BACK_TO_BACK)})`;
  }
}

/** @typedef {{ size: string, origin: string, settings?: Record<string, string>, hasSpare?: boolean }} Variant */

/** @type {(bench: Bench, variant: Variant) => Promise<void>} */
async function compareLives({ quick, scratch, compare, note }, { size, origin, settings, hasSpare }) {
  const home = fs.mkdtempSync(path.join(scratch, 'repositories-'));
  const [ours, git] = ['ours', 'baseline'].map((side) => {
    clone(origin, path.join(home, side), settings);
    return new Player(side, path.join(home, side));
  });
  if (hasSpare) await keepSpareWorktrees(ours.root, { count: 1 });
  await settle([ours.root, git.root]);

  const workers = await Promise.all([ours, git].map(({ side }) => startWorker(side)));
  const rows = [
    { operation: 'a life', target: hasSpare ? 10 : 6 },
    { operation: 'create', target: hasSpare ? 10 : 2, step: CREATE },
    { operation: 'remove', target: 20, step: REMOVE },
  ];
  for (const { step, ...row } of rows) {
    const sides = { ours: ours.timing(workers[0], step), baseline: git.timing(workers[1], step) };
    await compare({ ...row, size, rounds: quick ? 2 : 5, ...sides });
  }
  for (const worker of workers) await worker.stop();

  if (process.platform === 'linux') {
    note(`A life, back to back: ${size}`, `${await ours.backToBack()}, against ${await git.backToBack()}`);
  }
  if (hasSpare) note(`One spare: ${size}`, `${figure(megabytesIn(path.join(ours.root, '.git/spare-worktrees')))} MB`);
  for (const { root } of [ours, git]) stopWatchers(root);
  fs.rmSync(home, { recursive: true });
}

/** @param {Bench} bench */
export async function run(bench) {
  for (const { name, origin } of subjectsOf(bench)) {
    for (const { suffix, settings } of tunings()) await compareLives(bench, { size: name + suffix, origin, settings });
    // Spares are a choice, so a run on the caller's repositories, which shows the defaults, leaves them out.
    if (bench.repositories.length === 0)
      await compareLives(bench, { size: `${name}, a spare`, origin, hasSpare: true });
  }
}
