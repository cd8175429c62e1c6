// What the checkpoint tests share.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { api, repository, scratch } from '../support/index.mjs';

export const FIELDS = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [] };

export const folderOf = (dir) => dir.at('.codeep', 'checkpoints');
export const objectStoreOf = (dir) => folderOf(dir).at('.files.git');

/** A folder with its store. `capture` gives a new checkpoint with files. */
export function opened(dir) {
  const store = new api.CheckpointStore(dir.dir);
  return { dir, store, capture: (options) => store.create({ ...FIELDS, captureFiles: true, ...options }) };
}

export const inRepository = (files) => opened(repository(files));
export const inFolder = (files) => opened(scratch().at('work').write(files));

/** Every file and link below `dir`, outside `.git` and `.codeep`. An executable's text starts with `+x`. */
export function contents(dir, below = '') {
  const found = {};
  for (const entry of fs.readdirSync(dir.path(below), { withFileTypes: true })) {
    const name = path.posix.join(below, entry.name);
    if (entry.name === '.git' || entry.name === '.codeep') continue;
    if (entry.isDirectory()) Object.assign(found, contents(dir, name));
    else if (entry.isSymbolicLink()) found[name] = `-> ${fs.readlinkSync(dir.path(name))}`;
    else if (entry.isFile()) {
      const prefix = fs.statSync(dir.path(name)).mode & 0o100 ? '+x ' : '';
      found[name] = prefix + fs.readFileSync(dir.path(name), 'latin1');
    }
  }
  return found;
}

/** Runs git in the private object store. */
export const storeGit = (dir, args, input) =>
  execFileSync('git', ['--git-dir', objectStoreOf(dir).dir, ...args], {
    input,
    encoding: 'utf8',
    stdio: 'pipe',
  }).replace(/\n$/, '');

/** The paths that a checkpoint holds, according to git. */
export const captured = (dir, { files }) =>
  storeGit(dir, ['ls-tree', '-r', '-z', '--name-only', files.id]).split('\0').filter(Boolean);

export const storedObjects = (dir) =>
  storeGit(dir, ['cat-file', '--batch-all-objects', '--batch-check=%(objectname)']).split('\n').filter(Boolean);

export const blobId = (dir, text) => storeGit(dir, ['hash-object', '--stdin'], text);
export const objectFile = (dir, id) => objectStoreOf(dir).path('objects', id.slice(0, 2), id.slice(2));

/** Waits until the files just written are old enough for their `stat` to be trusted. */
export const settle = () => new Promise((resolve) => setTimeout(resolve, 60));

/** The options of `inProcess` for a user whom permissions bind, who is given `dir` and the scratch folder above it. */
export function unprivileged(dir) {
  if (process.getuid() !== 0) return {};
  execFileSync('chown', ['-R', '65534:65534', path.dirname(dir.dir)]);
  return { user: 65534, env: { HOME: path.dirname(dir.dir) } };
}
