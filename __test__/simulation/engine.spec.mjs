// The engine itself, on a world whose fault is known.
import { expect, test } from 'vitest';
import { ensure, run } from './engine/run.mjs';
import { parseReport, report, shrink } from './engine/shrink.mjs';
import { Tally } from './engine/tally.mjs';

/** A safe that loses what it holds if it is shaken while it is open. */
const safe = {
  name: 'safe',
  length: 200,
  start({ tally }) {
    const done = new Set();
    return {
      choose: ({ pick }) => ({ do: pick(['fill', 'open', 'shake', 'knock', 'wait', 'wait']) }),
      async play(step) {
        if (step.do === 'knock') await tally.attempt('knock', () => Promise.reject({ code: 'ERR_NOBODY' }));
        else await tally.attempt('use', () => done.add(step.do));
        ensure(!(step.do === 'shake' && done.has('fill') && done.has('open')), 'lost', 'the coins');
      },
    };
  },
};

test('a seed gives the same steps each time, and another seed gives others', async () => {
  const { steps } = await run(safe, { seed: 1 });
  expect((await run(safe, { seed: 1 })).steps).toEqual(steps);
  expect((await run(safe, { seed: 2 })).steps).not.toEqual(steps);
});

test('a failure is shortened to the steps that it needs, and its report can be replayed', async () => {
  const failed = await run(safe, { seed: 3 });
  const shortest = await shrink(safe, failed);
  expect(failed.steps.length).toBeGreaterThan(3);
  expect(shortest.steps.map((step) => step.do).toSorted()).toEqual(['fill', 'open', 'shake']);
  const replayed = await run(safe, parseReport(report(safe, shortest)));
  expect(replayed).toMatchObject({ seed: 3, steps: shortest.steps, failure: { message: 'lost: the coins' } });
});

test('an error that is no violation fails the run too', async () => {
  const broken = { ...safe, start: () => ({ choose: () => ({}), play: () => JSON.parse('{') }) };
  expect((await run(broken, { seed: 1 })).failure.kind).toBe('unexpected SyntaxError');
});

test('the tally says how the calls ended', async () => {
  const tally = new Tally();
  await run(safe, { seed: 1, tally, steps: ['wait', 'knock', 'fill', 'open'].map((name) => ({ do: name })) });
  expect(`${tally}`).toBe('knock: 1 ERR_NOBODY\nuse: 3 ok\n4 steps, 4 calls, 75.0% succeeded');
});
