// One run: the project, what the model knows of it, and the way each step is played.
import { spawnSync } from 'node:child_process';
import { Dir } from '../../parity/harness.mjs';
import { CHECKPOINTS } from './calls/checkpoints.mjs';
import { COMMITTING } from './calls/committing.mjs';
import { LANDING } from './calls/landing.mjs';
import { OPENING } from './calls/opening.mjs';
import { READING } from './calls/reading.mjs';
import { REMOVING } from './calls/removing.mjs';
import { SYNCING } from './calls/syncing.mjs';
import { look } from './look/index.mjs';
import { minus, union } from './look/tokens.mjs';
import { ensureNone } from './model/base.mjs';
import { Ledger, missingFrom } from './model/ledger.mjs';
import { EDITS } from './people/edits.mjs';
import { GIT } from './people/git.mjs';
import { TEAMMATE } from './people/teammate.mjs';

const CALLS = { ...OPENING, ...COMMITTING, ...LANDING, ...SYNCING, ...REMOVING, ...READING, ...CHECKPOINTS };
const ACTS = { ...EDITS, ...GIT, ...TEAMMATE };

export class Game {
  /** The clock of the commits, in seconds. It makes their ids repeat. */
  time = 1_800_000_000;
  /** The names of the trees and branches in which a killed call may have left a step half done. */
  interrupted = new Set();
  /** For each evicted item, the tokens that it must get back. */
  evicted = new Map();
  /** For each checkpoint with files, the look at its tree when it was made. */
  captures = new Map();
  #variables;

  constructor({ project, route, disk, tally }) {
    Object.assign(this, { project, disk, tally });
    this.#variables = { ...process.env, ...project.variables, AGENT_STATE_GIT: route };
    this.view = look(project);
    this.ledger = new Ledger(project, this.view);
  }

  variables() {
    const date = `${this.time} +0000`;
    return { ...this.#variables, GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date };
  }

  git(name, words, input) {
    const env = { ...this.variables(), GIT_EDITOR: 'true', GIT_LITERAL_PATHSPECS: words[0] === 'stash' ? '0' : '1' };
    return spawnSync('git', words, { cwd: this.project.places[name].dir, env, input, encoding: 'utf8' });
  }

  /** The tokens of the commits that the agent has made on a detached HEAD, and that no branch has. */
  strandedIn(name, view) {
    const onBranches = [...view.branches.values()].map((tip) => tip.history);
    return minus(union(...(view.detached.get(name) ?? []).map((commit) => commit.history)), ...onBranches);
  }

  async play(step) {
    this.time += 1;
    return Object.hasOwn(CALLS, step.do) ? CALLS[step.do](this, step) : this.#act(step);
  }

  /** A step of a person or an agent, in which the product has no part. */
  #act(step) {
    const { project, view: before, ledger, time } = this;
    const tree = before.trees[step.in];
    if (!tree.isCheckedOut) return;
    // What a killed `open()` has brought back is now the agent's to change.
    this.evicted.delete(step.in);
    const feedGit = (input, ...words) => this.git(step.in, words, input).status === 0;
    const git = (...words) => feedGit(undefined, ...words);
    ACTS[step.do]({ dir: new Dir(project.places[step.in].dir), git, feedGit, tree, view: before, project, time }, step);
    const after = (this.view = look(project, step.do === 'gc' ? undefined : before, step.in));

    // These mean no harm, so what they take has been left in the wrong place.
    if (step.do === 'gc' || (step.do === 'switch' && step.in === 'root')) {
      ledger.check(`git ${step.do}`, before, after, {
        excused: ledger.deleted,
        isInterrupted: this.interrupted.size > 0,
      });
    }
    if (step.do === 'clean') {
      const captures = (view) =>
        view.trees[step.in].checkpoints.map(({ id }) => id).filter((id) => this.captures.has(id));
      ensureNone(minus(captures(before), union(captures(after))), 'git clean takes the checkpoint that could undo it');
    }
    if (step.do === 'resolve') ledger.noteDeletions(missingFrom(after.trees[step.in]));
    ledger.accept(before, after, step.in);
  }
}
