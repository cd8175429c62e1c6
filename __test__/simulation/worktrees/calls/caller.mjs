// Makes the product's calls in another process, which lives on from run to run until it has met a fault point.
import { fork } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Violation } from '../../engine/run.mjs';

/** A call that takes this long is waiting for something that will never happen. */
const PATIENCE_MS = 120_000;

let current;

function start() {
  // The addon writes a line at each abort. Unlike a pipe, a file has it by the time that the call has settled.
  const file = path.join(os.tmpdir(), `agent-state-aborts-${process.pid}`);
  const output = fs.openSync(file, 'w');
  const stdio = ['ignore', output, 'inherit', 'ipc'];
  const child = fork(new URL('process.mjs', import.meta.url), { stdio, execArgv: [], serialization: 'advanced' });
  fs.unlinkSync(file);
  child.on('exit', () => fs.closeSync(output));
  child.unref();
  child.channel.unref();
  return { child, hasAborted: () => fs.fstatSync(output).size > 0 };
}

function retire() {
  current.child.kill('SIGKILL');
  current = undefined;
}

/**
 * Gives `{ value }`, `{ error }` or `{ isKilled }`. The call is killed or aborted if it comes to the point `killAt` or
 * `abortAt` for the `visit`th time. `onVerify` gives the verdict of a landing's check.
 */
export async function callProduct(request, variables, { killAt, abortAt, visit = 1, onVerify }) {
  current ??= start();
  const { child, hasAborted } = current;
  const at = (point) => `${point}:${visit}`;
  const faults = {
    ...(killAt && { AGENT_STATE_KILL_AT: at(killAt) }),
    ...(abortAt && { AGENT_STATE_ABORT_AT: at(abortAt) }),
  };
  const { promise, resolve, reject } = withResolvers();
  const timer = setTimeout(() => reject(new Violation('a call hangs', request.method)), PATIENCE_MS);
  const onMessage = (message) =>
    message.isVerifying ? onVerify().then((verdict) => child.send({ verdict }), reject) : resolve(message);
  const onExit = (status, signal) => {
    // Windows has no signals, so there a fault point ends the process with this status.
    if (killAt && (signal === 'SIGKILL' || status === 137)) resolve({ isKilled: true });
    else reject(new Violation('the process dies', `${request.method} ended it with ${signal ?? status}`));
  };
  child.on('message', onMessage).on('exit', onExit);
  child.send({ request: { ...request, hasSignal: Boolean(abortAt) }, variables: { ...variables, ...faults } });
  try {
    const outcome = await promise;
    // The addon counts the visits for as long as its process lives.
    if (outcome.isKilled || visit > 1 || hasAborted()) retire();
    return outcome;
  } catch (error) {
    retire();
    throw error;
  } finally {
    clearTimeout(timer);
    child.off('message', onMessage).off('exit', onExit);
  }
}

function withResolvers() {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
}
