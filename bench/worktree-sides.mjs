// Each way to do the worktree operations. A library has only the operations that it offers.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

import { SETTINGS, folderOf } from './worktree-repositories.mjs';

/**
 * Every operation takes the root, and the branch of a worktree in it.
 * @typedef {object} Operations
 * @property {(root: string, branch: string) => unknown} [currentHead]
 * @property {(root: string, branch: string) => unknown} [isClean]
 * @property {(root: string, branch: string) => unknown} [status]
 * @property {(root: string, branch: string) => unknown} [startWatching]
 * @property {() => unknown} [stopWatching]
 * @property {(root: string, branch: string) => unknown} [uncommitted]
 * @property {(root: string, branch: string, paths: string[]) => unknown} [commit]
 * @property {(root: string, branch: string) => unknown} [sweep]
 * @property {(root: string, branch: string) => unknown} [diff]
 * @property {(root: string, branch: string) => unknown} [fastForward]
 * @property {(root: string, branch: string) => unknown} [merge]
 * @property {(root: string, branch: string) => unknown} [create]
 * @property {(root: string, branch: string) => unknown} [remove]
 */

/** @returns {Promise<Operations>} */
async function ours() {
  const { IsolatedWorktree } = await import('../index.js');
  /** @type {(root: string, branch: string) => import('../index.js').IsolatedWorktree} */
  const item = (root, branch) => new IsolatedWorktree(root, folderOf(root, branch), branch, 'main');
  /** @type {(root: string, branch: string) => Promise<number[]>} */
  const status = async (root, branch) => {
    const { behind, ahead, files } = await item(root, branch).status();
    return [behind, ahead, files.length];
  };
  /** @type {AsyncIterator<unknown> | undefined} */
  let watch;
  return {
    status,
    startWatching: (root, branch) => (watch = item(root, branch).watch()[Symbol.asyncIterator]()).next(),
    stopWatching: () => watch?.return?.(),
    uncommitted: async (root, branch) => (await item(root, branch).diff({ uncommitted: true })).unifiedDiff,
    currentHead: (root, branch) => item(root, branch).currentHead(),
    isClean: (root, branch) => item(root, branch).isClean(),
    commit: (root, branch, paths) => item(root, branch).commit('work', paths),
    sweep: (root, branch) => item(root, branch).commit('work'),
    diff: async (root, branch) => (await item(root, branch).diff()).unifiedDiff,
    fastForward: (root, branch) => item(root, branch).integrate(),
    merge: (root, branch) => item(root, branch).integrate(),
    create: (root, branch) => item(root, branch).create(),
    remove: (root, branch) => item(root, branch).remove(),
  };
}

/**
 * The fewest commands that do each job.
 * @type {(git: (cwd: string, args: string[]) => Promise<string>) => Operations}
 */
function commands(git) {
  /** @type {(root: string, branch: string, paths: string[]) => Promise<string>} */
  const commit = async (root, branch, paths) => {
    await git(folderOf(root, branch), ['add', '--all', '--', ...paths]);
    return git(folderOf(root, branch), ['commit', '--message', 'work']);
  };
  /** @type {(root: string, branch: string) => Promise<string>} */
  const merge = (root, branch) => git(root, ['merge', '--no-edit', '--no-stat', branch]);
  /** @type {(cwd: string, ...args: string[]) => Promise<string>} */
  const diff = async (cwd, ...args) => {
    const all = await git(cwd, ['diff', '--numstat', '--stat', '--patch', ...args]);
    return all.slice(all.indexOf('diff --git'));
  };
  /** @type {(root: string, branch: string) => Promise<number[]>} */
  const status = async (root, branch) => {
    const files = await git(folderOf(root, branch), ['status', '--porcelain']);
    const counts = await git(folderOf(root, branch), ['rev-list', '--left-right', '--count', 'main...HEAD']);
    return [...counts.split('\t').map(Number), files.split('\n').length - 1];
  };
  return {
    status,
    async uncommitted(root, branch) {
      // Git's diff leaves untracked files out. Its status is the fastest way to find them.
      await git(folderOf(root, branch), ['status', '--porcelain']);
      return diff(folderOf(root, branch), '--merge-base', 'main');
    },
    currentHead: async (root, branch) => (await git(folderOf(root, branch), ['rev-parse', 'HEAD'])).trim(),
    isClean: async (root, branch) =>
      (await git(folderOf(root, branch), ['status', '--porcelain', '--branch'])).trim().split('\n').length === 1,
    commit,
    sweep: (root, branch) => commit(root, branch, []),
    diff: (root, branch) => diff(root, `main...${branch}`),
    fastForward: merge,
    merge,
    create: (root, branch) => git(root, ['worktree', 'add', '-b', branch, folderOf(root, branch)]),
    async remove(root, branch) {
      await git(root, ['worktree', 'remove', '--force', folderOf(root, branch)]);
      await git(root, ['branch', '-D', branch]);
    },
  };
}

const exec = promisify(execFile);
const signature = { name: SETTINGS['user.name'], email: SETTINGS['user.email'] };

/** @type {(library: typeof import('es-git')) => Operations} */
const esGit = ({ openRepository }) => ({
  currentHead: async (root, branch) => (await openRepository(folderOf(root, branch))).head().target(),
  isClean: async (root, branch) => (await openRepository(folderOf(root, branch))).statuses().isEmpty(),
  async commit(root, branch, paths) {
    const repository = await openRepository(folderOf(root, branch));
    const index = repository.index();
    for (const path of paths) index.addPath(path);
    const tree = repository.getTree(index.writeTree());
    index.write();
    const parents = [String(repository.head().target())];
    repository.commit(tree, 'work\n', { updateRef: 'HEAD', author: signature, committer: signature, parents });
  },
  async fastForward(root, branch) {
    const repository = await openRepository(root);
    const tip = String(repository.getReference(`refs/heads/${branch}`).target());
    repository.checkoutTree(repository.getObject(tip));
    // It can move a branch only while HEAD is elsewhere.
    repository.setHeadDetached(repository.getCommit(tip));
    repository.createBranch('main', repository.getCommit(tip), { force: true });
    repository.setHead('refs/heads/main');
  },
  async merge(root, branch) {
    const repository = await openRepository(root);
    const parents = [repository.head(), repository.getReference(`refs/heads/${branch}`)].map((ref) =>
      String(ref.target()),
    );
    repository.merge([repository.getAnnotatedCommit(repository.getCommit(parents[1]))]);
    const tree = repository.getTree(repository.index().writeTree());
    repository.commit(tree, 'merge\n', { updateRef: 'HEAD', author: signature, committer: signature, parents });
    repository.cleanupState();
  },
});

/** @type {(library: typeof import('@napi-rs/simple-git')) => Operations} */
const napiSimpleGit = ({ Repository, Signature }) => ({
  currentHead: (root, branch) => new Repository(folderOf(root, branch)).head().target(),
  isClean: async (root, branch) => (await new Repository(folderOf(root, branch)).statusesAsync()).length === 0,
  commit(root, branch, paths) {
    const repository = new Repository(folderOf(root, branch));
    const index = repository.index();
    for (const path of paths) index.addPath(path);
    const [tree, author] = [repository.findTree(index.writeTree()), Signature.now(signature.name, signature.email)];
    index.write();
    return tree && repository.commit('HEAD', author, author, 'work\n', tree, [String(repository.head().target())]);
  },
});

/**
 * Each loads only its own library.
 * @type {Record<string, () => Operations | Promise<Operations>>}
 */
export const SIDES = {
  ours,
  baseline: () => commands(async (cwd, args) => (await exec('git', args, { cwd })).stdout),
  'simple-git': () => import('simple-git').then(({ simpleGit }) => commands((cwd, args) => simpleGit(cwd).raw(args))),
  'es-git': () => import('es-git').then(esGit),
  '@napi-rs/simple-git': () => import('@napi-rs/simple-git').then(napiSimpleGit),
};
