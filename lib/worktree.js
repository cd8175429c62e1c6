'use strict';
// Worktrees and their discarded work. The constructors never throw: a wrong argument rejects each call.

const { resolve } = require('node:path');
const { mindingBodies, runBody } = require('./bodies.js');
const { abortError, invoke } = require('./calls.js');
const check = require('./check.js');
const native = require('./native.js');
const { checkAgrees, checkSurplus } = require('./options.js');
const { watchStatus } = require('./watch.js');

/** @import * as api from '../index.js' */

/**
 * Fixes a relative folder now, so that a later `chdir` does not move it.
 * @type {(folder: string) => string}
 */
const pinned = (folder) => (typeof folder === 'string' ? resolve(folder) : folder);

/** @type {(paths: unknown, options: unknown) => string[]} */
function pathsOf(paths, options) {
  const given = check.optional(check.strings, 'paths', paths) ?? [];
  checkAgrees('paths', options, (others) => given.length > 0 || others.length === 0, 'the argument after the message');
  return given;
}

/** @type {(setup: api.WorktreeSetup | undefined) => import('../binding.js').Setup} */
function setupOf(setup) {
  const { startPoint, copyIgnored, linkIgnored, submodules } = setup ?? {};
  return {
    startPoint: check.optional(check.string, 'startPoint', startPoint),
    copyIgnored: check.optional(check.strings, 'copyIgnored', copyIgnored) ?? [],
    linkIgnored: check.optional(check.strings, 'linkIgnored', linkIgnored) ?? [],
    submodules: check.optional(check.boolean, 'submodules', submodules) ?? false,
  };
}

/** @type {(options: api.RemoveOptions | undefined) => boolean} */
const keepsOf = (options) => check.optional(check.boolean, 'keepDiscarded', options?.keepDiscarded) ?? true;

/**
 * A landing's turn ends with its object, which nothing else need refer to while its check waits.
 * @type {Set<object>}
 */
const verifying = new Set();

/**
 * An abort does not wait for `work`, which may never look at the signal.
 * @type {(signal: AbortSignal, work: () => unknown) => Promise<unknown>}
 */
async function unlessAborted(signal, work) {
  if (signal.aborted) throw abortError(signal);
  /** @type {() => void} */
  let onAbort;
  return await new Promise((done, fail) => {
    onAbort = () => fail(abortError(signal));
    signal.addEventListener('abort', onAbort);
    (async () => await work())().then(done, fail);
  }).finally(() => signal.removeEventListener('abort', onAbort));
}

/** @type {(item: import('../binding.js').Item) => Error} */
const notVerified = ({ branch }) =>
  Object.assign(new Error(`verify returned false for ${branch}, so nothing has landed`), { code: 'ERR_VERIFY_FAILED' });

/** @implements {api.AgentWorktree} */
class AgentWorktree {
  #cwd;
  #surplus;

  /**
   * @param {string} cwd
   * @param {unknown[]} surplus
   */
  constructor(cwd, ...surplus) {
    this.#surplus = surplus;
    this.#cwd = pinned(cwd);
  }

  #folder() {
    checkSurplus('new AgentWorktree', this.#surplus);
    return check.path('cwd', this.#cwd);
  }

  /** @type {api.AgentWorktree['create']} */
  async create(agentId, options) {
    return await invoke('AgentWorktree.create', options, (call) =>
      native.agentCreate(call, this.#folder(), check.string('agentId', agentId)),
    );
  }

  /** @type {api.AgentWorktree['merge']} */
  async merge(agentId, options) {
    return await invoke('AgentWorktree.merge', options, (call) =>
      native.agentMerge(call, this.#folder(), check.string('agentId', agentId)),
    );
  }

  /** @type {api.AgentWorktree['commitWorkingTree']} */
  async commitWorkingTree(message, paths, options) {
    return await invoke('AgentWorktree.commitWorkingTree', options, (call) =>
      native.agentCommit(call, this.#folder(), check.string('message', message), pathsOf(paths, options)),
    );
  }

  /** @type {api.AgentWorktree['currentHead']} */
  async currentHead(options) {
    return await invoke('AgentWorktree.currentHead', options, (call) => native.agentHead(call, this.#folder()));
  }

  /** @type {api.AgentWorktree['cleanup']} */
  async cleanup(agentId, options) {
    await invoke('AgentWorktree.cleanup', options, (call) =>
      native.agentCleanup(call, this.#folder(), check.string('agentId', agentId), keepsOf(options)),
    );
  }
}

/**
 * The item that a turn takes along.
 * @type {(name: string, worktree: unknown) => import('../binding.js').Item}
 */
let itemOf;

/** @implements {api.IsolatedWorktree} */
class IsolatedWorktree {
  #rootDir;
  #baseBranch;
  #surplus;

  static {
    itemOf = (name, worktree) => {
      if (typeof worktree === 'object' && worktree !== null && #item in worktree) return worktree.#item();
      throw check.invalid(name, 'an IsolatedWorktree', worktree);
    };
  }

  /**
   * @param {string} rootDir
   * @param {string} path
   * @param {string} branch
   * @param {string} baseBranch
   * @param {unknown[]} surplus
   */
  constructor(rootDir, path, branch, baseBranch, ...surplus) {
    this.#surplus = surplus;
    this.#rootDir = pinned(rootDir);
    this.path = path;
    this.branch = branch;
    this.#baseBranch = baseBranch;
  }

  #item() {
    checkSurplus('new IsolatedWorktree', this.#surplus);
    return {
      root: check.path('rootDir', this.#rootDir),
      path: check.path('path', this.path),
      branch: check.string('branch', this.branch),
      base: check.string('baseBranch', this.#baseBranch),
    };
  }

  /** @type {api.IsolatedWorktree['create']} */
  async create(setup, ...surplus) {
    checkSurplus('IsolatedWorktree.create', surplus);
    await invoke('IsolatedWorktree.create', setup, (call) => native.itemCreate(call, this.#item(), setupOf(setup)));
  }

  /** @type {api.IsolatedWorktree['open']} */
  async open(setup) {
    return await invoke('IsolatedWorktree.open', setup, (call) => native.itemOpen(call, this.#item(), setupOf(setup)));
  }

  /** @type {api.IsolatedWorktree['recover']} */
  async recover(id, setup) {
    await invoke('IsolatedWorktree.recover', setup, (call) =>
      native.itemRecover(call, this.#item(), check.string('id', id), setupOf(setup)),
    );
  }

  /** @type {api.IsolatedWorktree['commit']} */
  async commit(message, paths, options, ...surplus) {
    try {
      checkSurplus('IsolatedWorktree.commit', surplus);
      return await invoke('IsolatedWorktree.commit', options, (call) =>
        native.itemCommit(call, this.#item(), check.string('message', message), pathsOf(paths, options)),
      );
    } catch (error) {
      // The addon has not heard of this failure. The caller hears of no second one.
      if (error instanceof TypeError) await this.#noteFailedCommit().catch(() => {});
      throw error;
    }
  }

  async #noteFailedCommit() {
    await invoke('IsolatedWorktree.commit', undefined, (call) => native.itemNoteFailedCommit(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['currentHead']} */
  async currentHead(options) {
    return await invoke('IsolatedWorktree.currentHead', options, (call) => native.itemHead(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['isClean']} */
  async isClean(options) {
    return await invoke('IsolatedWorktree.isClean', options, (call) => native.itemIsClean(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['branchHasCommits']} */
  async branchHasCommits(options) {
    return await invoke('IsolatedWorktree.branchHasCommits', options, (call) =>
      native.itemHasCommits(call, this.#item()),
    );
  }

  /** @type {api.IsolatedWorktree['diff']} */
  async diff(options) {
    return await invoke('IsolatedWorktree.diff', options, (call) =>
      native.itemDiff(call, this.#item(), check.optional(check.boolean, 'uncommitted', options?.uncommitted) ?? false),
    );
  }

  /** @type {api.IsolatedWorktree['status']} */
  async status(options) {
    return await invoke('IsolatedWorktree.status', options, (call) => native.itemStatus(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['watch']} */
  watch(options) {
    return watchStatus(() => this.#item(), options);
  }

  /** @type {api.IsolatedWorktree['commits']} */
  async commits(options) {
    return await invoke('IsolatedWorktree.commits', options, (call) => native.itemCommits(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['readFile']} */
  async readFile(path, options) {
    return await invoke('IsolatedWorktree.readFile', options, (call) =>
      native.itemReadFile(
        call,
        this.#item(),
        check.path('path', path),
        check.optional(check.string, 'at', options?.at),
      ),
    );
  }

  /** @type {api.IsolatedWorktree['sync']} */
  async sync(options) {
    return await invoke('IsolatedWorktree.sync', options, (call) =>
      native.itemSync(call, this.#item(), check.optional(check.string, 'strategy', options?.strategy)),
    );
  }

  /** @type {api.IsolatedWorktree['abortSync']} */
  async abortSync(options) {
    await invoke('IsolatedWorktree.abortSync', options, (call) => native.itemAbortSync(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['land']} */
  async land(options) {
    return await invoke('IsolatedWorktree.land', options, async (call) => {
      const { strategy, message, verify, signal } = options ?? {};
      const item = this.#item();
      const choices = {
        strategy: check.optional(check.string, 'strategy', strategy),
        message: check.optional(check.string, 'message', message),
      };
      const runCheck = check.optional(check.callback, 'verify', verify);
      if (!runCheck) return await native.itemLand(call, item, choices);
      const candidate = { path: resolve(item.root, item.path), signal: signal ?? new AbortController().signal };
      const landing = new native.VerifiedLanding(item, choices);
      verifying.add(landing);
      try {
        await mindingBodies(call, landing.begin(call));
        for (;;) {
          const outcome = await landing.advance(call);
          if (outcome) return outcome;
          const verdict = await unlessAborted(candidate.signal, () => runBody(call, () => runCheck({ ...candidate })));
          if (verdict === false) throw notVerified(item);
        }
      } finally {
        verifying.delete(landing);
        await landing.end(call);
      }
    });
  }

  /** @type {api.IsolatedWorktree['preview']} */
  async preview(options) {
    return await invoke('IsolatedWorktree.preview', options, (call) => native.itemPreview(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['integrate']} */
  async integrate(options, ...surplus) {
    checkSurplus('IsolatedWorktree.integrate', surplus);
    return await invoke('IsolatedWorktree.integrate', options, (call) => native.itemIntegrate(call, this.#item()));
  }

  /** @type {api.IsolatedWorktree['remove']} */
  async remove(options, ...surplus) {
    checkSurplus('IsolatedWorktree.remove', surplus);
    await invoke('IsolatedWorktree.remove', options, (call) => native.itemRemove(call, this.#item(), keepsOf(options)));
  }

  /** @type {api.IsolatedWorktree['evict']} */
  async evict(options, ...surplus) {
    checkSurplus('IsolatedWorktree.evict', surplus);
    return {
      preservedCommit: await invoke('IsolatedWorktree.evict', options, (call) => native.itemEvict(call, this.#item())),
    };
  }
}

/** @type {(rootDir: unknown) => string} */
const rootOf = (rootDir) => resolve(check.path('rootDir', rootDir));

/** @type {(rootDir: string, options?: api.CallOptions) => Promise<api.WorktreeInfo[]>} */
const listWorktrees = async (rootDir, options) =>
  await invoke('listWorktrees', options, (call) => native.listWorktrees(call, rootOf(rootDir)));

/** @type {typeof api.listItems} */
const listItems = async (rootDir, options) =>
  await invoke('listItems', options, (call) => native.listItems(call, rootOf(rootDir)));

/** @type {typeof api.listDiscarded} */
const listDiscarded = async (rootDir, options) =>
  await invoke('listDiscarded', options, (call) => native.listDiscarded(call, rootOf(rootDir)));

/** @type {typeof api.pruneDiscarded} */
async function pruneDiscarded(rootDir, options) {
  const age = check.optional(check.number, 'olderThanMs', options?.olderThanMs);
  const dryRun = check.optional(check.boolean, 'dryRun', options?.dryRun) ?? false;
  return await invoke('pruneDiscarded', options, (call) => native.pruneDiscarded(call, rootOf(rootDir), age, dryRun));
}

/** @type {typeof api.discardedCommits} */
const discardedCommits = async (rootDir, id, options) =>
  await invoke('discardedCommits', options, (call) =>
    native.discardedCommits(call, rootOf(rootDir), check.string('id', id)),
  );

/** @type {typeof api.diskUsage} */
const diskUsage = async (rootDir, options) =>
  await invoke('diskUsage', options, (call) => native.diskUsage(call, rootOf(rootDir)));

/** @type {typeof api.keepSpareWorktrees} */
async function keepSpareWorktrees(rootDir, options) {
  const count = check.number('count', check.object('options', options).count);
  const kept = check.optional(check.strings, 'keepIgnored', options.keepIgnored) ?? [];
  await invoke('keepSpareWorktrees', options, (call) => native.keepSpareWorktrees(call, rootOf(rootDir), count, kept));
}

module.exports = {
  AgentWorktree,
  IsolatedWorktree,
  discardedCommits,
  diskUsage,
  itemOf,
  keepSpareWorktrees,
  listDiscarded,
  listItems,
  listWorktrees,
  pruneDiscarded,
};
