// What a worktree adds to a warm turn, against the least that a caller would pay by hand: one `git status`.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { FilesystemSessionStore, IsolatedWorktree } from '../index.js';
import { subjectsOf } from './subjects.mjs';
import { checkOut, edit, editableIn, folderOf, settle } from './worktree-repositories.mjs';

export const title = 'Turns with a worktree';
export const baseline = 'a turn without a worktree, whose body runs one `git status`';

/** @type {(bench: import('./measure.mjs').Bench, subject: import('./subjects.mjs').Subject) => Promise<void>} */
async function compareWarmTurns({ quick, scratch, compare, note }, { name: size, origin }) {
  const home = fs.mkdtempSync(path.join(scratch, 'turns-'));
  const at = (/** @type {string} */ name) => path.join(home, name);
  checkOut(origin, at('root'));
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
  const files = editableIn(worktree.path);
  const status = () => promisify(execFile)('git', ['status', '--porcelain', '-uall'], { cwd: worktree.path });

  await side('code', { worktree }, async () => {
    edit(worktree.path, files.slice(0, 3));
    await worktree.commit('work');
    edit(worktree.path, files.slice(3, 5));
  }).run(0);
  await settle([worktree.path]);

  const common = { size, rounds: quick ? 5 : 21 };
  const sides = { baseline: side('status', {}, status), others: { 'The turn alone': side('alone', {}) } };
  const [idle, editing] = [undefined, () => edit(worktree.path, [files[5]])].map((work) =>
    side('code', { worktree }, work),
  );
  await compare({ operation: 'no code changed', target: 1, ...common, ours: idle, ...sides });
  await compare({ operation: 'one file edited', target: 1, ...common, ours: editing, ...sides });
  const watch = worktree.watch()[Symbol.asyncIterator]();
  await watch.next();
  await compare({ operation: 'one file edited, while watched', target: 2, ...common, ours: editing, ...sides });
  await watch.return?.();
  note(`The snapshot, ${common.size}`, `${(((await store.getSnapshotSizeBytes('code')) ?? 0) / 1000).toFixed(1)} KB`);
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  for (const subject of subjectsOf(bench)) await compareWarmTurns(bench, subject);
}
