'use strict';
// Checkpoints. Only the turning of callers' values into JSON, and back, happens here.

const { randomUUID } = require('node:crypto');
const path = require('node:path');
const { invoke, invokeSync, stringify } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { checkAgrees, checkOptions, checkSurplus } = require('./options.js');

/** @typedef {import('../index.js').Checkpoint} Checkpoint */
/** @typedef {Pick<Checkpoint, 'sessionId' | 'provider' | 'model' | 'messages' | 'filesTouched' | 'name'>} Fields */

/** From this length on, Rust escapes a string faster than `JSON.stringify`, the call included. */
const LONG_STRING = 128;

/** @param {unknown} workspaceRoot */
const workspaceOf = (workspaceRoot) => path.resolve(check.path('workspaceRoot', workspaceRoot));

/**
 * `JSON.stringify(value, null, 2)`, cut where the long strings belong. The replacer sees each value after `toJSON`,
 * so every rule of `JSON.stringify` still applies.
 * @param {object} value
 */
function stringifyAroundLongStrings(value) {
  const marker = randomUUID();
  /** @type {string[]} */
  const longStrings = [];
  /** @type {(key: string, item: unknown) => unknown} */
  const setAside = (_, item) => {
    if (typeof item !== 'string' || item.length < LONG_STRING || !item.isWellFormed()) return item;
    longStrings.push(item);
    return marker;
  };
  return { pieces: stringify('messages', value, setAside, 2).split(`"${marker}"`), longStrings };
}

/**
 * Checks the fields of a new checkpoint. Gives what Rust saves, and the way from its answer to the checkpoint.
 * @param {Fields} fields
 * @param {boolean} shareMessages
 */
function prepare(fields, shareMessages) {
  const name = check.optional(check.string, 'name', fields.name);
  const conversation = {
    sessionId: check.string('sessionId', fields.sessionId),
    provider: check.string('provider', fields.provider),
    model: check.string('model', fields.model),
    messages: check.array('messages', fields.messages),
    filesTouched: check.strings('filesTouched', fields.filesTouched),
  };
  return {
    draft: { name: JSON.stringify(name), conversation: stringifyAroundLongStrings(conversation), shareMessages },
    /** @param {import('../binding.js').CheckpointHeader} header */
    complete: ({ id, createdAt, ...rest }) => ({
      id,
      ...(name !== undefined && { name }),
      createdAt,
      ...conversation,
      ...rest,
    }),
  };
}

/**
 * @param {string | null | undefined} text
 * @returns {Checkpoint | null}
 */
function parse(text) {
  try {
    const value = JSON.parse(text ?? 'null');
    return typeof value?.id === 'string' ? value : null;
  } catch {
    return null;
  }
}

/**
 * A value from a stored file, which may be of any type, as text to show.
 * @param {unknown} value
 */
const shown = (value) => (!value || typeof value === 'object' ? '' : String(value));

/** @type {typeof import('../index.js').createCheckpoint} */
function createCheckpoint(options, ...surplus) {
  checkOptions('createCheckpoint', options);
  checkSurplus('createCheckpoint', surplus);
  const workspace = workspaceOf(check.object('options', options).workspaceRoot);
  const { draft, complete } = prepare(options, false);
  return complete(invokeSync('createCheckpoint', (call) => native.createCheckpointSync(call, workspace, draft)));
}

/** @type {typeof import('../index.js').loadCheckpoint} */
function loadCheckpoint(workspaceRoot, id) {
  const [workspace, checked] = [workspaceOf(workspaceRoot), check.string('id', id)];
  return parse(invokeSync('loadCheckpoint', (call) => native.readCheckpointSync(call, workspace, checked), ''));
}

/** @type {typeof import('../index.js').listCheckpoints} */
function listCheckpoints(workspaceRoot) {
  const workspace = workspaceOf(workspaceRoot);
  return JSON.parse(invokeSync('listCheckpoints', (call) => native.listCheckpointsSync(call, workspace), ''));
}

/** @type {typeof import('../index.js').deleteCheckpoint} */
function deleteCheckpoint(workspaceRoot, id) {
  const [workspace, checked] = [workspaceOf(workspaceRoot), check.string('id', id)];
  return invokeSync('deleteCheckpoint', (call) => native.deleteCheckpointSync(call, workspace, checked), '');
}

/** @type {typeof import('../index.js').formatCheckpointList} */
function formatCheckpointList(metas) {
  const rows = Array.from(check.array('metas', metas), (meta, index) => ({
    id: check.string(`metas[${index}].id`, check.object(`metas[${index}]`, meta).id),
    name: shown(meta.name),
    createdAt: check.string(`metas[${index}].createdAt`, meta.createdAt),
    messageCount: check.number(`metas[${index}].messageCount`, meta.messageCount),
    filesTouchedCount: check.number(`metas[${index}].filesTouchedCount`, meta.filesTouchedCount),
    gitHead: shown(meta.gitHead),
  }));
  return native.formatCheckpointList(rows);
}

/** @type {typeof import('../index.js').buildRewindGitHint} */
function buildRewindGitHint(checkpoint) {
  const { gitHead, filesTouched } = check.object('checkpoint', checkpoint);
  const paths = check.optional(check.strings, 'checkpoint.filesTouched', filesTouched) ?? [];
  return native.buildRewindGitHint(shown(gitHead), paths);
}

/** @typedef {import('../index.js').CheckpointStore} Declared */

class CheckpointStore {
  #workspace;
  #shareMessages;

  /**
   * @param {string} workspaceRoot
   * @param {import('../index.js').CheckpointStoreOptions} [options]
   */
  constructor(workspaceRoot, options) {
    checkOptions('new CheckpointStore', options);
    this.#workspace = workspaceOf(workspaceRoot);
    this.#shareMessages = check.optional(check.boolean, 'shareMessages', options?.shareMessages) ?? false;
  }

  /** @type {Declared['create']} */
  async create(options, ...surplus) {
    checkSurplus('CheckpointStore.create', surplus);
    checkAgrees(
      'workspaceRoot',
      options,
      (root) => workspaceOf(root) === this.#workspace,
      "the constructor's argument",
    );
    const captureFiles = check.optional(check.boolean, 'captureFiles', check.object('options', options).captureFiles);
    const maxFileBytes = check.optional(check.number, 'maxFileBytes', options.maxFileBytes);
    const { draft, complete } = prepare(options, this.#shareMessages);
    const saving = invoke('CheckpointStore.create', options, (call) =>
      captureFiles
        ? native.createCheckpointWithFiles(call, this.#workspace, draft, maxFileBytes)
        : native.createCheckpoint(call, this.#workspace, draft),
    );
    return complete(await saving);
  }

  /** @type {Declared['load']} */
  async load(id, options) {
    return parse(
      await invoke(
        'CheckpointStore.load',
        options,
        (call) => native.readCheckpoint(call, this.#workspace, check.string('id', id)),
        '',
      ),
    );
  }

  /** @type {Declared['list']} */
  async list(options) {
    return JSON.parse(
      await invoke('CheckpointStore.list', options, (call) => native.listCheckpoints(call, this.#workspace), ''),
    );
  }

  /** @type {Declared['delete']} */
  async delete(id, options) {
    return await invoke(
      'CheckpointStore.delete',
      options,
      (call) => native.deleteCheckpoint(call, this.#workspace, check.string('id', id)),
      '',
    );
  }

  /** @type {Declared['restoreFiles']} */
  async restoreFiles(id, options) {
    check.string('id', id);
    const messages = check.optional(check.array, 'messages', options?.messages);
    const request = {
      paths: check.optional(check.strings, 'paths', options?.paths),
      dryRun: check.optional(check.boolean, 'dryRun', options?.dryRun) ?? false,
      messages: messages && stringifyAroundLongStrings({ messages: [...messages] }),
      shareMessages: this.#shareMessages,
    };
    return await invoke('CheckpointStore.restoreFiles', options, (call) =>
      native.restoreCheckpointFiles(call, this.#workspace, id, request),
    );
  }

  /** @type {Declared['diff']} */
  async diff(from, options) {
    check.string('from', from);
    const to = check.optional(check.string, 'to', options?.to);
    const paths = check.optional(check.strings, 'paths', options?.paths);
    return await invoke('CheckpointStore.diff', options, (call) =>
      native.diffCheckpointFiles(call, this.#workspace, from, to, paths),
    );
  }

  /** @type {Declared['prune']} */
  async prune(options, ...surplus) {
    checkSurplus('CheckpointStore.prune', surplus);
    const limits = {
      keepLast: check.optional(check.number, 'keepLast', check.object('options', options).keepLast),
      olderThanMs: check.optional(check.number, 'olderThanMs', options.olderThanMs),
      maxBytes: check.optional(check.number, 'maxBytes', options.maxBytes),
      sessionId: check.optional(check.string, 'sessionId', options.sessionId),
      keepNamed: check.optional(check.boolean, 'keepNamed', options.keepNamed) ?? false,
    };
    return await invoke(
      'CheckpointStore.prune',
      options,
      (call) => native.pruneCheckpoints(call, this.#workspace, limits),
      '',
    );
  }
}

module.exports = {
  CheckpointStore,
  buildRewindGitHint,
  createCheckpoint,
  deleteCheckpoint,
  formatCheckpointList,
  listCheckpoints,
  loadCheckpoint,
};
