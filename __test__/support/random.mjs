// Repeatable random choices. This imports nothing, so that programs outside vitest can use it too.

/** Seeds for a property test: `quick` of them, 25 times as many with LONG_TESTS=1, or just SEED. */
export function seeds(quick) {
  if (process.env.SEED) return [Number(process.env.SEED)];
  return Array.from({ length: process.env.LONG_TESTS ? quick * 25 : quick }, (_, index) => index + 1);
}

/** A repeatable source of random choices. */
export function random(seed) {
  let state = Math.imul(seed, 0x9e3779b1) || 1;
  const below = (limit) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * limit);
  };
  return { below, pick: (items) => items[below(items.length)], chance: (odds) => below(1000) < odds * 1000 };
}

/** One key of `weights`, with odds in proportion to its value. */
export function weighted({ below }, weights) {
  let rest = below(Object.values(weights).reduce((sum, weight) => sum + weight, 0));
  return Object.keys(weights).find((key) => (rest -= weights[key]) < 0);
}
