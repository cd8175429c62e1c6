// The 200th checkpoint of a growing conversation with `shareMessages`, against the same one without.
import fs from 'node:fs';
import path from 'node:path';
import { CheckpointStore } from '../index.js';
import { conversation } from './checkpoint.mjs';

export const title = 'Sharing messages';
export const baseline = 'a store without shareMessages';

const COUNT = 200;

/** @param {string} folder */
function bytesOnDisk(folder) {
  const names = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.reduce((sum, name) => sum + fs.statSync(path.join(folder, name)).blocks * 512, 0);
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run({ quick, scratch, compare, note }) {
  const messages = conversation(2 * COUNT, 1650);
  const fields = { sessionId: 's', provider: 'p', model: 'm', filesTouched: [] };
  const bytes = Buffer.byteLength(JSON.stringify(messages));
  const [size, rounds] = [`${(bytes / 1e6).toFixed(1)} MB`, quick ? 7 : 101];

  /** @param {boolean} shareMessages */
  async function filled(shareMessages) {
    const workspace = path.join(scratch, shareMessages ? 'shared' : 'whole');
    const store = new CheckpointStore(workspace, { shareMessages });
    for (let turn = 1; turn < COUNT; turn += 1)
      await store.create({ ...fields, messages: messages.slice(0, 2 * turn) });
    let { id } = await store.create({ ...fields, messages });
    const create = {
      before: () => store.delete(id),
      run: async () => void ({ id } = await store.create({ ...fields, messages })),
    };
    const load = { run: async () => (await store.load(id))?.messages };
    return { create, load, times: (bytesOnDisk(workspace) / bytes).toFixed(1) };
  }
  const [shared, whole] = [await filled(true), await filled(false)];
  for (const operation of /** @type {const} */ (['create', 'load'])) {
    const sides = { ours: shared[operation], baseline: whole[operation] };
    await compare({ operation: `${operation} the ${COUNT}th`, size, target: 1, rounds, mostRounds: 501, ...sides });
  }
  note(
    `${COUNT} checkpoints on disk, in times the conversation's size`,
    `${shared.times}, against ${whole.times}`,
    'at most 5',
  );
}
