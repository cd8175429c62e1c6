'use strict';
// A failure as one sentence: what is wrong, and what to do.

const { plain } = require('./text.js');

/** What the command itself refuses. */
class Problem extends Error {
  /**
   * @param {string} cause
   * @param {string} advice
   */
  constructor(cause, advice) {
    super(cause);
    this.advice = advice;
  }
}

/** Arguments that make no sense. */
class Misuse extends Problem {
  /** @param {string} cause */
  constructor(cause, advice = 'see `npx agent-state --help`') {
    super(cause, advice);
  }
}

const FREE_SPACE = 'free some space, and try again';

/** @type {Partial<Record<import('../index.js').ErrorCode, string>>} */
const ADVICE = {
  ERR_NO_BINARY: 'install agent-state again, with its optional dependencies',
  ERR_NOT_A_REPOSITORY: 'run this in your project, or name that with -C',
  ERR_LOCKED: 'try again once the other program has ended',
  ERR_FILE_CHANGED: 'stop the program that is writing there, and try again',
  ERR_FOLDER_OCCUPIED: 'name a folder that is new or empty',
  ERR_UNSAFE_PATH: 'use another path',
  ERR_WOULD_OVERWRITE: 'move that out of the way, and try again',
  ERR_MERGE_IN_PROGRESS: 'finish or abort that, and try again',
  ERR_MERGE_CONFLICT: 'choose a later checkpoint',
  ERR_COMMIT_NOT_FOUND: 'fetch that commit, or choose a later checkpoint',
  ERR_CHECKPOINT_WITHOUT_FILES: 'choose one that was made with captureFiles',
  ERR_CHECKPOINT_DAMAGED: 'choose another checkpoint',
  ERR_UNSUPPORTED_FORMAT: 'try the newest agent-state',
  ERR_GIT_REQUIRED: 'install git, and try again',
  ERR_INTERNAL: 'please report this bug',
  EACCES: 'run this as the user who owns the project',
  ENOSPC: FREE_SPACE,
  EDQUOT: FREE_SPACE,
};

/**
 * The library's message may go on with advice for a programmer, so only its first sentence is taken.
 * @param {any} error
 */
function sentenceFor(error) {
  if (error instanceof Problem) return `${plain(error.message)}; ${error.advice}.`;
  const [cause] = String(error?.message ?? error).split(/\.(?:\s+[A-Z]|\s*$)/);
  const advice = ADVICE[/** @type {keyof ADVICE} */ (error?.code)] ?? 'mend that, and try again';
  return `${plain(cause.trim().replaceAll(/\s*\n\s*/g, ' '))}; ${advice}.`;
}

module.exports = { Misuse, Problem, sentenceFor };
