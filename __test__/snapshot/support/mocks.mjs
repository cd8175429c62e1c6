// Servers that play a part, all on 127.0.0.1, and all ended with their test.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { scratch } from '../../support/index.mjs';
import { fleet } from './workers.mjs';

async function listen(server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())));
  return server.address().port;
}

/** Hands each connection to `onSocket`, and gives its port. */
export const startTcp = (onSocket = () => {}) => listen(net.createServer(onSocket));

/** `answer(request)` gives `[status, body, headers]`. Every request is kept in `requests`, with its `body`. */
export async function startMock(answer, tls) {
  const requests = [];
  const handle = async (request, response) => {
    requests.push(Object.assign(request, { body: await buffer(request).catch(() => '') }));
    const [status, body = '', headers] = await answer(request);
    response.writeHead(status, { ...headers, 'content-length': Buffer.byteLength(body) }).end(body);
  };
  const port = await listen(tls ? https.createServer(tls, handle) : http.createServer(handle));
  return { requests, url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}` };
}

/** As `startMock`, with a certificate from the private `authority`, or one that is its own. */
export async function startSecureMock(answer, { isSelfSigned } = {}) {
  const dir = scratch();
  const certify = (options) => {
    const command = `req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 ${options}`;
    execFileSync('openssl', command.split(' '), { cwd: dir.dir, stdio: 'pipe' });
  };
  certify('-subj /CN=root -keyout root.key -out root.crt');
  const issuer = isSelfSigned ? '' : ' -addext basicConstraints=CA:FALSE -CA root.crt -CAkey root.key';
  certify(`-subj /CN=server -keyout server.key -out server.crt -addext subjectAltName=IP:127.0.0.1${issuer}`);
  const mock = await startMock(answer, { key: dir.read('server.key'), cert: dir.read('server.crt') });
  return { ...mock, authority: dir.path(isSelfSigned ? 'server.crt' : 'root.crt') };
}

export const complaint = (status, code, headers) => [status, `<Error><Code>${code}</Code></Error>`, headers];

/** An account or a bucket that holds nothing. */
export const nothingStored = ({ headers }) => complaint(404, headers['x-ms-version'] ? 'BlobNotFound' : 'NoSuchKey');

/** `size` is undefined for a folder. */
function s3Page(name, size, token) {
  const folder = `<CommonPrefixes><Prefix>${name}</Prefix></CommonPrefixes>`;
  const row = size === undefined ? folder : `<Contents><Key>${name}</Key><Size>${size}</Size></Contents>`;
  return `<ListBucketResult>${name ? row : ''}<NextContinuationToken>${token}</NextContinuationToken></ListBucketResult>`;
}

function azurePage(name, size, token) {
  const blob = `<Blob><Name>${name}</Name><Properties><Content-Length>${size}</Content-Length></Properties></Blob>`;
  const row = size === undefined ? `<BlobPrefix><Name>${name}</Name></BlobPrefix>` : blob;
  return `<EnumerationResults><Blobs>${name ? row : ''}</Blobs><NextMarker>${token}</NextMarker></EnumerationResults>`;
}

/** One bucket or container in memory, as an `answer`. It lists one object to a page, and ends a list with an empty token. */
export function bucket({ ignores = [] } = {}) {
  const objects = new Map();
  const answer = ({ method, url, headers, body }) => {
    const { pathname, searchParams: query } = new URL(url, 'http://127.0.0.1');
    const isAzure = 'x-ms-version' in headers;
    const key = pathname
      .split('/')
      .slice(isAzure ? 3 : 2)
      .join('/');
    if (query.has('prefix') && !key) {
      const [prefix, after] = [query.get('prefix'), query.get(isAzure ? 'marker' : 'continuation-token') ?? ''];
      const folded = [...objects.keys()].map((name) =>
        name.slice(0, name.indexOf('/', prefix.length) + 1 || undefined),
      );
      const [first, second] = [...new Set(folded)].filter((name) => name.startsWith(prefix) && name > after).toSorted();
      return [200, (isAzure ? azurePage : s3Page)(first, objects.get(first)?.body.length, second ? first : '')];
    }
    const found = objects.get(key);
    const [match, noneMatch] = ['if-match', 'if-none-match'].map((name) => !ignores.includes(name) && headers[name]);
    if (match ? match !== found?.headers.etag : noneMatch && found) return complaint(412, 'PreconditionFailed');
    if (method === 'DELETE') return (objects.delete(key), [204]);
    if (method !== 'PUT') return found ? [200, found.body, found.headers] : complaint(404, 'NoSuchKey');
    const metadata = Object.entries(headers).filter(([name]) => /^x-(amz|ms)-meta-/.test(name));
    const etag = `"${createHash('md5').update(body).digest('hex')}"`;
    objects.set(key, { body, headers: { ...Object.fromEntries(metadata), etag } });
    return [200, '', { etag }];
  };
  return Object.assign(answer, { objects });
}

/** A fleet whose S3 store is at a mock's `url`. */
export const onS3 = ({ url }, config) => {
  const usual = { bucket: 'b', endpoint: url, credentials: { accessKeyId: 'id', secretAccessKey: 'secret' } };
  return fleet({ recipe: (sessionStateDir) => ['S3SessionStore', { ...usual, sessionStateDir, ...config }] }, 's1');
};

/** The same for Azure, with an account key unless `credentials` are given. */
export const onAzure = ({ url }, { credentials, ...options } = {}) => {
  const recipe = (sessionStateDir) =>
    credentials
      ? ['SessionBlobStore', { accountUrl: `${url}/acme`, credentials, sessionStateDir, ...options }]
      : [
          'SessionBlobStore',
          `AccountName=acme;AccountKey=a2V5;BlobEndpoint=${url}/acme`,
          'c',
          sessionStateDir,
          options,
        ];
  return fleet({ recipe }, 's1');
};

/** Leaves `variables` as the only settings for clouds, PostgreSQL and proxies in the environment, until the test ends. */
export function useEnvironment(variables) {
  const isSetting = (name) => /^(AWS_|AZURE_|IDENTITY_|PG)|_PROXY$/i.test(name);
  for (const name of Object.keys(process.env).filter(isSetting)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Makes the pauses between retries `speed` times shorter until the test ends. Gives a clock to match, in seconds. */
export function shortenPauses(speed) {
  vi.stubEnv('AGENT_STATE_RETRY_SPEED', `${speed}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return () => (performance.now() * speed) / 1000;
}

/** 'ok', or the code that `promise` rejects with. */
export const codeOf = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code,
  );
