'use strict';
// An item's status as an asynchronous iterable. The addon decides when to look, and what counts as news.

const { invoke } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { checkOptions } = require('./options.js');

/** @import * as api from '../index.js' */

const METHOD = 'IsolatedWorktree.watch';

/**
 * A status is made only when it is asked for, so a slow consumer gets the newest.
 * @param {() => import('../binding.js').Item} itemOf Throws if the item's arguments are wrong.
 * @param {api.WatchOptions | undefined} options
 * @returns {AsyncIterable<api.WorktreeStatus>}
 */
function watchStatus(itemOf, options) {
  const ending = new AbortController();
  let hasLeft = false;

  async function* statuses() {
    checkOptions(METHOD, options);
    const signal = check.optional(check.signal, 'signal', options?.signal);
    const watch = new native.ItemWatch(itemOf());
    const abort = () => {
      ending.abort(signal?.reason);
      watch.end();
    };
    signal?.addEventListener('abort', abort);
    try {
      if (signal?.aborted) abort();
      for (;;) {
        // oxlint-disable-next-line no-await-in-loop
        const status = await invoke(METHOD, { signal: ending.signal }, (call) => watch.look(call));
        if (status && !ending.signal.aborted) yield status;
      }
    } catch (error) {
      if (!hasLeft) throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
      watch.end();
    }
  }

  const generator = statuses();
  const finish = generator.return.bind(generator);
  // A generator would first wait for the status that was last asked for, which may never come.
  generator.return = (value) => {
    hasLeft = true;
    ending.abort();
    return finish(value);
  };
  return generator;
}

module.exports = { watchStatus };
