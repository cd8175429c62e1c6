// Lays out the packages to publish in npm/: the main one, and one for each binary in the package's root.
// With --complete, a target without its binary is an error.
import fs from 'node:fs';
import path from 'node:path';
import { NapiCli } from '@napi-rs/cli';
import { binariesIn, readManifest, root } from './project.mjs';

const staged = path.join(root, 'npm');
const main = path.join(staged, 'main');
/** @type {(name: string, folder: string) => void} */
const copy = (name, folder) => fs.cpSync(path.join(root, name), path.join(folder, name), { recursive: true });

const manifest = readManifest(root);
// An install script would make strict installers refuse the package, and only a clone needs `prepare`.
delete manifest.scripts;
delete manifest.devDependencies;
manifest.files = manifest.files.filter((/** @type {string} */ name) => !name.endsWith('.node'));
// The registry accepts provenance only from the repository that a package names.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: repository } = process.env;
if (server && repository) manifest.repository = { type: 'git', url: `git+${server}/${repository}.git` };
const writeManifest = () => fs.writeFileSync(path.join(main, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);

fs.rmSync(staged, { recursive: true, force: true });
for (const name of [...manifest.files, 'README.md', 'LICENSE']) copy(name, main);
writeManifest();
await new NapiCli().createNpmDirs({ cwd: main, npmDir: '..' });

manifest.optionalDependencies = {};
for (const platform of fs.readdirSync(staged).filter((name) => name !== 'main')) {
  const folder = path.join(staged, platform);
  const { name, version, main: binary } = readManifest(folder);
  manifest.optionalDependencies[name] = version;
  if (binariesIn(root).includes(binary)) for (const file of [binary, 'LICENSE']) copy(file, folder);
  else if (process.argv.includes('--complete')) throw new Error(`${binary} has not been built`);
  else fs.rmSync(folder, { recursive: true });
}
writeManifest();
console.log(`Staged in npm/: ${fs.readdirSync(staged).join(', ')}`);
