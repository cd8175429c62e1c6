// Watching and landing an item, against the git executable. Each side has a clone of its own, and gets the same edits.
import { execFile, execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { IsolatedWorktree, listItems } from '../index.js';
import { sourceName } from './source-text.mjs';
import { checkOut, folderOf, generated, gitSync } from './worktree-repositories.mjs';

export const title = 'Landing';
export const baseline = 'the fewest git commands that do the job, or cp -al';

const exec = promisify(execFile);
/** @type {(cwd: string, ...args: string[]) => Promise<string>} */
const git = async (cwd, ...args) => (await exec('git', args, { cwd })).stdout.trim();
/** @type {(root: string, branch?: string) => IsolatedWorktree} */
const itemOf = (root, branch = 'work') => new IsolatedWorktree(root, folderOf(root, branch), branch, 'main');

/** @type {(folder: string, names: string[]) => void} */
function edit(folder, names) {
  for (const name of names) fs.appendFileSync(path.join(folder, name), '// edited\n');
}

/** @type {(folder: string, names: string[]) => void} */
function commit(folder, names) {
  edit(folder, names);
  gitSync(folder, ['commit', '--quiet', '--message', `Edit ${names[0]}`, '--', ...names]);
}

/** @type {(bench: import('./measure.mjs').Bench, count: number) => Promise<void>} */
async function compareInRepository({ quick, scratch, compare }, count) {
  const [origin, ours, gits] = ['origin', 'ours', 'git'].map((name) => path.join(scratch, name));
  generated(origin, count);
  for (const root of [ours, gits]) checkOut(origin, root);
  // Git reads every file again until its index is a second younger than they are.
  await sleep(1100);
  for (const root of [ours, gits]) for (const folder of [root, folderOf(root, 'work')]) gitSync(folder, ['status']);
  execFileSync('sync');

  const shared = { size: `${count.toLocaleString('en')} files`, rounds: quick ? 3 : 11 };
  /** @param {number} number */
  const file = (number) => sourceName(number * Math.floor(count / 8));
  /** The item gets five commits of a file each, and the base branch one of three other files. @param {string} root */
  const diverging = (root) => ({
    before() {
      for (const number of [0, 1, 2, 3, 4]) commit(folderOf(root, 'work'), [file(number)]);
      commit(root, [5, 6, 7].map(file));
    },
    after: () =>
      [root, folderOf(root, 'work')].map((folder) => [
        gitSync(folder, ['log', '--format=%T']),
        gitSync(folder, ['status', '--porcelain']),
      ]),
  });
  const work = folderOf(gits, 'work');
  await compare({
    ...shared,
    operation: 'land, a squash',
    target: quick ? undefined : 5,
    ours: { ...diverging(ours), run: () => itemOf(ours).land({ strategy: 'squash', message: 'all' }) },
    baseline: {
      ...diverging(gits),
      async run() {
        await git(gits, 'merge', '--quiet', '--squash', 'work');
        await git(gits, 'commit', '--quiet', '--message', 'all');
        await git(work, 'reset', '--quiet', '--keep', 'main');
      },
    },
  });
  await compare({
    ...shared,
    operation: 'land, a rebase of 5 commits',
    target: quick ? undefined : 8,
    ours: { ...diverging(ours), run: () => itemOf(ours).land({ strategy: 'rebase' }) },
    baseline: {
      ...diverging(gits),
      async run() {
        await git(work, 'rebase', '--quiet', 'main');
        await git(gits, 'merge', '--quiet', '--ff-only', 'work');
      },
    },
  });

  for (const root of [ours, gits]) {
    diverging(root).before();
    edit(folderOf(root, 'work'), [file(0), file(1), 'new.ts']);
  }
  await compare({
    ...shared,
    operation: 'status',
    target: quick ? undefined : 1.5,
    rounds: quick ? 5 : 21,
    ours: { run: () => itemOf(ours).status(), after: ({ ahead, behind, files }) => [behind, ahead, files.length] },
    baseline: {
      async run() {
        const lines = await git(work, '--no-optional-locks', 'status', '--porcelain=2', '--branch', '-uall');
        const counts = await git(work, 'rev-list', '--left-right', '--count', 'main...HEAD');
        return [...counts.split('\t').map(Number), lines.split('\n').filter((line) => !line.startsWith('#')).length];
      },
    },
  });
}

/**
 * Our side makes a worktree too, of a repository with two files.
 * @type {(bench: import('./measure.mjs').Bench, count: number) => Promise<void>}
 */
async function compareLinking({ quick, scratch, compare }, count) {
  const [origin, root] = ['small-origin', 'small'].map((name) => path.join(scratch, name));
  generated(origin, 0);
  checkOut(origin, root);
  fs.appendFileSync(path.join(root, '.git/info/exclude'), 'node_modules/\n');
  for (let number = 0; number < count; number += 1) {
    const file = path.join(root, 'node_modules', sourceName(number));
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, '');
  }
  /** @type {(side: string, link: (branch: string) => Promise<unknown>) => import('./measure.mjs').Side} */
  const linking = (side, link) => ({
    before: () => execFileSync('sync'),
    run: (round) => link(`${side}-${round}`),
    after: (_, round) =>
      fs.readdirSync(path.join(folderOf(root, `${side}-${round}`), 'node_modules'), { recursive: true }).length,
  });
  await compare({
    operation: 'create with linkIgnored',
    size: `${count.toLocaleString('en')} ignored files`,
    target: quick ? undefined : 1,
    rounds: quick ? 3 : 7,
    ours: linking('ours', (branch) => itemOf(root, branch).create({ linkIgnored: ['/node_modules/'] })),
    baseline: linking('cp', (branch) => {
      fs.mkdirSync(folderOf(root, branch));
      return exec('cp', ['-al', path.join(root, 'node_modules'), folderOf(root, branch)]);
    }),
  });
}

/**
 * Each item has a commit of its own, and is evicted. The base branch gains a commit after every tenth.
 * @type {(bench: import('./measure.mjs').Bench, count: number) => Promise<void>}
 */
async function compareListing({ quick, scratch, compare }, count) {
  const [origin, root] = ['listed-origin', 'listed'].map((name) => path.join(scratch, name));
  generated(origin, 100);
  checkOut(origin, root);
  for (let number = 0; number < count; number += 1) {
    const item = itemOf(root, `item-${String(number).padStart(3, '0')}`);
    await item.open();
    edit(item.path, [sourceName(number % 50)]);
    await item.evict();
    if (number % 10 === 9) commit(root, [sourceName(50 + (number % 50))]);
  }
  await compare({
    operation: 'listItems',
    size: `${count} items`,
    target: quick ? undefined : 5,
    rounds: quick ? 3 : 11,
    ours: {
      run: () => listItems(root),
      after: (items) => items.map((/** @type {{ ahead: number }} */ it) => it.ahead),
    },
    baseline: {
      async run() {
        await git(root, 'worktree', 'list', '--porcelain');
        const branches = await git(root, 'for-each-ref', '--format=%(refname)', 'refs/heads/item-*');
        const counts = [];
        for (const branch of branches.split('\n'))
          counts.push(Number(await git(root, 'rev-list', '--count', `main..${branch}`)));
        return counts;
      },
    },
  });
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  await compareListing(bench, bench.quick ? 10 : 200);
  const count = bench.quick ? 1000 : 20_000;
  await compareInRepository(bench, count);
  await compareLinking(bench, count);
}
