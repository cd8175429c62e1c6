'use strict';
// The synchronous half of the snapshot protocol: the files in a session folder, and the conflict error.

const path = require('node:path');
const { stringify } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { checkOptions } = require('./options.js');

class SnapshotConflictError extends Error {
  /**
   * @param {string} sessionId
   * @param {number} baseVersion
   * @param {number} storedVersion
   * @param {string} [storedTurnKey]
   */
  constructor(sessionId, baseVersion, storedVersion, storedTurnKey) {
    const found = storedTurnKey ? `${storedVersion} (turnKey ${storedTurnKey})` : storedVersion;
    super(`Snapshot CAS conflict for ${sessionId}: expected stored version ${baseVersion}, found ${found}`);
    this.name = 'SnapshotConflictError';
    /** @type {'ERR_SNAPSHOT_CONFLICT'} */
    this.code = 'ERR_SNAPSHOT_CONFLICT';
    this.storedVersion = storedVersion;
    this.storedTurnKey = storedTurnKey;
  }
}

/** @type {(json: string | null) => any} */
const parse = (json) => (json === null ? null : JSON.parse(json));

/** @type {(sessionDir: unknown) => string} */
const folder = (sessionDir) => check.path('sessionDir', sessionDir);

/** @type {(epoch: number | undefined) => boolean} */
function isLegacyEpoch(epoch) {
  return !epoch || epoch <= 0;
}

/** @type {(store: any) => store is import('../index.js').VersionedSnapshotStore} */
function supportsVersionedSnapshots(store) {
  return ['probeSnapshot', 'commitSnapshot', 'hydrateSnapshot'].every((name) => typeof store?.[name] === 'function');
}

/** @type {(sessionDir: string) => string} */
function turnCommitFilePath(sessionDir) {
  return path.join(folder(sessionDir), native.TURN_COMMIT_FILE);
}

/** @type {(sessionDir: string) => import('../index.js').SnapshotMarker | null} */
function readSnapshotMarker(sessionDir) {
  return parse(native.readMarker(folder(sessionDir)));
}

/** @type {(sessionDir: string, marker: Omit<import('../index.js').SnapshotMarker, 'updatedAt'>) => void} */
function writeSnapshotMarker(sessionDir, marker) {
  checkOptions('writeSnapshotMarker.marker', marker);
  check.number('marker.version', check.object('marker', marker).version);
  native.writeMarker(folder(sessionDir), stringify('marker', { ...marker, updatedAt: undefined }));
}

/** @type {(sessionDir: string) => import('../index.js').TurnSentinel | null} */
function readTurnSentinel(sessionDir) {
  return parse(native.readSentinel(folder(sessionDir)));
}

/** @type {(sessionDir: string, turnKey?: string, options?: { freshChain?: boolean }) => void} */
function writeTurnSentinel(sessionDir, turnKey, options) {
  checkOptions('writeTurnSentinel', options);
  const { freshChain } = check.optional(check.object, 'options', options) ?? {};
  const key = stringify('turnKey', check.optional(check.string, 'turnKey', turnKey));
  native.writeSentinel(folder(sessionDir), key, check.optional(check.boolean, 'freshChain', freshChain) ?? false);
}

/** @type {(sessionDir: string) => void} */
function clearTurnSentinel(sessionDir) {
  native.clearSentinel(folder(sessionDir));
}

/** @type {(turnKey: string, result: unknown, writeback?: unknown) => string} */
function turnCommitJson(turnKey, result, writeback) {
  return stringify('result', { turnKey: check.string('turnKey', turnKey), result, writeback });
}

/** @type {(sessionDir: string, turnKey: string, result: unknown, writeback?: unknown) => void} */
function writeTurnCommitFile(sessionDir, turnKey, result, writeback) {
  native.writeTurnCommit(folder(sessionDir), turnCommitJson(turnKey, result, writeback));
}

/** @type {(sessionDir: string) => { turnKey: string, result: unknown, writeback?: unknown } | null} */
function readTurnCommitFile(sessionDir) {
  return parse(native.readTurnCommit(folder(sessionDir)));
}

/** @type {(filePath: string) => string} */
function sha256File(filePath) {
  return native.sha256File(check.path('filePath', filePath));
}

module.exports = {
  PS_MARKER_FILE: native.MARKER_FILE,
  PS_SENTINEL_FILE: native.SENTINEL_FILE,
  PS_TURN_COMMIT_FILE: native.TURN_COMMIT_FILE,
  SnapshotConflictError,
  clearTurnSentinel,
  isLegacyEpoch,
  readSnapshotMarker,
  readTurnCommitFile,
  readTurnSentinel,
  sha256File,
  supportsVersionedSnapshots,
  turnCommitFilePath,
  turnCommitJson,
  writeSnapshotMarker,
  writeTurnCommitFile,
  writeTurnSentinel,
};
