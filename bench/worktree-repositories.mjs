// The repositories that the benchmark runs in.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { sourceName, sourceText } from './source-text.mjs';

/** @type {(cwd: string, args: string[], input?: string) => string} */
export const gitSync = (cwd, args, input) =>
  execFileSync('git', args, { cwd, input, encoding: 'utf8', stdio: 'pipe', maxBuffer: Infinity }).trim();

export const SETTINGS = { 'user.name': 'Bench', 'user.email': 'bench@example.com' };
/** Many rounds would otherwise start a gc in the background, under whichever side came next. */
export const NO_HOUSEKEEPING = { 'gc.auto': '1000000' };
const RULES = { '.gitattributes': '* text=auto\n', '.gitignore': '.goodvibes/\n' };
/** A commit that is older than its parents would make every side walk the history in between. */
const NOW = Math.floor(Date.now() / 1000);

/**
 * Puts commits on `branch` without touching any working tree.
 * @type {(repository: string, branch: string, parent: string | null, ...commits: Record<string, string>[]) => void}
 */
export function importCommit(repository, branch, parent, ...commits) {
  const header = `commit refs/heads/${branch}\ncommitter Bench <bench@example.com> ${NOW} +0000\ndata 4\nwork\n`;
  const stream = commits.flatMap((files, number) => [
    header,
    parent && number === 0 ? `from ${parent}\n` : '',
    ...Object.entries(files).map(([name, text]) => `M 644 inline ${name}\ndata ${Buffer.byteLength(text)}\n${text}\n`),
  ]);
  gitSync(repository, ['fast-import', '--quiet', '--force'], stream.join(''));
}

/** @param {string} folder */
function init(folder) {
  fs.mkdirSync(folder, { recursive: true });
  gitSync(folder, ['init', '--quiet', '--bare', '--initial-branch=main']);
}

/**
 * Packed 4 KB text files, 20 to a folder.
 * @type {(origin: string, count: number) => void}
 */
export function generated(origin, count) {
  init(origin);
  importCommit(origin, 'main', null, RULES);
  // In batches, to keep this process small: it starts git for every check.
  for (let start = 0; start < count; start += 250) {
    const files = Array.from({ length: 250 }, (_, n) => [sourceName(start + n), sourceText(start + n)]);
    importCommit(origin, 'main', 'main^0', Object.fromEntries(files));
  }
  gitSync(origin, ['repack', '-adq', '--window=0']);
}

/**
 * The shape of a monorepo: packages with a few sources, and tests with a folder for each case of two tiny files.
 * A history of edits to the sources follows, and is packed with deltas.
 * @type {(origin: string, count: number) => void}
 */
export function monorepo(origin, count) {
  const [SOURCES, CASES, EDITS] = [18, 81, 6];
  const packages = Math.ceil(count / (SOURCES + 2 * CASES));
  /** @type {(number: number, edits: number) => Record<string, string>} */
  const sources = (number, edits) =>
    Object.fromEntries(
      Array.from({ length: SOURCES }, (_, n) => [
        `packages/p${number}/src/part${n % 3}/file${n}.ts`,
        sourceText(number * SOURCES + n, 300 + 50 * n ** 2 + 40 * edits),
      ]),
    );
  init(origin);
  importCommit(origin, 'main', null, RULES);
  for (let number = 0; number < packages; number += 1) {
    const tests = Array.from({ length: 2 * CASES }, (_, n) => [
      `packages/p${number}/test/group${Math.floor(n / 54)}/case${n >> 1}/${n % 2 ? 'output' : 'input'}.js`,
      sourceText(count + number * 2 * CASES + n, 20 + ((n * 37) % 170)),
    ]);
    const edits = Array.from({ length: EDITS }, (_, n) => sources(number, n + 1));
    importCommit(origin, 'main', 'main^0', { ...sources(number, 0), ...Object.fromEntries(tests) }, ...edits);
  }
  gitSync(origin, ['repack', '-adfq']);
}

/**
 * A copy of someone's repository, with its HEAD as `main`. Nothing is shared with the original.
 * @type {(origin: string, repository: string) => void}
 */
export function copied(origin, repository) {
  const [gitDir, head] = gitSync(repository, ['rev-parse', '--absolute-git-dir', 'HEAD']).split('\n');
  gitSync(repository, ['clone', '--quiet', '--bare', '--no-hardlinks', '--dissociate', '--no-tags', gitDir, origin]);
  gitSync(origin, ['update-ref', 'refs/heads/main', head]);
  gitSync(origin, ['symbolic-ref', 'HEAD', 'refs/heads/main']);
}

/** @type {(origin: string, root: string, settings?: Record<string, string>) => void} */
export function clone(origin, root, settings) {
  const options = Object.entries({ ...SETTINGS, ...NO_HOUSEKEEPING, ...settings }).map(
    ([key, value]) => `--config=${key}=${value}`,
  );
  gitSync(origin, ['clone', '--quiet', ...options, '.', root]);
  fs.appendFileSync(path.join(root, '.git/info/exclude'), '.goodvibes/\n.codeep/\n');
}

/**
 * A root and one linked worktree, `work`, for one side of the comparisons.
 * @type {typeof clone}
 */
export function checkOut(origin, root, settings) {
  clone(origin, root, settings);
  addWorktree(root);
}

/**
 * Git reads every file again until its index is a second younger than they are.
 * @param {string[]} folders
 */
export async function settle(folders) {
  await sleep(1100);
  for (const folder of folders) gitSync(folder, ['status', '--porcelain']);
  execFileSync('sync');
}

/**
 * The text files of ordinary size, to which any side can add a line.
 * @param {string} folder
 */
export function editableIn(folder) {
  const ignored = new Set(gitSync(folder, ['ls-files', '-zci', '--exclude-standard']).split('\0'));
  const files = gitSync(folder, ['ls-files', '-z', '--eol'])
    .split('\0')
    .flatMap((line) => /^i\/lf +w\/(?:cr)?lf +attr\/(?!-text)[^\t]*\t([\w/-]+\.(?!lock$)\w+)$/.exec(line)?.[1] ?? [])
    .filter((name) => {
      const { size } = fs.statSync(path.join(folder, name));
      return size > 2000 && size < 100_000 && !ignored.has(name);
    });
  assert(
    files.length >= 50,
    `The benchmark edits 50 text files of 2 to 100 KB, and the repository has ${files.length}`,
  );
  return files;
}

/**
 * Some of the files, from all over the tree, and others in each round.
 * @type {(files: string[], round: number, count: number) => string[]}
 */
export const spreadOver = (files, round, count) =>
  Array.from({ length: count }, (_, n) => files[(Math.floor((n * files.length) / count) + round) % files.length]);

/** @type {(folder: string, names: string[], line?: string) => void} */
export function edit(folder, names, line = '// edited') {
  for (const name of names) fs.appendFileSync(path.join(folder, name), `${line}\n`);
}

/** @param {string} root */
export function addWorktree(root) {
  gitSync(root, ['worktree', 'add', '--quiet', '-b', 'work', folderOf(root, 'work')]);
}

/**
 * Gives a side that sat some rounds out the commits of one that played them all.
 * @type {(root: string, leader: string) => void}
 */
export function catchUp(root, leader) {
  for (const [folder, branch] of Object.entries({ [root]: 'main', [folderOf(root, 'work')]: 'work' })) {
    gitSync(folder, ['fetch', '--quiet', leader, branch]);
    gitSync(folder, ['reset', '--quiet', '--hard', 'FETCH_HEAD']);
  }
}

/** @type {(root: string, branch: string) => string} */
export const folderOf = (root, branch) => path.join(root, '.goodvibes/.worktrees', branch);

/**
 * A line of `count` commits on `main`, each of which edits one file.
 * @type {(origin: string, count: number) => void}
 */
export function longHistory(origin, count) {
  generated(origin, 250);
  /** @param {number} n */
  const commit = (n) =>
    `commit refs/heads/main\ncommitter Bench <bench@example.com> ${1_700_000_001 + n} +0000\ndata 4\nwork\n` +
    `${n === 0 ? 'from main^0\n' : ''}M 644 inline counter\ndata ${String(n).length}\n${n}\n`;
  gitSync(origin, ['fast-import', '--quiet'], Array.from({ length: count }, (_, n) => commit(n)).join(''));
  gitSync(origin, ['repack', '-adq']);
}
