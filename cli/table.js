'use strict';
// Rows as aligned lines.

const { paint } = require('./terminal.js');
const { plain } = require('./text.js');

/** @typedef {string | { text: string, style?: import('./terminal.js').Style, isNumber?: boolean }} Cell */

/** These take two columns of a terminal. */
const WIDE = /[\p{sc=Han}\p{sc=Hangul}\p{Emoji_Presentation}\u3000-\u30ff\uff01-\uff60]|\ufe0f/u;
const letters = new Intl.Segmenter();

/** @param {string} text */
function widthOf(text) {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [...letters.segment(text)].reduce((sum, { segment }) => sum + (WIDE.test(segment) ? 2 : 1), 0);
}

/** @type {(rows: Cell[][], heading?: string[]) => string[]} */
function table(rows, heading) {
  const body = rows.map((row) => row.map((cell) => (typeof cell === 'string' ? { text: cell } : cell)));
  /** @type {typeof body} */
  const top = heading ? [heading.map((text) => ({ text, style: 'bold' }))] : [];
  const all = [...top, ...body].map((row) => row.map((cell) => ({ ...cell, text: plain(cell.text) })));
  const widths = (all[0] ?? []).map((_, column) =>
    all.reduce((most, row) => Math.max(most, widthOf(row[column].text)), 0),
  );
  return all.map((row) => {
    const cells = row.map(({ text, style }, column) => {
      const gap = ' '.repeat(widths[column] - widthOf(text));
      return body[0][column].isNumber ? gap + paint(style, text) : paint(style, text) + gap;
    });
    return cells.join('  ').trimEnd();
  });
}

module.exports = { table };
