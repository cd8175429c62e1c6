// Runs one suite, shows its progress, and sends its results to run.mjs.
import { measure } from './measure.mjs';
import { spreadOf } from './report.mjs';

const [name, scratch, mode, files, ...repositories] = process.argv.slice(2);

// The user's own git settings would make one machine's figures unlike another's.
for (const variable of Object.keys(process.env)) if (variable.startsWith('GIT_')) delete process.env[variable];
Object.assign(process.env, { GIT_CONFIG_GLOBAL: `${scratch}/no-settings`, GIT_CONFIG_NOSYSTEM: '1' });

const { title, baseline, isGrid, run } = await import(`./${name}.mjs`);
/** @type {import('./report.mjs').Results} */
const results = { title, baseline, isGrid, rows: [], notes: [] };
console.error(title);

/** @type {import('./measure.mjs').Bench} */
const bench = {
  quick: mode === 'quick',
  repositories,
  files: Number(files) || undefined,
  scratch,
  async compare(comparison) {
    const { operation, size, target } = comparison;
    process.stderr.write(`  ${operation}, ${size} ... `);
    const measured = await measure(bench.quick ? { ...comparison, mostRounds: undefined } : comparison);
    console.error(`${measured.ratio.toFixed(1)}x ${spreadOf(measured)}`);
    results.rows.push({ operation, size, target, ...measured });
  },
  note: (label, value, target) => void results.notes.push({ label, value, target }),
};
await run(bench);
process.send?.(results, () => process.disconnect());
