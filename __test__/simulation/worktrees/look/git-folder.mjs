// Reads refs and the index straight from their files, which is far cheaper than starting git. Git reads a reftable.
import fs from 'node:fs';
import { read } from './objects.mjs';
import { readReftable } from './reftable.mjs';

/** A folder's entries, or none if it is not there. */
export function list(folder) {
  try {
    return fs.readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes(error.code)) return [];
    throw error;
  }
}

export const idIn = (file) => /^[0-9a-f]{40,}/.exec(read(file, 'latin1') ?? '')?.[0] ?? null;

/** The id of each ref, by its full name. Each stash counts as a ref. */
export function readRefs(gitDir) {
  const table = readReftable(gitDir);
  if (table) return table.refs;
  const refs = new Map();
  for (const [, id, name] of (read(`${gitDir}/packed-refs`, 'utf8') ?? '').matchAll(/^(\w{40,}) (.+)/gm)) {
    refs.set(name, id);
  }
  const visit = (folder) => {
    for (const entry of list(`${gitDir}/${folder}`)) {
      const name = `${folder}/${entry.name}`;
      if (entry.isDirectory()) visit(name);
      const id = entry.isFile() && !name.endsWith('.lock') && idIn(`${gitDir}/${name}`);
      if (id) refs.set(name, id);
    }
  };
  visit('refs');
  const stashes = refs.has('refs/stash') ? read(`${gitDir}/logs/refs/stash`, 'utf8') : null;
  for (const [, id] of (stashes ?? '').matchAll(/^\w{40,} (\w{40,})/gm)) refs.set(`refs/stash@${id}`, id);
  return refs;
}

/** The `branch` that HEAD names, or null, and the `id` of its commit, or null. */
export function readHead(gitDir, refs) {
  const text = readReftable(gitDir)?.head ?? read(`${gitDir}/HEAD`, 'utf8') ?? '';
  const branch = /^ref: refs\/heads\/(.+)/.exec(text)?.[1] ?? null;
  return { branch, id: (branch ? refs.get(`refs/heads/${branch}`) : /^\w{40,}/.exec(text)?.[0]) ?? null };
}

/** The text of HEAD's reflog, of which only the ids are certain to be there. */
export const readHeadLog = (gitDir) => readReftable(gitDir)?.headLog() ?? read(`${gitDir}/logs/HEAD`, 'latin1') ?? '';

/** The names of the files and folders in a git folder, and of the refs that would be files there. */
export const namesIn = (gitDir) => [...list(gitDir).map(({ name }) => name), ...(readReftable(gitDir)?.ownNames ?? [])];

/** The entries of an index in format 2, 3 or 4. */
export function readIndex(gitDir, { idBytes }) {
  const index = read(`${gitDir}/index`);
  const entries = [];
  const isPrefixed = index?.readUInt32BE(4) === 4;
  let name = Buffer.alloc(0);
  for (let at = 12; entries.length < (index?.readUInt32BE(8) ?? 0);) {
    const afterId = at + 40 + idBytes;
    const flags = index.readUInt16BE(afterId);
    let start = afterId + (flags & 0x4000 ? 4 : 2);
    // Format 4 says how much of the previous name to drop. One byte holds that for our short names.
    const shared = isPrefixed ? name.length - index[start++] : 0;
    const end = index.indexOf(0, start);
    name = Buffer.concat([name.subarray(0, shared), index.subarray(start, end)]);
    const id = index.toString('hex', at + 40, afterId);
    entries.push({ file: name.toString(), mode: index.readUInt32BE(at + 24), id, stage: (flags >> 12) & 3 });
    at = isPrefixed ? end + 1 : at + ((end - at + 8) & ~7);
  }
  return entries;
}
