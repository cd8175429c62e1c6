// Under Wine, a process takes ten times as long to start. So the tests' own git commands go straight to Linux's git.
import { createRequire } from 'node:module';

const runGit = createRequire(import.meta.url)(`${process.env.PLATFORM_GIT}`);
/** What `spawnSync` and `execFileSync` both end in. */
const binding = /** @type {any} */ (process).binding('spawn_sync');
const { spawn } = binding;

/** @param {string[]} words */
const packed = (words) => Buffer.from(words.map((word) => `${word}\0`).join(''));

binding.spawn = (/** @type {any} */ options) => {
  const { file, args, cwd, envPairs, stdio } = options;
  if (file !== 'git') return spawn(options);
  const input = Buffer.from(stdio[0].input ?? '');
  const [status, ...output] = runGit(packed([cwd ?? process.cwd(), ...args]), packed(envPairs), input);
  return { pid: 0, status, signal: null, output: [null, ...output] };
};
