'use strict';
// Tells the addon which calls a turn's body or a `verify` awaits, so that none waits for a lock of the call it runs in.
//
// Starting a call in a body is not the same as awaiting it: the next turn may be queued there, and must then run. The
// engine's asynchronous stack tells the two apart, since it lists just the functions that await the running one.

const { clearTimeout, setTimeout } = require('node:timers');

/** @typedef {import('../binding.js').NativeCall} NativeCall */

/** How long a call waits before it first looks at who awaits it, and at most between two looks, in milliseconds. */
const FIRST_LOOK = 5;
const LONGEST_PAUSE = 1000;

/**
 * The calls whose bodies are running, by the name that each has on the stack.
 * @type {Map<string, NativeCall>}
 */
const running = new Map();
let bodies = 0;

/**
 * Runs a caller's function, for which `call` waits with its locks held.
 * @type {<T>(call: NativeCall, body: () => T) => Promise<Awaited<T>>}
 */
async function runBody(call, body) {
  const name = `agentStateBody${(bodies += 1)}`;
  const { [name]: named } = { [name]: async () => await body() };
  running.set(name, call);
  try {
    return await named();
  } finally {
    running.delete(name);
  }
}

/**
 * Awaits a step of `call` that may wait for such locks. A body may begin to await it at any time, so it looks again.
 * @type {<T>(call: NativeCall, step: Promise<T>) => Promise<T>}
 */
async function mindingBodies(call, step) {
  let hasEnded = false;
  let wake = () => {};
  const end = () => {
    hasEnded = true;
    wake();
  };
  step.then(end, end);
  for (let pause = FIRST_LOOK; ; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    const timer = setTimeout(() => wake(), pause).unref();
    await new Promise((resolve) => (wake = () => resolve(undefined)));
    clearTimeout(timer);
    if (hasEnded) return await step;
    for (const name of running.size > 0 ? awaitingFunctions() : []) {
      const caller = running.get(name);
      if (caller) call.isAwaitedBy(caller);
    }
  }
}

/** @returns {string[]} */
function awaitingFunctions() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  /** @type {(error: Error, frames: NodeJS.CallSite[]) => unknown} */
  const namesOf = (_, frames) => frames.map((frame) => frame.getFunctionName());
  Reflect.set(Error, 'prepareStackTrace', namesOf);
  Reflect.set(Error, 'stackTraceLimit', Infinity);
  const { stack } = new Error();
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  // With frozen intrinsics, it is the usual text.
  return Array.isArray(stack) ? stack : String(stack).split(/\s+/);
}

module.exports = { mindingBodies, runBody };
