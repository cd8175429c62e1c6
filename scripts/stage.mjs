// Lays out the packages to publish in npm/: the main one, and one for each binary in the package's root.
// With --complete, a target without its binary is an error.
import fs from 'node:fs';
import path from 'node:path';
import { NapiCli } from '@napi-rs/cli';
import { binariesIn, readManifest, root } from './project.mjs';

const staged = path.join(root, 'npm');

// The registry accepts provenance only from the repository that a package names.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: slug } = process.env;
const origin = server && slug ? { repository: { type: 'git', url: `git+${server}/${slug}.git` } } : {};

/** @type {(folder: string, manifest: { files: string[] }, extras: string[]) => void} */
function fill(folder, manifest, extras) {
  for (const name of [...manifest.files, ...extras]) {
    fs.cpSync(path.join(root, name), path.join(folder, name), { recursive: true });
  }
  fs.writeFileSync(path.join(folder, 'package.json'), `${JSON.stringify({ ...manifest, ...origin }, null, 2)}\n`);
}

const main = { ...readManifest(root), optionalDependencies: {} };
// An install script would make strict installers refuse the package, and only a clone needs `prepare`.
delete main.scripts;
delete main.devDependencies;
main.files = main.files.filter((/** @type {string} */ name) => !name.endsWith('.node'));

fs.rmSync(staged, { recursive: true, force: true });
await new NapiCli().createNpmDirs({ cwd: root });
for (const folder of fs.readdirSync(staged).map((platform) => path.join(staged, platform))) {
  const manifest = readManifest(folder);
  main.optionalDependencies[manifest.name] = manifest.version;
  if (binariesIn(root).includes(manifest.main)) fill(folder, manifest, ['LICENSE']);
  else if (process.argv.includes('--complete')) throw new Error(`${manifest.main} has not been built`);
  else fs.rmSync(folder, { recursive: true });
}
fill(path.join(staged, 'main'), main, ['LICENSE', 'README.md']);
console.log(`Staged in npm/: ${fs.readdirSync(staged).join(', ')}`);
