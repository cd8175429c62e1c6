// What a suite measures on: the caller's repositories or a generated one, under git's defaults and at git's best.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { copied, gitSync, monorepo } from './worktree-repositories.mjs';

/**
 * @typedef {object} Subject
 * @property {string} name
 * @property {string} origin A bare repository, whose branch is `main`.
 */

/**
 * @param {import('./measure.mjs').Bench} bench
 * @returns {Generator<Subject>}
 */
export function* subjectsOf({ repositories, files, quick, scratch }) {
  const count = files ?? (quick ? 1000 : 27_000);
  for (const repository of repositories.length > 0 ? repositories : [null]) {
    const origin = fs.mkdtempSync(path.join(scratch, 'origin-'));
    if (repository) copied(origin, repository);
    else monorepo(origin, count);
    yield { name: repository ? path.basename(repository) : `monorepo of ${count.toLocaleString('en')}`, origin };
  }
}

/** @param {Subject} subject */
export function shapeOf({ origin }) {
  const entries = gitSync(origin, ['ls-tree', '-rt', '--long', 'main']).split('\n');
  const sizes = entries.flatMap((line) => /^\d+ blob \w+ +(\d+)/.exec(line)?.[1] ?? []).map(Number);
  const [files, folders, median, commits] = [
    sizes.length,
    entries.filter((line) => line.startsWith('040000')).length,
    sizes.toSorted((a, b) => a - b)[sizes.length >> 1],
    Number(gitSync(origin, ['rev-list', '--count', 'main'])),
  ].map((number) => number.toLocaleString('en'));
  return `${files} files in ${folders} folders, median ${median} bytes, ${commits} commits`;
}

/** @typedef {{ suffix: string, settings: Record<string, string> }} Tuning */

/**
 * Both sides get the same settings. The index of each is the column of its targets.
 * @returns {Tuning[]}
 */
export function tunings() {
  const defaults = { suffix: '', settings: {} };
  if (!gitSync('.', ['version', '--build-options']).includes('fsmonitor--daemon')) {
    console.error('  Git at its best is left out, since the git on PATH has no watcher on this system');
    return [defaults];
  }
  const best = { 'core.fsmonitor': 'true', 'feature.manyFiles': 'true', 'checkout.workers': '0' };
  return [defaults, { suffix: ', git at its best', settings: best }];
}

/**
 * Git starts a watcher for each working tree, and leaves it running.
 * @param {string} root
 */
export function stopWatchers(root) {
  for (const [, cwd] of gitSync(root, ['worktree', 'list', '--porcelain']).matchAll(/^worktree (.*)$/gm)) {
    spawnSync('git', ['fsmonitor--daemon', 'stop'], { cwd });
  }
}
