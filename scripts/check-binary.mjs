// Checks that each Linux binary in the package's root needs only the C library, and no glibc that is too new.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { OLDEST_GLIBC, binariesIn, root } from './project.mjs';

/** Before 2.34, glibc came as several files. */
const C_LIBRARY = /^(lib(c|m|dl|pthread|rt|util)\.so|ld-linux|libc\.musl)/;

/** @type {(one: string, other: string) => number} */
const byVersion = (one, other) => one.localeCompare(other, 'en', { numeric: true });

const binaries = binariesIn(root).filter((name) => name.includes('.linux-'));
assert(binaries.length > 0, 'No Linux binary has been built');

for (const name of binaries) {
  const file = path.join(root, name);
  const options = /** @type {const} */ ({ encoding: 'utf8', env: { ...process.env, LC_ALL: 'C' } });
  const report = execFileSync('readelf', ['--dynamic', '--version-info', '--wide', file], options);
  const libraries = Array.from(report.matchAll(/\(NEEDED\).*\[(.+)\]/g), ([, library]) => library);
  const glibc = Array.from(report.matchAll(/Name: GLIBC_(\S+)/g), ([, version]) => version)
    .sort(byVersion)
    .at(-1);
  const size = (fs.statSync(file).size / 1e6).toFixed(1);
  console.log(`${name}: ${size} MB, needs ${libraries.join(', ')}${glibc ? `, at glibc ${glibc}` : ''}`);

  assert(libraries.length > 0 && libraries.every((library) => C_LIBRARY.test(library)), 'It needs another library');
  assert(
    name.includes('-musl') || (glibc && byVersion(glibc, OLDEST_GLIBC) <= 0),
    `It needs a glibc after ${OLDEST_GLIBC}`,
  );
}
