'use strict';
// The methods that list a store's sessions and versions, and store a kept version again.

const { abortError } = require('./calls.js');
const check = require('./check.js');
const { SessionStore, chain, commitResult, run, turnKeyJson } = require('./session-store.js');

/** @typedef {import('../index.js').SessionHistory} Api */

/** @type {<T extends object>(options: T | undefined) => Partial<T>} */
const given = (options) => check.optional(check.object, 'options', options) ?? {};

class SessionStoreWithHistory extends SessionStore {
  #native;

  /** @param {import('../binding.js').NativeSessions} native */
  constructor(native) {
    super(native);
    this.#native = native;
  }

  /** @type {Api['listSessions']} */
  async *listSessions(options) {
    const prefix = check.optional(check.string, 'prefix', given(options).prefix) ?? '';
    if (!prefix.isWellFormed()) throw check.invalid('prefix', 'well-formed text', prefix);
    const listing = this.#native.list(prefix);
    try {
      for (;;) {
        const page = await run('listSessions', options, (call) => listing.nextPage(call));
        if (page.length === 0) return;
        for (const entry of page) {
          if (options?.signal?.aborted) throw abortError(options.signal);
          yield entry;
        }
      }
    } finally {
      listing.end();
    }
  }

  /** @type {Api['listVersions']} */
  async listVersions(sessionId, options) {
    const name = chain(sessionId, given(options).epoch);
    const versions = await run('listVersions', options, (call) => this.#native.listVersions(call, name));
    return versions.map((kept) => (kept.turnKey ? { ...kept, turnKey: JSON.parse(kept.turnKey) } : kept));
  }

  /** @type {Api['fork']} */
  async fork(sessionId, newSessionId, options) {
    const [from, to] = [chain(sessionId, given(options).epoch), chain(newSessionId).sessionId];
    const version = check.optional(check.number, 'version', options?.version);
    return run('fork', options, async (call) => commitResult(to, 0, await this.#native.fork(call, from, version, to)));
  }

  /** @type {Api['revert']} */
  async revert(sessionId, options) {
    const name = chain(sessionId, check.object('options', options).epoch);
    const [version, base] = [
      check.number('version', options.version),
      check.number('baseVersion', options.baseVersion),
    ];
    const turnKey = turnKeyJson(options.turnKey);
    return run('revert', options, async (call) =>
      commitResult(sessionId, base, await this.#native.revert(call, name, version, base, turnKey)),
    );
  }
}

module.exports = { SessionStoreWithHistory };
