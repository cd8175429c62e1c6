// Usage: node snapshot-call.mjs CALL ROOT. Prints the time of one call, and how much it raised the peak memory.
import path from 'node:path';
import { FilesystemSessionStore, sha256File } from '../index.js';

const [call, root] = process.argv.slice(2);
const store = new FilesystemSessionStore(path.join(root, 'store'), path.join(root, 'state'));
/** @type {Record<string, () => unknown>} */
const calls = {
  'first commit': () => store.commitSnapshot('session', { baseVersion: 0, turnKey: 'first' }),
  'next commit': () => store.commitSnapshot('session', { baseVersion: 1, turnKey: 'next' }),
  hydrate: () => store.hydrateSnapshot('session'),
  sha256File: () => sha256File(path.join(root, 'state/session/events.jsonl')),
};

const [before, start] = [process.memoryUsage.rss(), performance.now()];
await calls[call]();
const ms = performance.now() - start;
console.log(JSON.stringify({ ms, grownBytes: process.resourceUsage().maxRSS * 1024 - before }));
