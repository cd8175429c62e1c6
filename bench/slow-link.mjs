// A proxy on 127.0.0.1 that makes a server seem far away, and counts what it carries. It runs on a thread of its own.
import { once } from 'node:events';
import net from 'node:net';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';

/** @typedef {{ roundTripMs: number, bytesPerSecond: number }} Quality */

const [SENT, RECEIVED, REQUESTS] = [0, 1, 2];

/** @type {(target: number, quality: Quality) => Promise<{ port: number, counts(): { sent: number, received: number, requests: number }, stop(): Promise<unknown> }>} */
export async function startLink(target, quality) {
  const counts = new Float64Array(new SharedArrayBuffer(3 * Float64Array.BYTES_PER_ELEMENT));
  const thread = new Worker(new URL(import.meta.url), { workerData: { target, quality, counts } });
  const [port] = await once(thread, 'message');
  return {
    port,
    counts: () => ({ sent: counts[SENT], received: counts[RECEIVED], requests: counts[REQUESTS] }),
    stop: () => thread.terminate(),
  };
}

/** @param {{ target: number, quality: Quality, counts: Float64Array }} link */
function serve({ target, quality, counts }) {
  /** When each direction is free again. All connections share its rate. */
  const busyUntil = [0, 0];

  /** @type {(from: net.Socket, to: net.Socket, direction: number) => void} */
  function carry(from, to, direction) {
    /** @type {{ due: number, bytes?: Buffer }[]} */
    const queue = [];
    const deliver = () => {
      while (queue.length > 0 && queue[0].due <= performance.now()) {
        const bytes = queue.shift()?.bytes;
        void (bytes ? to.write(bytes) : to.end());
      }
      if (queue.length > 0) setTimeout(deliver, queue[0].due - performance.now());
    };
    /** @param {Buffer} [bytes] */
    const send = (bytes) => {
      counts[direction] += bytes?.length ?? 0;
      const start = Math.max(busyUntil[direction], performance.now());
      busyUntil[direction] = start + (1000 * (bytes?.length ?? 0)) / quality.bytesPerSecond;
      if (queue.push({ due: busyUntil[direction] + quality.roundTripMs / 2, bytes }) === 1) deliver();
    };
    from
      .setNoDelay()
      .on('data', send)
      .on('close', () => send())
      .on('error', () => {});
  }

  const server = net.createServer((client) => {
    const upstream = net.connect(target, '127.0.0.1');
    let isAnswered = true;
    // A request is what a client says before the server's next word, whatever the protocol.
    client.on('data', () => void ((counts[REQUESTS] += Number(isAnswered)), (isAnswered = false)));
    upstream.on('data', () => void (isAnswered = true));
    carry(client, upstream, SENT);
    carry(upstream, client, RECEIVED);
  });
  server.listen(0, '127.0.0.1', () => parentPort?.postMessage(/** @type {net.AddressInfo} */ (server.address()).port));
}

if (!isMainThread) serve(workerData);
