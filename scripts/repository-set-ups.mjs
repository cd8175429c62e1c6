// Repositories as people really have them, for the tests and the benchmark.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

/**
 * @typedef {object} SetUp
 * @property {Record<string, string>} [global] The user's settings.
 * @property {Record<string, string>} [local] The repository's settings.
 * @property {Record<string, string>} [variables]
 * @property {string[]} [cloneOptions]
 * @property {(home: string) => Record<string, string>} [install] Fills the home folder, and gives further settings.
 * @property {(root: string, git: Git) => void} [finish] Runs in each clone.
 * @property {(home: string) => void} [stop]
 * @property {string[]} [steps] The git commands that a call may start, though it stays in process.
 * @property {boolean} [hasOwnHash] An origin must be made under its variables, since a clone keeps the origin's hash.
 * @property {string} [needs] A program, or `root`.
 */

/** @typedef {(folder: string, ...words: string[]) => string} Git */

const IDENTITY = { 'user.name': 'Test', 'user.email': 'test@example.com' };
const HOOKS = 'pre-commit prepare-commit-msg commit-msg post-commit post-checkout pre-merge-commit post-merge pre-push';
const HOOK_STEPS = ['version', 'hook', 'run-hook'];
const REFTABLE_STEPS = ['update-ref', 'symbolic-ref'];
const LFS = {
  'filter.lfs.clean': 'git-lfs clean -- %f',
  'filter.lfs.smudge': 'git-lfs smudge -- %f',
  'filter.lfs.process': 'git-lfs filter-process',
  'filter.lfs.required': 'true',
};

/** @type {(program: string, ...words: string[]) => void} */
const run = (program, ...words) => void execFileSync(program, words, { stdio: 'pipe' });

/** @type {(file: string, text: string, mode?: number) => string} */
function write(file, text, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  fs.writeFileSync(file, text, { mode });
  return file;
}

/** @type {Record<string, SetUp>} */
export const SET_UPS = {
  plain: {},
  macOS: { local: { 'core.ignoreCase': 'true', 'core.precomposeUnicode': 'true' } },
  dotfiles: {
    global: {
      'branch.sort': '-committerdate',
      'commit.verbose': 'true',
      'core.fsmonitor': 'true',
      'core.untrackedCache': 'true',
      'diff.algorithm': 'histogram',
      'diff.colorMoved': 'plain',
      'diff.mnemonicPrefix': 'true',
      'diff.renames': 'true',
      'merge.conflictStyle': 'zdiff3',
      'pull.rebase': 'true',
      'rerere.autoUpdate': 'true',
      'rerere.enabled': 'true',
    },
    local: { 'branch.ws/one.description': 'The first item' },
    install: (home) => ({
      'core.attributesFile': write(path.join(home, 'attributes'), '[attr]generated -diff text\n*.log generated\n'),
    }),
  },
  manyFiles: { global: { 'feature.manyFiles': 'true' } },
  'Git for Windows': {
    global: {
      ...LFS,
      'core.autocrlf': 'true',
      'core.fscache': 'true',
      'core.symlinks': 'false',
      'credential.helper': 'manager',
      'diff.astextplain.textconv': 'astextplain',
      'pull.rebase': 'false',
    },
    local: { 'core.fileMode': 'false', 'core.ignoreCase': 'true' },
  },
  hooks: {
    install(home) {
      for (const name of HOOKS.split(' ')) write(path.join(home, 'hooks', name), '#!/bin/sh\n', 0o755);
      return { 'core.hooksPath': path.join(home, 'hooks') };
    },
    steps: HOOK_STEPS,
  },
  'SSH signing': {
    global: { 'commit.gpgSign': 'true', 'gpg.format': 'ssh' },
    install(home) {
      const key = path.join(home, 'key');
      run('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', key);
      const signers = `${IDENTITY['user.email']} ${fs.readFileSync(`${key}.pub`, 'utf8')}`;
      return { 'user.signingKey': key, 'gpg.ssh.allowedSignersFile': write(path.join(home, 'signers'), signers) };
    },
    steps: ['commit-tree'],
    needs: 'ssh-keygen',
  },
  'GPG signing': {
    global: { 'commit.gpgSign': 'true' },
    install(home) {
      const folder = path.join(home, '.gnupg');
      // With the clock stopped, two signatures of one commit are the same.
      write(path.join(folder, 'gpg.conf'), 'faked-system-time 1700000000!\n');
      const owner = `${IDENTITY['user.name']} <${IDENTITY['user.email']}>`;
      run('gpg', '--homedir', folder, '--batch', '--passphrase', '', '--quick-gen-key', owner, 'ed25519', 'sign', '0');
      return {};
    },
    stop: (home) => run('gpgconf', '--homedir', path.join(home, '.gnupg'), '--kill', 'gpg-agent'),
    steps: ['commit-tree'],
    needs: 'gpg',
  },
  LFS: {
    global: LFS,
    finish(root, git) {
      git(root, 'lfs', 'update');
      write(path.join(root, '.git/info/attributes'), '*.bin filter=lfs diff=lfs merge=lfs -text\n');
      write(path.join(root, 'model.bin'), '\0weights');
      git(root, 'add', 'model.bin');
      git(root, 'commit', '--message', 'Add a model');
    },
    steps: [...HOOK_STEPS, 'hash-object', 'checkout-index'],
    needs: 'git-lfs',
  },
  'blobless clone': { global: { 'uploadpack.allowFilter': 'true' }, cloneOptions: ['--filter=blob:none'] },
  'bare repository': { cloneOptions: ['--bare'] },
  submodule: {
    global: { 'protocol.file.allow': 'always' },
    install(home) {
      const identity = Object.entries(IDENTITY).flatMap((setting) => ['-c', setting.join('=')]);
      const folder = path.dirname(write(path.join(home, 'library/index.js'), 'export {};\n'));
      for (const words of ['init', 'add .', 'commit -m Start'])
        run('git', '-C', folder, ...identity, ...words.split(' '));
      return { [`url.${folder}.insteadOf`]: 'library:' };
    },
    finish(root, git) {
      git(root, 'submodule', 'add', 'library:', '.library');
      git(root, 'commit', '--message', 'Add a library');
    },
  },
  CI: {
    global: { 'safe.directory': '*', 'credential.helper': '/.codespaces/bin/gitcredential_github.sh' },
    local: { 'gc.auto': '0', 'http.https://example.com/.extraheader': 'AUTHORIZATION: basic x' },
    variables: {
      GIT_ASKPASS: 'true',
      GIT_BRANCH: 'origin/main',
      GIT_COMMIT: 'abc',
      GIT_EDITOR: 'code --wait',
      GIT_PREVIOUS_COMMIT: 'abc',
      GIT_PREVIOUS_SUCCESSFUL_COMMIT: 'abc',
      GIT_URL: 'https://example.com/a.git',
    },
    cloneOptions: ['--depth=1'],
    finish(root, git) {
      const credentials = write(`${root}.credentials`, '[http]\nextraheader = AUTHORIZATION: basic x\n');
      for (const folder of ['.git', '.git/worktrees/*']) {
        git(root, 'config', `includeIf.gitdir:${root}/${folder}.path`, credentials);
      }
    },
  },
  'another owner': {
    global: { 'safe.directory': '*' },
    finish: (root) => run('chown', '65534', root, path.join(root, '.git')),
    needs: 'root',
  },
  // Between them, these three choose each format both by a setting and by a variable.
  'SHA-256': { variables: { GIT_DEFAULT_HASH: 'sha256' }, hasOwnHash: true },
  reftable: { global: { 'init.defaultRefFormat': 'reftable' }, steps: REFTABLE_STEPS },
  'SHA-256 and reftable': {
    global: { 'init.defaultObjectFormat': 'sha256' },
    variables: { GIT_DEFAULT_REF_FORMAT: 'reftable' },
    steps: REFTABLE_STEPS,
    hasOwnHash: true,
  },
};

/** @param {SetUp} setUp */
export function isAvailable({ needs }) {
  if (needs === 'root') return process.getuid?.() === 0;
  const folders = process.env.PATH?.split(path.delimiter) ?? [];
  return needs === undefined || folders.some((folder) => fs.existsSync(path.join(folder, needs)));
}

/**
 * Gives the variables under which everything must then run, and a way to clone a repository in this set-up.
 * @param {SetUp} setUp
 * @param {string} home An empty folder.
 */
export function settleIn({ global, local, variables, cloneOptions = [], install, finish }, home) {
  const all = { ...variables, HOME: home, GIT_CONFIG_GLOBAL: path.join(home, '.gitconfig') };
  /** @type {Git} */
  const git = (cwd, ...words) =>
    execFileSync('git', words, { cwd, env: { ...process.env, ...all }, encoding: 'utf8', stdio: 'pipe' });
  for (const setting of Object.entries({ ...IDENTITY, ...global, ...install?.(home) })) {
    git(home, 'config', '--global', ...setting);
  }
  /** @type {(origin: string, root: string) => void} */
  const clone = (origin, root) => {
    const isBare = cloneOptions.includes('--bare');
    const source = cloneOptions.length > 0 && !isBare ? pathToFileURL(origin).href : origin;
    git(home, 'clone', ...cloneOptions, source, isBare ? `${root}.git` : root);
    if (isBare) git(`${root}.git`, 'worktree', 'add', root, 'main');
    for (const setting of Object.entries(local ?? {})) git(root, 'config', ...setting);
    finish?.(root, git);
  };
  return { variables: all, clone };
}
