// The repositories that the worktree benchmark runs in.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { sourceName, sourceText } from './source-text.mjs';

/** @type {(cwd: string, args: string[], input?: string) => string} */
export const gitSync = (cwd, args, input) =>
  execFileSync('git', args, { cwd, input, encoding: 'utf8', stdio: 'pipe', maxBuffer: Infinity }).trim();

export const SETTINGS = { 'user.name': 'Bench', 'user.email': 'bench@example.com' };
/** Many rounds would otherwise start a gc in the background, under whichever side came next. */
export const NO_HOUSEKEEPING = { 'gc.auto': '1000000' };
const RULES = { '.gitattributes': '* text=auto\n', '.gitignore': '.goodvibes/\n' };

/**
 * Puts a commit on `branch` without touching any working tree.
 * @type {(repository: string, branch: string, parent: string | null, files: Record<string, string>) => void}
 */
export function importCommit(repository, branch, parent, files) {
  const changes = Object.entries(files).map(
    ([name, text]) => `M 644 inline ${name}\ndata ${Buffer.byteLength(text)}\n${text}\n`,
  );
  const header = `commit refs/heads/${branch}\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata 4\nwork\n`;
  gitSync(
    repository,
    ['fast-import', '--quiet', '--force'],
    header + (parent ? `from ${parent}\n` : '') + changes.join(''),
  );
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
 * Four releases of RxJS, a commit each, packed with deltas.
 * @param {string} origin
 */
export function realHistory(origin) {
  init(origin);
  const modules = path.join(import.meta.dirname, 'node_modules');
  const identity = Object.entries(SETTINGS).flatMap(([key, value]) => ['-c', `${key}=${value}`]);
  for (const release of fs.readdirSync(modules).filter((name) => name.startsWith('rxjs-'))) {
    const inRelease = [...identity, '--work-tree', path.join(modules, release)];
    gitSync(origin, [...inRelease, 'add', '--all', '--', ':/', ':!/node_modules']);
    gitSync(origin, [...inRelease, 'commit', '--quiet', '--message', release]);
  }
  importCommit(origin, 'main', 'main^0', RULES);
  gitSync(origin, ['repack', '-adfq']);
}

/**
 * A root and one linked worktree, `work`, for one side of the comparisons.
 * @type {(origin: string, root: string) => void}
 */
export function checkOut(origin, root) {
  const settings = Object.entries({ ...SETTINGS, ...NO_HOUSEKEEPING }).map(
    ([key, value]) => `--config=${key}=${value}`,
  );
  gitSync(origin, ['clone', '--quiet', ...settings, '.', root]);
  addWorktree(root);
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
