// What the test files share: the package as a user loads it, scratch folders, and real child processes.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished, test } from 'vitest';
import { Dir } from '../parity/harness.mjs';
import { needs } from './applicable.mjs';

export { random, seeds } from './random.mjs';

export const packageRoot = path.resolve(fileURLToPath(new URL('../..', import.meta.url)));
export const api = createRequire(import.meta.url)(packageRoot);

/** A folder that is deleted when the test ends. */
export function scratch() {
  const dir = new Dir(fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-'))));
  // FUSE and Windows let go of a file a moment after it is closed.
  onTestFinished(() => fs.rmSync(dir.dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** A repository on `main` with an identity, and `files` as its first commit. */
export function repository(files = { 'a.txt': 'a\n' }, at = scratch().at('repo')) {
  fs.mkdirSync(at.dir, { recursive: true });
  at.git('init', '--quiet', '--initial-branch=main');
  at.git('config', 'user.name', 'Test');
  at.git('config', 'user.email', 'test@example.com');
  return at.commit('seed', { '.gitignore': '.goodvibes/\n', ...files });
}

/** `test`, if a tool is `available`. Otherwise the test is skipped with `advice`; in CI it fails. */
export function testWith(available, advice) {
  if (available) return test;
  return (name) =>
    test(name, ({ skip }) => {
      if (process.env.CI) throw new Error(advice);
      skip(advice);
    });
}

/** As `testWith`, for a tool that only Linux has. */
export function testOnLinuxWith(available, advice) {
  return process.platform === 'linux' ? testWith(available, advice) : (name) => test(name, () => needs('linux'));
}

/** The error that a promise rejects with. */
export const rejection = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, but got ${JSON.stringify(value)}`)),
    (error) => error,
  );

/**
 * Runs `work(api, input)` in a new Node process. `work` travels as source text, so it can use no outer variable, but
 * it has `require`. Options: `killAt` names a fault point to die at, and `abortAt` one at which
 * each call that has a signal is aborted, which adds `wasAborted` to the outcome; `user` is a uid to become once the addon is loaded;
 * `wrapper` is a command to run Node under. `done` gives `{ value }`, `{ error: { code, message } }` or `{ signal }`.
 */
export function startProcess(work, input, { killAt, abortAt, env, user, wrapper = [] } = {}) {
  const source = `
    const api = require(${JSON.stringify(packageRoot)});
    const report = (outcome) => require('node:fs').writeFileSync(3, JSON.stringify(outcome));
    ${user ? `process.setgid(${user}); process.setuid(${user});` : ''}
    (async () => (${work})(api, ${JSON.stringify(input)}))().then(
      (value) => report({ value }),
      ({ code, message }) => report({ error: { code, message } }),
    );`;
  const faults = (killAt ?? abortAt) && { AGENT_STATE_KILL_AT: killAt, AGENT_STATE_ABORT_AT: abortAt };
  const [command, ...args] = [...wrapper, process.execPath, '--eval', source];
  const child = spawn(command, args, {
    env: { ...process.env, ...faults, ...env },
    stdio: ['ignore', 'pipe', 'inherit', 'pipe'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const chunks = [];
  const marks = abortAt && { wasAborted: false };
  child.stdout.on('data', (text) => marks && (marks.wasAborted ||= text.includes('aborted at the fault point')));
  child.stdio[3].on('data', (chunk) => chunks.push(chunk));
  const done = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (status, signal) => {
      // Windows has no signals, so there a fault point ends the process with this status.
      if (signal || status === 137) resolve({ signal: signal ?? 'SIGKILL' });
      else if (chunks.length > 0) resolve({ ...JSON.parse(Buffer.concat(chunks).toString()), ...marks });
      else reject(new Error(`The process ended with status ${status} and no result`));
    });
  });
  return { child, done };
}

export const inProcess = (work, input, options) => startProcess(work, input, options).done;
