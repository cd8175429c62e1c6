// One suite's results as Markdown.

/** @typedef {{ operation: string, size: string, target?: number } & import('./measure.mjs').Measured} Row */

/**
 * @typedef {object} Results
 * @property {string} title
 * @property {string} baseline
 * @property {boolean} [isGrid] Only the ratios are shown: a line for each size, and a column for each operation.
 * @property {Row[]} rows
 * @property {{ label: string, value: string, target?: string }[]} notes
 */

/** @type {(value: number) => string} */
export const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: value < 10 ? 2 : 3 });

/** @type {(estimate: import('./estimate.mjs').Estimate) => string} */
export const spreadOf = ({ spread }) => (spread < 1 ? `±${Math.ceil(spread * 100)}%` : 'wide');

/**
 * A target within the spread is neither met nor missed, so that chance does not flip it.
 * @param {Row} row
 */
function verdict({ ratio, spread, target }) {
  if (!target) return '';
  if (ratio * (1 + spread) < target) return `${target} (missed)`;
  return ratio / (1 + spread) < target ? `${target} (too close to tell)` : `${target}`;
}

/** @type {(heading: string[], rows: string[][], textColumns: number) => string} */
function table(heading, rows, textColumns) {
  const widths = heading.map((name, column) => Math.max(name.length, ...rows.map((row) => row[column].length)));
  /** @type {(cell: string, column: number) => string} */
  const padded = (cell, column) => (column < textColumns ? cell.padEnd(widths[column]) : cell.padStart(widths[column]));
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column < textColumns ? '-' : ':'));
  return [heading, rule, ...rows].map((row) => `| ${row.map(padded).join(' | ')} |\n`).join('');
}

/** @type {(rows: Row[], withTargets: boolean) => string} */
function grid(rows, withTargets) {
  /** @param {Row} row */
  const cell = (row) => `${figure(row.ratio)} ${spreadOf(row)}${withTargets ? ` of ${verdict(row)}` : ''}`;
  const lines = [...new Set(rows.map(({ size }) => size))].map((size) => rows.filter((row) => row.size === size));
  const heading = ['', ...lines[0].map(({ operation }) => operation)];
  return table(
    heading,
    lines.map((line) => [line[0].size, ...line.map(cell)]),
    1,
  );
}

/** @type {(results: Results, options: { withTargets: boolean }) => string} */
export function report({ title, baseline, isGrid, rows, notes }, { withTargets }) {
  if (isGrid) return [`### ${title}\n`, `Times faster than ${baseline}.\n`, grid(rows, withTargets)].join('\n');
  /** @param {string} cell */
  const ifTargets = (cell) => (withTargets ? [cell] : []);
  const others = [...new Set(rows.flatMap(({ times }) => Object.keys(times).slice(2)))];
  /** @param {Row} row */
  const cells = (row) => [
    row.operation,
    row.size,
    row.ratio.toFixed(row.ratio < 10 ? 2 : 1),
    spreadOf(row),
    ...ifTargets(verdict(row)),
    String(row.rounds),
    ...['ours', 'baseline', ...others].map((side) => (side in row.times ? figure(row.times[side]) : '')),
    figure(row.peakMegabytes),
  ];
  const ratios = ['Times faster', 'Spread', ...ifTargets('Target'), 'Rounds'];
  const heading = ['Operation', 'Size', ...ratios, 'Ours', 'Baseline', ...others, 'Peak MB'];
  const parts = [
    `### ${title}\n`,
    `Median milliseconds. The baseline is ${baseline}.\n`,
    table(heading, rows.map(cells), 2),
  ];
  const noted = notes.map(({ label, value, target }) => [label, value, ...ifTargets(target ?? '')]);
  if (notes.length > 0) parts.push(table(['Figure', 'Measured', ...ifTargets('Target')], noted, 3));
  return parts.join('\n');
}
