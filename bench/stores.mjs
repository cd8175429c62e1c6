// A turn's commit on each remote store, against servers on 127.0.0.1. The baseline only packs: it uploads nothing.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import api from '../index.js';
import { available, startAzurite, startMinio, startPostgres } from '../scripts/servers.mjs';
import * as session from './snapshot-session.mjs';

export const title = 'Stores';
export const baseline = 'tar and node:zlib, without an upload';

export const STORES = [
  { name: 'Azure (Azurite)', isInstalled: available.azure, start: startAzurite },
  { name: 'S3 (MinIO)', isInstalled: available.s3, start: startMinio },
  { name: 'PostgreSQL', isInstalled: available.postgres, start: startPostgres },
];

/** @type {(recipe: import('../scripts/servers.mjs').Recipe) => api.SessionStore & { close?(): Promise<void> }} */
export const open = ([className, ...args]) => new /** @type {any} */ (api)[className](...args);

/** @type {(bench: import('./measure.mjs').Bench, name: string, server: import('../scripts/servers.mjs').Server, megabytes: number) => Promise<void>} */
async function compare(bench, name, server, megabytes) {
  const [state, copy, archive] = ['state', 'copy', 'original.tar.br'].map((it) =>
    path.join(bench.scratch, `${name}-${megabytes}`, it),
  );
  const [writer, reader] = [open(server.recipe(state)), open(server.recipe(copy))];
  session.makeSession(state, megabytes * session.MB);
  await writer.delete(session.ID);
  await writer.commitSnapshot(session.ID, { baseVersion: 0, turnKey: 'first' });
  let played = -1;
  const before = (/** @type {number} */ round) => round > played && session.playTurn(state, (played = round));
  await bench.compare({
    operation: `a turn's commit, ${name}`,
    size: `${megabytes} MB`,
    rounds: bench.quick ? 2 : 7,
    mostRounds: 41,
    ours: {
      before,
      run: (round) => writer.commitSnapshot(session.ID, { baseVersion: round + 1, turnKey: `t${round}` }),
      after: () => reader.hydrateSnapshot(session.ID).then(() => session.fingerprint(copy)),
    },
    baseline: {
      before,
      run: () => session.packAsOriginal(state, archive),
      after: () => session.unpackAsOriginal(archive, copy).then(() => session.fingerprint(copy)),
    },
  });
  await Promise.all([writer.close?.(), reader.close?.()]);
}

/**
 * Random bytes make an archive as large as the session. Each call runs in a process of its own.
 * @type {(bench: import('./measure.mjs').Bench, name: string, server: import('../scripts/servers.mjs').Server) => void}
 */
function noteMemory(bench, name, server) {
  const [root, megabytes] = [path.join(bench.scratch, `${name}-memory`), bench.quick ? 12 : 132];
  const folder = path.join(root, 'state', session.ID);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, 'workspace.yaml'), '');
  for (let count = 0; count < megabytes; count += 1)
    fs.appendFileSync(path.join(folder, 'noise'), randomBytes(session.MB));
  const script = fileURLToPath(new URL('snapshot-call.mjs', import.meta.url));
  const recipe = JSON.stringify(server.recipe(path.dirname(folder)));
  for (const call of ['first commit', 'hydrate']) {
    const { grownBytes } = JSON.parse(
      execFileSync(process.execPath, [script, call, root, recipe], { encoding: 'utf8' }),
    );
    const grown = `memory +${Math.round(grownBytes / session.MB)} MB`;
    bench.note(`${name}: ${call}, an archive of ${megabytes} MB`, grown, 'under +100 MB');
  }
  fs.rmSync(root, { recursive: true });
}

/** @type {(bench: import('./measure.mjs').Bench, stores: typeof STORES, work: (name: string, server: import('../scripts/servers.mjs').Server) => Promise<void>) => Promise<void>} */
export async function onEachServer(bench, stores, work) {
  for (const { name, isInstalled, start } of stores) {
    if (!isInstalled) {
      bench.note(name, 'not measured: run scripts/install-servers.sh');
      continue;
    }
    const server = await start();
    try {
      await work(name, server);
    } finally {
      await server.stop();
    }
  }
}

/** @param {import('./measure.mjs').Bench} bench */
export const run = (bench) =>
  onEachServer(bench, STORES, async (name, server) => {
    noteMemory(bench, name, server);
    for (const megabytes of bench.quick ? [5] : [5, 50]) await compare(bench, name, server, megabytes);
  });
