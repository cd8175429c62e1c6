// Shortens a failing list of steps, and describes the failure.
import { run } from './run.mjs';

/**
 * Leaves out ever smaller stretches of a failed run's steps, for as long as it fails in the same way. Gives the shortest
 * such run that it finds within `budgetMs`.
 */
export async function shrink(world, failed, budgetMs = 60_000) {
  const deadline = Date.now() + budgetMs;
  let best = failed;
  for (let size = Math.ceil(best.steps.length / 2); size > 0;) {
    const before = best;
    for (let end = best.steps.length; end > 0; end = Math.min(end - size, best.steps.length)) {
      if (Date.now() >= deadline) return best;
      const start = Math.max(0, end - size);
      const tried = await run(world, { seed: best.seed, steps: best.steps.toSpliced(start, end - start) });
      if (tried.failure?.kind === best.failure.kind) best = tried;
    }
    if (size > 1 || best === before) size = Math.floor(size / 2);
  }
  return best;
}

/** The seed, the failure and the steps. `hunt.mjs --replay` takes a file with this text. */
export function report(world, { seed, title, steps, failure }) {
  const heading = `Seed ${seed} of ${world.name}${title ? ` (${title})` : ''} fails after these ${steps.length} steps:`;
  return [heading, ...steps.map((step) => `  ${JSON.stringify(step)}`), failure.message].join('\n');
}

/** The seed and the steps of the first report in `text`. */
export function parseReport(text) {
  const [, seed, lines] = /Seed (\d+) of .*\r?\n((?:\s*\{.*\r?\n?)*)/.exec(text) ?? [];
  if (seed === undefined) throw new Error('The text holds no report of a failure');
  return { seed: Number(seed), steps: (lines.match(/\{.*\}/g) ?? []).map((line) => JSON.parse(line)) };
}
