'use strict';
// Loads the addon. When that fails, the generated loader blames a bug in npm, whatever the cause.

const { isNativeError } = require('node:util').types;
const { inThisContext } = require('./realm.js');

/**
 * @param {unknown} failure The loader's error. Its chain of causes has one error for each place that it tried.
 * @returns {Error}
 */
function explain(failure) {
  /** @type {string[]} */
  const attempts = [];
  for (let error = failure; isNativeError(error); error = error.cause) attempts.push(error.message.split('\n')[0]);
  const refuse = (/** @type {string[]} */ lines) =>
    Object.assign(new Error(lines.join('\n'), { cause: failure }), { code: 'ERR_NO_BINARY' });
  // The loader passes on no code.
  if (attempts.some((attempt) => attempt.includes('loading addons is disabled'))) {
    const advice = process.permission ? 'with --allow-addons' : 'without --no-addons';
    return refuse([`agent-state is a native addon, which this process may not load. Start Node ${advice}.`]);
  }

  const isAbsence = (/** @type {string} */ attempt) => /^(Cannot find|Unsupported)/.test(attempt);
  const fault = attempts.find((attempt) => !isAbsence(attempt));
  // Only the loader knows which C library this is.
  const tried = new RegExp(`'(@[\\w/-]+?-(${process.platform}-(?!universal)[\\w-]+))'`).exec(attempts.join());
  const platform = tried?.[2] ?? `${process.platform}-${process.arch}`;

  return refuse([
    fault
      ? `agent-state cannot load its binary for ${platform}: ${fault}`
      : `agent-state has no binary for ${platform}.`,
    'If your program is bundled, leave agent-state out of the bundle: see agent-state/docs/platforms.md#bundlers.',
    `If ${tried?.[1] ?? 'a package with that binary'} exists, install agent-state again with its optional dependencies.`,
    'To build from source, install Rust and a C compiler, run `npm pack` in a clone of the agent-state repository,',
    'and install the tarball that it writes.',
  ]);
}

/** @returns {typeof import('../binding.js')} */
function load() {
  try {
    return require('../binding.js');
  } catch (failure) {
    throw explain(failure);
  }
}

module.exports = inThisContext(load());
