// A chat program's /rewind: checkpoint, preview, rewind, undo and prune. Run it with: node examples/chat.mjs
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { CheckpointStore } from '../index.js';

const workspace = fs.mkdtempSync(path.join(os.tmpdir(), 'chat-'));
const store = new CheckpointStore(workspace, { shareMessages: true });
const session = { sessionId: 'chat-1', provider: 'example', model: 'example' };

/** @type {import('../index.js').Message[]} */
let messages = [];

/**
 * One turn, with a checkpoint before it. The "agent" writes the files that it is given.
 * @param {string} request
 * @param {Record<string, string>} files
 * @param {string} [name]
 */
async function turn(request, files, name) {
  const { id } = await store.create({ ...session, name, messages, filesTouched: [], captureFiles: true });
  for (const [file, text] of Object.entries(files)) fs.writeFileSync(path.join(workspace, file), `${text}\n`);
  messages = [...messages, { role: 'user', content: request }, { role: 'assistant', content: 'Done.' }];
  return id;
}

/**
 * Brings back a checkpoint's files and its conversation, and gives the checkpoint that undoes both.
 * @param {string} id
 */
async function rewind(id) {
  const checkpoint = await store.load(id);
  if (!checkpoint) throw new Error(`There is no checkpoint ${id}`);
  const { undoId, skipped } = await store.restoreFiles(id, { messages });
  for (const file of skipped) console.log(`${file} was left as it is`);
  messages = checkpoint.messages;
  return undoId;
}

/** @param {string} title */
function show(title) {
  const parser = fs.readFileSync(path.join(workspace, 'parser.js'), 'utf8').trim();
  const files = fs.readdirSync(workspace).filter((name) => name !== '.codeep');
  console.log(`${title}: ${messages.length} messages; parser.js says "${parser}"; files: ${files.join(', ')}`);
}

await turn('Write a parser.', { 'parser.js': 'works' });
const good = await turn('Rewrite it.', { 'parser.js': 'rewritten, and broken' }, 'before the rewrite');
await turn('Take notes.', { 'notes.md': 'It fails.' });
show('Now');

for (const { path: file, status, added, removed } of (await store.diff(good)).files) {
  console.log(`Since the checkpoint, ${file} was ${status}: +${added} -${removed}`);
}
const { written, deleted, skipped } = await store.restoreFiles(good, { dryRun: true });
console.log(`A rewind would write [${written}], delete [${deleted}] and leave [${skipped}]`);

const undoId = await rewind(good);
show('Rewound');
if (undoId) await rewind(undoId);
show('Undone');

const pruned = await store.prune({ keepLast: 1, keepNamed: true, sessionId: session.sessionId });
console.log(`Pruned ${pruned.length} checkpoints, and kept ${(await store.list()).length}`);

fs.rmSync(workspace, { recursive: true });
