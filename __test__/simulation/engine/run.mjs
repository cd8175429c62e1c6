// Plays steps in a world. A world is the default export of `simulation/<name>/world.mjs`:
//
//   name                           its folder's name
//   length                         the number of steps in one run
//   start({ seed, home, tally })   builds all that follows from the seed in the empty folder `home`, and gives:
//     choose(random)               the next step, as JSON data. It changes nothing.
//     play(step)                   does the step, and checks the model. It throws a Violation if that is broken.
//     finish()                     optional: the checks at the end of a run
//     stop({ keep })               optional: ends what `start` began, also after a failure
//     title                        optional: what the seed has decided, in a few words
//
// `play` makes no random choice of its own, and passes over a step that does not apply. So any part of a list of steps
// can be replayed, which is how a failing list is shortened.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { random } from '../../support/random.mjs';
import { Tally } from './tally.mjs';

/** A broken promise. Failures of one `kind` count as the same while a list is shortened, so it names no token or path. */
export class Violation extends Error {
  constructor(kind, details) {
    super(`${kind}: ${details}`);
    this.kind = kind;
  }
}

/** Throws a Violation unless `holds`. `details` may be a function, if it takes a while to work out. */
export function ensure(holds, kind, details) {
  if (!holds) throw new Violation(kind, typeof details === 'function' ? details() : details);
}

/** Any other error is a fault of the simulation, or a rejection that it did not expect. It fails the run all the same. */
const describe = (error) =>
  error instanceof Violation
    ? { kind: error.kind, message: error.message }
    : { kind: `unexpected ${error?.code ?? error?.name}`, message: error?.stack ?? String(error) };

/**
 * Plays `steps`, or else as many as the world wants, chosen by the seed. Gives the steps that were played, and the
 * `failure` if there was one. With `keep`, the folder `home` stays.
 */
export async function run(world, { seed, steps, tally = new Tally(), keep = false }) {
  const home = fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-')));
  const choices = random(seed);
  const played = [];
  let game;
  let failure;
  try {
    game = await world.start({ seed, home, tally });
    while (played.length < (steps?.length ?? world.length)) {
      const step = steps?.[played.length] ?? JSON.parse(JSON.stringify(game.choose(choices)));
      played.push(step);
      tally.steps += 1;
      await game.play(step);
    }
    await game.finish?.();
  } catch (error) {
    failure = describe(error);
  } finally {
    await game?.stop?.({ keep });
    if (!keep) fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }
  return { seed, title: game?.title, steps: played, failure, home };
}
