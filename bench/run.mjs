// Usage: npm run bench -- [--quick] [suite ...]
import fs from 'node:fs';
import os from 'node:os';
import { measure } from './measure.mjs';

const suite = await import(`./${process.argv.at(-1)}.mjs`);
const scratch = fs.mkdtempSync(`${os.tmpdir()}/agent-state-bench-`);
await suite.run({
  quick: process.argv.includes('--quick'),
  scratch,
  /** @param {import('./measure.mjs').Comparison} comparison */
  async compare(comparison) {
    const times = await measure(comparison);
    console.log(comparison.operation, comparison.size, times, times.baseline / times.ours, comparison.target);
  },
  note: console.log,
});
fs.rmSync(scratch, { recursive: true });
