'use strict';
// Each command by its name, and what they are all given and give.

const checkpoints = require('./checkpoints.js');
const discarded = require('./discarded.js');
const items = require('./items.js');

/**
 * @typedef {object} Request
 * @property {string} folder Where the command works, without links.
 * @property {string[]} operands
 * @property {Record<string, string | boolean | undefined>} values The options.
 * @property {Required<import('../index.js').CallOptions>} call
 */

/** @typedef {(request: Request) => Promise<{ json: unknown, lines: string[] }>} Command */

/** @type {Record<string, Command>} */
module.exports = { ...items, ...discarded, ...checkpoints };
