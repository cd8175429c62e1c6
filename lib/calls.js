'use strict';
// What every call into the addon shares.

/**
 * Awaits the addon. Its errors are made with no JavaScript running, so they are given the caller's stack here.
 * @template T
 * @param {Promise<T>} pending
 * @returns {Promise<T>}
 */
async function settled(pending) {
  try {
    return await pending;
  } catch (error) {
    if (error instanceof Error) Error.captureStackTrace(error, settled);
    throw error;
  }
}

/**
 * `process.env` as one string. Rust cannot see what a worker thread or Bun has written to it.
 * @returns {string}
 */
function environment() {
  const { env } = process;
  let block = '';
  for (const name of Object.getOwnPropertyNames(env)) block += `${name}=${env[name]}\0`;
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

module.exports = { environment, settled, stringify };
