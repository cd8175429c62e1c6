'use strict';
// Which keys an object of options may have. A key that looks meant for this package, but would have no effect, is
// refused. Any other is passed over, since callers spread their own objects.

const check = require('./check.js');

/**
 * @typedef {object} Place
 * @property {string[]} [required]
 * @property {string[]} [optional]
 * @property {string[]} [refused] The everyday words that a caller would expect to have an effect here.
 * @property {boolean} [isMapped] It follows the call's only argument, so `map` puts an index here.
 */

const CALL = ['signal', 'onProgress'];
const SETUP = [...CALL, 'startPoint', 'copyIgnored', 'linkIgnored', 'submodules'];
const CONVERSATION = ['sessionId', 'provider', 'model', 'messages', 'filesTouched'];
const STORE = ['requiredFiles', 'maxUnpackedBytes', 'maxEntries', 'history', 'exclude'];
const REMOTE_STORE = [...STORE, 'sessionStateDir'];

/**
 * By the call's name in the log. A call that is not listed takes `signal` and `onProgress`. A test compares this with
 * `index.d.ts`.
 * @type {Record<string, Place>}
 */
const PLACES = {
  'AgentWorktree.create': { optional: CALL, isMapped: true },
  'AgentWorktree.merge': { optional: CALL, refused: ['strategy', 'message'], isMapped: true },
  'AgentWorktree.cleanup': { optional: [...CALL, 'keepDiscarded'], isMapped: true },
  'IsolatedWorktree.create': { optional: SETUP },
  'IsolatedWorktree.open': { optional: SETUP },
  'IsolatedWorktree.recover': { optional: SETUP },
  'IsolatedWorktree.diff': { optional: [...CALL, 'uncommitted'], refused: ['paths', 'to'] },
  'IsolatedWorktree.watch': { optional: ['signal'], refused: ['paths'] },
  'IsolatedWorktree.readFile': { optional: [...CALL, 'at'], refused: ['version'], isMapped: true },
  'IsolatedWorktree.sync': { optional: [...CALL, 'strategy'], refused: ['message'] },
  'IsolatedWorktree.integrate': { optional: CALL, refused: ['strategy', 'message'] },
  'IsolatedWorktree.land': { optional: [...CALL, 'strategy', 'message', 'verify'] },
  'IsolatedWorktree.remove': { optional: [...CALL, 'keepDiscarded'] },
  'IsolatedWorktree.evict': { optional: CALL, refused: ['message'] },
  listItems: { optional: CALL, isMapped: true },
  listWorktrees: { optional: CALL, isMapped: true },
  listDiscarded: { optional: CALL, isMapped: true },
  pruneDiscarded: { optional: [...CALL, 'olderThanMs', 'dryRun'] },
  diskUsage: { optional: CALL, isMapped: true },
  keepSpareWorktrees: { required: ['count'], optional: [...CALL, 'keepIgnored'] },

  createCheckpoint: { required: ['workspaceRoot', ...CONVERSATION], optional: ['name'] },
  'new CheckpointStore': { optional: ['shareMessages'], refused: ['sessionId'] },
  'CheckpointStore.create': {
    required: CONVERSATION,
    optional: [...CALL, 'name', 'captureFiles', 'maxFileBytes'],
    refused: ['paths'],
  },
  'CheckpointStore.load': { optional: CALL, isMapped: true },
  'CheckpointStore.list': { optional: CALL, refused: ['sessionId'] },
  'CheckpointStore.delete': { optional: CALL, isMapped: true },
  'CheckpointStore.restoreFiles': { optional: [...CALL, 'paths', 'dryRun', 'messages'], refused: ['to'] },
  'CheckpointStore.diff': { optional: [...CALL, 'to', 'paths'] },
  'CheckpointStore.prune': {
    optional: [...CALL, 'keepLast', 'olderThanMs', 'maxBytes', 'sessionId', 'keepNamed'],
    refused: ['name', 'count'],
  },

  writeTurnSentinel: { optional: ['freshChain'] },
  'writeSnapshotMarker.marker': { required: ['version'], optional: ['turnKey', 'contentHash', 'epoch'] },
  'commitSnapshot.input': { required: ['baseVersion', 'turnKey'], refused: ['worktree'] },
  commitSnapshot: { optional: CALL, refused: ['worktree'] },
  probeSnapshot: { optional: CALL, refused: ['version'] },
  hydrateSnapshot: { optional: CALL, refused: ['version', 'worktree'] },
  hydrate: { optional: CALL, refused: ['version', 'worktree'] },
  exists: { optional: CALL, refused: ['version'] },
  delete: { optional: CALL, refused: ['version'] },
  deleteAllEpochs: { optional: CALL, refused: ['epoch'], isMapped: true },
  runTurn: { required: ['turnKey'], optional: [...CALL, 'epoch', 'worktree'], refused: ['baseVersion'] },
  listSessions: { optional: [...CALL, 'prefix'], refused: ['epoch', 'sessionId'] },
  listVersions: { optional: [...CALL, 'epoch'] },
  readFile: { optional: [...CALL, 'version', 'epoch'] },
  verify: { optional: [...CALL, 'epoch'], refused: ['version'] },
  evictLocal: { optional: [...CALL, 'olderThanMs', 'maxBytes'], refused: ['prefix', 'sessionId'] },
  fork: { optional: [...CALL, 'version', 'epoch'] },
  revert: { required: ['version', 'baseVersion', 'turnKey'], optional: [...CALL, 'epoch'] },

  'new FilesystemSessionStore': { optional: STORE, refused: ['prefix'] },
  'new SessionBlobStore': { optional: [...STORE, 'serverSideEncryption'], refused: ['prefix', 'credentials'] },
  'new SessionBlobStore.config': {
    required: ['accountUrl', 'credentials'],
    optional: [...REMOTE_STORE, 'containerName', 'serverSideEncryption'],
    refused: ['prefix', 'endpoint', 'bucket'],
  },
  'new S3SessionStore.config': {
    required: ['bucket', 'credentials'],
    optional: [...REMOTE_STORE, 'region', 'endpoint', 'prefix', 'virtualHosted', 'serverSideEncryption'],
  },
  'new S3SessionStore.credentials': { required: ['accessKeyId', 'secretAccessKey'], optional: ['sessionToken'] },
  'new PostgresSessionStore.config': {
    required: ['connectionString'],
    optional: [...REMOTE_STORE, 'schema'],
    refused: ['prefix', 'credentials'],
  },
};

/** Options that a caller's own object may well hold too. The other options are refused wherever they do not belong. */
const EVERYDAY_WORDS = new Set([
  ...CONVERSATION,
  ...'name message paths to at count strategy worktree workspaceRoot prefix'.split(' '),
  ...'version baseVersion epoch turnKey contentHash'.split(' '),
  ...'bucket region endpoint schema credentials connectionString'.split(' '),
]);

/** These are so common that, beside a key of the caller's own, they count as the caller's even where they are refused. */
const COMMONEST_WORDS = new Set(['name', 'message', 'messages', 'sessionId', 'version']);

/**
 * What other libraries call an option.
 * @type {Record<string, string[] | undefined>}
 */
const OTHER_NAMES = {
  signal: ['abortSignal', 'abortController'],
  strategy: ['squash', 'rebase'],
  captureFiles: ['capture'],
  dryRun: ['dry'],
  keepLast: ['keep'],
  maxBytes: ['maxSize'],
  maxFileBytes: ['maxFileSize'],
  olderThanMs: ['olderThanDays', 'maxAge', 'maxAgeMs'],
  containerName: ['container'],
  endpoint: ['endpointUrl'],
  prefix: ['keyPrefix'],
  sessionStateDir: ['stateDir'],
  serverSideEncryption: [
    'encryption',
    'sse',
    'sseKmsKeyId',
    'sseCustomerKey',
    'encryptionScope',
    'customerProvidedKey',
  ],
};

/** What node-postgres and libpq take beside a connection string. Without them, a connection could be less safe. */
const CONNECTION_SETTINGS = /^(ssl.*|tls|user|password|database)$/i;

/** @type {(place: Place) => string[]} */
const optionsOf = ({ required = [], optional = [] }) => [...required, ...optional];

/** @type {(key: string) => string} */
const plain = (key) => key.toLowerCase().replaceAll(/[-_ ]/g, '');

/** Each option, by its name in lower case. */
const ALL_OPTIONS = new Map(Object.values(PLACES).flatMap((place) => optionsOf(place).map((it) => [plain(it), it])));

/**
 * Whether this many slips turn one word into the other. A slip adds, drops, changes or swaps letters.
 * @type {(slips: number, one: string, other: string) => boolean}
 */
function isWithin(slips, one, other) {
  if (one === other) return true;
  if (slips === 0 || Math.abs(one.length - other.length) > slips) return false;
  if (one[0] === other[0]) return isWithin(slips, one.slice(1), other.slice(1));
  /** @type {(fromOne: number, fromOther: number) => boolean} */
  const without = (fromOne, fromOther) => isWithin(slips - 1, one.slice(fromOne), other.slice(fromOther));
  const isSwap = one[0] === other[1] && one[1] === other[0];
  return without(1, 0) || without(0, 1) || without(1, 1) || (isSwap && without(2, 2));
}

/** @type {(key: string, option: string) => boolean} */
function resembles(key, option) {
  const [given, meant] = [plain(key), plain(option)];
  if (given === meant || OTHER_NAMES[option]?.some((name) => plain(name) === given)) return true;
  if (given === `${meant}es` || given === meant.replace(/y$/, 'ies')) return true;
  // Short words have many innocent neighbours.
  if (meant.length < 4 || (meant.length < 6 && given[0] !== meant[0])) return false;
  return isWithin(meant.length < 8 ? 1 : 2, given, meant);
}

/**
 * A task's `progress` or `inProgress`, and a chat's `history`, are told from an option by their values.
 * @type {(option: string, value: unknown) => boolean}
 */
function couldBe(option, value) {
  if (option === 'onProgress') return typeof value === 'function';
  return option !== 'history' || typeof value !== 'object';
}

/**
 * Why a key that is no option here is a mistake, if it is one.
 * @param {string} name
 * @param {Place} place
 * @param {Record<string, unknown>} given
 * @param {string} key
 * @returns {string | undefined}
 */
function mistake(name, place, given, key) {
  // Beside the option that it resembles, a key is innocent if that one had to be given, or if it is a common word.
  const isAccountedFor = (/** @type {string} */ option) =>
    given[option] !== undefined && (place.required?.includes(option) || key === 'path' || EVERYDAY_WORDS.has(key));
  const meant = optionsOf(place).find((it) => resembles(key, it) && !isAccountedFor(it) && couldBe(it, given[key]));
  if (meant) return `Did you mean ${meant}?`;
  if (name.startsWith('new Postgres') && CONNECTION_SETTINGS.test(key)) {
    return 'It belongs in connectionString, as in postgres://user:password@host/database?sslmode=verify-full';
  }
  const option = ALL_OPTIONS.get(plain(key));
  if (!option || optionsOf(place).includes(option) || !couldBe(option, given[key])) return undefined;
  if (EVERYDAY_WORDS.has(option) && !place.refused?.includes(option)) return undefined;
  return whereItBelongs(option);
}

/** @type {(option: string) => string} */
function whereItBelongs(option) {
  if (CALL.includes(option)) return 'It belongs in the options of a call that returns a promise';
  const owners = Object.keys(PLACES).filter((name) => optionsOf(PLACES[name]).includes(option));
  return `It is an option of ${owners.map(shown).join(', ')}`;
}

/** @type {(name: string) => string} */
const shown = (name) => name.replace(/^(.*)\.(input|marker|config|credentials)$/, 'the $2 of $1');

/**
 * Throws unless `options` is absent, or is an object without a mistaken key.
 * @param {string} name A key of `PLACES`, or the name of another call.
 * @param {any} options
 */
function checkOptions(name, options) {
  const place = PLACES[name] ?? { optional: CALL };
  if (options === undefined || options === null || (place.isMapped && Number.isInteger(options))) return;
  const label = `The options of ${shown(name)}`;
  check.object(label, options);
  const kind = Object.prototype.toString.call(options).slice(8, -1);
  if (kind === 'AbortSignal') throw check.refusal(`${label} must be an object. Did you mean { signal }?`);
  if (['Promise', 'Map', 'Set'].includes(kind)) throw check.refusal(`${label} must be an object, but got a ${kind}`);

  const known = optionsOf(place);
  const others = Object.keys(options).filter((key) => !known.includes(key));
  const isCallersOwn = () => others.some((key) => !ALL_OPTIONS.has(plain(key)));
  for (const key of others) {
    const reason = mistake(name, place, options, key);
    if (!reason || options[key] === undefined || (COMMONEST_WORDS.has(key) && isCallersOwn())) continue;
    throw check.refusal(`${key} is not an option of ${shown(name)}. ${reason}`);
  }
}

/**
 * Throws if a function, or an object that holds an option, follows a call's last parameter.
 * @type {(name: string, surplus: unknown[]) => void}
 */
function checkSurplus(name, surplus) {
  for (const argument of surplus) {
    if (typeof argument === 'function') throw check.refusal(`${name} takes no function after its last parameter`);
    const keys = typeof argument === 'object' && !Array.isArray(argument) ? Object.keys(argument ?? {}) : [];
    const option = keys.map((key) => ALL_OPTIONS.get(plain(key))).find(Boolean);
    if (option) throw check.refusal(`${name} got ${option} in one argument too many. ${whereItBelongs(option)}`);
  }
}

/**
 * Throws if `holder` has a key for what the call takes from elsewhere, unless the two agree.
 * @type {(key: string, holder: any, agrees: (value: any) => boolean, where: string) => void}
 */
function checkAgrees(key, holder, agrees, where) {
  const value = holder?.[key];
  if (value === undefined || value === null || agrees(value)) return;
  throw check.refusal(`${key} has no effect where it was given. It is ${where}`);
}

module.exports = { PLACES, checkAgrees, checkOptions, checkSurplus };
