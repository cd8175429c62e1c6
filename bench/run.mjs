// Usage: npm run bench -- [--repo PATH ...] [--quick] [--write] [--files N] [SUITE ...]
//
//   --repo    measure on a copy of this repository, which stays as it is; may be given more than once
//   --quick   small sizes and few rounds
//   --write   put the results into docs/internals/performance.md
//   --files   the size of the generated monorepo, such as 100000
//
// The other side is the git, jj and zstd on PATH. The suite `set-ups` takes many minutes, and runs only when it is named.
import { fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { chart } from './chart.mjs';
import { report } from './report.mjs';

const ON_A_REPOSITORY = ['worktrees', 'lives', 'landing', 'hand-over', 'checkpoint-files', 'snapshots'];
const SUITES = [...ON_A_REPOSITORY, 'extremes', 'stores', 'history', 'checkpoint', 'checkpoint-sharing'];

/** @type {(isWrong: unknown, advice: string) => void} */
function refuseIf(isWrong, advice) {
  if (!isWrong) return;
  console.error(advice);
  process.exit(2);
}

const { values, positionals } = parseArgs({
  options: {
    repo: { type: 'string', multiple: true },
    quick: { type: 'boolean' },
    write: { type: 'boolean' },
    files: { type: 'string' },
  },
  allowPositionals: true,
});
// Npm runs this in the package's root, and a relative path starts where npm was called.
const repositories = (values.repo ?? []).map((folder) => path.resolve(process.env.INIT_CWD ?? '', folder));
const known = values.repo ? ON_A_REPOSITORY : [...SUITES, 'set-ups'];
const names = positionals.length > 0 ? positionals : values.repo ? ON_A_REPOSITORY : SUITES;
refuseIf(!names.every((name) => known.includes(name)), `The suites are ${known.join(', ')}.`);
refuseIf(
  values.write && (values.quick || values.files),
  '--write takes only the results of a full run, at the usual size.',
);
refuseIf(values.files !== undefined && !/^[1-9]\d*000$/.test(values.files), '--files takes a multiple of 1000.');
for (const cwd of repositories) {
  refuseIf(
    spawnSync('git', ['rev-parse', '--verify', 'HEAD'], { cwd }).status !== 0,
    `${cwd} is no repository with a commit.`,
  );
}

/**
 * In a process of its own, so that one suite's memory does not slow the processes that the next one starts.
 * @param {string} name
 * @returns {Promise<import('./report.mjs').Results>}
 */
async function runSuite(name) {
  const scratch = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/agent-state-bench-`));
  // JSON has no way to say that a spread is infinite.
  const child = fork(
    new URL('suite.mjs', import.meta.url),
    [name, scratch, values.quick ? 'quick' : 'full', values.files ?? '', ...repositories],
    {
      serialization: 'advanced',
    },
  );
  const results = once(child, 'message');
  const [status] = await once(child, 'exit');
  fs.rmSync(scratch, { recursive: true, force: true });
  if (status !== 0) throw new Error(`The ${name} suite failed`);
  return (await results)[0];
}

/** @param {string} program */
function versionOf(program) {
  const version = /\d+\.\d+\.\d+/.exec(spawnSync(program, ['--version'], { encoding: 'utf8' }).stdout ?? '');
  return version ? [`${program} ${version[0]}`] : [];
}

const machine = `${os.availableParallelism()} cores of ${os.cpus()[0].model.trim()}, ${os.type()} ${os.arch()}`;
const tools = [`Node ${process.versions.node}`, ...['git', 'jj', 'zstd'].flatMap(versionOf)];
const setting = `Measured on ${machine}, with ${new Intl.ListFormat('en-GB').format(tools)}.\n`;
const page = new URL('../docs/internals/performance.md', import.meta.url);

/**
 * Replaces the part of the page that lies between the two comments with this name.
 * @type {(part: string, text: string) => void}
 */
function write(part, text) {
  const between = new RegExp(`(?<=<!-- ${part} -->\n)[^]*(?=<!-- end of ${part} -->)`);
  fs.writeFileSync(
    page,
    fs.readFileSync(page, 'utf8').replace(between, () => text),
  );
}

/** @type {import('./report.mjs').Results[]} */
const results = [];
for (const name of names) {
  const suite = await runSuite(name);
  results.push(suite);
  if (values.write) write(values.repo ? `real ${name}` : name, `${report(suite, { withTargets: false })}\n${setting}`);
}
if (values.write && values.repo) {
  const tables = fs.readFileSync(page, 'utf8').match(/<!-- real [^]*<!-- end of real /);
  fs.writeFileSync(new URL('performance.svg', page), chart(String(tables)));
}
console.log(['', setting, ...results.map((suite) => report(suite, { withTargets: true }))].join('\n'));
