// What the checkpoint tests share.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { needs } from '../support/applicable.mjs';
import { api, inProcess, packageRoot, repository, scratch } from '../support/index.mjs';

export const FIELDS = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [] };

export const folderOf = (dir) => dir.at('.codeep', 'checkpoints');
export const objectStoreOf = (dir) => folderOf(dir).at('.files.git');

/** A folder with its store. `capture` gives a new checkpoint with files. */
export function opened(dir, storeOptions) {
  const store = new api.CheckpointStore(dir.dir, storeOptions);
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

export const packsOf = (dir) => objectStoreOf(dir).at('objects/pack');
export const backupsOf = (dir) =>
  dir.at(path.relative(dir.dir, dir.git('rev-parse', '--absolute-git-dir')), 'agent-state-checkpoints');

/** Turns a store's packs into loose objects, as earlier formats had them. */
export function loosen(dir) {
  const names = packsOf(dir).list();
  const packs = names.filter((name) => name.endsWith('.pack')).map((name) => fs.readFileSync(packsOf(dir).path(name)));
  packsOf(dir).remove();
  for (const pack of packs) storeGit(dir, ['unpack-objects', '-q'], pack);
}

/** Waits until the files just written are old enough for their `stat` to be trusted. */
export const settle = () => new Promise((resolve) => setTimeout(resolve, 60));

/** The options of `inProcess` for a user whom permissions bind, who is given `dir` and the scratch folder above it. */
export function unprivileged(dir) {
  needs('modes');
  if (process.getuid() !== 0) return {};
  execFileSync('chown', ['-R', '65534:65534', path.dirname(dir.dir)]);
  return { user: 65534, env: { HOME: path.dirname(dir.dir) } };
}

/** The result of a restore that had nothing to do. */
export const NOTHING = { written: [], deleted: [], skipped: [], undoId: null };

export const THEN = { '.gitignore': '*.log', a: 'then', 'folder/x': 'then', file: 'then', 'z/gone': 'then' };
export const NOW = {
  '.gitignore': '*.log\n*.tmp',
  a: 'now',
  folder: 'now',
  'file/x': 'now',
  new: 'now',
  'work.tmp': 'now',
};

/** A workspace that was captured as THEN, and now is NOW. */
export async function edited() {
  const workspace = inFolder(THEN);
  const { id } = await workspace.capture();
  workspace.dir.remove('folder').remove('file').remove('z').write(NOW);
  return { ...workspace, id };
}

/** Calls a method of the store in another process. The options are those of `inProcess`, and `shareMessages`. */
export const remotely = (dir, method, args, options) =>
  inProcess(
    (api, { root, method, args, shareMessages }) => new api.CheckpointStore(root, { shareMessages })[method](...args),
    { root: dir.dir, method, args, shareMessages: options?.shareMessages },
    options,
  );

/** Puts a folder of `fixtures` in place as the workspace's checkpoints. Its hidden folders lie there under plain names. */
export function plantFixture(dir, name) {
  const folder = folderOf(dir);
  fs.cpSync(path.join(packageRoot, '__test__/fixtures', name), folder.dir, { recursive: true });
  if (folder.has('messages')) fs.renameSync(folder.path('messages'), folder.path('.messages'));
  if (folder.has('files')) fs.renameSync(folder.path('files'), folder.path('.files.git'));
}

export function modeOf(dir, name) {
  needs('modes');
  return (fs.statSync(dir.path(name)).mode & 0o7777).toString(8);
}

/** The bytes of all files in the checkpoints' folder: their lengths, or with `blocks` what they take on disk. */
export function bytesOf(dir, { blocks = false } = {}) {
  const stats = fs
    .readdirSync(folderOf(dir).dir, { recursive: true })
    .map((name) => fs.statSync(folderOf(dir).path(name)));
  return stats.reduce((sum, it) => sum + (blocks ? it.blocks * 512 : it.isFile() ? it.size : 0), 0);
}
