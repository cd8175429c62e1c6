// Usage: npm run bench -- [--quick] [--write] [--files N] [SUITE ...]
//
//   --quick   small sizes and few rounds
//   --write   put the results and their chart into docs/internals/performance.md
//   --files   the size of the repository in the spares suite, such as 100000
//
// The suite `set-ups` takes many minutes more, and runs only when it is named.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import { parseArgs } from 'node:util';
import { chart } from './chart.mjs';
import { report } from './report.mjs';

const SUITES = [
  'worktrees',
  'landing',
  'spares',
  'extremes',
  'snapshots',
  'stores',
  'history',
  'hand-over',
  'checkpoint',
  'checkpoint-files',
  'checkpoint-sharing',
];

const { values, positionals } = parseArgs({
  options: { quick: { type: 'boolean' }, write: { type: 'boolean' }, files: { type: 'string' } },
  allowPositionals: true,
});
const isSetUps = positionals.join() === 'set-ups';
const isWritable = !values.quick && (positionals.length === 0 || isSetUps);
if (positionals.some((name) => ![...SUITES, 'set-ups'].includes(name)) || (values.write && !isWritable)) {
  console.error(`The suites are ${SUITES.join(', ')}, which are written to the docs together, and set-ups.`);
  process.exit(2);
}
if (values.files !== undefined && !/^[1-9]\d*000$/.test(values.files)) {
  console.error('--files takes a multiple of 1000.');
  process.exit(2);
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
    [name, scratch, values.quick ? 'quick' : 'full', values.files ?? ''],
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

/** @type {import('./report.mjs').Results[]} */
const results = [];
for (const name of positionals.length > 0 ? positionals : SUITES) results.push(await runSuite(name));

const git = execFileSync('git', ['--version'], { encoding: 'utf8' }).trim().replace(' version', '');
const machine = `${os.availableParallelism()} cores of ${os.cpus()[0].model.trim()}, ${os.type()} ${os.arch()}`;
const setting = `Measured on ${machine}, with Node ${process.versions.node} and ${git}.\n`;
/** @param {{ withTargets: boolean }} options */
const text = (options) => [setting, ...results.map((suite) => report(suite, options))].join('\n');
console.log(`\n${text({ withTargets: true })}`);

if (values.write) {
  const page = new URL('../docs/internals/performance.md', import.meta.url);
  const part = isSetUps ? 'set-ups' : 'results';
  const generated = new RegExp(`(?<=<!-- ${part} -->\n)[^]*(?=<!-- end of ${part} -->)`);
  fs.writeFileSync(
    page,
    fs.readFileSync(page, 'utf8').replace(generated, () => text({ withTargets: false })),
  );
  if (!isSetUps) fs.writeFileSync(new URL('performance.svg', page), chart(results));
}
