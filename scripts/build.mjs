// Installs what is missing, and builds the addon. Without an option that is the release build, in the package's root.
//
//   --for-tests     instead, the incremental build with fault points that the tests load, in target/test-addon
//   --types         instead, only binding.d.ts, which `tsc` reads
//   --dist TARGET   instead, the binary to publish for a Rust target; for Linux this needs cargo-zigbuild and zig
//   --with-peers    also install the libraries that the benchmark compares against, whose types `tsc` reads
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { OLDEST_GLIBC, TEST_ADDON_FOLDER, binariesIn, install, readManifest, root } from './project.mjs';

const NAPI = path.join(root, 'node_modules/@napi-rs/cli/dist/cli.js');
const { napi, version } = readManifest(root);

/** The Rust target of this machine. It ends the process with advice if Rust is missing. */
function hostTarget() {
  const { status, stdout } = spawnSync('cargo', ['--version', '--verbose'], { encoding: 'utf8' });
  const host = status === 0 && /^host: (\S+)/m.exec(stdout)?.[1];
  if (host) return host;
  console.error('Building agent-state needs Rust and a C compiler, but `cargo` does not run. See https://rustup.rs');
  process.exit(1);
}

/**
 * Runs cargo, and gives what it prints on its standard output. A failure ends the process.
 * @type {(args: string[], env?: NodeJS.ProcessEnv) => string}
 */
function cargo(args, env) {
  const { status, stdout } = spawnSync('cargo', args, {
    cwd: root,
    env: { ...process.env, ...env },
    encoding: 'utf8',
    maxBuffer: Infinity,
    stdio: ['ignore', 'pipe', 2],
  });
  if (status !== 0) process.exit(status ?? 1);
  return stdout;
}

/**
 * Has napi's own command put a binary, its loader and its types into the package's root.
 * @param {string[]} options
 */
function buildPackage(options) {
  hostTarget();
  const command = ['build', '--platform', '--js', 'binding.js', '--dts', 'binding.d.ts', '--output-dir', root];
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

/** Cargo goes by file times, and would compile the whole crate again after a switch of branch and back. */
function buildReleaseIfChanged() {
  const record = path.join(root, 'target/release.digest');
  const from = JSON.stringify([process.platform, process.arch, napi, version, digest(sources())]);
  const outputs = () => ['binding.js', 'binding.d.ts', ...binariesIn(root)].map((name) => path.join(root, name));
  if (fs.existsSync(record) && fs.readFileSync(record, 'utf8') === `${from} ${digest(outputs())}`) return;
  buildPackage(['--release']);
  fs.mkdirSync(path.dirname(record), { recursive: true });
  fs.writeFileSync(record, `${from} ${digest(outputs())}`);
}

/** @param {string} target */
function buildToPublish(target) {
  // Zig links against an old C library's symbols, whichever the building machine has.
  const withLibc = target.endsWith('linux-gnu') ? `${target}.${OLDEST_GLIBC}` : target;
  buildPackage(['--profile', 'dist', '--target', withLibc, ...(target.includes('linux') ? ['--cross-compile'] : [])]);
}

/**
 * This runs plain cargo. Napi's command would add a target and variables, and `cargo test` could then reuse nothing.
 * The binary stays out of the package's root, so that only the tests can load it.
 */
async function buildForTests() {
  const host = hostTarget();
  const build = ['rustc', '--lib', '--crate-type', 'cdylib', '--features', 'fault-points'];
  // To optimise across the crate's parts would make the build after an edit take four times as long.
  const printed = cargo([...build, '--message-format', 'json-render-diagnostics', '--', '-C', 'lto=off']);
  const messages = printed.split('\n').flatMap((line) => (line.startsWith('{') ? [JSON.parse(line)] : []));
  /** @type {string[]} */
  const files = messages.findLast(({ target }) => target?.name === 'agent_state').filenames;
  const [library] = files.filter((file) => /\.(so|dylib|dll)$/.test(file));

  const { parseTriple, writeJsBinding } = await import('@napi-rs/cli');
  const addon = path.join(TEST_ADDON_FOLDER, `${napi.binaryName}.${parseTriple(host).platformArchABI}.node`);
  fs.mkdirSync(TEST_ADDON_FOLDER, { recursive: true });
  // Writing over a library would crash the tests that have it loaded, so the new one is renamed into place.
  fs.copyFileSync(library, `${addon}.new`);
  fs.renameSync(`${addon}.new`, addon);

  // The loader is the same for every build, so the one from a release build will do.
  if (fs.existsSync(path.join(root, 'binding.js'))) return;
  const idents = Object.keys(createRequire(import.meta.url)(addon));
  const { binaryName, packageName } = napi;
  const names = { binaryName, packageName, version, idents };
  await writeJsBinding({ ...names, platform: true, jsBinding: 'binding.js', outputDir: root });
}

/** Napi's macros write the types down as they expand, so checking the crate is enough. */
async function buildTypes() {
  hostTarget();
  const typeDefDir = path.join(root, 'target/types');
  const isFirst = fs.mkdirSync(typeDefDir, { recursive: true }) !== undefined;
  // Cargo does not know of this folder, and would not notice that it has gone.
  const force = isFirst && { NAPI_FORCE_BUILD_AGENT_STATE: `${Date.now()}` };
  cargo(['check'], { NAPI_TYPE_DEF_TMP_FOLDER: typeDefDir, ...force });

  const { generateTypeDef } = await import('@napi-rs/cli');
  const options = { typeDefDir, cwd: root, configDtsHeader: napi.dtsHeader, declareBindingTarget: true };
  fs.writeFileSync(path.join(root, 'binding.d.ts'), (await generateTypeDef(options)).dts);
}

const { values } = parseArgs({
  options: {
    'for-tests': { type: 'boolean' },
    types: { type: 'boolean' },
    dist: { type: 'string' },
    'with-peers': { type: 'boolean' },
  },
});

install(root);
if (values['with-peers']) install(path.join(root, 'bench'));
if (values['for-tests']) await buildForTests();
else if (values.types) await buildTypes();
else if (values.dist) buildToPublish(values.dist);
else buildReleaseIfChanged();
