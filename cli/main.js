#!/usr/bin/env node
'use strict';
// The `agent-state` command: from its arguments to its exit status.

const fs = require('node:fs');
const { constants } = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { version } = require('../package.json');
const { COMMANDS, OPTIONS, help } = require('./help.js');
const { Misuse, Problem, sentenceFor } = require('./problems.js');
const terminal = require('./terminal.js');

/** @typedef {{ name: string } & Pick<import('./commands.js').Request, 'operands' | 'values'>} Invocation */

/**
 * Gives what to run, or else the text to print.
 * @type {(args: string[]) => Invocation | string}
 */
function parse(args) {
  const { values, positionals, tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const [name, ...operands] = positionals;
  if (values.help || name === 'help' || args.length === 0) return help();
  if (values.version) return version;
  if (name === undefined) throw new Misuse('The command is missing');
  if (!Object.hasOwn(COMMANDS, name)) throw new Misuse(`There is no command "${name}"`);

  const { takes = [], options = [] } = COMMANDS[name];
  for (const token of tokens.filter((token) => token.kind === 'option')) {
    if (!['C', 'json', ...options].includes(token.name)) throw new Misuse(`${name} has no option ${token.rawName}`);
    const needsValue = OPTIONS[token.name].type === 'string';
    if (needsValue ? !token.value : token.value !== undefined) {
      throw new Misuse(`${token.rawName} ${needsValue ? 'needs a' : 'takes no'} value`);
    }
  }
  const missing = takes.find((operand, index) => !operand.startsWith('[') && !operands[index]);
  if (missing) throw new Misuse(`${name} needs an ${missing}`);
  if (operands.length > takes.length) throw new Misuse(`${name} has no use for "${operands[takes.length]}"`);
  // As in git, each -C starts from the one before.
  const folders = tokens.flatMap((token) => (token.kind === 'option' && token.name === 'C' ? [token.value ?? ''] : []));
  if (folders.length > 1) values.C = path.resolve(...folders);
  return { name, operands, values };
}

/** The first Ctrl-C stops the call, which then undoes what it has done. A later one ends the process at once. */
function abortOnSignals() {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      controller.abort(name);
      // Npx passes the signal on, so one Ctrl-C arrives twice.
      setTimeout(() => process.removeAllListeners(name), 1000).unref();
    });
  }
  return controller.signal;
}

/** @type {(args: string[], signal: AbortSignal) => Promise<void>} */
async function run(args, signal) {
  const parsed = parse(args);
  if (typeof parsed === 'string') return terminal.print([parsed]);
  const { name, operands, values } = parsed;
  const folder = path.resolve(String(values.C ?? ''));
  if (!fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Problem(`${folder} is not a folder`, 'give -C the folder of your project');
  }
  // The addon is loaded only here, so that the help works without it, and its failure is one sentence too.
  const commands = require('./commands.js');
  const call = { signal, onProgress: terminal.showProgress };
  const { json, lines } = await commands[name]({ folder: fs.realpathSync(folder), operands, values, call });
  if (values.json) terminal.printJson(json);
  else terminal.print(lines);
}

const signal = abortOnSignals();
run(process.argv.slice(2), signal).catch((error) => {
  // Ctrl-C reaches a running git too, whose failure is then not the news.
  if (signal.aborted) {
    terminal.complain('Stopped, and nothing was changed.');
    process.exitCode = 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal.reason)];
  } else {
    terminal.complain(sentenceFor(error));
    process.exitCode = error instanceof Misuse ? 2 : 1;
  }
});
