// What a worktree adds to a warm turn, against the least that a caller would pay by hand: one `git status`.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { FilesystemSessionStore, IsolatedWorktree } from '../index.js';
import { sourceName } from './source-text.mjs';
import { checkOut, folderOf, generated, gitSync } from './worktree-repositories.mjs';

export const title = 'Turns with a worktree';
export const baseline = 'a turn without a worktree, whose body runs one `git status`';

/** @type {(bench: import('./measure.mjs').Bench, count: number) => Promise<void>} */
async function compareWarmTurns({ quick, scratch, compare, note }, count) {
  const at = (/** @type {string} */ name) => path.join(scratch, `${count}`, name);
  generated(at('origin'), count);
  checkOut(at('origin'), at('root'));
  const worktree = new IsolatedWorktree(at('root'), folderOf(at('root'), 'work'), 'work', 'main');
  const store = new FilesystemSessionStore(at('store'), at('state'), { requiredFiles: [] });

  let turns = 0;
  /** @type {(id: string, options: { worktree?: IsolatedWorktree }, work?: () => unknown) => import('./measure.mjs').Side} */
  const side = (id, options, work) => ({
    run: async () => {
      const outcome = await store.runTurn(id, { turnKey: `t${(turns += 1)}`, ...options }, async ({ sessionDir }) => {
        fs.appendFileSync(path.join(sessionDir, 'transcript'), 'A reply\n');
        await work?.();
      });
      return outcome.status;
    },
  });
  const edit = (/** @type {number} */ file) => fs.appendFileSync(path.join(worktree.path, sourceName(file)), '//\n');
  const status = () => promisify(execFile)('git', ['status', '--porcelain', '-uall'], { cwd: worktree.path });

  await side('code', { worktree }, async () => {
    [0, 1, 2].forEach(edit);
    await worktree.commit('work');
    [3, 4].forEach(edit);
  }).run(0);
  // Both sides read a file again for as long as it is as new as the index.
  await sleep(1100);
  gitSync(worktree.path, ['status']);

  const common = { size: `${count.toLocaleString('en')} files`, rounds: quick ? 5 : 21 };
  const sides = { baseline: side('status', {}, status), others: { 'The turn alone': side('alone', {}) } };
  await compare({ operation: 'no code changed', target: 1, ...common, ours: side('code', { worktree }), ...sides });
  await compare({ operation: 'one file edited', ...common, ours: side('code', { worktree }, () => edit(5)), ...sides });
  note(`The snapshot, ${common.size}`, `${(((await store.getSnapshotSizeBytes('code')) ?? 0) / 1000).toFixed(1)} KB`);
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  for (const count of bench.quick ? [1000] : [1000, 20_000]) await compareWarmTurns(bench, count);
}
