// Publishes what stage.mjs laid out: the platforms, and then the package that depends on them. It passes over what the
// registry has already, so a release that broke off can be run again.
//
//   --reserve   instead publish an empty version 0.0.0 under each name that is new, so that npm can be told to trust the
//               workflow with it
import assert from 'node:assert';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { readManifest, root } from './project.mjs';

const staged = path.join(root, 'npm');
const main = path.join(staged, 'main');

/** @type {(name: string) => string[]} */
function publishedVersions(name) {
  const { status, stdout, stderr } = spawnSync('npm', ['view', name, 'versions', '--json'], { encoding: 'utf8' });
  const answer = JSON.parse(stdout || '{}');
  assert(status === 0 || answer.error?.code === 'E404', `Cannot ask the registry about ${name}:\n${stderr}`);
  return status === 0 ? [answer].flat() : [];
}

/** @type {(cwd: string, tag: string) => void} */
function publish(cwd, tag) {
  execFileSync('npm', ['publish', '--quiet', '--access', 'public', '--tag', tag], { cwd, stdio: 'inherit' });
}

function reserve() {
  const { name: mainName, optionalDependencies, license } = readManifest(main);
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-reserve-'));
  for (const name of [...Object.keys(optionalDependencies), mainName]) {
    fs.writeFileSync(path.join(folder, 'package.json'), JSON.stringify({ name, version: '0.0.0', license }));
    if (publishedVersions(name).length === 0) publish(folder, 'latest');
  }
  fs.rmSync(folder, { recursive: true });
}

function release() {
  const platforms = fs.readdirSync(staged).filter((name) => name !== 'main');
  for (const folder of [...platforms.map((name) => path.join(staged, name)), main]) {
    const { name, version } = readManifest(folder);
    if (publishedVersions(name).includes(version)) console.log(`${name}@${version} is published already`);
    else publish(folder, version.includes('-') ? 'next' : 'latest');
  }
}

if (process.argv.includes('--reserve')) reserve();
else release();
