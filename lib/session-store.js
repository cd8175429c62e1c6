'use strict';
// The methods that every store class has.

const { mindingBodies, runBody } = require('./bodies.js');
const { abortError, environment, invoke, stringify } = require('./calls.js');
const check = require('./check.js');
const { checkAgrees, checkOptions, checkSurplus } = require('./options.js');
const { SnapshotConflictError, turnCommitJson } = require('./snapshot.js');
const { itemOf } = require('./worktree.js');

/** @import { CallOptions } from '../index.js' */
/** @typedef {import('../index.js').SessionStore} Api */
/** @typedef {import('../binding.js').Snapshot} Snapshot */
/** @typedef {Exclude<import('../binding.js').TurnState, { status: 'running' }>} Ending */

/**
 * A store reads the environment when it is constructed, so its calls need none.
 * @type {<T>(method: string, options: CallOptions | undefined, work: (call: import('../binding.js').NativeCall) => Promise<T>) => Promise<T>}
 */
const run = (method, options, work) => invoke(method, options, work, '');

/**
 * For a method that replaces or removes a session's folder, and so waits for a turn in it.
 * @type {typeof run}
 */
const runLocking = (method, options, work) => run(method, options, (call) => mindingBodies(call, work(call)));

/** @type {(turnKey: unknown) => string} */
const turnKeyJson = (turnKey) => stringify('turnKey', check.string('turnKey', turnKey));

/** @type {(sessionId: unknown, epoch?: unknown) => import('../binding.js').ChainName} */
function chain(sessionId, epoch) {
  const id = check.string('sessionId', sessionId);
  // Half a surrogate pair would reach Rust as U+FFFD, and two ids would name one session.
  if (!id.isWellFormed()) throw check.invalid('sessionId', 'well-formed text', id);
  return { sessionId: id, epoch: check.optional(check.number, 'epoch', epoch) };
}

/**
 * For a method whose epoch is an argument of its own, which none of its `objects` may contradict.
 * @type {(sessionId: unknown, epoch: unknown, ...objects: unknown[]) => import('../binding.js').ChainName}
 */
function chainBeside(sessionId, epoch, ...objects) {
  for (const object of objects) checkAgrees('epoch', object, (it) => it === (epoch ?? 0), 'an argument of its own');
  return chain(sessionId, epoch);
}

/** @type {(stored: Snapshot) => string | undefined} */
const turnKeyOf = ({ turnKey }) => turnKey && JSON.parse(turnKey);

/** @type {<T extends object>(object: T) => T} */
const withoutUndefined = (object) =>
  /** @type {any} */ (Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)));

/** @type {(stored: Snapshot) => import('../index.js').SnapshotHydrateResult} */
function describe(stored) {
  const { version, contentHash, sizeBytes, rawSizeBytes } = stored;
  const legacy = version === 0 || undefined;
  return withoutUndefined({ version, turnKey: turnKeyOf(stored), contentHash, sizeBytes, rawSizeBytes, legacy });
}

/** @type {(sessionId: string, baseVersion: number, outcome: import('../binding.js').CommitOutcome) => import('../index.js').SnapshotCommitResult} */
function commitResult(sessionId, baseVersion, { status, stored }) {
  const { version, contentHash = '', sizeBytes, rawSizeBytes } = stored;
  if (status === 'conflict') throw new SnapshotConflictError(sessionId, baseVersion, version, turnKeyOf(stored));
  if (status === 'already') return { version, contentHash, alreadyCommitted: true };
  return { version, contentHash, sizeBytes, rawSizeBytes, alreadyCommitted: false };
}

/** @type {(ending: Ending, ownResult?: unknown) => import('../index.js').TurnOutcome<any>} */
function outcomeOf(ending, ownResult) {
  const result = ending.turnCommit ? JSON.parse(ending.turnCommit).result : ownResult;
  if (ending.status === 'superseded') {
    const winner = { storedVersion: ending.stored.version, storedTurnKey: turnKeyOf(ending.stored) };
    return { status: ending.status, ...withoutUndefined(winner), result };
  }
  return { status: ending.status, version: ending.version, result };
}

class SessionStore {
  /** Private, and so is everything behind it: printing a store shows no credential. */
  #native;

  /** @param {import('../binding.js').NativeSessions} native */
  constructor(native) {
    this.#native = native;
  }

  /** @type {Api['probeSnapshot']} */
  async probeSnapshot(sessionId, epoch, options) {
    const stored = await run('probeSnapshot', options, (call) =>
      this.#native.probe(call, chainBeside(sessionId, epoch, options)),
    );
    if (!stored) return { exists: false, version: 0 };
    return stored.version === 0 ? { exists: true, version: 0, legacy: true } : { exists: true, ...describe(stored) };
  }

  /** @type {Api['commitSnapshot']} */
  async commitSnapshot(sessionId, input, epoch, options) {
    return run('commitSnapshot', options, async (call) => {
      checkOptions('commitSnapshot.input', input);
      const baseVersion = check.number('baseVersion', check.object('input', input).baseVersion);
      const turnKey = turnKeyJson(input.turnKey);
      const outcome = await this.#native.commit(
        call,
        chainBeside(sessionId, epoch, input, options),
        baseVersion,
        turnKey,
      );
      return commitResult(sessionId, baseVersion, outcome);
    });
  }

  /** @type {Api['hydrateSnapshot']} */
  async hydrateSnapshot(sessionId, epoch, options) {
    return describe(
      await runLocking('hydrateSnapshot', options, (call) =>
        this.#native.hydrate(call, chainBeside(sessionId, epoch, options)),
      ),
    );
  }

  /** @type {Api['dehydrate']} */
  async dehydrate(sessionId, meta, epoch, options) {
    checkAgrees('signal', meta, (it) => typeof it !== 'object', 'an option, and the options come after the epoch');
    checkAgrees(
      'onProgress',
      meta,
      (it) => typeof it !== 'function',
      'an option, and the options come after the epoch',
    );
    const json = stringify('meta', { ...check.optional(check.object, 'meta', meta) });
    await runLocking('dehydrate', options, (call) =>
      this.#native.dehydrate(call, chainBeside(sessionId, epoch, options), json),
    );
  }

  /** @type {Api['hydrate']} */
  async hydrate(sessionId, epoch, options) {
    await runLocking('hydrate', options, (call) =>
      this.#native.hydrateFirstEpoch(call, chainBeside(sessionId, epoch, options)),
    );
  }

  /** @type {Api['checkpoint']} */
  async checkpoint(sessionId, epoch, options) {
    await runLocking('checkpoint', options, (call) =>
      this.#native.checkpoint(call, chainBeside(sessionId, epoch, options)),
    );
  }

  /** @type {Api['getSnapshotSizeBytes']} */
  async getSnapshotSizeBytes(sessionId, epoch, options) {
    const stored = await run('getSnapshotSizeBytes', options, (call) =>
      this.#native.probe(call, chainBeside(sessionId, epoch, options)),
    );
    return stored?.archiveBytes;
  }

  /** @type {Api['exists']} */
  async exists(sessionId, epoch, options) {
    return (
      (await run('exists', options, (call) => this.#native.probe(call, chainBeside(sessionId, epoch, options)))) !==
      null
    );
  }

  /** @type {Api['delete']} */
  async delete(sessionId, epoch, options) {
    await run('delete', options, (call) => this.#native.delete(call, chainBeside(sessionId, epoch, options)));
  }

  /** @type {Api['deleteAllEpochs']} */
  async deleteAllEpochs(sessionId, options) {
    await run('deleteAllEpochs', options, (call) => this.#native.deleteAllEpochs(call, chain(sessionId).sessionId));
  }

  /** @type {Api['runTurn']} */
  async runTurn(sessionId, options, body, ...surplus) {
    checkSurplus('runTurn', surplus);
    const { turnKey, epoch, worktree } = check.object('turn', options);
    const [name, key, signal] = [chain(sessionId, epoch), turnKeyJson(turnKey), options.signal ?? undefined];
    check.callback('body', body);
    const item = check.optional(itemOf, 'worktree', worktree);
    /** @param {import('../binding.js').NativeCall} call */
    const work = async (call) => {
      const turn = this.#native.turn(name, key);
      let hasReturned = false;
      /** The key and the result, until the store has answered. @type {string | undefined} */
      let unstored;
      try {
        const begun = await mindingBodies(call, turn.begin(call, item));
        if (begun.status !== 'running') return outcomeOf(begun);
        const { start, baseVersion } = begun;
        const context = { sessionDir: turn.sessionDir, start, baseVersion, ...(signal && { signal }) };
        const result = await runBody(call, () => body(context));
        hasReturned = true;
        unstored = turnCommitJson(turnKey, result);
        const ending = await turn.finish(call, unstored);
        unstored = undefined;
        return outcomeOf(ending, result);
      } catch (error) {
        // A body that only passes the signal's reason on, as `fetch` does, has no error of its own.
        const isAbort = error === signal?.reason || (hasReturned && unstored === undefined);
        throw signal?.aborted && isAbort ? abortError(signal) : error;
      } finally {
        await turn.end(hasReturned, unstored);
      }
    };
    return invoke('runTurn', options, work, item ? environment() : '');
  }

  /** @type {Api['listSessions']} */
  async *listSessions(options) {
    const prefix = check.optional(check.string, 'prefix', options?.prefix) ?? '';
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
    const name = chain(sessionId, options?.epoch);
    const versions = await run('listVersions', options, (call) => this.#native.listVersions(call, name));
    return versions.map((kept) => (kept.turnKey ? { ...kept, turnKey: JSON.parse(kept.turnKey) } : kept));
  }

  /** @type {Api['readFile']} */
  async readFile(sessionId, path, options) {
    const name = chain(sessionId, options?.epoch);
    const version = check.optional(check.number, 'version', options?.version);
    return run('readFile', options, (call) => this.#native.readFile(call, name, version, check.path('path', path)));
  }

  /** @type {Api['verify']} */
  async verify(sessionId, options) {
    const name = chain(sessionId, options?.epoch);
    return { damagedVersions: await run('verify', options, (call) => this.#native.verify(call, name)) };
  }

  /** @type {Api['evictLocal']} */
  async evictLocal(options) {
    const olderThanMs = check.optional(check.number, 'olderThanMs', check.object('options', options).olderThanMs);
    const maxBytes = check.optional(check.number, 'maxBytes', options.maxBytes);
    return run('evictLocal', options, (call) => this.#native.evictLocal(call, olderThanMs, maxBytes));
  }

  /** @type {Api['fork']} */
  async fork(sessionId, newSessionId, options) {
    const [from, to] = [chain(sessionId, options?.epoch), chain(newSessionId).sessionId];
    const version = check.optional(check.number, 'version', options?.version);
    return run('fork', options, async (call) => commitResult(to, 0, await this.#native.fork(call, from, version, to)));
  }

  /** @type {Api['revert']} */
  async revert(sessionId, options, ...surplus) {
    checkSurplus('revert', surplus);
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

module.exports = { SessionStore };
