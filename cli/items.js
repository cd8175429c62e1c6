'use strict';
// The commands `list` and `usage`.

const { IsolatedWorktree, diskUsage, listItems } = require('../index.js');
const { inRepository, shortPath } = require('./find.js');
const { table } = require('./table.js');
const { age, size } = require('./text.js');

/** @import { Command } from './commands.js' */

const STATE_STYLES = /** @type {const} */ ({ open: 'green', evicted: 'dim', missing: 'red' });

/** @type {(count: number | null) => import('./table.js').Cell} */
const number = (count) => ({ text: count?.toLocaleString('en') ?? '?', isNumber: true });

/** @type {Command} */
async function list({ folder, call }) {
  const found = inRepository(await listItems(folder, call), folder);
  let done = 0;
  /** One damaged item must not hide the others. @param {import('../index.js').ItemInfo} item */
  const withCount = async (item) => {
    const worktree = new IsolatedWorktree(folder, item.path, item.branch, item.baseBranch);
    const status = await worktree.status({ signal: call.signal }).catch(() => call.signal.throwIfAborted());
    call.onProgress({ phase: 'status', done: (done += 1), total: found.length });
    return { ...item, uncommitted: status ? status.files.length : null };
  };
  const items = await Promise.all(found.map(withCount));
  const rows = items.map((item) => [
    item.branch,
    item.baseBranch,
    { text: item.state, style: STATE_STYLES[item.state] },
    number(item.ahead),
    number(item.uncommitted),
    age(item.createdAt),
    shortPath(item.path),
  ]);
  const heading = ['BRANCH', 'BASE', 'STATE', 'AHEAD', 'UNCOMMITTED', 'CREATED', 'FOLDER'];
  return { json: items, lines: rows.length > 0 ? table(rows, heading) : ['There are no items.'] };
}

/** @type {Command} */
async function usage({ folder, call }) {
  const bytes = await diskUsage(folder, call);
  const used = inRepository(Object.values(bytes).filter(Boolean), folder);
  const sizes = {
    Items: bytes.items,
    'Discarded work': bytes.discarded,
    Spares: bytes.spares,
    Checkpoints: bytes.checkpoints,
    Total: used.reduce((sum, part) => sum + part, 0),
  };
  const rows = Object.entries(sizes).map(([name, part]) => [name, { text: size(part), isNumber: true }]);
  return { json: bytes, lines: table(rows) };
}

module.exports = { list, usage };
