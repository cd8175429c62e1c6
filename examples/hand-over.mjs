// Two workers hand a session and its code back and forth through a store. Run it with: node examples/hand-over.mjs
// Each has a state folder and a clone of its own, as it would on a machine of its own.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { FilesystemSessionStore, IsolatedWorktree } from '../index.js';

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'hand-over-'));
const SETTINGS = ['user.name=Agent', 'user.email=agent@example.com', 'commit.gpgsign=false'].flatMap((it) => [
  '-c',
  it,
]);

/** @type {(cwd: string, ...args: string[]) => string} */
const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8' }).trim();

/**
 * For another store, change only this function: see docs/stores.md.
 * @param {string} name
 */
function worker(name) {
  const home = path.join(scratch, name);
  git(scratch, 'clone', '--quiet', ...SETTINGS, 'origin', path.join(home, 'repo'));
  return {
    name,
    store: new FilesystemSessionStore(path.join(scratch, 'store'), path.join(home, 'state'), { requiredFiles: [] }),
    worktree: new IsolatedWorktree(path.join(home, 'repo'), path.join(home, 'task'), 'task', 'main'),
  };
}

/**
 * One turn of an agent that keeps a transcript and writes a file. The key names the request, so a retry has the same.
 * @param {ReturnType<typeof worker>} on
 * @param {string} turnKey
 * @param {() => Promise<unknown>} [then]
 */
async function answer({ name, store, worktree }, turnKey, then) {
  const outcome = await store.runTurn('chat-1', { turnKey, worktree }, async ({ sessionDir, start }) => {
    const transcript = path.join(sessionDir, 'transcript.txt');
    fs.appendFileSync(transcript, `${turnKey}\n`);
    fs.appendFileSync(path.join(worktree.path, `${turnKey}.txt`), `Written on ${name}\n`);
    await then?.();
    return `${name} started ${start}, and saw: ${fs.readFileSync(transcript, 'utf8').trim().split('\n').join(', ')}`;
  });
  console.log(`${turnKey} on ${name}: ${outcome.status} (${outcome.result})`);
}

try {
  git(scratch, 'init', '--quiet', '--initial-branch=main', 'origin');
  git(path.join(scratch, 'origin'), ...SETTINGS, 'commit', '--quiet', '--allow-empty', '--message=Start');
  const [east, west] = [worker('east'), worker('west')];

  await answer(east, 'plan');
  await answer(east, 'build', () => east.worktree.commit('build'));
  // The queue delivers the request again. It was stored, so its result comes back and nothing runs.
  await answer(west, 'build');
  // Nobody has pushed, but west has east's commit.
  await answer(west, 'test');
  // East is slow, and west gets another turn in first. Neither east's transcript nor its code is stored.
  await answer(east, 'release', () => answer(west, 'fix', () => west.worktree.commit('fix')));
  // Its retry starts from what west stored.
  await answer(east, 'release');

  const commits = git(east.worktree.path, 'log', '--reverse', '--format=%s', 'main..');
  console.log(`commits: ${commits.split('\n').join(', ')}`);
  console.log(`uncommitted: ${git(east.worktree.path, 'ls-files', '--others')}`);
} finally {
  fs.rmSync(scratch, { recursive: true });
}
