// Compiles the addon for other targets, as for the tests: with fault points. The standard library is built from source,
// so rustup need not have the target.
import fs from 'node:fs';
import path from 'node:path';
import { apt, conda, home, installed, output, pip, run } from './tools.mjs';

const TARGETS = path.join(home, 'target');

const standardLibrary = () =>
  path.join(conda('rust-src', output('rustc', '--version').split(' ')[1]), 'lib/rustlib/src/rust/library');

/** @type {(command: string[], env: NodeJS.ProcessEnv) => void} */
function cargo([verb, ...args], env) {
  const unstable = { RUSTC_BOOTSTRAP: '1', __CARGO_TESTS_ONLY_SRC_ROOT: standardLibrary() };
  run(['cargo', verb, '--locked', '-Zbuild-std', '--all-features', ...args], {
    env: { ...unstable, CARGO_TARGET_DIR: TARGETS, ...env },
  });
}

/**
 * Nothing is linked, so the C libraries need no compiler for the target: their build scripts are left out.
 * @param {string} target
 */
export function clippy(target) {
  const { packages } = JSON.parse(output('cargo', 'metadata', '--locked', '--format-version=1'));
  const inC = packages.filter((/** @type {any} */ it) => ['ring', 'libgit2-sys', 'libz-sys'].includes(it.name));
  const unbuilt = inC.flatMap((/** @type {any} */ it) => ['--config', `target.${target}.${it.links}.rustc-cfg=[]`]);
  // BLAKE3 has a version without assembly.
  const pure = { CARGO_FEATURE_PURE: '1', CARGO_FEATURE_NO_NEON: '1' };
  cargo(['clippy', '--target', target, '--all-targets', ...unbuilt, '--', '--deny', 'warnings'], pure);
}

/** @param {string} target Its name may end in the oldest glibc to allow. */
export function buildForLinux(target) {
  const zig = pip('zig-0.17.1', 'ziglang==0.17.1', 'cargo-zigbuild==0.24.1');
  cargo(['zigbuild', '--lib', '--target', target], {
    PATH: [path.join(zig, 'bin'), path.join(zig, 'ziglang'), process.env.PATH].join(':'),
    ...(target.endsWith('musl') && { RUSTFLAGS: '-C target-feature=-crt-static' }),
  });
  return path.join(TARGETS, target.split('.')[0], 'debug/libagent_state.so');
}

/** With MinGW. The published binary is linked by Microsoft's tools, which do not run here. */
export function buildForWindows() {
  const target = 'x86_64-pc-windows-gnu';
  apt('gcc-mingw-w64-x86-64-win32');
  const cwd = installed(`windows-start-up-${output('rustc', '--version').split(' ')[1]}`, (cwd) => {
    fs.mkdirSync(cwd);
    // napi-build wants to link this, but the addon finds Node's functions as it loads.
    run(['x86_64-w64-mingw32-gcc', '-shared', '-x', 'c', '/dev/null', '-o', 'libnode.dll'], { cwd });
    for (const name of ['rsbegin', 'rsend']) {
      const source = path.join(standardLibrary(), `rtstartup/${name}.rs`);
      const compile = ['rustc', '--target', target, '--emit=obj', '-Cpanic=abort', '-o', path.join(cwd, `${name}.o`)];
      run([...compile, source], { env: { RUSTC_BOOTSTRAP: '1' } });
    }
  });
  cargo(['build', '--lib', '--target', target], {
    LIBNODE_PATH: cwd,
    CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS: `-L native=${cwd}`,
  });
  return path.join(TARGETS, target, 'debug/agent_state.dll');
}
