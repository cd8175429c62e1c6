// Installs what the other platforms need, on Debian 12. All but apt's packages goes into .platforms/.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { root } from '../project.mjs';

fs.mkdirSync(path.join(root, '.platforms'), { recursive: true });
export const home = fs.realpathSync(path.join(root, '.platforms'));

/** @type {(command: string[], options?: { cwd?: string, env?: NodeJS.ProcessEnv }) => void} */
export function run([program, ...args], { cwd = root, env } = {}) {
  execFileSync(program, args, { cwd, env: { ...process.env, ...env }, stdio: ['ignore', 'inherit', 'inherit'] });
}

/** @type {(program: string, ...args: string[]) => string} */
export const output = (program, ...args) =>
  execFileSync(program, args, { cwd: root, encoding: 'utf8', maxBuffer: Infinity }).trim();

/**
 * The folder `name`, which `fill` makes unless an earlier run got to its end.
 * @type {(name: string, fill: (folder: string) => void) => string}
 */
export function installed(name, fill) {
  const folder = path.join(home, name);
  if (!fs.existsSync(`${folder}.done`)) {
    fs.rmSync(folder, { recursive: true, force: true });
    fill(folder);
    fs.writeFileSync(`${folder}.done`, '');
  }
  return folder;
}

/** @param {string[]} packages */
export function apt(...packages) {
  if (spawnSync('dpkg', ['--status', ...packages]).status === 0) return;
  const aptGet = [...(process.getuid?.() === 0 ? [] : ['sudo']), 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get'];
  run([...aptGet, 'update']);
  run([...aptGet, 'install', '--yes', '--no-install-recommends', ...packages]);
}

/** @type {(name: string, version: string, platform?: string) => string} */
export const conda = (name, version, platform = 'linux-64') =>
  installed(`${name}-${version}-${platform}`, (folder) => {
    const options = '--yes --quiet --no-deps --override-channels --channel conda-forge'.split(' ');
    run(['micromamba', 'create', ...options, '--platform', platform, '--prefix', folder, `${name}=${version}`]);
  });

/** @type {(name: string, ...args: string[]) => string} */
export const pip = (name, ...args) =>
  installed(name, (folder) => run(['python3', '-m', 'pip', 'install', '--quiet', '--target', folder, ...args]));

/**
 * Unpacks packages of Debian 13, since those of 12 are too old. The system's own lists stay as they are.
 * @type {(name: string, packages: string[], finish?: (folder: string) => void) => string}
 */
export const fromDebian13 = (name, packages, finish) =>
  installed(name, (folder) => {
    const state = installed('apt', (state) => fs.mkdirSync(path.join(state, 'lists/partial'), { recursive: true }));
    const [mirror] = output('apt-get', 'indextargets', '--format', '$(REPO_URI)', 'Label: Debian').split('\n');
    const keys = '/usr/share/keyrings/debian-archive-keyring.gpg';
    fs.writeFileSync(path.join(state, 'sources'), `deb [arch=amd64,arm64 signed-by=${keys}] ${mirror} trixie main\n`);
    const settings = [
      `Dir::Etc::SourceList=${state}/sources`,
      'Dir::Etc::SourceParts=/dev/null',
      `Dir::State::Lists=${state}/lists`,
      `Dir::Cache=${state}`,
      'APT::Architectures=amd64,arm64',
    ];
    const aptGet = ['apt-get', '--quiet=2', ...settings.flatMap((setting) => ['--option', setting])];
    fs.mkdirSync(folder);
    run([...aptGet, 'update']);
    run([...aptGet, 'download', ...packages.map((name) => `${name}/trixie`)], { cwd: folder });
    for (const archive of fs.readdirSync(folder)) run(['dpkg', '--extract', archive, '.'], { cwd: folder });
    finish?.(folder);
  });
