// What the suites ask of the disk between two timings.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Waits until no files are being unlinked, and flushes, so that the next timing pays for nothing but itself.
 * @param {string} folder
 */
export async function quietDisk(folder) {
  const freeInodes = () => fs.statfsSync(folder).ffree;
  for (let before = -1; freeInodes() > before; await sleep(200)) before = freeInodes();
  execFileSync('sync');
}

/**
 * A file with several links among the folders counts once.
 * @param {string[]} folders
 */
export function megabytesIn(...folders) {
  const lines = execFileSync('du', ['-skc', ...folders.filter(fs.existsSync)], { encoding: 'utf8' })
    .trim()
    .split('\n');
  return Number.parseInt(lines[lines.length - 1]) / 1024;
}
