// Conversations of 2,000 messages and 4 MB, against what the TypeScript module does with Node alone.
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createCheckpoint, deleteCheckpoint, listCheckpoints, loadCheckpoint } from '../index.js';

export const title = 'Checkpoints';
export const baseline = 'plain Node';

const LINES = [
  'The parser drops the last token when the input ends in a comment, so the fix belongs in the lexer.',
  '  const token = lexer.next({ skip: ["comment", "space"] });',
  '  if (!token) throw new Error("unexpected end of input");',
  'I ran the tests again and two of them still fail on Windows paths such as src\\lexer\\index.ts.',
  '',
  '- Keep the public signature as it is, and add a regression test next to the existing ones.',
];

/**
 * Prose and code. One message in ten goes beyond Latin-1, as real ones do.
 * @type {(count: number, length: number) => import('../index.js').Message[]}
 */
export function conversation(count, length) {
  const messages = Array.from({ length: count }, (_, index) => {
    let content = index % 10 === 0 ? 'Done — all green ✅\n' : '';
    for (let line = index; content.length < length; line += 1 + (content.length % 5)) {
      content += `${LINES[line % LINES.length]}\n`;
    }
    return { role: index % 2 ? 'assistant' : 'user', content };
  });
  // Through JSON, so that the strings are flat, as those that came over a network are.
  return JSON.parse(JSON.stringify(messages));
}

/** @param {string} workspace */
const folderOf = (workspace) => path.join(workspace, '.codeep', 'checkpoints');

/** @param {Parameters<typeof createCheckpoint>[0]} options */
function plainCreate({ workspaceRoot, ...fields }) {
  const gitHead = execFileSync('git', ['rev-parse', '--short', 'HEAD'], { cwd: workspaceRoot, encoding: 'utf8' });
  const createdAt = new Date().toISOString();
  const id = `ck-${createdAt.slice(0, 10)}-${randomBytes(4).toString('hex')}`;
  const checkpoint = { id, createdAt, ...fields, gitHead: gitHead.trim() };
  fs.mkdirSync(folderOf(workspaceRoot), { recursive: true });
  fs.writeFileSync(path.join(folderOf(workspaceRoot), `${id}.json`), JSON.stringify(checkpoint, null, 2));
  return checkpoint;
}

/** @type {(workspace: string, name: string) => any} */
const plainLoad = (workspace, name) => JSON.parse(fs.readFileSync(path.join(folderOf(workspace), name), 'utf8'));

/** @param {string} workspace */
function plainList(workspace) {
  const names = fs.readdirSync(folderOf(workspace)).filter((name) => name.endsWith('.json'));
  const metas = names.map((name) => {
    const { id, createdAt, sessionId, messages, filesTouched, gitHead } = plainLoad(workspace, name);
    return { id, createdAt, sessionId, messageCount: messages.length, filesTouchedCount: filesTouched.length, gitHead };
  });
  return metas.sort((a, b) => (a.createdAt < b.createdAt ? 1 : -1));
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run({ quick, scratch, compare }) {
  let workspace = path.join(scratch, 'conversations');
  execFileSync('git', ['init', '--quiet', workspace]);
  const identity = ['-c', 'user.name=Bench', '-c', 'user.email=bench@example.com'];
  execFileSync('git', [...identity, 'commit', '--quiet', '--allow-empty', '-m', 'Start'], { cwd: workspace });
  const messages = conversation(2000, 1900);
  const fields = { sessionId: 's', provider: 'p', model: 'm', messages, filesTouched: ['src/lexer.ts'] };
  const options = { workspaceRoot: workspace, ...fields };
  const [size, rounds] = ['4 MB', quick ? 7 : 31];

  /** @param {{ id: string, createdAt: string }} checkpoint */
  const takeFile = ({ id, createdAt }) => {
    const file = path.join(folderOf(workspace), `${id}.json`);
    const text = fs.readFileSync(file, 'latin1').replace(id, '').replace(createdAt, '');
    // A create that closely follows another program's deletion waits to see whether the whole folder goes.
    deleteCheckpoint(workspace, id);
    return createHash('sha256').update(text).digest('hex');
  };
  await compare({
    operation: 'create',
    size,
    target: 1.2,
    rounds,
    mostRounds: 201,
    ours: { run: () => createCheckpoint(options), after: takeFile },
    baseline: { run: () => plainCreate(options), after: takeFile },
  });

  const count = quick ? 10 : 40;
  const [{ id }] = Array.from({ length: count }, () => createCheckpoint(options));
  await compare({
    operation: 'load',
    size,
    target: 1,
    rounds,
    mostRounds: 201,
    ours: { run: () => loadCheckpoint(workspace, id) },
    baseline: { run: () => plainLoad(workspace, `${id}.json`) },
  });

  const listing = {
    size: `${count} × ${size}`,
    rounds: quick ? 3 : 7,
    mostRounds: 21,
    baseline: { run: () => plainList(workspace) },
  };
  // The addon remembers folders by their path, so under a new one it knows nothing.
  const move = () => fs.renameSync(workspace, (workspace += '+'));
  const list = () => listCheckpoints(workspace);
  await compare({ operation: 'list, the first time', target: 8, ...listing, ours: { before: move, run: list } });
  // A file is remembered only once the clock has moved on from its last change.
  await sleep(50).then(list);
  await compare({ operation: 'list, again', target: 100, ...listing, ours: { run: list } });
}
