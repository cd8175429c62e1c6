'use strict';
// The commands `checkpoints` and `rewind`.

const { CheckpointStore } = require('../index.js');
const { byId, commandLine, upToTheTop } = require('./find.js');
const { table } = require('./table.js');
const { age, counted, plain } = require('./text.js');

/** @import { Command, Request } from './commands.js' */

/**
 * The nearest workspace with checkpoints, from the folder up to the top of its working tree.
 * @param {Request} request
 */
async function workspaceOf({ folder, call }) {
  for (const workspace of new Set([folder, ...upToTheTop(folder)])) {
    const all = await new CheckpointStore(workspace).list(call);
    if (all.length > 0) return { workspace, all };
  }
  return { workspace: folder, all: [] };
}

/** @type {Command} */
async function checkpoints(request) {
  const { workspace, all } = await workspaceOf(request);
  // Anyone may have edited a checkpoint's file, so its fields need not have their types.
  const rows = all.map(({ id, createdAt, sessionId, messageCount, name }) => [
    { text: String(id), style: /** @type {const} */ ('yellow') },
    age(createdAt),
    String(sessionId ?? ''),
    { text: String(messageCount), isNumber: true },
    String(name ?? ''),
  ]);
  const heading = ['ID', 'CREATED', 'SESSION', 'MESSAGES', 'NAME'];
  return { json: all, lines: rows.length > 0 ? table(rows, heading) : [`${plain(workspace)} has no checkpoints.`] };
}

/** @type {Command} */
async function rewind(request) {
  const { workspace, all } = await workspaceOf(request);
  const named = all.filter(({ id }) => typeof id === 'string');
  const { id } = byId(named, request.operands[0], 'checkpoint', 'checkpoints');
  const dryRun = Boolean(request.values['dry-run']);
  const result = await new CheckpointStore(workspace).restoreFiles(id, { ...request.call, dryRun });
  const { written, deleted, skipped, undoId } = result;

  /** @type {(text: string, style: import('./terminal.js').Style, paths: string[]) => import('./table.js').Cell[][]} */
  const rows = (text, style, paths) => paths.map((path) => [{ text, style }, path]);
  const lines = table([
    ...rows('write', 'green', written),
    ...rows('delete', 'red', deleted),
    ...rows('skip', 'dim', skipped),
  ]);
  const changed = written.length + deleted.length;
  if (changed === 0) lines.push('There is nothing to change.');
  else if (dryRun) lines.push(`This would change ${counted(changed, 'file')}.`);
  else lines.push(`Changed ${counted(changed, 'file')}.`);
  if (undoId) lines.push(`To undo this: ${commandLine(request, 'rewind', undoId)}`);
  return { json: result, lines };
}

module.exports = { checkpoints, rewind };
