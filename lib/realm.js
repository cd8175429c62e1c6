'use strict';
// Jest runs a package's JavaScript in a context of its own, but its binary in the main one. The errors that the binary
// makes are then no instances of the `Error` that the caller knows.

const { isNativeError } = require('node:util').types;

/**
 * Makes an error of the addon's, and each of its causes, an instance of this context's `Error`.
 * @type {<T>(error: T) => T}
 */
function adopt(error) {
  for (let link = /** @type {unknown} */ (error); isNativeError(link); link = link.cause) {
    const prototype = Object.getPrototypeOf(link);
    if (prototype !== Error.prototype && prototype?.constructor?.name === 'Error') {
      Object.setPrototypeOf(link, Error.prototype);
    }
  }
  return error;
}

/**
 * The addon, with functions that throw this context's errors. Its promises are awaited within `invoke`, which sees to
 * their errors.
 * @type {<T extends object>(addon: T) => T}
 */
function inThisContext(addon) {
  /** @type {ProxyHandler<Function>} */
  const adopting = {
    apply(target, self, args) {
      try {
        return Reflect.apply(target, self, args);
      } catch (error) {
        throw adopt(error);
      }
    },
  };
  const isForeign = (/** @type {unknown} */ value) => typeof value === 'function' && !(value instanceof Function);
  const foreign = Object.entries(addon).filter(([, value]) => isForeign(value));
  if (foreign.length === 0) return addon;
  return { ...addon, ...Object.fromEntries(foreign.map(([name, value]) => [name, new Proxy(value, adopting)])) };
}

module.exports = { adopt, inThisContext };
