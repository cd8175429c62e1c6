// Usage: node snapshot-call.mjs CALL ROOT [RECIPE]. Prints the time of one call, and how much it raised the peak memory.
// RECIPE is the JSON of another store than the folder ROOT/store.
import fs from 'node:fs';
import path from 'node:path';
import api from '../index.js';

const [call, root, recipe] = process.argv.slice(2);
const folders = ['store', 'state'].map((name) => path.join(root, name));
const [className, ...args] = recipe ? JSON.parse(recipe) : ['FilesystemSessionStore', ...folders];
/** @type {api.SessionStore} */
const store = new /** @type {any} */ (api)[className](...args);
/** @type {Record<string, () => unknown>} */
const calls = {
  'first commit': () => store.commitSnapshot('session', { baseVersion: 0, turnKey: 'first' }),
  'next commit': () => store.commitSnapshot('session', { baseVersion: 1, turnKey: 'next' }),
  hydrate: () => store.hydrateSnapshot('session'),
  sha256File: () => api.sha256File(path.join(root, 'state/session/events.jsonl')),
};

/** On Linux, `maxRSS` starts at the figure of the parent process. */
function peakKibibytes() {
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS;
  return Number(/VmHWM:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))?.[1]);
}

const [before, start] = [process.memoryUsage.rss(), performance.now()];
await calls[call]();
const ms = performance.now() - start;
console.log(JSON.stringify({ ms, grownBytes: peakKibibytes() * 1024 - before }));
