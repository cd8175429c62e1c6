'use strict';
// The store classes: each only opens its back end.

const os = require('node:os');
const path = require('node:path');
const { isUint8Array } = require('node:util/types');
const { environment } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { checkOptions, checkSurplus } = require('./options.js');
const { SessionStore } = require('./session-store.js');

/** @typedef {import('../binding.js').ProviderReply} ProviderReply */
/** @typedef {import('../index.js').SessionStoreOptions} SessionStoreOptions */
/** @typedef {import('../index.js').SessionBlobStoreOptions} SessionBlobStoreOptions */

const AZURE_SCOPE = 'https://storage.azure.com/.default';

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
  const { requiredFiles, maxUnpackedBytes, maxEntries, history, exclude } = options ?? {};
  return {
    stateDir: folder('sessionStateDir', sessionStateDir, 'session-state'),
    requiredFiles: check.optional(check.strings, 'requiredFiles', requiredFiles),
    maxUnpackedBytes: check.optional(check.number, 'maxUnpackedBytes', maxUnpackedBytes),
    maxEntries: check.optional(check.number, 'maxEntries', maxEntries),
    history: history === false ? false : check.optional(check.number, 'history', history),
    exclude: check.optional(check.strings, 'exclude', exclude),
  };
}

/** @type {() => import('../binding.js').NetworkSettings} */
function network() {
  // Loaded here, since it takes milliseconds that a filesystem store has no use for.
  const tls = /** @type {typeof import('node:tls') & { getCACertificates?(): string[] }} */ (require('node:tls'));
  const roots = new Set([...tls.rootCertificates, ...(tls.getCACertificates?.() ?? [])]);
  return { environment: environment(), nodeRoots: [...roots].join('\n') };
}

/**
 * Turns whatever a caller's provider throws into a reply.
 * @type {(ask: () => Promise<ProviderReply>) => () => Promise<ProviderReply>}
 */
const asker = (ask) => () =>
  ask().catch((error) => ({ failure: typeof error?.message === 'string' ? error.message : 'it threw no Error' }));

const AZURE_ENCRYPTION = [['scope'], ['customerKey']];
const S3_ENCRYPTION = [['algorithm', 'kmsKeyId', 'bucketKeyEnabled'], ['customerKey']];

/**
 * A key that is misspelt, or whose variable is not set, must not leave sessions with less protection than was meant.
 * @param {any} given
 * @param {string[][]} forms The keys of each form that the store takes. The first of each is required.
 * @returns {import('../binding.js').EncryptionSettings | undefined}
 */
function encryption(given, forms) {
  if (given === undefined || given === null) return undefined;
  const keys = Object.keys(check.object('serverSideEncryption', given));
  const form = forms.find((it) => given[it[0]] !== undefined && given[it[0]] !== null);
  if (!form || keys.some((key) => !form.includes(key) && given[key] !== undefined)) {
    const shown = forms.map((it) => `{ ${it.join(', ')} }`).join(' or ');
    throw check.refusal(`serverSideEncryption must have the form ${shown}`);
  }
  const { algorithm, kmsKeyId, bucketKeyEnabled, scope, customerKey } = given;
  return {
    algorithm: optionalString('serverSideEncryption.algorithm', algorithm),
    kmsKeyId: optionalString('serverSideEncryption.kmsKeyId', kmsKeyId),
    bucketKeyEnabled: check.optional(check.boolean, 'serverSideEncryption.bucketKeyEnabled', bucketKeyEnabled),
    scope: optionalString('serverSideEncryption.scope', scope),
    customerKey: isUint8Array(customerKey)
      ? Buffer.from(customerKey).toString('base64')
      : optionalString('serverSideEncryption.customerKey', customerKey),
  };
}

class FilesystemSessionStore extends SessionStore {
  /**
   * @param {string} [storeDir]
   * @param {string} [sessionStateDir]
   * @param {SessionStoreOptions} [options]
   */
  constructor(storeDir, sessionStateDir, options) {
    checkOptions('new FilesystemSessionStore', options);
    super(
      native.openFilesystemStore(settings(sessionStateDir, options), folder('storeDir', storeDir, 'session-store')),
    );
  }
}

/** @type {(given: any) => (() => Promise<ProviderReply>) | undefined} */
function azureCredentials(given) {
  if (given === 'ambient') return undefined;
  if (typeof given?.getToken !== 'function')
    throw check.invalid('credentials', "a TokenCredential or 'ambient'", given);
  return asker(async () => {
    const { token, expiresOnTimestamp } = check.object('Its token', await given.getToken([AZURE_SCOPE]));
    const expires = check.optional(check.number, 'expiresOnTimestamp', expiresOnTimestamp);
    return { credential: check.string('token', token), expires };
  });
}

class SessionBlobStore extends SessionStore {
  /**
   * @param {string | { accountUrl: string, credentials: unknown, containerName?: string, sessionStateDir?: string } & SessionBlobStoreOptions} account
   * @param {string} [containerName]
   * @param {string} [sessionStateDir]
   * @param {SessionBlobStoreOptions} [options]
   */
  constructor(account, containerName, sessionStateDir, options) {
    if (typeof account === 'string') {
      checkOptions('new SessionBlobStore', options);
      const container = optionalString('containerName', containerName);
      const encrypted = encryption(options?.serverSideEncryption, AZURE_ENCRYPTION);
      super(native.openAzureStore(settings(sessionStateDir, options), network(), account, container, encrypted));
      return;
    }
    const config = check.object('The connection string or config', account);
    checkOptions('new SessionBlobStore.config', config);
    if ((containerName ?? sessionStateDir ?? options ?? null) !== null) {
      throw check.refusal('With a config, containerName, sessionStateDir and the options belong in that config');
    }
    const credentials = azureCredentials(config.credentials);
    const url = check.string('accountUrl', config.accountUrl);
    const container = optionalString('containerName', config.containerName);
    const encrypted = encryption(config.serverSideEncryption, AZURE_ENCRYPTION);
    const store = settings(config.sessionStateDir, config);
    super(native.openAzureStoreAt(store, network(), url, container, encrypted, credentials));
  }
}

/** @type {(given: any) => import('../binding.js').S3Keys} */
const s3Keys = (given) => ({
  accessKeyId: check.string('credentials.accessKeyId', given.accessKeyId),
  secretAccessKey: check.string('credentials.secretAccessKey', given.secretAccessKey),
  sessionToken: optionalString('credentials.sessionToken', given.sessionToken),
});

/** @type {(given: any) => import('../binding.js').S3Config['credentials']} */
function s3Credentials(given) {
  if (given === 'ambient') return given;
  if (typeof given === 'object' && given !== null) {
    checkOptions('new S3SessionStore.credentials', given);
    return s3Keys(given);
  }
  if (typeof given !== 'function') throw check.invalid('credentials', "access keys, a provider or 'ambient'", given);
  return asker(async () => {
    const keys = check.object('Its result', await given());
    return { credential: s3Keys(keys), expires: keys.expiration ? new Date(keys.expiration).getTime() : undefined };
  });
}

class S3SessionStore extends SessionStore {
  /**
   * @param {ConstructorParameters<typeof import('../index.js').S3SessionStore>[0]} config
   * @param {unknown[]} surplus
   */
  constructor(config, ...surplus) {
    checkOptions('new S3SessionStore.config', config);
    checkSurplus('new S3SessionStore', surplus);
    const bucket = {
      bucket: check.string('bucket', check.object('config', config).bucket),
      credentials: s3Credentials(config.credentials),
      region: optionalString('region', config.region),
      endpoint: optionalString('endpoint', config.endpoint),
      prefix: optionalString('prefix', config.prefix),
      virtualHosted: check.optional(check.boolean, 'virtualHosted', config.virtualHosted),
      encryption: encryption(config.serverSideEncryption, S3_ENCRYPTION),
    };
    super(native.openS3Store(settings(config.sessionStateDir, config), network(), bucket));
  }
}

class PostgresSessionStore extends SessionStore {
  #native;

  /**
   * @param {ConstructorParameters<typeof import('../index.js').PostgresSessionStore>[0]} config
   * @param {unknown[]} surplus
   */
  constructor(config, ...surplus) {
    checkOptions('new PostgresSessionStore.config', config);
    checkSurplus('new PostgresSessionStore', surplus);
    const connectionString = check.string('connectionString', check.object('config', config).connectionString);
    const schema = optionalString('schema', config.schema);
    const opened = native.openPostgresStore(
      settings(config.sessionStateDir, config),
      network(),
      connectionString,
      schema,
    );
    super(opened);
    this.#native = opened;
  }

  /** @returns {Promise<void>} */
  async close() {
    this.#native.close();
  }
}

module.exports = { FilesystemSessionStore, PostgresSessionStore, S3SessionStore, SessionBlobStore };
