'use strict';
// AgentWorktree, IsolatedWorktree and listWorktrees. The constructors never throw: a wrong argument rejects each call.

const { resolve } = require('node:path');
const { environment, settled } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');

/** @import * as api from '../index.js' */

/**
 * Fixes a relative folder now, so that a later `chdir` does not move it.
 * @type {(folder: string) => string}
 */
const pinned = (folder) => (typeof folder === 'string' ? resolve(folder) : folder);

/** @type {(paths: unknown) => string[]} */
const pathsOf = (paths) => check.optional(check.strings, 'paths', paths) ?? [];

/** @type {(setup: api.WorktreeSetup | undefined) => string[]} */
const patternsOf = (setup) =>
  check.optional(check.strings, 'copyIgnored', check.optional(check.object, 'setup', setup)?.copyIgnored) ?? [];

/** @implements {api.AgentWorktree} */
class AgentWorktree {
  #cwd;

  /** @param {string} cwd */
  constructor(cwd) {
    this.#cwd = pinned(cwd);
  }

  #agents() {
    return { cwd: check.path('cwd', this.#cwd), environment: environment() };
  }

  /** @param {string} agentId */
  async create(agentId) {
    return await settled(native.agentCreate(this.#agents(), check.string('agentId', agentId)));
  }

  /** @param {string} agentId */
  async merge(agentId) {
    return await settled(native.agentMerge(this.#agents(), check.string('agentId', agentId)));
  }

  /**
   * @param {string} message
   * @param {string[]} [paths]
   */
  async commitWorkingTree(message, paths) {
    return await settled(native.agentCommit(this.#agents(), check.string('message', message), pathsOf(paths)));
  }

  async currentHead() {
    return await settled(native.agentHead(this.#agents()));
  }

  /** @param {string} agentId */
  async cleanup(agentId) {
    await settled(native.agentCleanup(this.#agents(), check.string('agentId', agentId)));
  }
}

/** @implements {api.IsolatedWorktree} */
class IsolatedWorktree {
  #rootDir;
  #baseBranch;

  /**
   * @param {string} rootDir
   * @param {string} path
   * @param {string} branch
   * @param {string} baseBranch
   */
  constructor(rootDir, path, branch, baseBranch) {
    this.#rootDir = pinned(rootDir);
    this.path = path;
    this.branch = branch;
    this.#baseBranch = baseBranch;
  }

  #item() {
    return {
      root: check.path('rootDir', this.#rootDir),
      path: check.path('path', this.path),
      branch: check.string('branch', this.branch),
      base: check.string('baseBranch', this.#baseBranch),
      environment: environment(),
    };
  }

  /** @param {api.WorktreeSetup} [setup] */
  async create(setup) {
    await settled(native.itemCreate(this.#item(), patternsOf(setup)));
  }

  /** @param {api.WorktreeSetup} [setup] */
  async open(setup) {
    return await settled(native.itemOpen(this.#item(), patternsOf(setup)));
  }

  /**
   * @param {string} message
   * @param {string[]} [paths]
   */
  async commit(message, paths) {
    return await settled(native.itemCommit(this.#item(), check.string('message', message), pathsOf(paths)));
  }

  async currentHead() {
    return await settled(native.itemHead(this.#item()));
  }

  async isClean() {
    return await settled(native.itemIsClean(this.#item()));
  }

  async branchHasCommits() {
    return await settled(native.itemHasCommits(this.#item()));
  }

  async diff() {
    return await settled(native.itemDiff(this.#item()));
  }

  async preview() {
    return await settled(native.itemPreview(this.#item()));
  }

  async integrate() {
    return await settled(native.itemIntegrate(this.#item()));
  }

  async remove() {
    await settled(native.itemRemove(this.#item()));
  }

  async evict() {
    return { preservedCommit: await settled(native.itemEvict(this.#item())) };
  }
}

/** @type {typeof api.listWorktrees} */
const listWorktrees = async (rootDir) =>
  await settled(native.listWorktrees(resolve(check.path('rootDir', rootDir)), environment()));

module.exports = { AgentWorktree, IsolatedWorktree, listWorktrees };
