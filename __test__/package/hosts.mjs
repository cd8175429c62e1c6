// A program for any host, Node or Bun: it uses each part of the package in the main thread and in worker threads.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';
import { CheckpointStore, FilesystemSessionStore, IsolatedWorktree, SnapshotConflictError } from 'agent-state';

const required = createRequire(import.meta.url)('agent-state');
assert.strictEqual(required.CheckpointStore, CheckpointStore);

const FIELDS = {
  sessionId: 's',
  provider: 'p',
  model: 'm',
  messages: [{ content: 'é'.repeat(500) }],
  filesTouched: [],
};
const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8' }).trim();

async function work(folder, name) {
  // Rust sees this neither from a worker thread nor under Bun, unless it is passed in.
  process.env.GIT_AUTHOR_NAME = name;
  const [repo, tree] = [path.join(folder, 'repo'), path.join(folder, name)];
  const worktree = new IsolatedWorktree(repo, tree, name, 'main');
  await worktree.create();
  fs.writeFileSync(path.join(tree, name), 'first');
  await worktree.commit(`Add ${name}`);
  assert.strictEqual(git(tree, 'log', '-1', '--format=%an'), name);
  assert.strictEqual((await worktree.integrate()).status, 'merged');

  const checkpoints = new CheckpointStore(tree);
  const { id } = await checkpoints.create({ ...FIELDS, captureFiles: true });
  fs.writeFileSync(path.join(tree, name), 'second');
  assert.deepStrictEqual((await checkpoints.restoreFiles(id)).written, [name]);
  assert.deepStrictEqual(required.loadCheckpoint(tree, id).messages, FIELDS.messages);
  await assert.rejects(checkpoints.restoreFiles('unknown'), { code: 'ERR_CHECKPOINT_NOT_FOUND' });

  const sessions = new FilesystemSessionStore(path.join(folder, 'store'), path.join(folder, 'state'));
  const turn = ({ sessionDir }) => fs.writeFileSync(path.join(sessionDir, 'workspace.yaml'), name);
  assert.strictEqual((await sessions.runTurn(name, { turnKey: 'one' }, turn)).status, 'committed');
  await assert.rejects(sessions.commitSnapshot(name, { baseVersion: 0, turnKey: 'stale' }), SnapshotConflictError);
}

/** A worker that is ended with calls in flight must not take the process with it. */
async function abandon(folder) {
  const checkpoints = new CheckpointStore(path.join(folder, 'abandoned'));
  const calls = Array.from({ length: 20 }, () => checkpoints.create({ ...FIELDS, captureFiles: true }));
  parentPort.postMessage('busy');
  await Promise.all(calls);
}

if (!isMainThread) {
  await (workerData.name ? work : abandon)(workerData.folder, workerData.name);
} else {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-hosts-')));
  const repo = path.join(folder, 'repo');
  git(folder, 'init', '--quiet', '--initial-branch=main', repo);
  git(repo, 'config', 'user.name', 'Test');
  git(repo, 'config', 'user.email', 'test@example.com');
  git(repo, 'commit', '--quiet', '--allow-empty', '-m', 'Start');
  const start = (name) => new Worker(new URL(import.meta.url), { workerData: { folder, name } });

  const abandoned = start();
  await once(abandoned, 'message');
  await abandoned.terminate();
  const exits = await Promise.all(['one', 'two'].map((name) => once(start(name), 'exit')));
  assert.deepStrictEqual(exits, [[0], [0]]);
  // Only the route that starts no git is left.
  const { PATH } = process.env;
  const lone = new IsolatedWorktree(repo, path.join(folder, 'without-git'), 'without-git', 'main');
  process.env.PATH = folder;
  await lone.create();
  process.env.PATH = PATH;
  await work(folder, 'three');
  assert.strictEqual(git(repo, 'ls-files'), 'one\nthree\ntwo');
  // This waits for the abandoned calls, which are queued before it.
  await new CheckpointStore(path.join(folder, 'abandoned')).prune({ keepLast: 0 });
  fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  console.log('The main thread and the worker threads all ran.');
}
