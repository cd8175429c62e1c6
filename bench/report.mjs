// One suite's results as Markdown.

/** @typedef {{ operation: string, size: string, target?: number } & import('./measure.mjs').Measured} Row */

/**
 * @typedef {object} Results
 * @property {string} title
 * @property {string} baseline
 * @property {Row[]} rows
 * @property {{ label: string, value: string, target?: string }[]} notes
 */

/** @type {(value: number) => string} */
export const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: value < 10 ? 2 : 3 });

/** @type {(row: Row) => number} */
export const ratio = ({ times }) => times.baseline / times.ours;

/** @type {(row: Row) => boolean} */
export const isMissed = (row) => ratio(row) < (row.target ?? 0);

/** @type {(heading: string[], rows: string[][], textColumns: number) => string} */
function table(heading, rows, textColumns) {
  const widths = heading.map((name, column) => Math.max(name.length, ...rows.map((row) => row[column].length)));
  /** @type {(cell: string, column: number) => string} */
  const padded = (cell, column) => (column < textColumns ? cell.padEnd(widths[column]) : cell.padStart(widths[column]));
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column < textColumns ? '-' : ':'));
  return [heading, rule, ...rows].map((row) => `| ${row.map(padded).join(' | ')} |\n`).join('');
}

/** @param {Results} results */
export function report({ title, baseline, rows, notes }) {
  const others = [...new Set(rows.flatMap(({ times }) => Object.keys(times).slice(2)))];
  /** @param {Row} row */
  const cells = (row) => [
    row.operation,
    row.size,
    ratio(row).toFixed(ratio(row) < 10 ? 2 : 1),
    row.target ? `${row.target}${isMissed(row) ? ' (missed)' : ''}` : '',
    ...['ours', 'baseline', ...others].map((side) => (side in row.times ? figure(row.times[side]) : '')),
    figure(row.peakMegabytes),
  ];
  const heading = ['Operation', 'Size', 'Times faster', 'Target', 'Ours', 'Baseline', ...others, 'Peak MB'];
  const parts = [
    `### ${title}\n`,
    `Median milliseconds. The baseline is ${baseline}.\n`,
    table(heading, rows.map(cells), 2),
  ];
  const noted = notes.map(({ label, value, target }) => [label, value, target ?? '']);
  if (notes.length > 0) parts.push(table(['Figure', 'Measured', 'Target'], noted, 3));
  return parts.join('\n');
}
