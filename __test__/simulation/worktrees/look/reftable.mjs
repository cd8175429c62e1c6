// Has git read a reftable, once for each state of it.
import { spawnSync } from 'node:child_process';
import { read } from './objects.mjs';

/** By the list of tables, whose names are random. */
const known = new Map();
const MOST_KNOWN = 1000;

function ask(gitDir) {
  const git = (...words) =>
    spawnSync('git', ['--git-dir', gitDir, '--work-tree', gitDir, ...words], { encoding: 'utf8' }).stdout.trim();
  const logOf = (name) => git('log', '--walk-reflogs', '--format=%H', name, '--');
  const listed = git('for-each-ref', '--include-root-refs', '--format=%(refname) %(objectname) %(symref)');
  const all = listed.split('\n').map((line) => line.split(' '));
  const refs = new Map(all.filter(([name, , target]) => name.startsWith('refs/') && !target));
  for (const id of refs.has('refs/stash') ? logOf('refs/stash').split('\n') : []) refs.set(`refs/stash@${id}`, id);
  // Git does not list a HEAD whose branch has no commit.
  const [, id, branch = !id && git('symbolic-ref', 'HEAD')] = all.find(([name]) => name === 'HEAD') ?? [];
  let headLog;
  return {
    refs,
    head: branch ? `ref: ${branch}` : id,
    ownNames: all.map(([name]) => name).filter((name) => !name.includes('/')),
    headLog: () => (headLog ??= logOf('HEAD')),
  };
}

/** Null if the refs are files. In a linked worktree's git folder, `refs` may be out of date. */
export function readReftable(gitDir) {
  const tables = read(`${gitDir}/reftable/tables.list`, 'utf8');
  if (!tables) return null;
  if (known.size > MOST_KNOWN) known.clear();
  const key = `${gitDir}\n${tables}`;
  if (!known.has(key)) known.set(key, ask(gitDir));
  return known.get(key);
}
