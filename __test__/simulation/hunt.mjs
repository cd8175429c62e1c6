// Runs a simulation for as long as you like, in several processes, on the last build for the tests.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { TEST_ADDON_FOLDER, binariesIn } from '../../scripts/project.mjs';
import { isolateEnvironment } from '../parity/harness.mjs';
import { run } from './engine/run.mjs';
import { parseReport, report, shrink } from './engine/shrink.mjs';
import { Tally } from './engine/tally.mjs';

const USAGE = `node __test__/simulation/hunt.mjs <world> [options]

  --steps 5000    Start runs until this many steps have been played
  --seed 1        The first seed. Each run takes the next.
  --jobs N        The number of processes. Default: one for each core
  --shrink 60     The seconds to spend on shortening the first failure of each kind
  --replay FILE   Play the steps of a printed failure, and keep their folder`;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    steps: { type: 'string', default: '5000' },
    seed: { type: 'string', default: '1' },
    jobs: { type: 'string', default: `${os.availableParallelism()}` },
    shrink: { type: 'string', default: '60' },
    replay: { type: 'string' },
  },
});
const isNumber = (name) => /^\d+$/.test(options[name]);
if (positionals.length !== 1 || !['steps', 'seed', 'jobs', 'shrink'].every(isNumber) || Number(options.jobs) === 0) {
  console.error(USAGE);
  process.exit(2);
}

const binary = process.env.TEST_BINARY ?? path.join(TEST_ADDON_FOLDER, binariesIn(TEST_ADDON_FOLDER)[0]);
process.env.NAPI_RS_NATIVE_LIBRARY_PATH = path.resolve(binary);
isolateEnvironment();
const { default: world } = await import(`./${positionals[0]}/world.mjs`);

/** In a child process: plays each seed that it is sent, and shortens each failed run. */
function serve() {
  process.on('message', async ({ seed, failed }) => {
    const tally = new Tally();
    const outcome = await (failed ? shrink(world, failed, options.shrink * 1000) : run(world, { seed, tally }));
    if (process.connected) process.send({ outcome, tally });
  });
  process.send({});
}

async function replay() {
  const outcome = await run(world, { ...parseReport(fs.readFileSync(options.replay, 'utf8')), keep: true });
  console.log(outcome.failure ? report(world, outcome) : 'These steps pass.');
  console.log(`The files are in ${outcome.home}`);
  process.exitCode = outcome.failure ? 1 : 0;
}

async function hunt() {
  const total = new Tally();
  const failures = new Map();
  const first = Number(options.seed);
  let next = first;
  let running = 0;

  async function job() {
    const child = fork(fileURLToPath(import.meta.url), process.argv.slice(2));
    const died = once(child, 'exit').then(([status, signal]) => [{ death: signal ?? status }]);
    async function ask(request) {
      if (request) child.send(request);
      const [answer] = await Promise.race([once(child, 'message'), died]);
      if ('death' in answer) throw new Error(`The process for seed ${request?.seed} ended with ${answer.death}`);
      return answer;
    }
    await ask();
    while (total.steps + running * world.length < Number(options.steps)) {
      running += 1;
      const { outcome, tally } = await ask({ seed: next++ });
      running -= 1;
      total.add(tally);
      if (!outcome.failure) continue;
      const earlier = failures.get(outcome.failure.kind) ?? [];
      failures.set(outcome.failure.kind, [...earlier, outcome.seed]);
      if (earlier.length > 0) continue;
      const shortened = await ask({ seed: outcome.seed, failed: outcome });
      console.log(`${report(world, shortened.outcome)}\n`);
    }
    child.disconnect();
  }

  await Promise.all(Array.from({ length: Number(options.jobs) }, job));
  console.log(`${total}`);
  console.log(`${[...failures.values()].flat().length} of ${next - first} runs failed (seeds ${first} to ${next - 1})`);
  for (const [kind, seeds] of failures) console.log(`  ${seeds.length} × ${kind}: seeds ${seeds.join(', ')}`);
  process.exitCode = failures.size > 0 ? 1 : 0;
}

if (process.send) serve();
else await (options.replay ? replay() : hunt());
