// Runs a world under vitest.
import { expect, test } from 'vitest';
import { seeds } from '../../support/random.mjs';
import { run } from './run.mjs';
import { report, shrink } from './shrink.mjs';
import { Tally } from './tally.mjs';

/** Defines a test for each of `seeds(runs)`, and one that at least `leastShare` of their calls succeed. */
export function simulate(world, { runs, leastShare }) {
  const tally = new Tally();
  test.for(seeds(runs))('seed %i', async (seed) => {
    const outcome = await run(world, { seed, tally });
    if (outcome.failure) expect.fail(report(world, await shrink(world, outcome)));
  });
  test('most calls succeed', ({ skip }) => {
    if (process.env.SEED || tally.calls === 0) skip('This needs all of the seeds');
    expect(tally.share, `${tally}\n`).toBeGreaterThanOrEqual(leastShare);
  });
}
