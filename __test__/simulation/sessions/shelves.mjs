// Where a tenant's sessions are stored: in a folder, or in a bucket that is served from memory and can go down.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';

export function folderShelf(api, folder) {
  let backups = 0;
  fs.mkdirSync(folder);
  return {
    open: (state, options) => new api.FilesystemSessionStore(folder, state, options),
    /** Gives the function that puts the backup back. */
    backUp() {
      const copy = `${folder}-backup-${(backups += 1)}`;
      fs.cpSync(folder, copy, { recursive: true });
      return () => {
        fs.rmSync(folder, { recursive: true });
        fs.cpSync(copy, folder, { recursive: true });
      };
    },
  };
}

const refusal = (status, code) => [status, {}, `<Error><Code>${code}</Code></Error>`];

function answer(objects, { method, url, headers }, body) {
  const { pathname, searchParams } = new URL(url, 'http://127.0.0.1');
  if (searchParams.has('list-type')) {
    const time = `<LastModified>${new Date().toISOString()}</LastModified>`;
    const rows = [...objects]
      .filter(([name]) => name.startsWith(searchParams.get('prefix') ?? ''))
      .map(([name, it]) => `<Contents><Key>${name}</Key><Size>${it.body.length}</Size>${time}</Contents>`);
    return [200, {}, `<ListBucketResult><IsTruncated>false</IsTruncated>${rows.join('')}</ListBucketResult>`];
  }
  const key = pathname.split('/').slice(2).join('/');
  const found = objects.get(key);
  if (headers['if-match'] ? headers['if-match'] !== found?.headers.etag : headers['if-none-match'] && found) {
    return refusal(412, 'PreconditionFailed');
  }
  if (method === 'PUT') {
    const etag = `"${createHash('md5').update(body).digest('hex')}"`;
    const metadata = Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith('x-amz-meta-')));
    objects.set(key, { body, headers: { ...metadata, etag, 'last-modified': new Date().toUTCString() } });
    return [200, { etag }, ''];
  }
  if (method === 'DELETE') {
    objects.delete(key);
    return [204, {}, ''];
  }
  return found ? [200, found.headers, found.body] : refusal(404, 'NoSuchKey');
}

export async function bucketShelf(api) {
  let objects = new Map();
  let outage;
  const server = http.createServer(async (request, response) => {
    const body = await buffer(request).catch(() => null);
    if (!body) return;
    const isSwap = request.method === 'PUT' && request.url.endsWith('.tar.gz');
    const isRefused = outage?.hasBegun || (outage && isSwap);
    const isApplied = !isRefused || (outage.lands && !outage.hasBegun);
    const applied = isApplied && answer(objects, request, body);
    if (isRefused) outage.hasBegun = true;
    const [status, headers, reply] = isRefused ? refusal(500, 'InternalError') : applied;
    response.writeHead(status, { ...headers, 'content-length': Buffer.byteLength(reply) }).end(reply);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const credentials = { accessKeyId: 'id', secretAccessKey: 'secret' };
  return {
    open: (sessionStateDir, options) =>
      new api.S3SessionStore({ bucket: 'sessions', endpoint, credentials, sessionStateDir, ...options }),
    backUp() {
      const copy = new Map(objects);
      return () => void (objects = new Map(copy));
    },
    /** The next swap of a snapshot fails, whether or not it `lands`, and so does all that follows until `comeUp`. */
    goDown: (lands) => void (outage = { lands }),
    comeUp: () => void (outage = undefined),
    stop: () => void server.close().closeAllConnections(),
  };
}
