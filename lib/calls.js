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

module.exports = { environment, settled };
