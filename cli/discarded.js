'use strict';
// The commands for discarded work: `discarded`, `show`, `recover` and `prune`.

const path = require('node:path');
const { IsolatedWorktree, discardedCommits, listDiscarded, listItems, pruneDiscarded } = require('../index.js');
const { byId, commandLine, inRepository, shortPath } = require('./find.js');
const { Misuse, Problem } = require('./problems.js');
const { table } = require('./table.js');
const { canAsk, confirm, paint, remark } = require('./terminal.js');
const { age, counted, parseAge, plain, size } = require('./text.js');

/** @import { DiscardedWork } from '../index.js' */
/** @import { Command, Request } from './commands.js' */

/** How many names beside the old ones a recovery tries. */
const MOST_NAMES = 100;

/** @type {(request: Request) => Promise<DiscardedWork[]>} */
const entriesOf = async ({ folder, call }) => inRepository(await listDiscarded(folder, call), folder);

/** @type {(request: Request) => Promise<DiscardedWork>} */
const entryOf = async (request) => byId(await entriesOf(request), request.operands[0], 'discarded work', 'discarded');

/** @param {DiscardedWork[]} entries */
function tableOf(entries) {
  const rows = entries.map((entry) => [
    { text: entry.id, style: /** @type {const} */ ('yellow') },
    entry.branch ?? '',
    entry.reason,
    age(entry.discardedAt),
    { text: String(entry.files.length + entry.ignored.length), isNumber: true },
    { text: size(entry.sizeBytes), isNumber: true },
  ]);
  return table(rows, ['ID', 'BRANCH', 'REASON', 'DISCARDED', 'FILES', 'SIZE']);
}

/** @param {DiscardedWork[]} entries */
const amountOf = (entries) =>
  `${counted(entries.length, 'entry', 'entries')} (${size(entries.reduce((sum, entry) => sum + entry.sizeBytes, 0))})`;

/** @type {Command} */
async function discarded(request) {
  const entries = await entriesOf(request);
  return { json: entries, lines: entries.length > 0 ? tableOf(entries) : ['There is no discarded work.'] };
}

/** @type {Command} */
async function show(request) {
  const entry = await entryOf(request);
  const commits = await discardedCommits(request.folder, entry.id, request.call);
  /** @type {(title: string, lines: string[]) => string[]} */
  const section = (title, lines) =>
    lines.length > 0 ? ['', paint('bold', title), ...lines.map((line) => `  ${line}`)] : [];
  const facts = [
    ['Id', entry.id],
    ['Branch', entry.branch ?? ''],
    ['Folder', shortPath(entry.path)],
    ['Reason', `${entry.reason} ${age(entry.discardedAt)}`],
    ['Size', size(entry.sizeBytes)],
  ];
  const rows = commits.map(({ id, date, author, message }) => [
    { text: id.slice(0, 10), style: /** @type {const} */ ('yellow') },
    age(date),
    author.name,
    message.split(/\r?\n/)[0],
  ]);
  const lines = [
    ...table(facts),
    ...section('Commits that no branch has', table(rows)),
    ...section('Uncommitted files', entry.files.map(plain)),
    ...section('Ignored files', entry.ignored.map(plain)),
    '',
    `To bring it back: ${commandLine(request, 'recover', entry.id)}`,
  ];
  return { json: { ...entry, commits }, lines };
}

/** @type {Command} */
async function recover(request) {
  const { folder, operands, call } = request;
  const entry = await entryOf(request);
  const items = await listItems(folder, call);
  const chosen = operands[1] && path.resolve(folder, operands[1]);
  const baseBranch = entry.baseBranch ?? items.find(({ branch }) => branch === entry.branch)?.baseBranch ?? 'HEAD';

  for (let attempt = 0; attempt <= MOST_NAMES; attempt += 1) {
    const suffix = ['', '-recovered'][attempt] ?? `-recovered-${attempt}`;
    const names = { path: chosen || entry.path + suffix, branch: (entry.branch ?? 'work') + suffix, baseBranch };
    // An evicted item has no folder, and still needs its place. Another that has the branch must keep its own.
    const rival = items.find((item) => (item.path === names.path) !== (item.branch === names.branch));
    if (rival && rival.path === chosen && attempt > 0) {
      throw new Problem(`${chosen} is the folder of ${rival.branch}`, 'name another one');
    }
    if (rival) continue;
    try {
      await new IsolatedWorktree(folder, names.path, names.branch, baseBranch).recover(entry.id, call);
    } catch (error) {
      const { code } = /** @type {import('../index.js').AgentStateError} */ (error);
      if (code === 'ERR_BRANCH_EXISTS' || (code === 'ERR_FOLDER_OCCUPIED' && !chosen)) continue;
      throw error;
    }
    remark([`Recovered on the branch ${plain(names.branch)}.`]);
    return { json: names, lines: [plain(names.path)] };
  }
  throw new Problem(`No branch can be made as ${entry.branch} or beside it`, 'rename the branch that is in the way');
}

/** @type {Command} */
async function prune(request) {
  const { folder, values, call } = request;
  const limit = String(values['older-than'] ?? '14d');
  const ageMs = parseAge(limit);
  if (ageMs === undefined)
    throw new Misuse(`"${limit}" is not an age`, 'give a number and its unit, such as 30m, 12h, 14d or 2w');
  const isDryRun = Boolean(values['dry-run']);
  const mustAsk = !values.yes && !isDryRun;
  if (mustAsk && !canAsk())
    throw new Problem('Pruning deletes work for good, and there is no terminal to ask on', 'add --yes');

  const listedAt = Date.now();
  const old = await pruneDiscarded(folder, { ...call, olderThanMs: ageMs, dryRun: true });
  const entries = (await entriesOf(request)).filter(({ id }) => old.includes(id));
  const nothing = { json: [], lines: [`No discarded work is older than ${plain(limit)}.`] };
  if (isDryRun && entries.length === 0) return nothing;
  if (isDryRun) return { json: old, lines: [...tableOf(entries), `This would delete ${amountOf(entries)}.`] };
  if (mustAsk && entries.length > 0) {
    remark(tableOf(entries));
    const isConfirmed = await confirm(`Delete ${amountOf(entries)} for good?`, call.signal);
    if (!isConfirmed) return { json: [], lines: ['Nothing was deleted.'] };
  }
  // Even without an entry, this frees what a killed removal has left.
  // What was discarded or came of age while the person thought has not been shown, and stays.
  const deleted = await pruneDiscarded(folder, { ...call, olderThanMs: ageMs + Math.max(Date.now() - listedAt, 0) });
  if (deleted.length === 0) return nothing;
  return { json: deleted, lines: [`Deleted ${amountOf(entries.filter(({ id }) => deleted.includes(id)))}.`] };
}

module.exports = { discarded, prune, recover, show };
