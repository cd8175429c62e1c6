'use strict';
// What the command takes, and the help that says so.

const { table } = require('./table.js');

/** @type {Record<string, { type: 'string' | 'boolean', short?: string, shown: string, about: string }>} */
const OPTIONS = {
  C: { type: 'string', short: 'C', shown: '-C <folder>', about: 'Work in this folder, not in the current one' },
  json: { type: 'boolean', shown: '--json', about: 'Print JSON, for programs' },
  'dry-run': { type: 'boolean', shown: '--dry-run', about: 'Say what would change, and change nothing' },
  'older-than': { type: 'string', shown: '--older-than <age>', about: 'Such as 30m, 12h or 2w; 14d by default' },
  yes: { type: 'boolean', short: 'y', shown: '-y, --yes', about: 'Prune without asking' },
  help: { type: 'boolean', short: 'h', shown: '-h, --help', about: 'Print this help' },
  version: { type: 'boolean', short: 'v', shown: '-v, --version', about: 'Print the version' },
};

/** @type {Record<string, { takes?: string[], options?: string[], about: string }>} */
const COMMANDS = {
  list: { about: 'The items, with their commits and uncommitted files' },
  discarded: { about: 'The work that removals and undos have kept' },
  show: { takes: ['<id>'], about: 'The commits and files of discarded work' },
  recover: { takes: ['<id>', '[<folder>]'], about: 'Bring discarded work back, and print its folder' },
  checkpoints: { about: 'The checkpoints, newest first' },
  rewind: { takes: ['<id>'], options: ['dry-run'], about: "Put a checkpoint's files back" },
  usage: { about: 'The disk that all of this takes' },
  prune: { options: ['older-than', 'dry-run', 'yes'], about: 'Delete old discarded work for good' },
};

function help() {
  const commands = Object.entries(COMMANDS).map(([name, { takes = [], about }]) => [
    `  ${[name, ...takes].join(' ')}`,
    about,
  ]);
  const options = Object.values(OPTIONS).map(({ shown, about }) => [`  ${shown}`, about]);
  const lines = table([...commands, ...options]);
  return [
    "Finds a coding agent's work, and brings it back.",
    '',
    'Usage: npx agent-state <command> [options]',
    '',
    'Commands:',
    ...lines.slice(0, commands.length),
    '',
    'Options:',
    ...lines.slice(commands.length),
    '',
    'An id may be shortened to its start, or to the start of its last part, while that is unique.',
  ].join('\n');
}

module.exports = { COMMANDS, OPTIONS, help };
