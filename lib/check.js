'use strict';
// The types of arguments. What a value may be beyond its type is for Rust to say.

/**
 * Names only the kind of a wrong value, which may be a secret or a whole conversation.
 * @param {string} name
 * @param {string} expected
 * @param {unknown} value
 * @returns {TypeError}
 */
function invalid(name, expected, value) {
  const kind = value === null ? 'null' : Array.isArray(value) ? 'an array' : typeof value;
  return refusal(`${name} must be ${expected}, but got ${kind}`);
}

/** @type {(message: string) => TypeError} */
function refusal(message) {
  // Our own frames would use up the limit before the caller's.
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit + 10);
  const error = new TypeError(message);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return Object.assign(error, { code: 'ERR_INVALID_ARGUMENT' });
}

/** @type {(name: string, value: unknown) => string} */
function string(name, value) {
  if (typeof value !== 'string') throw invalid(name, 'a string', value);
  return value;
}

/** @type {(name: string, value: unknown) => string} */
function path(name, value) {
  const text = string(name, value);
  if (text.includes('\0')) throw invalid(name, 'a path without NUL characters', value);
  return text;
}

/** @type {(name: string, value: unknown) => number} */
function number(name, value) {
  if (typeof value !== 'number') throw invalid(name, 'a number', value);
  return value;
}

/** @type {(name: string, value: unknown) => boolean} */
function boolean(name, value) {
  if (typeof value !== 'boolean') throw invalid(name, 'true or false', value);
  return value;
}

/** @type {<T>(name: string, value: T) => T} */
function array(name, value) {
  if (!Array.isArray(value)) throw invalid(name, 'an array', value);
  return value;
}

/** @type {(name: string, value: unknown) => string[]} */
function strings(name, value) {
  if (!Array.isArray(value)) throw invalid(name, 'an array of strings', value);
  return Array.from(value, (item, index) => string(`${name}[${index}]`, item));
}

/** @type {<T>(name: string, value: T) => T} */
function object(name, value) {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw invalid(name, 'an object', value);
  return value;
}

/** @type {<T>(name: string, value: T) => T} */
function callback(name, value) {
  if (typeof value !== 'function') throw invalid(name, 'a function', value);
  return value;
}

/**
 * By its shape, as Node checks it, since it may come from another realm.
 * @type {(name: string, value: AbortSignal) => AbortSignal}
 */
function signal(name, value) {
  if (typeof value.aborted !== 'boolean' || typeof value.addEventListener !== 'function') {
    throw invalid(name, 'an AbortSignal', value);
  }
  return value;
}

/**
 * Lets `undefined` and `null` through as `undefined`.
 * @type {<V, T>(check: (name: string, value: V) => T, name: string, value: V | null | undefined) => T | undefined}
 */
function optional(check, name, value) {
  return value === undefined || value === null ? undefined : check(name, value);
}

module.exports = {
  array,
  boolean,
  callback,
  invalid,
  number,
  object,
  optional,
  path,
  refusal,
  signal,
  string,
  strings,
};
