// Counts the steps, and how the product's calls ended. A product that refuses everything would lose nothing.

export class Tally {
  steps = 0;
  /** For each method, how often it ended in each way: `ok`, or an error's code. */
  endings = {};

  count(method, ending, times = 1) {
    const counts = (this.endings[method] ??= {});
    counts[ending] = (counts[ending] ?? 0) + times;
  }

  /** Makes a call and counts it. Gives `{ value }` or `{ error }`. */
  async attempt(method, call) {
    try {
      const value = await call();
      this.count(method, 'ok');
      return { value };
    } catch (error) {
      this.count(method, error?.code ?? 'thrown');
      return { error };
    }
  }

  /** Adds another tally, which may have travelled as JSON. */
  add({ steps, endings }) {
    this.steps += steps;
    for (const [method, counts] of Object.entries(endings)) {
      for (const [ending, times] of Object.entries(counts)) this.count(method, ending, times);
    }
  }

  get calls() {
    return Object.values(this.endings)
      .flatMap(Object.values)
      .reduce((sum, times) => sum + times, 0);
  }

  /** The share of the calls that succeeded, from 0 to 1. */
  get share() {
    return Object.values(this.endings).reduce((sum, { ok = 0 }) => sum + ok, 0) / (this.calls || 1);
  }

  /** A line for each method, and one with the totals. */
  toString() {
    const listed = (counts) =>
      Object.entries(counts)
        .toSorted(([, a], [, b]) => b - a)
        .map(([ending, times]) => `${times} ${ending}`)
        .join(', ');
    const lines = Object.entries(this.endings).map(([method, counts]) => `${method}: ${listed(counts)}`);
    const totals = `${this.steps} steps, ${this.calls} calls, ${(this.share * 100).toFixed(1)}% succeeded`;
    return [...lines.toSorted(), totals].join('\n');
  }
}
