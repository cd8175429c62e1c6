// Shortens a failing list of steps, and describes the failure.
import { run } from './run.mjs';

/** For each text that several steps have under one key, such as their actor: a test for those steps. Commonest first. */
function groupsOf(steps) {
  const pairs = steps.flatMap((step) => Object.entries(step).filter(([, value]) => typeof value === 'string'));
  const tests = [...new Map(pairs.map((pair) => [`${pair}`, pair])).values()].map(
    ([key, value]) =>
      (step) =>
        step[key] === value,
  );
  const size = (isMember) => steps.filter(isMember).length;
  return tests.filter((isMember) => size(isMember) > steps.length / 10).toSorted((a, b) => size(b) - size(a));
}

/**
 * Leaves out groups of a failed run's steps, and then ever smaller stretches, for as long as it fails in the same way.
 * Gives the shortest such run that it finds within `budgetMs`.
 */
export async function shrink(world, failed, budgetMs = 60_000) {
  const deadline = Date.now() + budgetMs;
  let best = failed;
  async function attempt(steps) {
    if (Date.now() >= deadline || steps.length === best.steps.length) return;
    const tried = await run(world, { seed: best.seed, steps });
    if (tried.failure?.kind === best.failure.kind) best = tried;
  }
  for (const isMember of groupsOf(best.steps)) await attempt(best.steps.filter((step) => !isMember(step)));
  for (let size = Math.ceil(best.steps.length / 2); size > 0;) {
    const before = best;
    for (let end = best.steps.length; end > 0; end = Math.min(end - size, best.steps.length)) {
      await attempt(best.steps.filter((_, index) => index < end - size || index >= end));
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
