import { expect, test } from 'vitest';
import { estimate } from '../../bench/estimate.mjs';
import { report } from '../../bench/report.mjs';

test('a slow spell of the machine and a stray round leave the ratio alone', () => {
  const { ratio, spread } = estimate([1, 5, 5, 1, 90], [3, 15, 15, 3, 3]);
  expect([ratio, spread].map((value) => value.toFixed(6))).toEqual(['3.000000', '0.000000']);
});

test('the spread holds the true ratio in about 95 of 100 runs', () => {
  let seed = 1;
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const noisy = (ms) => Array.from({ length: 21 }, () => ms * Math.exp(uniform() + uniform() - 1));
  const runs = Array.from({ length: 2000 }, () => estimate(noisy(1), noisy(4)));
  const held = runs.filter(({ ratio, spread }) => Math.abs(Math.log(ratio / 4)) <= Math.log1p(spread));
  expect(held.length / runs.length).toBeCloseTo(0.95, 1);
  expect(held.length / runs.length).toBeLessThan(0.97);
});

test('a target is missed only beyond the spread, and is left out of the docs', () => {
  const row = (ratio) => ({ operation: 'o', size: 's', target: 2, ratio, spread: 0.1, rounds: 9, peakMegabytes: 1 });
  const rows = [1.5, 1.9, 2.5].map((ratio) => ({ ...row(ratio), times: { ours: 1, baseline: ratio } }));
  const results = { title: 't', baseline: 'b', rows, notes: [{ label: 'l', value: 'v', target: 'at most 5' }] };
  const verdicts = report(results, { withTargets: true }).matchAll(/±10% \| +(.+?) \|/g);
  expect([...verdicts].map(([, cell]) => cell)).toEqual(['2 (missed)', '2 (too close to tell)', '2']);
  expect(report(results, { withTargets: false })).not.toMatch(/target|missed|at most/i);
});
