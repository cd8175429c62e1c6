'use strict';
// Values as a person reads them.

/** What a terminal obeys instead of showing: control codes, line breaks, and marks that turn the text's direction. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/**
 * Spells those characters as JSON does. Every name and message from a repository goes through here.
 * @param {string} text
 */
const plain = (text) =>
  text.replaceAll(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** @type {(number: number, one: string, many?: string) => string} */
const counted = (number, one, many = `${one}s`) => `${number.toLocaleString('en')} ${number === 1 ? one : many}`;

/** @param {number} bytes */
function size(bytes) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  const value = rounded / 1000 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${units[power]}`;
}

/** Milliseconds, by the letter that `--older-than` takes. */
const UNITS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** @param {string} time In ISO 8601. */
function age(time) {
  const ms = Date.now() - Date.parse(time);
  if (Number.isNaN(ms)) return '?';
  const [name, unit] =
    Object.entries({ day: UNITS.d, hour: UNITS.h, minute: UNITS.m }).find(([, unit]) => ms >= unit) ?? [];
  return name && unit ? `${counted(Math.floor(ms / unit), name)} ago` : 'just now';
}

/**
 * The milliseconds of an age such as `14d`. A number without a unit means nothing, unless it is 0.
 * @param {string} text
 */
function parseAge(text) {
  const [, number, unit] = /^(\d+(?:\.\d+)?) *([smhdw])$/.exec(text === '0' ? '0s' : text.trim()) ?? [];
  return unit ? Math.min(Number(number) * UNITS[/** @type {keyof UNITS} */ (unit)], 1e15) : undefined;
}

module.exports = { age, counted, parseAge, plain, size };
