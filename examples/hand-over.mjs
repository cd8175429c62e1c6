// Two workers hand a session back and forth through a store. Run it with: node examples/hand-over.mjs
// Each has a state folder of its own, as it would on a machine of its own.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { FilesystemSessionStore } from '../index.js';

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'hand-over-'));

/**
 * For another store, change only this function: see docs/stores.md.
 * @param {string} name
 */
const worker = (name) =>
  new FilesystemSessionStore(path.join(scratch, 'store'), path.join(scratch, name), { requiredFiles: [] });
const workers = { east: worker('east'), west: worker('west') };

/**
 * One turn of an agent that keeps a transcript. The key names the request, so that a retry has the same one.
 * @param {keyof typeof workers} name
 * @param {string} turnKey
 * @param {() => Promise<unknown>} [meanwhile]
 */
async function answer(name, turnKey, meanwhile) {
  const outcome = await workers[name].runTurn('chat-1', { turnKey }, async ({ sessionDir, start }) => {
    const transcript = path.join(sessionDir, 'transcript.txt');
    fs.appendFileSync(transcript, `${turnKey}\n`);
    await meanwhile?.();
    return `${name} started ${start}, and saw: ${fs.readFileSync(transcript, 'utf8').trim().split('\n').join(', ')}`;
  });
  console.log(`${turnKey} on ${name}: ${outcome.status} (${outcome.result})`);
}

try {
  await answer('east', 'plan');
  await answer('east', 'build');
  // The queue delivers the request again. It was stored, so its result comes back and nothing runs.
  await answer('west', 'build');
  await answer('west', 'test');
  // East is slow, and west gets another turn in first. East's is not stored.
  await answer('east', 'release', () => answer('west', 'fix'));
  // Its retry starts from what west stored.
  await answer('east', 'release');
} finally {
  fs.rmSync(scratch, { recursive: true });
}
