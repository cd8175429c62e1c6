// The repository that a run starts with. It is built once for each set-up, and then copied.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { SET_UPS, isAvailable, settleIn } from '../../../scripts/repository-set-ups.mjs';
import { Dir } from '../../parity/harness.mjs';
import { Objects } from './look/objects.mjs';

export const LIBRARY = '.library';
export const TRACKED = ['a.txt', 'b.txt', 'src/c.txt', 'src/deep/d.md', 'docs/é two.md'];
/** `lib` is a file to some, and a folder to others. */
export const UNTRACKED = ['new.txt', 'src/new.md', 'src/deep/[id].txt', 'lib/e.txt', 'lib', 'docs/-g.md'];
export const BINARY = ['model.bin', 'src/data.bin'];
export const IGNORED = ['.env', 'plan.local.md', 'tmp/notes.txt'];
/** Where agents make repositories. Only the first is not ignored. */
export const NESTED = ['tools/cli', 'tmp/clone', 'tmp/backup.git'];
const RULES = '.goodvibes/\nnode_modules/\n.env\n*.local.md\ntmp/\n';

export const isIgnored = (file) => /^(\.env$|tmp\/)|\.local\.md$/.test(file);
export const isIn = (folder, file) => file === folder || file.startsWith(`${folder}/`);

/** Seeds take these in turn. Their number is prime, so that each meets both routes and both disks. */
const ROTATION = [
  'plain',
  'submodule',
  'line endings',
  'LFS',
  'dotfiles',
  'Git for Windows',
  'hooks',
  'SHA-256 and reftable',
  'submodule',
  'manyFiles',
  'macOS',
  'line endings',
  'SSH signing',
  'blobless clone',
  'SHA-256',
  'CI',
  'reftable',
];
const ATTRIBUTES = { 'line endings': '* text=auto\n*.md text eol=crlf\n' };

export function setUpFor(seed) {
  const name = ROTATION[seed % ROTATION.length];
  return isAvailable(SET_UPS[name] ?? {}) ? name : 'plain';
}

/** Gives the library further versions, each with one more token. Returns the text for each version's commit. */
function releaseVersions(library, checkout) {
  const pins = new Map([[library.git('rev-parse', 'HEAD'), '']]);
  for (let version = 1, text = ''; version <= 5; version += 1) {
    text += `tk-library_${version}\n`;
    pins.set(library.commit('A release', { 'version.txt': `${version}\n` }).git('rev-parse', 'HEAD'), text);
  }
  checkout.git('fetch');
  return pins;
}

function buildTemplate(name) {
  const top = new Dir(fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-'))));
  const setUp = SET_UPS[name] ?? {};
  const home = top.at('home').write({ 'template/info/exclude': '' });
  // Git starts one process less for each commit, and a repository has no sample hooks to copy.
  const global = { ...setUp.global, 'maintenance.auto': 'false', 'init.templateDir': home.path('template') };
  const { variables, clone } = settleIn({ ...setUp, global }, home.dir);
  const git = (cwd, ...words) =>
    execFileSync('git', words, { cwd, env: { ...process.env, ...variables }, encoding: 'utf8', stdio: 'pipe' }).trim();
  const at = (dir) => Object.assign(dir, { git: (...words) => git(dir.dir, ...words) });

  const lines = (n) =>
    Array.from({ length: 12 }, (_, line) => `tk-start_${n}_${line} was there at the start\n`).join('');
  const origin = at(top.at('origin').write({ '.gitignore': RULES, '.gitattributes': ATTRIBUTES[name] ?? '' }));
  origin.git('init', '--initial-branch=main');
  origin.commit('Start', Object.fromEntries(TRACKED.map((file, n) => [file, lines(n)])));
  const root = top.at('root');
  clone(origin.dir, root.dir);
  root.write({ '.env': 'tk-start_env\n' });
  const pins = root.has(LIBRARY) ? releaseVersions(at(home.at('library')), at(root.at(LIBRARY))) : new Map();
  return { top, root, variables, pins };
}

/** The number of steps that are half done. */
export const journalsIn = ({ gitDir }) => fs.readdirSync(gitDir).filter((name) => name.endsWith('.journal')).length;

const templates = new Map();
process.on('exit', () => templates.forEach(({ top }) => top.remove()));

/** Puts a new project into `home`. Its `places` are the root and the folders that items may have. */
export function startProject(setUp, home) {
  if (!templates.has(setUp)) templates.set(setUp, buildTemplate(setUp));
  const { root: template, variables, pins } = templates.get(setUp);
  const root = path.join(home, 'root');
  fs.cpSync(template.dir, root, { recursive: true, preserveTimestamps: true });
  const places = [
    { name: 'root', dir: root },
    { name: 'one', dir: path.join(root, '.goodvibes/.worktrees/ws/one'), branch: 'ws/one' },
    { name: 'two', dir: path.join(home, 'two'), branch: 'ws/two' },
    { name: 'three', dir: path.join(root, '.goodvibes/.worktrees/agent-3'), branch: 'agent/3', agentId: '3' },
  ];
  return {
    setUp,
    root,
    gitDir: path.join(root, '.git'),
    places: Object.fromEntries(places.map((place) => [place.name, place])),
    variables,
    pins,
    objects: new Objects(pins, SET_UPS[setUp]?.hasOwnHash ? 'sha256' : 'sha1'),
    /** The commits that an agent made on a detached HEAD, and then left. */
    leftBehind: [],
    hasCheckpoints: false,
  };
}
