// The ratios as an SVG bar chart, on a logarithmic scale.
import { figure, isMissed, ratio } from './report.mjs';

const [WIDTH, LABELS, LINE] = [860, 400, 17];
const TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200];
const [LOWEST, HIGHEST] = [0.5, 300];

/** @type {(times: number) => number} */
function x(times) {
  const share = Math.log(Math.min(Math.max(times, LOWEST), HIGHEST) / LOWEST) / Math.log(HIGHEST / LOWEST);
  return Math.round(LABELS + share * (WIDTH - LABELS - 50));
}

/** @type {(left: number, y: number, words: string, style?: string) => string} */
const text = (left, y, words, style = '') =>
  `<text x="${left}" y="${y}" ${style}>${words.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;

/** @type {(row: import('./report.mjs').Row, y: number) => string[]} */
function bar(row, y) {
  const [start, end, target] = [x(1), x(ratio(row)), x(row.target ?? 1)];
  const colour = isMissed(row) ? '#d9822b' : '#2b7bba';
  return [
    text(LABELS - 8, y, `${row.operation}, ${row.size}`, 'text-anchor="end"'),
    `<rect x="${Math.min(start, end)}" y="${y - 10}" width="${Math.abs(end - start)}" height="12" fill="${colour}"/>`,
    row.target ? `<path d="M${target} ${y - 12}v16" stroke="#111" stroke-width="2"/>` : '',
    text(Math.max(start, end, target) + 6, y, `${figure(ratio(row))}×`),
  ];
}

/** @param {import('./report.mjs').Results[]} results */
export function chart(results) {
  const shapes = [];
  let y = 44;
  for (const { title, rows } of results) {
    shapes.push(text(10, (y += LINE * 1.5), title, 'font-weight="bold"'));
    for (const row of rows) shapes.push(...bar(row, (y += LINE)));
  }
  const grid = TICKS.flatMap((tick) => [
    `<path d="M${x(tick)} 50V${y + 8}" stroke="${tick === 1 ? '#777' : '#e2e2e2'}"/>`,
    text(x(tick), 44, `${tick}×`, 'text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 20}" font-family="sans-serif" font-size="11">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(
      10,
      20,
      'Times faster than the baseline. A black mark is the target, and an orange bar missed it.',
      'font-size="13"',
    ),
    ...grid,
    ...shapes.filter(Boolean),
    '</svg>\n',
  ].join('\n');
}
