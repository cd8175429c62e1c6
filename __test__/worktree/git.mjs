// Set-up and inspection shared by the cases that compare a call with git. `dir` and `root` are the harness's Dir objects.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { script } from '../parity/support/worktree.mjs';
import { needs } from '../support/applicable.mjs';
import { packageRoot } from '../support/index.mjs';

export const succeeds = (dir, ...args) => spawnSync('git', args, { cwd: dir.dir }).status === 0;

/** Git's output without its last newline, or null if it fails. */
export const tryGit = (dir, ...args) => (succeeds(dir, ...args) ? dir.git(...args) : null);

export const committed = (dir) => dir.git('ls-tree', '-r', '-z', '--name-only', 'HEAD').split('\0').filter(Boolean);

export const looseFile = (root, id) => root.path('.git/objects', id.slice(0, 2), id.slice(2));

/** Makes every loose object a year old, as if it had been lying there. */
export function ageLooseObjects(root) {
  const then = Date.now() / 1000 - 365 * 86_400;
  for (const folder of root.list('.git/objects').filter((name) => name.length === 2)) {
    for (const name of root.list(`.git/objects/${folder}`)) fs.utimesSync(looseFile(root, folder + name), then, then);
  }
}

/** Stores an object without any check of its form, and returns its id. */
function storeObject(root, type, content) {
  const args = ['hash-object', '-w', '--literally', '-t', type, '--stdin'];
  return execFileSync('git', args, { cwd: root.dir, input: content, encoding: 'utf8' }).trim();
}

/** Stores a tree of `[mode, name, id]` entries, exactly as given. */
export function storeTree(root, entries) {
  const parts = entries.flatMap(([mode, name, id]) => [Buffer.from(`${mode} ${name}\0`), Buffer.from(id, 'hex')]);
  return storeObject(root, 'tree', Buffer.concat(parts));
}

/** Writes a `git` into `dir` that runs `body`, in which `$git` is the real one. */
export function wrapGit(dir, body) {
  needs('posix');
  const real = process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, 'git'))
    .find(fs.existsSync);
  return script(dir, 'git', `git='${real}'\n${body}`);
}

export const pathWith = (dir) => `${dir.dir}${path.delimiter}${process.env.PATH}`;

/** Declares a post-commit hook in the settings, and returns a PATH whose git runs it: an older git gets a stand-in. */
export function declarePostCommitHook(root, tmp, body) {
  const hooks = script(tmp.at('declared'), 'post-commit', body);
  root.git('config', 'hook.declared.event', 'post-commit');
  root.git('config', 'hook.declared.command', hooks.path('post-commit'));
  if (succeeds(root, 'hook', 'list', 'post-commit')) return process.env.PATH;
  return pathWith(
    wrapGit(
      tmp.at('bin'),
      `case " $* " in
    *' hook list '*post-commit*) echo declared ;;
    *' commit '*) exec "$git" -c core.hooksPath='${hooks.dir}' "$@" ;;
    *) exec "$git" "$@" ;;
    esac`,
    ),
  );
}

/** Starts a process that runs `call` on the module as `api`, and that strace holds for a second at opening `file`. */
export function pausingAt(file, call) {
  const code = `const api = require(${JSON.stringify(packageRoot)}); ${call}`;
  const pause = ['-f', '-P', file, '-e', 'trace=openat', '-e', 'inject=openat:delay_enter=1s:when=1'];
  return spawn('strace', [...pause, process.execPath, '-e', code], { stdio: 'ignore' });
}
