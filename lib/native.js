'use strict';
// Loads the addon.

module.exports = require('../binding.js');
