// Workers that share a store, on any back end.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, onTestFinished, test } from 'vitest';
import { tree } from '../../parity/support/snapshot.mjs';
import { needs } from '../../support/applicable.mjs';
import { api, inProcess, scratch, startProcess, testWith } from '../../support/index.mjs';

export const LONG_TRANSCRIPT = Array.from({ length: 30_000 }, (_, line) => `{"line":${line ** 3}}\n`).join('');

export function open([className, ...args]) {
  const store = new api[className](...args);
  onTestFinished(() => store.close?.());
  return store;
}

/** One machine: a state folder of its own, and a store object. */
class Worker {
  constructor(id, state, recipe) {
    Object.assign(this, { id, state, recipe, session: state.at(id), store: open(recipe) });
  }

  seed(label = 'seed', files = {}) {
    this.session.write({ 'workspace.yaml': label, ...files });
    return this;
  }

  commit(baseVersion, turnKey, epoch) {
    return this.store.commitSnapshot(this.id, { baseVersion, turnKey }, epoch);
  }

  /** Leaves the turn's key in workspace.yaml, and commits. */
  turn(baseVersion, turnKey, epoch) {
    return this.seed(turnKey).commit(baseVersion, turnKey, epoch);
  }

  probe(epoch) {
    return this.store.probeSnapshot(this.id, epoch);
  }

  /** Hydrates, and gives what arrived. */
  async fetch(epoch) {
    await this.store.hydrateSnapshot(this.id, epoch);
    return tree(this.session);
  }

  /** A turn that adds its key to the file `log`. Its result is how it started. */
  run(turnKey, { epoch, meanwhile } = {}) {
    return this.store.runTurn(this.id, { turnKey, epoch }, async ({ start, baseVersion }) => {
      this.seed('session', { log: `${this.session.read('log') ?? ''}${turnKey};` });
      await meanwhile?.();
      return `${start} at ${baseVersion}`;
    });
  }

  /** Runs `work({ store, id, dir, fs }, input)` as this worker in a process of its own. See `startProcess`. */
  start(work, input, options) {
    return startProcess(...this.#remotely(work, input), options);
  }

  elsewhere(work, input, options) {
    return inProcess(...this.#remotely(work, input), options);
  }

  #remotely(work, input) {
    const source = `(api, { recipe: [className, ...args], id, dir, input }) =>
      (${work})({ store: new api[className](...args), id, dir, fs: require('node:fs') }, input)`;
    return [source, { recipe: this.recipe, id: this.id, dir: this.session.dir, input }];
  }
}

/**
 * Workers `a` and `b` on a session of their own, and `worker()` for more. Without a server, on a new folder.
 * All of them get the options in `layout`.
 */
export function fleet(server, id = server ? randomUUID() : 's1', layout = {}) {
  const root = scratch();
  const shelf = root.at('store');
  const recipe = server?.recipe ?? ((state, options) => ['FilesystemSessionStore', shelf.dir, state, options]);
  let count = 0;
  const worker = (options = {}, detour = {}) => {
    const state = root.at(`worker-${(count += 1)}`);
    return new Worker(id, state, recipe(state.dir, { ...layout, ...options }, detour));
  };
  return { id, root, shelf, worker, a: worker(), b: worker() };
}

/** Defines tests for each way to store a session. `define` gets the `fleet` to use. */
export function inBothLayouts(define) {
  describe('as whole archives', () => define(fleet));
  describe('with a history', () => define((server, id) => fleet(server, id, { history: 2 })));
}

/** Defines tests that need a server, which runs for as long as they do. `define` gets an object that becomes it. */
export function describeWithServer(name, isInstalled, start, define) {
  if (process.platform === 'win32' && name !== 'Azurite') return test(name, () => needs('posix'));
  if (!isInstalled) return testWith(false, `${name} is not installed: run scripts/install-servers.sh`)(name);
  describe(name, () => {
    const server = {};
    beforeAll(async () => void Object.assign(server, await start()));
    afterAll(() => server.stop?.());
    define(server);
  });
}
