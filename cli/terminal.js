'use strict';
// The person's terminal. Results go to the standard output, and all else to the standard error.

const readline = require('node:readline/promises');
const { plain } = require('./text.js');

const { stdin, stdout, stderr, env } = process;
const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 };
/** Work that ends sooner than this many milliseconds shows no progress. */
const PROGRESS_AFTER = 300;
const CLEAR_LINE = '\r\u001b[K';

/** @typedef {keyof typeof STYLES} Style */

// A reader that has seen enough, such as `head`, is no failure.
stdout.on('error', (error) => {
  if (error.code !== 'EPIPE') complain(`The output cannot be written (${error.code}); send it elsewhere.`);
  process.exitCode = error.code === 'EPIPE' ? 0 : 1;
});

/** @param {NodeJS.WriteStream} stream */
const obeysCodes = (stream) => stream.isTTY && env.TERM !== 'dumb';

/** @type {(style: Style | undefined, text: string, stream?: NodeJS.WriteStream) => string} */
const paint = (style, text, stream = stdout) =>
  style && text && obeysCodes(stream) && !env.NO_COLOR ? `\u001b[${STYLES[style]}m${text}\u001b[0m` : text;

let hasProgress = false;

/** @param {import('../index.js').Progress} progress */
function showProgress({ phase, done, total }) {
  if (!obeysCodes(stderr) || performance.now() < PROGRESS_AFTER) return;
  const [some, all] = [done, total].map((number) => number?.toLocaleString('en'));
  stderr.write(`${CLEAR_LINE}${phase}: ${all ? `${some} of ${all}` : some}`);
  hasProgress = true;
}

/** @type {(stream: NodeJS.WriteStream, text: string) => void} */
function write(stream, text) {
  if (hasProgress) stderr.write(CLEAR_LINE);
  hasProgress = false;
  stream.write(`${text}\n`);
}

/** @param {string[]} lines */
const print = (lines) => write(stdout, lines.join('\n'));
/** @param {unknown} value */
const printJson = (value) => print(JSON.stringify(value, null, 2).split('\n').map(plain));
/** @param {string[]} lines */
const remark = (lines) => write(stderr, lines.join('\n'));
/** @param {string} sentence */
const complain = (sentence) => write(stderr, `${paint('red', 'agent-state:', stderr)} ${sentence}`);

const canAsk = () => stdin.isTTY && stderr.isTTY;

/**
 * Anything but a yes is a no, and so is the end of the input.
 * @type {(question: string, signal: AbortSignal) => Promise<boolean>}
 */
async function confirm(question, signal) {
  // The terminal stays in its usual mode, so Ctrl-C is still a signal.
  const lines = readline.createInterface({ input: stdin, terminal: false, signal });
  stderr.write(`${question} [y/N] `);
  const { value, done } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (done) stderr.write('\n');
  signal.throwIfAborted();
  return /^y(es)?$/i.test(value?.trim() ?? '');
}

module.exports = { canAsk, complain, confirm, paint, print, printJson, remark, showProgress };
