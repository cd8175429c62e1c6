// Builds the addon into the package's root. Cargo decides whether anything needs compiling.
// With --with-fault-points, also builds the variant that the crash tests load, into target/fault-points.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const napi = fileURLToPath(new URL('../node_modules/@napi-rs/cli/dist/cli.js', import.meta.url));

/** @param {string[]} options */
function build(...options) {
  const command = ['build', '--platform', '--release', '--js', 'binding.js', '--dts', 'binding.d.ts', ...options];
  execFileSync(process.execPath, [napi, ...command], { cwd: root, stdio: 'inherit' });
}

if (process.argv.includes('--with-fault-points'))
  build('--features', 'fault-points', '--output-dir', 'target/fault-points');
build();
