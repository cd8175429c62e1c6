// A proxy on 127.0.0.1 in front of a test's own server. It works on bytes, so it serves HTTP and PostgreSQL alike.
import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';

/** The last bytes of every archive, and the first of every manifest. */
const ARCHIVE_END = Buffer.from('agstidx\x01\x03');
export const MANIFEST_START = Buffer.from('\x91agsthis\x01', 'latin1');

export const httpReply = (status) => `HTTP/1.1 ${status} Fault\r\nContent-Length: 0\r\nConnection: close\r\n\r\n`;

/**
 * Each queue holds faults that happen once:
 * - `afterUpload`: the server has answered the upload of an archive or a manifest. The function runs, and what it returns replaces that answer.
 * - `insteadOfRequest`: `{ method, status, meanwhile? }` answers the next such HTTP request, which the server never sees.
 * - `cutAfter`: the connection is closed once a reply has passed this many bytes.
 *
 * With `stallAfter`, a connection that has carried more `requestBytes` or `replyBytes` goes silent, and counts in `stalls`.
 * `forget(then)` cuts the open connections off as a firewall does, and hands one that is used again to `then`.
 */
export async function startProxy(targetPort) {
  const counts = { uploads: 0, requestBytes: 0, replyBytes: 0 };
  const proxy = { afterUpload: [], insteadOfRequest: [], cutAfter: [], methods: [], ...counts };
  const [sockets, clients] = [new Set(), []];
  proxy.hangUp = () => sockets.forEach((socket) => socket.destroy());
  proxy.forget = (then) => clients.splice(0).forEach((it) => it.removeAllListeners('data').on('data', () => then(it)));
  const server = net.createServer((client) => {
    const upstream = net.connect(targetPort, '127.0.0.1');
    for (const [socket, peer] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => {}).on('close', () => peer.end());
    }
    clients.push(client);
    const carried = { requestBytes: 0, replyBytes: 0 };
    const stalls = (socket, kind, bytes) => {
      const isDue = (carried[kind] += bytes.length) > proxy.stallAfter?.[kind];
      if (isDue) proxy.stalls += 1;
      return isDue && socket.pause();
    };
    let [recent, replied, uploaded, refused] = [Buffer.alloc(0), 0, false, false];
    client.on('data', (bytes) => {
      if (stalls(client, 'requestBytes', bytes)) return;
      proxy.requestBytes += bytes.length;
      const method = /^(GET|HEAD|PUT|POST|DELETE) \//.exec(bytes.toString('latin1', 0, 8))?.[1];
      if (method) proxy.methods.push(method);
      if (method && proxy.insteadOfRequest[0]?.method === method) {
        refused = true;
        const { status, meanwhile } = proxy.insteadOfRequest.shift();
        void Promise.resolve(meanwhile?.()).then(() => client.end(httpReply(status)));
      }
      if (refused) return;
      recent = Buffer.concat([recent.subarray(1 - ARCHIVE_END.length), bytes]);
      uploaded ||= recent.includes(ARCHIVE_END) || recent.includes(MANIFEST_START);
      replied = 0;
      upstream.write(bytes);
    });
    upstream.on('data', async (bytes) => {
      if (stalls(upstream, 'replyBytes', bytes)) return;
      proxy.replyBytes += bytes.length;
      replied += bytes.length;
      const fault = uploaded && proxy.afterUpload.shift();
      if (uploaded) proxy.uploads += 1;
      uploaded = false;
      if (fault) {
        upstream.removeAllListeners('data').removeAllListeners('close').destroy();
        client.end((await fault()) ?? '');
      } else if (replied > proxy.cutAfter[0]) {
        client.end(bytes.subarray(0, Math.max(0, bytes.length - (replied - proxy.cutAfter.shift()))));
        upstream.destroy();
      } else client.write(bytes);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    proxy.hangUp();
    server.close();
  });
  return Object.assign(proxy, { port: server.address().port });
}
