// A tour of agent-state on a scratch clone of a real repository.
//
//   npm start                   uses this project's repository
//   npm start -- ../some/repo   uses another, which is only read
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {
  CheckpointStore,
  FilesystemSessionStore,
  IsolatedWorktree,
  SnapshotConflictError,
  createCheckpoint,
  listWorktrees,
  loadCheckpoint,
} from 'agent-state';

const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-tour-')));
const root = path.join(scratch, 'repository');
const BASE = 'agent-state-tour';

/** @type {Omit<Parameters<typeof createCheckpoint>[0], 'workspaceRoot'>} */
const conversation = {
  sessionId: 'tour',
  provider: 'example',
  model: 'example-1',
  messages: [
    { role: 'user', content: 'Write the notes.' },
    { role: 'assistant', content: 'They are in tour/notes.md.' },
  ],
  filesTouched: ['tour/notes.md'],
};

try {
  await step('Clone the repository', clone, (source) => source);
  await workInParallel();
  await recoverFromACrash();
  await checkpointAndRewind();
  await handOverASession();
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}

async function workInParallel() {
  console.log('\nThree agents work at once');
  const tasks = [
    { item: itemNamed('notes'), file: 'tour/notes.md' },
    { item: itemNamed('tests'), file: 'tour/tests.md' },
    { item: itemNamed('rival'), file: 'tour/notes.md' },
  ];
  await step('Create their worktrees', () => Promise.all(tasks.map(({ item }) => item.create())));

  for (const { item, file } of tasks) write(item.path, file, `Written on ${item.branch}\n`);
  await step(
    'Commit what each reports',
    // Agents report paths that they never made. Those are dropped.
    () => Promise.all(tasks.map(({ item, file }) => item.commit(`Write ${file}`, [file, 'made/up.md']))),
    (commits) => commits.map(({ hash }) => hash?.slice(0, 7)).join(' '),
  );

  for (const { item } of tasks) {
    const outcome = await step(
      `Integrate ${item.branch}`,
      () => item.integrate(),
      (result) => (result.status === 'conflict' ? `conflict in ${result.files.join(', ')}` : result.status),
    );
    // An eviction frees the disk, and keeps the branch for whoever resolves the conflict.
    await (outcome.status === 'merged' && (await item.isClean()) ? item.remove() : item.evict());
  }
}

async function recoverFromACrash() {
  console.log('\nAn agent is killed, and the orchestrator starts again');
  const item = itemNamed('crashed');
  const agent = `
    import fs from 'node:fs';
    import { IsolatedWorktree } from 'agent-state';
    const item = new IsolatedWorktree(...process.argv.slice(1));
    await item.open();
    fs.writeFileSync(item.path + '/tour/draft.md', 'Half done');
    process.kill(process.pid, 'SIGKILL');`;
  const command = ['--input-type=module', '--eval', agent, root, item.path, item.branch, BASE];
  assert.throws(() => execFileSync(process.execPath, command, { cwd: import.meta.dirname }));

  await step(
    'List what is there',
    () => listWorktrees(root),
    (found) => found.map(({ branch, state }) => `${branch} is ${state}`).join(', '),
  );
  await step('Open it again', () => item.open(), String);
  await step('Commit the draft', () => item.commit('Finish the draft'));
  await step(
    'Preview the merge',
    () => item.preview(),
    ({ files, conflicts }) => `${files.map((file) => `${file.path} +${file.added}`)}, ${conflicts.length} conflicts`,
  );
  assert.equal((await item.integrate()).status, 'merged');
  if (await item.isClean()) await item.remove();
}

async function checkpointAndRewind() {
  console.log('\nA conversation is checkpointed, and its files are rewound');
  const { id } = await step(
    'Create a checkpoint',
    () => createCheckpoint({ workspaceRoot: root, ...conversation }),
    (checkpoint) => `${checkpoint.id} at ${checkpoint.gitHead}`,
  );
  await step(
    'Load it',
    () => loadCheckpoint(root, id),
    (checkpoint) => `${checkpoint?.messages.length} messages`,
  );

  const store = new CheckpointStore(root);
  const before = await step('Create one with the files', () => store.create({ ...conversation, captureFiles: true }));
  write(root, 'tour/notes.md', 'A wrong turn\n');
  write(root, 'tour/mistake.md', 'Another\n');

  /** @param {import('agent-state').RestoreResult} result */
  const changes = ({ written, deleted }) => `wrote ${written.join(', ')}; deleted ${deleted.join(', ') || 'nothing'}`;
  const { undoId } = await step('Rewind', () => store.restoreFiles(before.id), changes);
  assert.ok(undoId);
  await step('Undo the rewind', () => store.restoreFiles(undoId), changes);
}

async function handOverASession() {
  console.log('\nA session moves from one worker to another');
  const [homeA, homeB] = ['worker-a', 'worker-b'].map((name) => path.join(scratch, name));
  const [a, b] = [homeA, homeB].map((home) => new FilesystemSessionStore(path.join(scratch, 'store'), home));
  /** @param {{ version: number }} snapshot */
  const version = (snapshot) => `version ${snapshot.version}`;

  write(homeA, 'tour/workspace.yaml', `cwd: ${root}\n`);
  await step('A commits it', () => a.commitSnapshot('tour', { baseVersion: 0, turnKey: 'first' }), version);
  const { version: baseVersion } = await step('B hydrates it', () => b.hydrateSnapshot('tour'), version);
  write(homeB, 'tour/events.jsonl', '{"type":"reply"}\n');
  await step('B commits a turn', () => b.commitSnapshot('tour', { baseVersion, turnKey: 'second' }), version);

  const refusal = await step(
    'A, now stale, tries too',
    () => a.commitSnapshot('tour', { baseVersion, turnKey: 'late' }).catch((error) => error),
    (error) => `${error.name}: the store is at version ${error.storedVersion}`,
  );
  assert.ok(refusal instanceof SnapshotConflictError);
}

/** @param {string} name */
function itemNamed(name) {
  return new IsolatedWorktree(root, path.join(root, '.goodvibes/.worktrees', name), `tour/${name}`, BASE);
}

function clone() {
  // npm starts a script in the project's folder, and says where the user was.
  const given = process.argv[2] && path.resolve(process.env.INIT_CWD ?? '.', process.argv[2]);
  const source = given || path.dirname(import.meta.dirname);
  const settings = ['user.name=Tour', 'user.email=tour@example.com', 'commit.gpgSign=false', 'merge.ff=true'];
  execFileSync('git', ['clone', '--quiet', ...settings.map((setting) => `--config=${setting}`), '--', source, root]);
  execFileSync('git', ['checkout', '--quiet', '-B', BASE], { cwd: root });
  write(root, '.git/info/exclude', '.goodvibes/\n');
  return source;
}

/** @type {(folder: string, name: string, content: string) => void} */
function write(folder, name, content) {
  fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
  fs.writeFileSync(path.join(folder, name), content);
}

/**
 * Runs one step, and prints its time and what came of it.
 * @template T
 * @param {string} title
 * @param {() => T | Promise<T>} run
 * @param {(result: T) => string} [describe]
 * @returns {Promise<T>}
 */
async function step(title, run, describe) {
  const start = performance.now();
  const result = await run();
  const time = `${(performance.now() - start).toFixed(1)} ms`;
  console.log(`  ${title.padEnd(28)}${time.padStart(10)}  ${describe?.(result) ?? ''}`.trimEnd());
  return result;
}
