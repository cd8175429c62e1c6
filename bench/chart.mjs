// The ratios in the tables of `report.mjs` as an SVG bar chart, on a logarithmic scale.
import { figure } from './report.mjs';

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

/** @type {(cells: string[], y: number) => string[]} */
function bar([operation, size, times, percent], y) {
  const [ratio, spread] = [Number(times), percent === 'wide' ? 1 : parseInt(percent.slice(1)) / 100];
  const [start, end, low, high] = [1, ratio, ratio / (1 + spread), ratio * (1 + spread)].map(x);
  return [
    text(LABELS - 8, y, `${operation}, ${size}`, 'text-anchor="end"'),
    `<rect x="${Math.min(start, end)}" y="${y - 10}" width="${Math.abs(end - start)}" height="12" fill="#5b9fd4"/>`,
    `<path d="M${low} ${y - 4}H${high}" stroke="#111" stroke-width="2"/>`,
    text(Math.max(start, high) + 6, y, `${figure(ratio)}×`),
  ];
}

/** @param {string} markdown */
export function chart(markdown) {
  const shapes = [];
  let y = 44;
  for (const line of markdown.split('\n')) {
    const [, ...cells] = line.split('|').map((cell) => cell.trim());
    if (line.startsWith('### ')) shapes.push(text(10, (y += LINE * 1.5), line.slice(4), 'font-weight="bold"'));
    if (/^(±|wide)/.test(cells[3] ?? '')) shapes.push(...bar(cells, (y += LINE)));
  }
  const grid = TICKS.flatMap((tick) => [
    `<path d="M${x(tick)} 50V${y + 8}" stroke="${tick === 1 ? '#777' : '#e2e2e2'}"/>`,
    text(x(tick), 44, `${tick}×`, 'text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 20}" font-family="sans-serif" font-size="11">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(10, 20, 'Times faster than the baseline. A black line is the spread.', 'font-size="13"'),
    ...grid,
    ...shapes,
    '</svg>\n',
  ].join('\n');
}
