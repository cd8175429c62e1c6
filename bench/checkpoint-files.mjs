// Capturing a workspace, against a shadow repository: the way that agent tools do it with git.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { CheckpointStore } from '../index.js';
import { sourceName, sourceText } from './source-text.mjs';

export const title = 'Capturing files';
export const baseline = 'git add -A, git write-tree';

const exec = promisify(execFile);

/** @param {import('./measure.mjs').Bench} bench */
export async function run({ quick, scratch, compare }) {
  const count = quick ? 1000 : 20_000;
  const [workspace, shadow] = [path.join(scratch, 'captured'), path.join(scratch, 'shadow.git')];
  /** @type {(...args: string[]) => Promise<string>} */
  const git = async (...args) => (await exec('git', args, { cwd: workspace })).stdout.trim();
  /** @type {(index: number, seed: number) => void} */
  const write = (index, seed) => {
    const file = path.join(workspace, sourceName(index));
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, sourceText(seed));
  };
  for (let index = 0; index < count; index += 1) write(index, index);
  fs.writeFileSync(path.join(workspace, '.gitignore'), '.codeep/\nnode_modules/\n*.log\n');
  fs.writeFileSync(path.join(workspace, 'debug.log'), 'Ignored, so both sides must consult an index.');
  await git('init', '--quiet');
  await git('add', '-A');
  await git('-c', 'user.name=Bench', '-c', 'user.email=bench@example.com', '-c', 'gc.auto=0', 'commit', '-qm', 'Start');
  await git('repack', '-adq', '--window=0');

  const fields = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [], captureFiles: true };
  const store = new CheckpointStore(workspace);
  const objectStore = path.join(workspace, '.codeep', 'checkpoints', '.files.git');
  const backup = path.join(workspace, '.git', 'agent-state-checkpoints');
  const ours = {
    run: () => store.create(fields),
    /** @param {{ files: { id: string } }} checkpoint */
    after: ({ files }) => git('--git-dir', objectStore, 'rev-parse', `${files.id}^{tree}`),
  };
  const inShadow = ['--git-dir', shadow, '--work-tree', workspace];
  const theirs = { run: () => git(...inShadow, 'add', '-A').then(() => git(...inShadow, 'write-tree')) };

  let discarded = 0;
  /**
   * Moves a store away, since ext4 is slow to make files where many were just deleted.
   * @param {string} folder
   */
  const discard = async (folder) => {
    if (fs.existsSync(folder)) fs.renameSync(folder, path.join(scratch, `discarded-${(discarded += 1)}`));
    await exec('sync', ['-f', scratch]);
  };
  const size = `${count.toLocaleString('en')} files`;
  await compare({
    operation: 'the first capture',
    size,
    target: 1,
    rounds: quick ? 3 : 6,
    ours: { ...ours, before: () => discard(objectStore).then(() => discard(backup)) },
    baseline: { ...theirs, before: () => discard(shadow).then(() => git('init', '--quiet', '--bare', shadow)) },
  });

  await exec('sync', ['-f', scratch]);
  let editedIn = -1;
  /** @param {number} round */
  const editOnce = (round) => {
    if (editedIn === round) return;
    editedIn = round;
    for (let edit = 0; edit < 5; edit += 1) write((edit * count) / 5 + round, count + round * 5 + edit);
  };
  await compare({
    operation: 'a capture after 5 changed files',
    size,
    target: 2,
    rounds: quick ? 5 : 21,
    mostRounds: 201,
    ours: { ...ours, before: editOnce },
    baseline: { ...theirs, before: editOnce },
  });
}
