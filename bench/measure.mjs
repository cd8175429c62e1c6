// The benchmark's method: the sides of a comparison run in turn, round after round, and must agree on the result.
import assert from 'node:assert';
import fs from 'node:fs';
import { estimate, median } from './estimate.mjs';

/** The spread at which more rounds are not worth their time. */
const STEADY = 0.03;
const MS_FOR_MORE_ROUNDS = 7000;
/** No ratio rests on the further sides. */
const ROUNDS_OF_OTHERS = 5;

/**
 * One way to do an operation. Only `run` is timed.
 * @typedef {object} Side
 * @property {(round: number) => unknown} [before]
 * @property {(round: number) => unknown} run
 * @property {boolean} [timesItself] `run` works in another process, and gives what `timed` gave there.
 * @property {(result: any, round: number) => unknown} [after] Gives what must equal the baseline's. Default: the result.
 */

/**
 * @typedef {object} Comparison
 * @property {string} operation
 * @property {string} size
 * @property {number} [target] How many times faster than the baseline we mean to be.
 * @property {number} rounds
 * @property {number} [mostRounds] A full run goes on up to this many, for a few seconds, while the ratio is unsteady.
 * @property {Side} ours
 * @property {Side} baseline
 * @property {Record<string, Side>} [others] Further sides, by the name to print. They run the first rounds only.
 * @property {boolean} [isAgainstFastest] The further sides run every round, and the ratio is to the fastest side.
 */

/**
 * What a suite is given. Its module exports `title`, `baseline` (a name to print) and `run(bench)`.
 * @typedef {object} Bench
 * @property {boolean} quick Small sizes and few rounds: a suite should end within 15 seconds.
 * @property {string[]} repositories Those that the caller has named.
 * @property {number} [files] The size of generated repository that the caller has asked for.
 * @property {string} scratch A folder that is deleted afterwards.
 * @property {(comparison: Comparison) => Promise<void>} compare
 * @property {(name: string, value: string, target?: string) => void} note Reports a figure that is not a time ratio.
 */

/** Linux can start the count of peak memory afresh. Elsewhere the peak is that of the suite so far. */
function resetPeakMemory() {
  if (process.platform === 'linux') fs.writeFileSync('/proc/self/clear_refs', '5');
}

/** @typedef {{ result: unknown, ms: number, peakMegabytes: number }} Timed */

/** @type {(run: () => unknown) => Promise<Timed>} */
async function timed(run) {
  resetPeakMemory();
  const start = performance.now();
  const result = await run();
  return { result, ms: performance.now() - start, peakMegabytes: process.resourceUsage().maxRSS / 1024 };
}

/**
 * @typedef {object} Timings
 * @property {Record<string, number>} times The median milliseconds of each side.
 * @property {number} rounds
 * @property {number} peakMegabytes The whole process's resident memory, at its highest while our side ran.
 */

/** @typedef {Timings & import('./estimate.mjs').Estimate} Measured */

/**
 * The order turns every round, so that no side always follows another.
 * @param {Comparison} comparison
 * @returns {Promise<Measured>}
 */
async function measure({ operation, rounds, mostRounds = rounds, ours, baseline, others, isAgainstFastest }) {
  const all = Object.entries({ ours, baseline, ...others });
  const times = all.map(() => /** @type {number[]} */ ([]));
  let peakMegabytes = 0;

  /** @param {number} round */
  async function play(round) {
    const sides = isAgainstFastest || round < ROUNDS_OF_OTHERS ? all : all.slice(0, 2);
    /** @type {Record<string, unknown>} */
    const results = {};
    for (let turn = 0; turn < sides.length; turn += 1) {
      const index = (turn + round) % sides.length;
      const [name, side] = sides[index];
      await side.before?.(round);
      const took = /** @type {Timed} */ (await (side.timesItself ? side.run(round) : timed(() => side.run(round))));
      times[index].push(took.ms);
      if (name === 'ours') peakMegabytes = Math.max(peakMegabytes, took.peakMegabytes);
      results[name] = side.after ? await side.after(took.result, round) : took.result;
    }
    for (const [name] of sides) {
      assert.deepStrictEqual(results[name], results.baseline, `${operation}: ${name} and the baseline disagree`);
    }
  }

  let round = 0;
  while (round < rounds) await play(round++);
  const deadline = performance.now() + MS_FOR_MORE_ROUNDS;
  const rival = () => (isAgainstFastest ? times.slice(1).toSorted((a, b) => median(a) - median(b))[0] : times[1]);
  const isSteady = () => estimate(times[0], rival()).spread <= STEADY;
  while (round < mostRounds && performance.now() < deadline && !isSteady()) await play(round++);
  const medians = Object.fromEntries(all.map(([name], index) => [name, median(times[index])]));
  return { times: medians, rounds: round, peakMegabytes, ...estimate(times[0], rival()) };
}

export { measure, timed };
