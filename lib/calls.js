'use strict';
// What every call into the addon shares: its environment, its signal, its progress, its log and its errors.

const { isNativeError } = require('node:util').types;
const check = require('./check.js');
const native = require('./native.js');
const { checkOptions } = require('./options.js');
const { adopt } = require('./realm.js');

/** @import { CallOptions } from '../index.js' */
/** @typedef {import('../binding.js').NativeCall} NativeCall */

/** The least time between two reports of progress, in milliseconds. */
const REPORT_INTERVAL = 50;

/**
 * Runs one asynchronous call of the API.
 * @template T
 * @param {string} method Its name in the log, and in `options.js`.
 * @param {CallOptions | undefined} options
 * @param {(call: NativeCall) => Promise<T>} work
 * @param {string} [variables] Empty for a call that needs no environment, which takes a while to read.
 * @returns {Promise<T>}
 */
async function invoke(method, options, work, variables = environment()) {
  checkOptions(method, options);
  const signal = check.optional(check.signal, 'signal', options?.signal);
  const onProgress = check.optional(check.callback, 'onProgress', options?.onProgress);
  const call = new native.NativeCall(variables, signal !== undefined, onProgress !== undefined, nameInLog(method));
  const abort = () => call.abort();
  signal?.addEventListener('abort', abort);
  const stopReporting = onProgress && reportProgress(call, onProgress);
  try {
    if (signal?.aborted) throw abortError(signal);
    const value = await work(call);
    call.logEnd();
    return value;
  } catch (error) {
    call.logEnd(codeOf(error));
    throw isFromAddon(error) ? forCaller(error, signal) : error;
  } finally {
    signal?.removeEventListener('abort', abort);
    stopReporting?.();
  }
}

/**
 * Runs one synchronous call of the API.
 * @type {<T>(method: string, work: (call: NativeCall) => T, variables?: string) => T}
 */
function invokeSync(method, work, variables = environment()) {
  const call = new native.NativeCall(variables, false, false, nameInLog(method));
  try {
    const value = work(call);
    call.logEnd();
    return value;
  } catch (error) {
    call.logEnd(codeOf(error));
    throw error;
  }
}

/** @type {(method: string) => string | undefined} */
const nameInLog = (method) => (/^(|0|false|off)$/i.test(process.env.AGENT_STATE_LOG ?? '') ? undefined : method);

/** @type {(error: any) => string} */
const codeOf = (error) => (/^[A-Z_]{1,40}$/.test(error?.code) ? String(error.code) : "an error of the caller's");

/**
 * The addon's errors are made with no JavaScript running, so their stack is their first line alone. So is that of Node's
 * own failed system calls. A turn's body may throw anything, and that must reach the caller untouched.
 * @type {(error: unknown) => error is Error & { code: string }}
 */
const isFromAddon = (error) =>
  isNativeError(error) && 'code' in error && !('syscall' in error) && error.stack === String(error);

/** @type {(error: Error & { code: string }, signal?: AbortSignal) => Error} */
function forCaller(error, signal) {
  const thrown = error.code === 'ABORT_ERR' ? abortError(signal, error.message) : adopt(error);
  Error.captureStackTrace(thrown, invoke);
  return thrown;
}

/** @type {(signal?: AbortSignal, message?: string) => Error} */
const abortError = (signal, message = 'The operation was aborted') =>
  Object.assign(new Error(message, { cause: signal?.reason }), { name: 'AbortError', code: 'ABORT_ERR' });

/**
 * Passes the call's progress on, and gives the way to stop, which passes on what is left. A listener that throws is
 * dropped with a warning: a broken progress bar must not decide whether work is saved.
 * @type {(call: NativeCall, onProgress: NonNullable<CallOptions['onProgress']>) => () => void}
 */
function reportProgress(call, onProgress) {
  let isListening = true;
  /** @param {unknown} error */
  const drop = (error) => {
    isListening = false;
    process.emitWarning(new Error('onProgress threw, and is not called again', { cause: error }));
  };
  const passOn = () => {
    const news = isListening ? call.news() : [];
    try {
      for (const report of news) onProgress(report);
    } catch (error) {
      drop(error);
    }
    return news.length > 0;
  };
  /** The first report comes as soon as there is one. @param {number} delay */
  const look = (delay) => {
    timer = setTimeout(() => look(passOn() ? REPORT_INTERVAL : Math.min(delay * 2, REPORT_INTERVAL)), delay).unref();
  };
  /** @type {NodeJS.Timeout} */
  let timer;
  look(1);
  return () => {
    clearTimeout(timer);
    passOn();
  };
}

/**
 * `process.env` as one string. Rust cannot see what a worker thread or Bun has written to it.
 * @returns {string}
 */
function environment() {
  const { env } = process;
  let block = '';
  for (const name of Object.getOwnPropertyNames(env)) {
    // Bun lists `TZ` even when it is not set.
    const value = env[name];
    if (value !== undefined) block += `${name}=${value}\0`;
  }
  return block;
}

/**
 * `JSON.stringify`, with a code on its own errors.
 * @param {string} name
 * @param {unknown} value
 * @param {(key: string, value: unknown) => unknown} [replacer]
 * @param {number} [indent]
 * @returns {string}
 */
function stringify(name, value, replacer, indent) {
  try {
    return JSON.stringify(value, replacer, indent);
  } catch (cause) {
    if (cause instanceof RangeError) {
      const message = `${name} passes the limit of JSON nesting or length: ${cause.message}`;
      throw Object.assign(new RangeError(message, { cause }), { code: 'ERR_LIMIT_EXCEEDED' });
    }
    if (!(cause instanceof TypeError)) throw cause;
    const message = `${name} cannot be stored as JSON: ${cause.message}`;
    throw Object.assign(new TypeError(message, { cause }), { code: 'ERR_INVALID_ARGUMENT' });
  }
}

module.exports = { abortError, environment, invoke, invokeSync, stringify };
