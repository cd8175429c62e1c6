// Starts the servers of install-servers.sh on 127.0.0.1, each with fresh data and credentials and with telemetry off.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { BlobServiceClient } from '@azure/storage-blob';
import { AwsClient } from 'aws4fetch';

/**
 * A store's class name and its constructor's arguments. As JSON, it can go to another process.
 * @typedef {[string, ...unknown[]]} Recipe
 */

/**
 * Ways to point a store elsewhere: at a proxy's `port`, a `space` (container, bucket or database) or another `secret`.
 * @typedef {{ port?: number, space?: string, secret?: string }} Detour
 */

/**
 * @typedef {object} Server
 * @property {number} port
 * @property {string} secret
 * @property {(sessionStateDir: string, options?: object, detour?: Detour) => Recipe} recipe
 * @property {() => Promise<void>} stop
 */

const HOST = '127.0.0.1';
const SPACE = 'sessions';
const NOBODY = 65534;

// A proxy in the environment must not see these requests.
process.env.NO_PROXY = process.env.no_proxy = `${HOST},localhost`;

/** @type {(name: string) => string} */
const installed = (name) => fileURLToPath(new URL(`../.servers/${name}`, import.meta.url));
const azuriteScript = installed('azurite/node_modules/azurite/dist/src/blob/main.js');
const minioProgram = installed('minio/bin/minio');
const postgresFolder = installed('postgres');
const pgbouncerProgram = [installed('pgbouncer'), '/usr/sbin/pgbouncer'].find((program) => fs.existsSync(program));

export const available = {
  azure: fs.existsSync(azuriteScript),
  s3: fs.existsSync(minioProgram),
  postgres: fs.existsSync(postgresFolder),
  pgbouncer: pgbouncerProgram !== undefined,
};

export async function freePort() {
  const server = net.createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = /** @type {net.AddressInfo} */ (server.address());
  await new Promise((resolve) => server.close(resolve));
  return port;
}

const newFolder = () => fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-server-'));

/**
 * Runs a server until `prepare` succeeds against it. Gives the way to stop it and delete its folder.
 * @param {string[]} command
 * @param {import('node:child_process').SpawnOptions & { cwd: string }} options
 * @param {() => unknown} prepare
 * @returns {Promise<() => Promise<void>>}
 */
async function serve([program, ...args], options, prepare) {
  const logPath = path.join(options.cwd, 'log');
  const log = fs.openSync(logPath, 'w');
  const env = { PATH: process.env.PATH, HOME: options.cwd, ...options.env };
  const child = spawn(program, args, { ...options, env, stdio: ['ignore', log, log] });
  fs.closeSync(log);
  const ended = once(child, 'exit');
  // PostgreSQL ends its children on SIGQUIT. The others have none.
  const end = () => void child.kill(program.endsWith('postgres') ? 'SIGQUIT' : 'SIGKILL');
  process.once('exit', end);
  const stop = async () => {
    process.off('exit', end);
    end();
    await ended;
    fs.rmSync(options.cwd, { recursive: true, force: true });
  };
  for (const deadline = Date.now() + 120_000; ; await sleep(100)) {
    try {
      await prepare();
      return stop;
    } catch (cause) {
      if (child.exitCode === null && Date.now() < deadline) continue;
      const output = fs.readFileSync(logPath, 'utf8');
      await stop();
      throw new Error(`${program} did not start:\n${output}`, { cause });
    }
  }
}

export async function startAzurite() {
  const [port, secret] = [await freePort(), randomBytes(32).toString('base64')];
  /** @type {(detour?: Detour) => string} */
  const connectionString = (detour) =>
    `DefaultEndpointsProtocol=http;AccountName=tests;AccountKey=${detour?.secret ?? secret};` +
    `BlobEndpoint=http://${HOST}:${detour?.port ?? port}/tests;`;
  const service = BlobServiceClient.fromConnectionString(connectionString(), { retryOptions: { maxTries: 1 } });
  const container = service.getContainerClient(SPACE);
  const flags = ['--disableTelemetry', '--inMemoryPersistence', '--skipApiVersionCheck', '--silent'];
  const stop = await serve(
    [process.execPath, azuriteScript, '--blobHost', HOST, '--blobPort', `${port}`, ...flags],
    { cwd: newFolder(), env: { AZURITE_ACCOUNTS: `tests:${secret}` } },
    () => container.createIfNotExists(),
  );
  /** @type {Server['recipe']} */
  const recipe = (state, options, to) => ['SessionBlobStore', connectionString(to), to?.space ?? SPACE, state, options];
  return { port, secret, recipe, stop, service, container };
}

export async function startMinio() {
  const [port, secret, cwd] = [await freePort(), randomBytes(20).toString('hex'), newFolder()];
  const client = new AwsClient({ accessKeyId: 'tests', secretAccessKey: secret, service: 's3', region: 'us-east-1' });
  /** @type {(key: string, init?: RequestInit) => Promise<Response>} */
  const request = async (key, init) => fetch(await client.sign(`http://${HOST}:${port}/${SPACE}/${key}`, init));
  const quiet = { MINIO_UPDATE: 'off', MINIO_BROWSER: 'off', MINIO_CALLHOME_ENABLE: 'off' };
  const stop = await serve(
    [minioProgram, 'server', 'data', '--address', `${HOST}:${port}`, '--quiet'],
    { cwd, env: { ...quiet, MINIO_DOMAIN: 's3.localhost', MINIO_ROOT_USER: 'tests', MINIO_ROOT_PASSWORD: secret } },
    async () => {
      const reply = await request('', { method: 'PUT' });
      if (!reply.ok) throw new Error(await reply.text());
    },
  );
  /** @type {Server['recipe']} */
  const recipe = (sessionStateDir, options, detour) => [
    'S3SessionStore',
    {
      bucket: detour?.space ?? SPACE,
      endpoint: `http://${HOST}:${detour?.port ?? port}`,
      credentials: { accessKeyId: 'tests', secretAccessKey: detour?.secret ?? secret },
      sessionStateDir,
      ...options,
    },
  ];
  return { port, secret, recipe, stop, request };
}

/**
 * PostgreSQL and PgBouncer refuse to run as root.
 * @type {(folder: string) => { uid?: number, gid?: number }}
 */
function ownerOf(folder) {
  if (process.getuid?.() !== 0) return {};
  fs.chownSync(folder, NOBODY, NOBODY);
  return { uid: NOBODY, gid: NOBODY };
}

/** Offers TLS, with a certificate for `localhost` that `rootCertificate` has signed. */
export async function startPostgres(prefix = postgresFolder) {
  const [port, secret, cwd] = [await freePort(), randomBytes(20).toString('hex'), newFolder()];
  const bin = path.join(fs.realpathSync(prefix), 'bin');
  const user = ownerOf(cwd);
  /** @type {(program: string, args: string[]) => string} */
  const run = (program, args) => execFileSync(program, args, { cwd, ...user, encoding: 'utf8', stdio: 'pipe' }).trim();

  const certify = 'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1';
  const leaf = '-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -CA root.crt -CAkey root.key';
  run('openssl', `${certify} -subj /CN=root -keyout root.key -out root.crt`.split(' '));
  run('openssl', `${certify} -subj /CN=localhost -keyout server.key -out server.crt ${leaf}`.split(' '));
  fs.writeFileSync(path.join(cwd, 'password'), secret);
  run(`${bin}/initdb`, '-D data -U tests --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync'.split(' '));

  /** @type {(detour?: Detour) => string} */
  const url = (to) => `postgres://tests:${to?.secret ?? secret}@${HOST}:${to?.port ?? port}/${to?.space ?? 'postgres'}`;
  /** @type {(statement: string, at?: string) => string} */
  const sql = (statement, at = url()) => run(`${bin}/psql`, ['-XqAt', '-v', 'ON_ERROR_STOP=1', '-c', statement, at]);
  /** It ends with its statement, or with the server. @param {string} statement */
  const inBackground = (statement) => void execFile(`${bin}/psql`, ['-Xc', statement, url()], () => {});
  const tls = ['--ssl=on', `--ssl_cert_file=${cwd}/server.crt`, `--ssl_key_file=${cwd}/server.key`];
  const stop = await serve(
    [`${bin}/postgres`, '-D', 'data', '-h', HOST, '-p', `${port}`, '-k', cwd, '-N', '300', ...tls],
    { cwd, ...user },
    () => sql('SELECT 1'),
  );
  /** @type {Server['recipe']} */
  const recipe = (sessionStateDir, options, detour) => [
    'PostgresSessionStore',
    { connectionString: `${url(detour)}?sslmode=disable`, sessionStateDir, ...options },
  ];
  const rootCertificate = path.join(cwd, 'root.crt');
  return { port, secret, recipe, stop, url, sql, inBackground, run, rootCertificate, socketFolder: cwd };
}

/**
 * In transaction mode, with two connections to `postgres` for all its clients.
 * @param {Awaited<ReturnType<typeof startPostgres>>} postgres
 */
export async function startPgBouncer(postgres) {
  const [port, cwd] = [await freePort(), newFolder()];
  const settings = [
    `[databases]\npostgres = host=${HOST} port=${postgres.port}`,
    `[pgbouncer]\nlisten_addr = ${HOST}\nlisten_port = ${port}\nunix_socket_dir =`,
    'auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n',
  ];
  fs.writeFileSync(path.join(cwd, 'settings'), settings.join('\n'));
  fs.writeFileSync(path.join(cwd, 'users'), `"tests" "${postgres.secret}"\n`);
  // The server's user may not be allowed into the folder that holds the link.
  const stop = await serve([fs.realpathSync(`${pgbouncerProgram}`), 'settings'], { cwd, ...ownerOf(cwd) }, () =>
    postgres.sql('SELECT 1', postgres.url({ port })),
  );
  return { port, stop };
}
