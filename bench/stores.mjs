// A turn's commit on each remote store, against servers on 127.0.0.1. The baseline only packs: it uploads nothing.
import path from 'node:path';
import api from '../index.js';
import { available, startAzurite, startMinio, startPostgres } from '../scripts/servers.mjs';
import * as session from './snapshot-session.mjs';

export const title = 'Stores';
export const baseline = 'tar and node:zlib, without an upload';

const STORES = [
  { name: 'Azure (Azurite)', isInstalled: available.azure, start: startAzurite },
  { name: 'S3 (MinIO)', isInstalled: available.s3, start: startMinio },
  { name: 'PostgreSQL', isInstalled: available.postgres, start: startPostgres },
];

/** @type {(recipe: import('../scripts/servers.mjs').Recipe) => api.SessionStore & { close?(): Promise<void> }} */
const open = ([className, ...args]) => new /** @type {any} */ (api)[className](...args);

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

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  for (const { name, isInstalled, start } of STORES) {
    if (!isInstalled) {
      bench.note(name, 'not measured: run scripts/install-servers.sh');
      continue;
    }
    const server = await start();
    try {
      for (const megabytes of bench.quick ? [5] : [5, 50]) await compare(bench, name, server, megabytes);
    } finally {
      await server.stop();
    }
  }
}
