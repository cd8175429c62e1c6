// Builds the addon for other platforms, and runs the parity and fault cases there. For Debian 12 on x64.
//
//   node scripts/check-platforms.mjs [CHECK...] [-- VITEST ARGUMENT...]
//
// Without a CHECK it runs them all. Arguments for vitest take the place of the usual choice of files.
import assert from 'node:assert';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { buildForLinux, buildForWindows, clippy } from './platforms/cargo.mjs';
import { mountFoldingDisk } from './platforms/disks.mjs';
import { nodeForArm64, nodeForMusl, nodeForWindows, onDriveZ } from './platforms/nodes.mjs';
import { apt, home, run } from './platforms/tools.mjs';
import { OLDEST_GLIBC, root } from './project.mjs';

// Git differs between platforms, so every case runs through it too.
process.env.BOTH_ROUTES = '1';

const PARITY = ['parity'];
/** The files with the cases of lost work and of differences from git, and those about platforms. */
const FAULTS = [
  ...['capture-in-repositories', 'permissions', 'restore'].map((name) => `checkpoint/${name}.spec`),
  ...['beside-git', 'conflicts', 'errors', 'what-reaches-the-base', 'removal', 'reopening'].map(
    (name) => `worktree/${name}.spec`,
  ),
  'platform/',
];

const [names, chosen] = splitAt('--', process.argv.slice(2));
const files = chosen.length > 0 ? chosen : [...PARITY, ...FAULTS];
const VITEST = ['node_modules/vitest/vitest.mjs', 'run'];
const ELSEWHERE = [...VITEST, '--config', 'scripts/platforms/vitest.config.mjs', '--root', '.', ...files];

/** @type {(separator: string, words: string[]) => string[][]} */
function splitAt(separator, words) {
  const at = words.indexOf(separator);
  return at < 0 ? [words, []] : [words.slice(0, at), words.slice(at + 1)];
}

/** Node loads an addon only under this extension. @type {(name: string, library: string) => string} */
function asAddon(name, library) {
  const addon = path.join(home, `agent-state.${name}.node`);
  fs.rmSync(addon, { force: true });
  fs.copyFileSync(library, addon);
  return addon;
}

/** @type {(target: string, node: string) => void} */
function onLinux(target, node) {
  const env = { PLATFORM_NODE: node, TEST_BINARY: asAddon(target, buildForLinux(target)) };
  run([process.execPath, ...ELSEWHERE], { env });
}

/** @type {Record<string, () => void>} */
const checks = {
  clippy: () => ['x86_64-pc-windows-msvc', 'aarch64-apple-darwin'].forEach(clippy),
  folding() {
    apt('fuse3', 'libfuse3-dev', 'libutf8proc-dev', 'pkg-config');
    const disk = mountFoldingDisk();
    try {
      run([process.execPath, ...VITEST, ...files], { env: { TMPDIR: disk.folder } });
    } finally {
      disk.unmount();
    }
  },
  musl: () => onLinux('x86_64-unknown-linux-musl', nodeForMusl('x86_64')),
  arm64: () => onLinux(`aarch64-unknown-linux-gnu.${OLDEST_GLIBC}`, nodeForArm64()),
  'arm64-musl': () => onLinux('aarch64-unknown-linux-musl', nodeForMusl('aarch64')),
  windows() {
    const TEST_BINARY = onDriveZ(asAddon('windows', buildForWindows()));
    const { command, env } = nodeForWindows();
    // Under Wine, Node cannot write to one of Linux's pipes.
    const log = path.join(home, 'windows.log');
    const file = fs.openSync(log, 'w');
    console.log(`The output goes to ${log} until the end.`);
    const { status } = spawnSync(command[0], [...command.slice(1), ...ELSEWHERE], {
      cwd: root,
      env: { ...process.env, ...env, TEST_BINARY },
      stdio: ['ignore', file, file],
    });
    console.log(fs.readFileSync(log, 'utf8'));
    assert.strictEqual(status, 0, 'Tests failed under Wine');
  },
};

assert(
  names.every((name) => Object.hasOwn(checks, name)),
  `Choose from: ${Object.keys(checks).join(', ')}`,
);
const outcomes = (names.length > 0 ? names : Object.keys(checks)).map((name) => {
  const started = Date.now();
  console.log(`\n== ${name}`);
  let outcome = 'passed';
  try {
    checks[name]();
  } catch (error) {
    console.error(String(error));
    [outcome, process.exitCode] = ['FAILED', 1];
  }
  return `${name}: ${outcome} in ${Math.round((Date.now() - started) / 1000)} s`;
});
console.log(`\n${outcomes.join('\n')}`);
