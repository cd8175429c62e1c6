// Landing and listing items, against the git executable. Each side has a clone of its own, and gets the same edits.
import { execFile, execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { IsolatedWorktree, listItems } from '../index.js';
import { sourceName } from './source-text.mjs';
import { subjectsOf } from './subjects.mjs';
import {
  checkOut,
  edit,
  editableIn,
  folderOf,
  generated,
  gitSync,
  settle,
  spreadOver,
} from './worktree-repositories.mjs';

export const title = 'Landing';
export const baseline = 'the fewest git commands that do the job, or cp -al';

const exec = promisify(execFile);
/** @type {(cwd: string, ...args: string[]) => Promise<string>} */
const git = async (cwd, ...args) => (await exec('git', args, { cwd })).stdout.trim();
/** @type {(root: string, branch?: string) => IsolatedWorktree} */
const itemOf = (root, branch = 'work') => new IsolatedWorktree(root, folderOf(root, branch), branch, 'main');

/** @type {(folder: string, names: string[]) => void} */
function commit(folder, names) {
  edit(folder, names);
  gitSync(folder, ['commit', '--quiet', '--message', `Edit ${names[0]}`, '--', ...names]);
}

/** @type {(bench: import('./measure.mjs').Bench, subject: import('./subjects.mjs').Subject) => Promise<void>} */
async function compareInRepository({ quick, scratch, compare }, { name, origin }) {
  const [ours, gits] = ['ours-', 'git-'].map((side) => fs.mkdtempSync(path.join(scratch, side)));
  for (const root of [ours, gits]) checkOut(origin, root);
  await settle([ours, gits].flatMap((root) => [root, folderOf(root, 'work')]));

  const shared = { size: name, rounds: quick ? 3 : 11 };
  const files = spreadOver(editableIn(gits), 0, 8);
  /** The item gets five commits of a file each, and the base branch one of three other files. @param {string} root */
  const diverging = (root) => ({
    before() {
      for (const file of files.slice(0, 5)) commit(folderOf(root, 'work'), [file]);
      commit(root, files.slice(5));
    },
    after: () =>
      [root, folderOf(root, 'work')].map((folder) => [
        gitSync(folder, ['log', '--format=%T', 'HEAD', '^origin/main']),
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
  for (const subject of subjectsOf(bench)) await compareInRepository(bench, subject);
  if (bench.repositories.length > 0) return;
  await compareListing(bench, bench.quick ? 10 : 200);
  await compareLinking(bench, bench.quick ? 1000 : 20_000);
}
