// What the scripts share. It imports no package, since it runs before any is installed.
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = path.resolve(fileURLToPath(new URL('..', import.meta.url)));
export const OLDEST_GLIBC = '2.28';
export const TEST_ADDON_FOLDER = path.join(root, 'target/test-addon');

/** @param {string} folder */
export const readManifest = (folder) => JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'));

/** @param {string} folder */
export const binariesIn = (folder) => fs.readdirSync(folder).filter((name) => name.endsWith('.node'));

/**
 * Installs the dependencies of the package in `folder`, if one is missing.
 * @param {string} folder
 */
export function install(folder) {
  const { dependencies, devDependencies } = readManifest(folder);
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (names.every((name) => fs.existsSync(path.join(folder, 'node_modules', name, 'package.json')))) return;
  const verb = fs.existsSync(path.join(folder, 'package-lock.json')) ? 'ci' : 'install';
  // The options overrule what an npm that is running this script hands down. Its own output may be JSON.
  const options = '--ignore-scripts --include=dev --include=optional --no-dry-run --no-audit --no-fund';
  execSync(`npm ${verb} ${options}`, { cwd: folder, stdio: ['ignore', 2, 2] });
}
