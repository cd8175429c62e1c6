// What a turn with a worktree may use up: threads, and room on the disk.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { inProcess, rejection, repository, scratch } from '../support/index.mjs';
import { onBothRoutes, testAsRoot } from '../worktree/support.mjs';
import { lost } from '../worktree/work.mjs';
import { machines } from './support.mjs';

/** The bytes of the files below `dir`. Hard links count once. */
function bytesIn(dir) {
  const files = fs.readdirSync(dir.dir, { recursive: true }).map((name) => fs.lstatSync(dir.path(name)));
  const sizes = new Map(files.filter((file) => file.isFile()).map(({ ino, size }) => [ino, size]));
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
}

onBothRoutes(() => {
  testAsRoot('sixty turns at once finish in a process that may have a hundred threads', async () => {
    const home = scratch();
    const files = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`d${n % 20}/f${n}`, `${n}`]));
    repository(files, home.at('repo'));
    const burst = async (addon, top) => {
      const store = new addon.FilesystemSessionStore(`${top}/store`, `${top}/state`, { requiredFiles: [], history: 2 });
      const turn = async (n) => {
        const worktree = new addon.IsolatedWorktree(`${top}/repo`, `${top}/items/${n}`, `ws/${n}`, 'main');
        return (await store.runTurn(`s${n}`, { turnKey: 'k', worktree }, () => n)).status;
      };
      const atOnce = await Promise.all(Array.from({ length: 60 }, (_, n) => turn(n).catch(({ code }) => code)));
      return [...new Set(atOnce)];
    };
    // The limit stands for a container's limit of processes. It counts all of a user's, and does not bind root.
    const user = 200_000 + process.pid;
    execFileSync('chown', ['-R', `${user}:${user}`, home.dir]);
    const limited = { user, env: { HOME: home.dir }, wrapper: ['prlimit', '--nproc=100'] };
    expect(await inProcess(burst, home.dir, limited)).toEqual({ value: ['committed'] });
  });

  test('turns that fail do not each keep another copy of a large file that they never touched', async () => {
    const { east } = machines();
    const size = 2_000_000;
    await east.run((tree) => Boolean(tree.write({ 'data.bin': randomBytes(size) })));
    const before = bytesIn(east.root.at('.git'));
    const drafts = [1, 2, 3, 4, 5, 6].map((n) => `draft number ${n}`);
    for (const draft of drafts) {
      const fail = (tree) => {
        tree.write({ 'a.txt': draft });
        throw new Error('The model is overloaded');
      };
      await expect(east.run(fail, 'second')).rejects.toThrow('overloaded');
    }
    expect(bytesIn(east.root.at('.git')) - before).toBeLessThan(2 * size);
    expect(lost(east.root, ...drafts)).toEqual([]);
  });

  test('a turn whose worktree passes maxUnpackedBytes leaves no copy of the large file behind', async () => {
    const { east } = machines({ options: { maxUnpackedBytes: 1_000_000 } });
    const size = 8_000_000;
    const { code } = await rejection(east.run((tree) => Boolean(tree.write({ 'dump.bin': randomBytes(size) }))));
    expect(code).toBe('ERR_LIMIT_EXCEEDED');
    expect(bytesIn(east.root.at('.git')) + bytesIn(east.session.at('..'))).toBeLessThan(size / 2);
  });
});
