// Installs what is missing, and builds the addon into the package's root if its sources have changed.
//
//   --with-fault-points   also build the variant that the crash tests load, into target/fault-points
//   --with-peers          also install the libraries that the benchmark compares against, whose types `tsc` reads
//   --dist TARGET         build the binary to publish for a Rust target; for Linux this needs cargo-zigbuild and zig
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { OLDEST_GLIBC, binariesIn, install, readManifest, root } from './project.mjs';

const NAPI = path.join(root, 'node_modules/@napi-rs/cli/dist/cli.js');

/** @type {(folder: string, options: string[]) => void} */
function compile(folder, options) {
  if (spawnSync('cargo', ['--version']).status !== 0) {
    console.error('Building agent-state needs Rust and a C compiler, but `cargo` does not run. See https://rustup.rs');
    process.exit(1);
  }
  const command = ['build', '--platform', '--js', 'binding.js', '--dts', 'binding.d.ts', '--output-dir', folder];
  const { status } = spawnSync(process.execPath, [NAPI, ...command, ...options], {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
  if (status !== 0) process.exit(status ?? 1);
}

/** @param {string[]} files */
function digest(files) {
  const hash = createHash('sha256');
  for (const file of files) hash.update(`${file}\0`).update(fs.existsSync(file) ? fs.readFileSync(file) : '');
  return hash.digest('hex');
}

function sources() {
  const inSrc = fs
    .readdirSync(path.join(root, 'src'), { recursive: true, encoding: 'utf8' })
    .map((name) => `src/${name}`);
  const files = ['Cargo.toml', 'Cargo.lock', 'build.rs', ...inSrc.sort()];
  return files.map((name) => path.join(root, name)).filter((file) => fs.statSync(file).isFile());
}

/**
 * Cargo keeps one build of the addon, so left to itself it would compile both variants again on every run.
 * @type {(variant: string, folder: string, options: string[]) => void}
 */
function compileIfChanged(variant, folder, options) {
  fs.mkdirSync(folder, { recursive: true });
  const record = path.join(root, 'target', `${variant}.digest`);
  const { napi, version } = readManifest(root);
  const from = JSON.stringify([process.platform, process.arch, napi, version, digest(sources())]);
  const outputs = () => ['binding.js', 'binding.d.ts', ...binariesIn(folder)].map((name) => path.join(folder, name));
  if (fs.existsSync(record) && fs.readFileSync(record, 'utf8') === `${from} ${digest(outputs())}`) return;
  compile(folder, ['--release', ...options]);
  fs.mkdirSync(path.dirname(record), { recursive: true });
  fs.writeFileSync(record, `${from} ${digest(outputs())}`);
}

const { values } = parseArgs({
  options: { 'with-fault-points': { type: 'boolean' }, 'with-peers': { type: 'boolean' }, dist: { type: 'string' } },
});

install(root);
if (values['with-peers']) install(path.join(root, 'bench'));
if (values['with-fault-points']) {
  compileIfChanged('fault-points', path.join(root, 'target/fault-points'), ['--features', 'fault-points']);
}
if (values.dist) {
  // Zig links against an old C library's symbols, whichever the building machine has.
  const target = values.dist.endsWith('linux-gnu') ? `${values.dist}.${OLDEST_GLIBC}` : values.dist;
  compile(root, ['--profile', 'dist', '--target', target, ...(target.includes('linux') ? ['--cross-compile'] : [])]);
} else {
  compileIfChanged('release', root, []);
}
