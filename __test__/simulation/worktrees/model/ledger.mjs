// The first promise: every token survives, unless its author or the caller has dropped it on purpose.
import { ensure } from '../../engine/run.mjs';
import { tokensBelow } from '../look/index.mjs';
import { isOfLibrary, minus, tokensIn, union } from '../look/tokens.mjs';
import { BINARY } from '../project.mjs';

/** The tokens that a commit of everything in this tree would take out. */
export function missingFrom({ head, merging, staged, onDisk }) {
  const committed = union(head.tokens, merging.tokens);
  // Only the index says which commit of the library is meant.
  const offDisk = minus(union(committed, staged), onDisk).filter((token) => !isOfLibrary(token));
  return union(offDisk, minus(committed, staged));
}

function whereWas(view, token) {
  const places = Object.values(view.trees).flatMap(({ name, files, staged, checkpoints }) => [
    ...[...files].filter(([, text]) => new RegExp(`${token}\\b`).test(text)).map(([file]) => `${name}/${file}`),
    ...(staged.has(token) ? [`the index of ${name}`] : []),
    ...(checkpoints.some((checkpoint) => checkpoint.name === token) ? [`a checkpoint of ${name}`] : []),
  ]);
  return `${token} (${places.join(', ') || (view.live.has(token) ? 'in a commit' : 'among the discarded work')})`;
}

export class Ledger {
  /** The tokens that someone has taken out of a file that git knew. A commit or a landing may carry that out. */
  deleted = new Set();
  /** The tokens of the items that were removed with `keepDiscarded: false`, and that no other branch or tree has. */
  released = new Set();

  constructor(project, view) {
    this.project = project;
    /** The tokens that must be somewhere. */
    this.owed = view.all;
  }

  noteDeletions(tokens) {
    for (const token of tokens) this.deleted.add(token);
  }

  /** Whoever writes a binary file, or names it in a commit, settles its conflict against every other version. */
  keepOneSide(view, name, file) {
    const { head, merging, onDisk } = view.trees[name];
    const versions = [...head.ancestors, merging].flatMap((commit) => tokensIn(commit.files.get(file)));
    this.noteDeletions(minus(versions, onDisk));
  }

  /** Whatever a person or an agent has done in the tree `name`, they meant it. */
  accept(before, after, name) {
    this.owed = union(minus(this.owed, new Set(minus(before.all, after.all))), after.all);
    this.noteDeletions(minus(missingFrom(after.trees[name]), missingFrom(before.trees[name])));
    for (const file of BINARY) {
      if (before.trees[name].files.get(file) !== after.trees[name].files.get(file)) this.keepOneSide(after, name, file);
    }
    const tips = (view) => [view.trees[name].head, ...view.branches.values()];
    const known = union(...tips(before).map((tip) => tip.ancestors));
    for (const commit of minus(union(...tips(after).map((tip) => tip.ancestors)), known)) {
      for (const parent of commit.parents) this.noteDeletions(minus(parent.tokens, commit.tokens));
    }
  }

  /** Only the tokens in `excused` may be gone. Until a killed call has been followed up, any may wait in the git folder. */
  check(doer, before, after, { excused = new Set(), isInterrupted }) {
    const missing = minus(this.owed, after.all, excused, this.released);
    const waiting = missing.length > 0 && isInterrupted ? tokensBelow(this.project, this.project.gitDir) : new Set();
    const lost = minus(missing, waiting);
    ensure(lost.length === 0, `${doer} loses work`, () => lost.map((token) => whereWas(before, token)).join(', '));
    this.owed = union(after.all, missing);
  }
}
