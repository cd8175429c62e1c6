'use strict';
// From what a person has typed to what they mean, and back.

const fs = require('node:fs');
const path = require('node:path');
const { Problem } = require('./problems.js');
const { plain } = require('./text.js');

/**
 * The one whose id is `short`, begins with it, or has a last part that does.
 * @type {<T extends { id: string }>(all: T[], short: string, what: string, lister: string) => T}
 */
function byId(all, short, what, lister) {
  const begun = all.filter(({ id }) => id.startsWith(short) || id.slice(id.lastIndexOf('-') + 1).startsWith(short));
  const exact = begun.find(({ id }) => id === short);
  if (exact || begun.length === 1) return exact ?? begun[0];
  const list = `\`npx agent-state ${lister}\``;
  if (begun.length === 0) throw new Problem(`No ${what} has the id "${short}"`, `take one from ${list}`);
  throw new Problem(`${begun.length} ids begin with "${short}"`, `type more of one from ${list}`);
}

/**
 * The folder and those above it, up to the top of its working tree. Empty outside a repository.
 * @type {(folder: string) => string[]}
 */
function upToTheTop(folder) {
  if (fs.existsSync(path.join(folder, '.git'))) return [folder];
  const above = path.dirname(folder) === folder ? [] : upToTheTop(path.dirname(folder));
  return above.length > 0 ? [folder, ...above] : [];
}

/**
 * An empty list must not look like lost work when the folder is simply the wrong one.
 * @type {<T>(list: T[], folder: string) => T[]}
 */
function inRepository(list, folder) {
  const isBare = () => ['HEAD', 'objects'].every((name) => fs.existsSync(path.join(folder, name)));
  if (list.length > 0 || upToTheTop(folder).length > 0 || isBare()) return list;
  throw new Problem(`${folder} is not in a git repository`, 'run this in your project, or name that with -C');
}

/**
 * A path from the current folder, if it lies there.
 * @param {string} full
 */
function shortPath(full) {
  const relative = path.relative('', full);
  return relative.startsWith('..') ? full : relative || '.';
}

/**
 * A further command for the same folder, which can be pasted into a shell.
 * @type {(request: import('./commands.js').Request, ...words: string[]) => string}
 */
function commandLine({ values }, ...words) {
  /** @param {string} word */
  const quoted = (word) => {
    if (/^([\w./:-]+|<id>)$/.test(word)) return word;
    return process.platform === 'win32' ? `"${word}"` : `'${word.replaceAll("'", "'\\''")}'`;
  };
  const folder = values.C ? ['-C', String(values.C)] : [];
  return plain(['npx', 'agent-state', ...folder, ...words].map(quoted).join(' '));
}

module.exports = { byId, commandLine, inRepository, shortPath, upToTheTop };
