// The worktree operations against the git executable. Each side has a clone of its own, and gets the same edits.
import assert from 'node:assert';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { quietDisk } from './disk.mjs';
import { shapeOf, stopWatchers, subjectsOf, tunings } from './subjects.mjs';
import {
  catchUp,
  checkOut,
  edit,
  editableIn,
  folderOf,
  generated,
  gitSync,
  importCommit,
  settle,
  spreadOver,
} from './worktree-repositories.mjs';
import { SIDES } from './worktree-sides.mjs';

export const title = 'Worktrees';
export const baseline = 'the fewest git commands that do the job';

/** @typedef {keyof import('./worktree-sides.mjs').Operations} Operation */

/**
 * @typedef {object} Step
 * @property {string} label
 * @property {Operation} operation
 * @property {boolean} [isSlow]
 * @property {boolean} [isWatched] Our side's item is watched meanwhile.
 * @property {(round: number) => string} [branch] Default: `work`.
 * @property {(root: string, round: number) => string[] | void | Promise<void>} [before] May give the paths to commit.
 * @property {(root: string, branch: string) => unknown} [after] What must agree. Default: the result.
 */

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
  const spread = (round, count) => spreadOver(files, round, count);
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
      edit(folder, names, `// edit ${number}`);
      return names;
    },
    after: (root) => outcomeIn(folderOf(root, 'work')),
  };
  /** @type {Step['before']} */
  const editing = (root) => edit(folderOf(root, 'work'), spread(0, 5));
  const side = () => 'side';
  /** @type {Pick<Step, 'branch' | 'before' | 'isSlow'>} */
  const wholeTrees = { branch: (round) => `new-${round}`, before: quietDisk, isSlow: true };
  return [
    { label: 'currentHead', operation: 'currentHead' },
    { label: 'isClean', operation: 'isClean' },
    { label: 'diff of 5 files', operation: 'diff', branch: side, before: branchOff },
    { label: 'status', operation: 'status', before: editing },
    { label: 'status while watched', operation: 'status', isWatched: true, before: editing },
    { label: 'uncommitted diff', operation: 'uncommitted', before: editing },
    { label: 'commit of everything', operation: 'sweep', ...committing },
    { label: 'commit of 5 files', operation: 'commit', ...committing },
    {
      label: 'integrate, fast-forward',
      operation: 'fastForward',

      branch: side,
      before: branchOff,
      after: outcomeIn,
    },
    {
      label: 'integrate, true merge',
      operation: 'merge',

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

      ...wholeTrees,
      after: (root, branch) => outcomeIn(folderOf(root, branch)),
    },
    {
      label: 'remove',
      operation: 'remove',

      ...wholeTrees,
      after: (root, branch) => [fs.existsSync(folderOf(root, branch)), gitSync(root, ['branch', '--list', branch])],
    },
    // By now the item and its base branch have each gained dozens of commits, to the same files.
    { label: 'status while watched, far from the base', operation: 'status', isWatched: true, before: editing },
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
    /** Resolves once the process has ended, and with it all that it had put off. */
    stop: () => (child.disconnect(), once(child, 'exit')),
  };
}

/**
 * @typedef {object} Contest
 * @property {string} size
 * @property {string} origin
 * @property {(root: string) => void} [clone]
 * @property {(step: Step) => number | undefined} target A step without one is left out.
 * @property {string[]} sides
 * @property {{ slow: number, least: number, most: number }} rounds
 */

/** @type {(bench: import('./measure.mjs').Bench, contest: Contest) => Promise<void>} */
export async function runIn({ scratch, compare }, contest) {
  const { size, origin, clone = (root) => checkOut(origin, root), target, sides } = contest;
  const home = fs.mkdtempSync(path.join(scratch, 'repositories-'));
  const workers = Object.fromEntries(await Promise.all(sides.map(async (side) => [side, await startWorker(side)])));
  /** @type {(side: string) => string} */
  const rootOf = (side) => path.join(home, String(sides.indexOf(side)));
  for (const side of sides) clone(rootOf(side));
  await settle(sides.flatMap((side) => [rootOf(side), folderOf(rootOf(side), 'work')]));

  const files = editableIn(rootOf('baseline'));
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
          before: async (round) => (paths = (await before?.(root, round)) ?? []),
          timesItself: true,
          run: (round) => workers[side].ask([operation, root, branch(round), paths]),
          after: (result, round) => (after ? after(root, branch(round)) : result),
        },
      ];
    };
    const able = sides.filter((side) => workers[side].offers.includes(operation));
    const { ours, baseline: git, ...others } = Object.fromEntries(able.map(entry));
    // Each round of `remove` takes the worktree that the same round of `create` made.
    const { slow, least, most } = contest.rounds;
    const rounds = step.isSlow ? { rounds: slow } : { rounds: least, mostRounds: most };
    if (step.isWatched) await workers.ours.ask(['startWatching', rootOf('ours'), 'work']);
    await compare({ operation: label, size, target: target(step), ...rounds, ours, baseline: git, others });
    await workers.ours.ask(['stopWatching']);
    if (after && !step.isSlow) for (const side of sides.slice(2)) catchUp(rootOf(side), rootOf('baseline'));
  }
  for (const worker of Object.values(workers)) await worker.stop();
  for (const side of sides) stopWatchers(rootOf(side));
  fs.rmSync(home, { recursive: true });
}

/** @typedef {Partial<Record<Operation, number>>} Targets */

/** @type {Targets} */
const WHEN_SMALL = {
  currentHead: 8,
  isClean: 2,
  diff: 2.5,
  commit: 2.5,
  sweep: 2,
  fastForward: 3.5,
  merge: 3.5,
  create: 2,
  remove: 2,
};
/** @type {Targets[]} One for each of the tunings. The suite of lives has create and remove. */
const WHEN_LARGE = [
  {
    isClean: 3.5,
    status: 3.5,
    uncommitted: 3.5,
    diff: 2,
    commit: 4,
    sweep: 4,
    fastForward: 4,
    merge: 4,
  },
  { isClean: 5, status: 5, uncommitted: 5, commit: 3, sweep: 5, fastForward: 3, merge: 3 },
];

/** At git's best, the item is watched anyway. */
const WHEN_WATCHED = [15, undefined];

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  const sides = ['ours', 'baseline'];
  const rounds = bench.quick ? { slow: 3, least: 3, most: 3 } : { slow: 30, least: 15, most: 101 };
  if (bench.repositories.length === 0) {
    const origin = path.join(bench.scratch, 'small');
    generated(origin, 1000);
    await runIn(bench, {
      size: '1,000 files',
      origin,
      target: ({ operation }) => WHEN_SMALL[operation],
      sides: bench.quick ? sides : Object.keys(SIDES),
      rounds,
    });
  }
  for (const subject of subjectsOf(bench)) {
    const { name, origin } = subject;
    bench.note(name, shapeOf(subject));
    for (const [column, { suffix, settings }] of tunings().entries()) {
      await runIn(bench, {
        size: name + suffix,
        origin,
        clone: (root) => checkOut(origin, root, settings),
        target: ({ operation, isWatched }) => (isWatched ? WHEN_WATCHED[column] : WHEN_LARGE[column][operation]),
        sides,
        rounds,
      });
    }
  }
}
