// The worktree operations against the git executable. Each side has a clone of its own, and gets the same edits.
import assert from 'node:assert';
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  catchUp,
  checkOut,
  folderOf,
  generated,
  gitSync,
  importCommit,
  realHistory,
} from './worktree-repositories.mjs';
import { SIDES } from './worktree-sides.mjs';

export const title = 'Worktrees';
export const baseline = 'the fewest git commands that do the job';

/** @typedef {keyof import('./worktree-sides.mjs').Operations} Operation */

/**
 * @typedef {object} Step
 * @property {string} label
 * @property {Operation} operation
 * @property {number[]} targets At 1,000 and at 20,000 files.
 * @property {boolean} [isSlow]
 * @property {(round: number) => string} [branch] Default: `work`.
 * @property {(root: string, round: number) => string[] | void} [before] May give the paths to commit.
 * @property {(root: string, branch: string) => unknown} [after] What must agree. Default: the result.
 */

const flush = () => void execFileSync('sync');
/** @type {(folder: string) => string[]} */
const outcomeIn = (folder) => [
  gitSync(folder, ['rev-parse', 'HEAD^{tree}']),
  gitSync(folder, ['status', '--porcelain']),
];

/**
 * @param {string[]} files
 * @returns {Step[]}
 */
function steps(files) {
  /** @type {(round: number, count: number) => string[]} */
  const spread = (round, count) =>
    Array.from({ length: count }, (_, n) => files[(Math.floor((n * files.length) / count) + round) % files.length]);
  /** @type {(folder: string, names: string[], change: (text: string) => string) => Record<string, string>} */
  const edited = (folder, names, change) =>
    Object.fromEntries(names.map((name) => [name, change(fs.readFileSync(path.join(folder, name), 'utf8'))]));
  /** @type {(root: string, round: number) => void} */
  const branchOff = (root, round) =>
    importCommit(
      root,
      'side',
      'main^0',
      edited(root, spread(round, 5), (text) => `// top ${round}\n${text}`),
    );

  /** @type {Pick<Step, 'before' | 'after'>} */
  const committing = {
    before(root) {
      const folder = folderOf(root, 'work');
      const number = Number(gitSync(folder, ['rev-list', '--count', 'HEAD']));
      const names = [...spread(number, 4), `new-${number}.ts`];
      for (const name of names) fs.appendFileSync(path.join(folder, name), `// edit ${number}\n`);
      return names;
    },
    after: (root) => outcomeIn(folderOf(root, 'work')),
  };
  const side = () => 'side';
  /** @type {Pick<Step, 'branch' | 'before' | 'isSlow'>} */
  const wholeTrees = { branch: (round) => `new-${round}`, before: flush, isSlow: true };
  return [
    { label: 'currentHead', operation: 'currentHead', targets: [8, 8] },
    { label: 'isClean', operation: 'isClean', targets: [1.7, 1.5] },
    { label: 'diff of 5 files', operation: 'diff', targets: [2.5, 2.5], branch: side, before: branchOff },
    { label: 'commit of 5 files', operation: 'commit', targets: [2.5, 4], ...committing },
    { label: 'sweeping commit', operation: 'sweep', targets: [1, 1], ...committing },
    {
      label: 'integrate, fast-forward',
      operation: 'fastForward',
      targets: [3.5, 4],
      branch: side,
      before: branchOff,
      after: outcomeIn,
    },
    {
      label: 'integrate, true merge',
      operation: 'merge',
      targets: [3.5, 7],
      branch: side,
      before(root, round) {
        branchOff(root, round);
        // The first file is one that the branch edits too.
        importCommit(
          root,
          'ahead',
          'main^0',
          edited(root, spread(round, 3), (text) => `${text}\n// end ${round}\n`),
        );
        gitSync(root, ['merge', '--quiet', 'ahead']);
      },
      after: outcomeIn,
    },
    {
      label: 'create',
      operation: 'create',
      targets: [2, 1.7],
      ...wholeTrees,
      after: (root, branch) => outcomeIn(folderOf(root, branch)),
    },
    {
      label: 'remove',
      operation: 'remove',
      targets: [1.5, 2],
      ...wholeTrees,
      after: (root, branch) => [fs.existsSync(folderOf(root, branch)), gitSync(root, ['branch', '--list', branch])],
    },
  ];
}

/**
 * A side has a process to itself: a large one is slow to start git, and each start costs it page faults afterwards.
 * @param {string} side
 */
export async function startWorker(side) {
  const child = fork(new URL('worktree-worker.mjs', import.meta.url), [side]);
  child.on('exit', (status) => assert.equal(status, 0, `The side ${side} failed`));
  const reply = async () => (await once(child, 'message'))[0];
  return {
    offers: await reply(),
    ask: (/** @type {unknown[]} */ request) => (child.send(request), reply()),
    stop: () => child.disconnect(),
  };
}

/**
 * @typedef {object} Subject
 * @property {string} size
 * @property {string} origin
 * @property {(root: string) => void} [clone]
 * @property {(step: Step) => number | undefined} target A step without one is left out.
 * @property {string[]} sides
 * @property {{ slow: number, least: number, most: number }} rounds
 */

/** @type {(bench: import('./measure.mjs').Bench, subject: Subject) => Promise<void>} */
export async function runIn({ scratch, compare }, subject) {
  const { size, origin, clone = (root) => checkOut(origin, root), target, sides } = subject;
  const home = fs.mkdtempSync(path.join(scratch, 'repositories-'));
  const workers = Object.fromEntries(await Promise.all(sides.map(async (side) => [side, await startWorker(side)])));
  /** @type {(side: string) => string} */
  const rootOf = (side) => path.join(home, String(sides.indexOf(side)));
  for (const side of sides) clone(rootOf(side));
  // Git reads every file again until its index is a second younger than they are.
  await sleep(1100);
  for (const side of sides) for (const folder of [rootOf(side), folderOf(rootOf(side), 'work')]) outcomeIn(folder);
  flush();

  const listed = gitSync(origin, ['ls-tree', '-r', '--long', 'main'])
    .split('\n')
    .map((line) => line.split(/\s+/));
  const files = listed
    .filter(([, , , bytes, name]) => Number(bytes) > 2000 && name.endsWith('.ts'))
    .map((fields) => fields[4]);
  for (const step of steps(files).filter(target)) {
    const { label, operation, branch = () => 'work', before, after } = step;
    /** @type {(side: string) => [string, import('./measure.mjs').Side]} */
    const entry = (side) => {
      const root = rootOf(side);
      /** @type {string[]} */
      let paths = [];
      return [
        side,
        {
          before: (round) => (paths = before?.(root, round) ?? []),
          timesItself: true,
          run: (round) => workers[side].ask([operation, root, branch(round), paths]),
          after: (result, round) => (after ? after(root, branch(round)) : result),
        },
      ];
    };
    const able = sides.filter((side) => workers[side].offers.includes(operation));
    const { ours, baseline: git, ...others } = Object.fromEntries(able.map(entry));
    // Each round of `remove` takes the worktree that the same round of `create` made.
    const { slow, least, most } = subject.rounds;
    const rounds = step.isSlow ? { rounds: slow } : { rounds: least, mostRounds: most };
    await compare({ operation: label, size, target: target(step), ...rounds, ours, baseline: git, others });
    if (after && !step.isSlow) for (const side of sides.slice(2)) catchUp(rootOf(side), rootOf('baseline'));
  }
  for (const worker of Object.values(workers)) worker.stop();
  fs.rmSync(home, { recursive: true });
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  const gitAlone = ['ours', 'baseline'];
  const rounds = (/** @type {number} */ slow) => ({
    ...(bench.quick ? { slow: 3, least: 5 } : { slow, least: 21 }),
    most: 201,
  });
  for (const [column, count] of (bench.quick ? [1000] : [1000, 20_000]).entries()) {
    const origin = path.join(bench.scratch, `origin-${count}`);
    generated(origin, count);
    await runIn(bench, {
      size: `${count.toLocaleString('en')} files`,
      origin,
      target: (step) => step.targets[column],
      sides: bench.quick ? gitAlone : Object.keys(SIDES),
      rounds: rounds(count > 1000 ? 10 : 30),
    });
  }
  if (bench.quick) return;
  const origin = path.join(bench.scratch, 'real-history');
  realHistory(origin);
  const target = (/** @type {Step} */ step) => Math.min(1, step.targets[0]);
  await runIn(bench, { size: 'real history', origin, target, sides: gitAlone, rounds: rounds(20) });
}
