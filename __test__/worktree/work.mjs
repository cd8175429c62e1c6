// A real orchestrator's way with an item, and the search for work that it may have lost.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { configure } from '../parity/support/worktree.mjs';

export const FATAL = [
  'index.lock',
  'unable to write new index',
  'unmerged',
  'cannot lock ref',
  'unable to write ref',
  'bad object',
  'loose object',
  'object file is empty',
  'corrupt',
];

/**
 * What the orchestrator that uses IsolatedWorktree does with a finished item. It looks at no error code, and a failed
 * commit stops it only if the message has one of the FATAL phrases. `status` is 'failed', 'rejected' or integrate's.
 */
export async function land(item, paths) {
  const said = await item.commit('item work', paths).then(
    () => '',
    (error) => error.message.toLowerCase(),
  );
  const failed = FATAL.some((phrase) => said.includes(phrase));
  const status = failed
    ? 'failed'
    : await item.integrate().then(
        (outcome) => outcome.status,
        () => 'rejected',
      );
  const removes = failed ? await item.isClean() : status === 'merged' || status === 'empty';
  if (removes) await item.remove().catch(() => {});
  return { status, kept: !removes, said };
}

const isGitDir = (dir) => ['HEAD', 'objects', 'refs'].every((name) => fs.existsSync(path.join(dir, name)));

function inObjects(gitDir, text) {
  // A submodule's settings may name a working tree that is gone.
  const git = (args, input) => execFileSync('git', ['--git-dir', gitDir, '--work-tree', gitDir, ...args], { input });
  return git(['cat-file', '--batch'], git(['rev-list', '--objects', '--no-object-names', '--all'])).includes(text);
}

function inFolder(dir, text, { enterGit }) {
  if (!fs.existsSync(dir)) return false;
  const isRepository = isGitDir(dir);
  if (isRepository && !enterGit) return false;
  if (isRepository && inObjects(dir, text)) return true;
  return fs.readdirSync(dir, { withFileTypes: true }).some((entry) => {
    const full = path.join(dir, entry.name);
    if (entry.isFile()) return fs.readFileSync(full).includes(text);
    return entry.isDirectory() && !(isRepository && entry.name === 'objects') && inFolder(full, text, { enterGit });
  });
}

const workingTrees = (root) =>
  root.lines('worktree', 'list', '--porcelain').flatMap((line) => line.match(/(?<=^worktree ).*/) ?? []);

/**
 * Whether `text` can still be had: from a working tree, from an object that any ref reaches, or from a plain file or a
 * nested repository under the git directory. An object that only a reflog or nothing reaches does not count.
 */
export function survives(root, text) {
  const gitDir = root.git('rev-parse', '--path-format=absolute', '--git-common-dir');
  return [gitDir, ...workingTrees(root)].some((dir) => inFolder(dir, text, { enterGit: true }));
}

/** Those of `texts` that do not survive. */
export const lost = (root, ...texts) => texts.filter((text) => !survives(root, text));

/** Whether the tip of `branch` has `text` in some file. */
export const onBranch = (root, branch, text) =>
  spawnSync('git', ['grep', '--quiet', '-F', '-e', text, `refs/heads/${branch}`], { cwd: root.dir }).status === 0;

/** Whether a user finds `text` without knowing of any safety net: in a working tree, or at the tip of a branch. */
export function inSight(root, text) {
  const branches = root.lines('for-each-ref', '--format=%(refname:lstrip=2)', 'refs/heads');
  return (
    workingTrees(root).some((dir) => inFolder(dir, text, { enterGit: false })) ||
    branches.some((branch) => onBranch(root, branch, text))
  );
}

/** Run a git command that must stop at a conflict. */
export function conflict(dir, ...args) {
  spawnSync('git', args, { cwd: dir.dir });
  if (dir.git('ls-files', '--unmerged') === '') throw new Error(`git ${args.join(' ')} left no conflict`);
  return dir;
}

export const identify = (dir) => configure(dir, { 'user.name': 'Test', 'user.email': 'test@example.com' });
export const submodule = (dir, ...args) => dir.git('-c', 'protocol.file.allow=always', 'submodule', ...args);
