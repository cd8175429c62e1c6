// A ratio and its spread, from the rounds of a comparison.

/** Student's t for 95%, from one degree of freedom on. */
const STUDENT = [12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26];

/** @type {(values: number[]) => number} */
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** @param {number[]} values */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * @typedef {object} Estimate
 * @property {number} ratio How many times faster our side was.
 * @property {number} spread With 95% confidence, the ratio is right to within this share of itself.
 */

/**
 * Each round gives a ratio of its own, so whatever slows both sides for a while cancels out. The estimate is their
 * geometric mean without the highest and the lowest fifth, and the spread is Tukey and McLaughlin's for such a mean.
 * @type {(ours: number[], baseline: number[]) => Estimate}
 */
export function estimate(ours, baseline) {
  const logs = ours.map((ms, round) => Math.log(baseline[round] / ms)).toSorted((a, b) => a - b);
  const trimmed = Math.floor(logs.length / 5);
  const kept = logs.slice(trimmed, logs.length - trimmed);
  const clamped = logs.map((value) => Math.min(Math.max(value, kept[0]), kept[kept.length - 1]));
  const [centre, freedom] = [mean(clamped), kept.length - 1];
  const squares = clamped.reduce((sum, value) => sum + (value - centre) ** 2, 0);
  const error = freedom > 0 ? Math.sqrt(squares / (kept.length * freedom)) : Infinity;
  return { ratio: Math.exp(mean(kept)), spread: Math.expm1(error * (STUDENT[freedom - 1] ?? 1.96 + 2.7 / freedom)) };
}
