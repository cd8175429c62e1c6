'use strict';
// The store classes: each only opens its back end.

const os = require('node:os');
const path = require('node:path');
const { environment } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { SessionStore } = require('./session-store.js');

/** @typedef {import('../index.js').SessionStoreOptions} SessionStoreOptions */

/** @type {(name: string, value: unknown) => string | undefined} */
const optionalString = (name, value) => check.optional(check.string, name, value);

/**
 * Made absolute now, so that a later change of the working directory does not move the store.
 * @type {(name: string, given: unknown, usual: string) => string}
 */
function folder(name, given, usual) {
  return path.resolve(check.optional(check.path, name, given) ?? path.join(os.homedir(), '.copilot', usual));
}

/** @type {(sessionStateDir: unknown, options?: SessionStoreOptions) => import('../binding.js').StoreSettings} */
function settings(sessionStateDir, options) {
  const { requiredFiles, maxUnpackedBytes, maxEntries } = check.optional(check.object, 'options', options) ?? {};
  return {
    stateDir: folder('sessionStateDir', sessionStateDir, 'session-state'),
    requiredFiles: check.optional(check.strings, 'requiredFiles', requiredFiles),
    maxUnpackedBytes: check.optional(check.number, 'maxUnpackedBytes', maxUnpackedBytes),
    maxEntries: check.optional(check.number, 'maxEntries', maxEntries),
  };
}

class FilesystemSessionStore extends SessionStore {
  /**
   * @param {string} [storeDir]
   * @param {string} [sessionStateDir]
   * @param {SessionStoreOptions} [options]
   */
  constructor(storeDir, sessionStateDir, options) {
    super(
      native.openFilesystemStore(settings(sessionStateDir, options), folder('storeDir', storeDir, 'session-store')),
    );
  }
}

class SessionBlobStore extends SessionStore {
  /**
   * @param {string | { accountUrl: string, credentials: 'ambient', containerName?: string, sessionStateDir?: string } & SessionStoreOptions} account
   * @param {string} [containerName]
   * @param {string} [sessionStateDir]
   * @param {SessionStoreOptions} [options]
   */
  constructor(account, containerName, sessionStateDir, options) {
    if (typeof account === 'string') {
      const container = optionalString('containerName', containerName);
      super(native.openAzureStore(settings(sessionStateDir, options), account, container));
      return;
    }
    const config = check.object('The connection string or config', account);
    if (config.credentials !== 'ambient') throw check.invalid('credentials', "'ambient'", config.credentials);
    const url = check.string('accountUrl', config.accountUrl);
    const container = optionalString('containerName', config.containerName);
    super(native.openAzureStore(settings(config.sessionStateDir, config), url, container, environment()));
  }
}

/** @type {(given: any) => import('../binding.js').S3Config['credentials']} */
function s3Credentials(given) {
  if (given === 'ambient') return environment();
  if (typeof given !== 'object' || given === null)
    throw check.invalid('credentials', "access keys or 'ambient'", given);
  return {
    accessKeyId: check.string('credentials.accessKeyId', given.accessKeyId),
    secretAccessKey: check.string('credentials.secretAccessKey', given.secretAccessKey),
    sessionToken: optionalString('credentials.sessionToken', given.sessionToken),
  };
}

class S3SessionStore extends SessionStore {
  /** @param {ConstructorParameters<typeof import('../index.js').S3SessionStore>[0]} config */
  constructor(config) {
    const bucket = {
      bucket: check.string('bucket', check.object('config', config).bucket),
      credentials: s3Credentials(config.credentials),
      region: optionalString('region', config.region),
      endpoint: optionalString('endpoint', config.endpoint),
      prefix: optionalString('prefix', config.prefix),
    };
    super(native.openS3Store(settings(config.sessionStateDir, config), bucket));
  }
}

class PostgresSessionStore extends SessionStore {
  #native;

  /** @param {ConstructorParameters<typeof import('../index.js').PostgresSessionStore>[0]} config */
  constructor(config) {
    const connectionString = check.string('connectionString', check.object('config', config).connectionString);
    const schema = optionalString('schema', config.schema);
    const opened = native.openPostgresStore(settings(config.sessionStateDir, config), connectionString, schema);
    super(opened);
    this.#native = opened;
  }

  /** @returns {Promise<void>} */
  async close() {
    await this.#native.close();
  }
}

module.exports = { FilesystemSessionStore, PostgresSessionStore, S3SessionStore, SessionBlobStore };
