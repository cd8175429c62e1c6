'use strict';
// The methods that every store class has.

const { settled, stringify } = require('./calls.js');
const check = require('./check.js');
const { SnapshotConflictError, turnCommitJson } = require('./snapshot.js');

/** @typedef {import('../binding.js').Snapshot} Snapshot */
/** @typedef {Exclude<import('../binding.js').TurnState, { status: 'running' }>} Ending */

/**
 * The last turn that was asked for in each session folder. Rust's lock keeps turns apart; this keeps them in order.
 * @type {Map<string, Promise<unknown>>}
 */
const lastTurns = new Map();

/** @type {<T>(sessionDir: string, run: () => Promise<T>) => Promise<T>} */
async function inOrder(sessionDir, run) {
  const turn = (lastTurns.get(sessionDir) ?? Promise.resolve()).then(run, run);
  lastTurns.set(sessionDir, turn);
  try {
    return await turn;
  } finally {
    if (lastTurns.get(sessionDir) === turn) lastTurns.delete(sessionDir);
  }
}

/** @type {(sessionId: unknown, epoch?: unknown) => import('../binding.js').ChainName} */
function chain(sessionId, epoch) {
  const id = check.string('sessionId', sessionId);
  // Half a surrogate pair would reach Rust as U+FFFD, and two ids would name one session.
  if (!id.isWellFormed()) throw check.invalid('sessionId', 'well-formed text', id);
  return { sessionId: id, epoch: check.optional(check.number, 'epoch', epoch) };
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

/** @type {(ending: Ending, ownResult?: unknown) => import('../index.js').TurnOutcome<any>} */
function outcomeOf(ending, ownResult) {
  if (ending.status === 'superseded') {
    const winner = { storedVersion: ending.stored.version, storedTurnKey: turnKeyOf(ending.stored) };
    return { status: ending.status, ...withoutUndefined(winner), result: ownResult };
  }
  const result = ending.status === 'replayed' && ending.turnCommit ? JSON.parse(ending.turnCommit).result : ownResult;
  return { status: ending.status, version: ending.version, result };
}

class SessionStore {
  /** Private, and so is everything behind it: printing a store shows no credential. */
  #native;

  /** @param {import('../binding.js').NativeSessions} native */
  constructor(native) {
    this.#native = native;
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<import('../index.js').SnapshotProbe>} */
  async probeSnapshot(sessionId, epoch) {
    const stored = await settled(this.#native.probe(chain(sessionId, epoch)));
    if (!stored) return { exists: false, version: 0 };
    return stored.version === 0 ? { exists: true, version: 0, legacy: true } : { exists: true, ...describe(stored) };
  }

  /**
   * @param {string} sessionId
   * @param {import('../index.js').SnapshotCommitInput} input
   * @param {number} [epoch]
   * @returns {Promise<import('../index.js').SnapshotCommitResult>}
   */
  async commitSnapshot(sessionId, input, epoch) {
    const baseVersion = check.number('baseVersion', check.object('input', input).baseVersion);
    const turnKey = JSON.stringify(check.string('turnKey', input.turnKey));
    const { status, stored } = await settled(this.#native.commit(chain(sessionId, epoch), baseVersion, turnKey));
    const { version, contentHash = '', sizeBytes, rawSizeBytes } = stored;
    if (status === 'conflict') throw new SnapshotConflictError(sessionId, baseVersion, version, turnKeyOf(stored));
    if (status === 'already') return { version, contentHash, alreadyCommitted: true };
    return { version, contentHash, sizeBytes, rawSizeBytes, alreadyCommitted: false };
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<import('../index.js').SnapshotHydrateResult>} */
  async hydrateSnapshot(sessionId, epoch) {
    return describe(await settled(this.#native.hydrate(chain(sessionId, epoch))));
  }

  /** @type {(sessionId: string, meta?: Record<string, unknown>, epoch?: number) => Promise<void>} */
  async dehydrate(sessionId, meta, epoch) {
    const json = stringify('meta', { ...check.optional(check.object, 'meta', meta) });
    await settled(this.#native.dehydrate(chain(sessionId, epoch), json));
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<void>} */
  async hydrate(sessionId, epoch) {
    await settled(this.#native.hydrateFirstEpoch(chain(sessionId, epoch)));
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<void>} */
  async checkpoint(sessionId, epoch) {
    await settled(this.#native.checkpoint(chain(sessionId, epoch)));
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<number | undefined>} */
  async getSnapshotSizeBytes(sessionId, epoch) {
    return (await settled(this.#native.probe(chain(sessionId, epoch))))?.archiveBytes;
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<boolean>} */
  async exists(sessionId, epoch) {
    return (await settled(this.#native.probe(chain(sessionId, epoch)))) !== null;
  }

  /** @type {(sessionId: string, epoch?: number) => Promise<void>} */
  async delete(sessionId, epoch) {
    await settled(this.#native.delete(chain(sessionId, epoch)));
  }

  /** @type {(sessionId: string) => Promise<void>} */
  async deleteAllEpochs(sessionId) {
    await settled(this.#native.deleteAllEpochs(chain(sessionId).sessionId));
  }

  /**
   * @template T
   * @param {string} sessionId
   * @param {{ turnKey: string, epoch?: number }} options
   * @param {(context: { sessionDir: string, start: 'fresh' | 'warm' | 'hydrated', baseVersion: number }) => T | Promise<T>} body
   * @returns {Promise<import('../index.js').TurnOutcome<T>>}
   */
  async runTurn(sessionId, options, body) {
    const turnKey = check.string('turnKey', check.object('turn', options).turnKey);
    if (typeof body !== 'function') throw check.invalid('body', 'a function', body);
    const turn = this.#native.turn(chain(sessionId, options.epoch), JSON.stringify(turnKey));
    const { sessionDir } = turn;
    return inOrder(sessionDir, async () => {
      await settled(turn.lock());
      try {
        const begun = await settled(turn.begin());
        if (begun.status !== 'running') return outcomeOf(begun);
        const { start, baseVersion } = begun;
        const result = await body({ sessionDir, start, baseVersion });
        return outcomeOf(await settled(turn.finish(baseVersion, turnCommitJson(turnKey, result))), result);
      } finally {
        await turn.unlock();
      }
    });
  }
}

module.exports = { SessionStore };
