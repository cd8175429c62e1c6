// Looking at a repository's spares, and at all that could tell a worktree made from one from a fresh one.
import fs from 'node:fs';
import { expect, onTestFinished, vi } from 'vitest';
import { api } from '../support/index.mjs';

/** Also turns spares off when the test ends, so that none is being made while its folder is deleted. */
export function keepSpares(root, options) {
  onTestFinished(() => api.keepSpareWorktrees(root.dir, { count: 0 }));
  return api.keepSpareWorktrees(root.dir, options);
}

/** The set-up with a bare repository has it beside the root. */
const shelfOf = (root) => root.at(root.has('../root.git') ? '../root.git' : '.git', 'spare-worktrees/node_modules');

/** All that is on the shelf, rubbish and locks too. */
export const shelf = (root) => shelfOf(root).list() ?? [];

/** The checkouts of the spares that are ready. */
export const spares = (root) =>
  shelf(root).flatMap((name) => (/\.(ready|stocked)$/.test(name) ? [shelfOf(root).at(name, 'files')] : []));

/** Waits until the background has left `count` spares, and nothing else. */
export const settled = (root, count) =>
  vi.waitFor(() => expect([shelf(root).length, spares(root).length]).toEqual([count, count]), { timeout: 60_000 });

/** The same for as long as a file is only moved. A new file may get an old inode, but not its time too. */
export function identityOf(dir, name) {
  const { ino, mtimeNs } = fs.lstatSync(dir.path(name), { bigint: true });
  return `${ino} ${mtimeNs}`;
}

function entriesIn(dir, folder = '') {
  return dir.list(folder).flatMap((name) => {
    const file = folder + name;
    const found = fs.lstatSync(dir.path(file));
    const about = `${file} ${found.mode.toString(8)}`;
    if (name === '.git') return [about];
    if (found.isDirectory()) return [about, ...entriesIn(dir, `${file}/`)];
    const content = found.isFile() ? fs.readFileSync(dir.path(file), 'latin1') : fs.readlinkSync(dir.path(file));
    return [`${about} ${found.nlink} ${JSON.stringify(content)}`];
  });
}

export function everythingAbout(tree) {
  const gitDir = tree.git('rev-parse', '--absolute-git-dir');
  return {
    mode: fs.statSync(tree.dir).mode,
    entries: entriesIn(tree),
    index: tree.git('ls-files', '--stage', '-v', '-z'),
    indexVersion: fs.readFileSync(`${gitDir}/index`).readUInt32BE(4),
    reflog: tree.git('reflog', '--format=%H %gs'),
    // The name of a reftable's table ends at random.
    registration: fs
      .readdirSync(gitDir, { recursive: true })
      .map((name) => name.replace(/-\w+\.ref$/, ''))
      .toSorted(),
  };
}
