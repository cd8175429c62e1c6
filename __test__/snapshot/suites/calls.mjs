// The signal, the progress and the log, on any store.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { staysPending, tree } from '../../parity/support/snapshot.mjs';
import { rejection } from '../../support/index.mjs';
import { fleet } from '../support/workers.mjs';
import { proxied } from './network.mjs';

/** Each method, with its options in their place. They also travel to other processes as source text. */
export const METHODS = {
  probeSnapshot: ({ store, id }, options) => store.probeSnapshot(id, 0, options),
  exists: ({ store, id }, options) => store.exists(id, 0, options),
  getSnapshotSizeBytes: ({ store, id }, options) => store.getSnapshotSizeBytes(id, 0, options),
  commitSnapshot: ({ store, id }, options) => store.commitSnapshot(id, { baseVersion: 0, turnKey: 't1' }, 0, options),
  hydrateSnapshot: ({ store, id }, options) => store.hydrateSnapshot(id, 0, options),
  hydrate: ({ store, id }, options) => store.hydrate(id, 0, options),
  checkpoint: ({ store, id }, options) => store.checkpoint(id, 0, options),
  dehydrate: ({ store, id }, options) => store.dehydrate(id, {}, 0, options),
  delete: ({ store, id }, options) => store.delete(id, 0, options),
  deleteAllEpochs: ({ store, id }, options) => store.deleteAllEpochs(id, options),
  runTurn: ({ store, id }, options) => store.runTurn(id, { turnKey: 't1', ...options }, () => 'done'),
};

/** A method, a fault point on its way, whether an abort there comes too late, and the only kind of store that has it. */
const POINTS = [
  ['commitSnapshot', 'commit-packing', false],
  ['commitSnapshot', 'commit-staged', false],
  ['commitSnapshot', 'commit-uploading', false, 'remote'],
  ['commitSnapshot', 'commit-locked', false, 'folder'],
  ['commitSnapshot', 'commit-archive-placed', true, 'folder'],
  ['commitSnapshot', 'commit-meta-placed', true, 'folder'],
  ['commitSnapshot', 'commit-previous-removed', true, 'folder'],
  ['checkpoint', 'commit-staged', false],
  ['hydrate', 'hydrate-downloading', false, 'remote'],
  ['hydrate', 'hydrate-unpacking', false],
  ['hydrate', 'hydrate-unpacked', false],
  ['hydrate', 'hydrate-swapped', true],
  ['dehydrate', 'commit-staged', false],
  ['dehydrate', 'commit-archive-placed', true, 'folder'],
  ['dehydrate', 'dehydrate-stored', true],
  ['dehydrate', 'dehydrate-moved', true],
  ['delete', 'delete-archives-removed', true, 'folder'],
  ['runTurn', 'turn-probed', false],
];

/** What the store and the folder hold after a call that went through. */
const RESULTS = {
  commitSnapshot: ['local', 'local'],
  hydrate: ['stored', 'stored'],
  dehydrate: ['local', null],
  delete: [null, 'local'],
};

const withSignal = (method) => `(worker) => (${METHODS[method]})(worker, { signal: new AbortController().signal })`;

/** Aborts `start(options)` once it `isStuck`. It must end well before any of the store's own time limits would end it. */
export async function expectAbort(start, isStuck) {
  const controller = new AbortController();
  const failure = rejection(start({ signal: controller.signal }));
  await (isStuck ? expect.poll(isStuck, { timeout: 60_000, interval: 5 }).toBeTruthy() : staysPending(failure));
  controller.abort('enough');
  const error = await Promise.race([failure, sleep(5000, 'still waiting', { ref: false })]);
  expect(error).toMatchObject({ name: 'AbortError', code: 'ABORT_ERR', cause: 'enough' });
}

export function calls(server) {
  /** A snapshot without a version in the store, and other files in the folder of `b`. */
  async function prepared(world = fleet(server)) {
    await world.a.seed('stored').store.checkpoint(world.id);
    world.b.seed('local');
    const stored = async () =>
      (await world.a.store.exists(world.id)) ? (await world.a.fetch())['workspace.yaml'] : null;
    return { ...world, stored };
  }

  describe('a signal', () => {
    test('that is aborted already stops every method', async () => {
      const { b, stored } = await prepared();
      for (const method of Object.values(METHODS)) {
        const error = await rejection(method(b, { signal: AbortSignal.abort('why') }));
        expect(error).toMatchObject({ name: 'AbortError', code: 'ABORT_ERR', cause: 'why' });
      }
      expect([await stored(), tree(b.session)]).toEqual(['stored', { 'workspace.yaml': 'local' }]);
    });

    const points = POINTS.filter(([, , , only]) => only !== (server ? 'folder' : 'remote'));
    test.each(points)('aborts %s at %s (too late: %s)', async (method, abortAt, isTooLate) => {
      const { b, root, stored } = await prepared();
      const before = tree(root);
      const { wasAborted, error } = await b.elsewhere(withSignal(method), null, { abortAt });
      expect([wasAborted, error?.code]).toEqual([true, isTooLate ? undefined : 'ABORT_ERR']);
      if (!isTooLate) expect(tree(root)).toEqual(before);
      expect(Object.keys(tree(root)).filter((name) => /staging|lock/.test(name))).toEqual([]);
      const expected = isTooLate ? RESULTS[method] : ['stored', 'local'];
      expect([await stored(), b.session.read('workspace.yaml')]).toEqual(expected);
    });

    test.each([
      ['hydrate-swapped', 1, false],
      ['turn-begun', 1, true],
      ['turn-worked', 1, true],
      ['turn-result-written', 1, true],
      ['atomic-staged:3', 1, true],
      ['commit-staged', 1, true],
      ['turn-committed', 2, false],
      ['turn-marked:2', 2, false],
    ])('aborts a turn at %s, which leaves version %i (sentinel: %s)', async (abortAt, version, hasSentinel) => {
      const { a, b, id } = fleet(server);
      await a.run('first');
      const { wasAborted, error, value } = await b.elsewhere(withSignal('runTurn'), null, { abortAt });
      expect([wasAborted, error?.code ?? value.status]).toEqual([true, version === 1 ? 'ABORT_ERR' : 'committed']);
      const left = [(await a.probe()).version, b.session.has('.ps-turn-inprogress'), b.state.list()];
      expect(left).toEqual([version, hasSentinel, [id]]);
      expect((await b.run('next')).result).toBe(`${hasSentinel ? 'hydrated' : 'warm'} at ${version}`);
    });

    test('reaches the body, whose own error wins over the abort', async () => {
      const { a, id } = fleet(server);
      await a.run('t1');
      const own = new Error('from the body');
      for (const ending of [() => 1n, (signal) => signal.throwIfAborted(), () => Promise.reject(own)]) {
        const controller = new AbortController();
        const body = ({ signal }) => (a.seed('half done'), controller.abort('why'), ending(signal));
        const error = await rejection(a.store.runTurn(id, { turnKey: 't2', signal: controller.signal }, body));
        if (`${ending}`.includes('own')) expect(error).toBe(own);
        else expect(error).toMatchObject({ name: 'AbortError', cause: 'why' });
        expect([(await a.probe()).version, a.session.has('.ps-turn-inprogress')]).toEqual([1, true]);
      }
    });

    test('takes a call out of the wait for a turn, and leaves the others in order', async () => {
      const { a } = fleet(server);
      await a.run('t0');
      let finish;
      const running = a.run('running', { meanwhile: () => new Promise((resolve) => (finish = resolve)) });
      await expect.poll(() => finish, { timeout: 60_000 }).toBeDefined();
      const aborted = expectAbort((options) => METHODS.runTurn(a, options));
      const later = [a.run('t2'), a.run('t3')];
      await Promise.all([aborted, expectAbort((options) => METHODS.dehydrate(a, options))]);
      finish();
      await Promise.all([running, ...later]);
      expect(a.session.read('log')).toBe('t0;running;t2;t3;');
    });

    if (!server) {
      test.each(['commitSnapshot', 'dehydrate', 'delete'])(
        "ends the wait of %s for the store's lock",
        async (method) => {
          const { b, root, shelf } = await prepared();
          shelf.write({ 's1.cas.lock/owner': 'another worker' });
          const before = tree(root);
          await expectAbort((options) => METHODS[method](b, options));
          expect(tree(root)).toEqual(before);
        },
      );
      return;
    }

    test('ends every method while the server is silent', async () => {
      const { c, proxy, stored, id } = await prepared(await proxied(server));
      await c.seed('local').probe();
      for (const method of Object.values(METHODS)) {
        Object.assign(proxy, { stallAfter: { requestBytes: 0 }, stalls: 0 });
        await expectAbort(
          (options) => method(c, options),
          () => proxy.stalls,
        );
      }
      expect([await stored(), tree(c.state)]).toEqual([
        'stored',
        { [`${id}/`]: null, [`${id}/workspace.yaml`]: 'local' },
      ]);
    });

    test('ends an upload and a download that stall half-way', async () => {
      const { a, c, proxy, id } = await proxied(server);
      const noise = randomBytes(24 << 20);
      c.seed('local', { noise });
      const stalled = async (method, stallAfter) => {
        Object.assign(proxy, { stallAfter, stalls: 0 });
        await expectAbort(
          (options) => method(c, options),
          () => proxy.stalls,
        );
        expect([c.session.read('workspace.yaml'), c.state.list()]).toEqual(['local', [id]]);
        proxy.hangUp();
      };
      await stalled(METHODS.commitSnapshot, { requestBytes: 1 << 20 });
      expect((await a.seed('stored', { noise }).commit(0, 'other')).version).toBe(1);
      await stalled(METHODS.hydrate, { replyBytes: 1 << 20 });
    });

    test('comes too late for a write that was sent, even if its reply is lost', async () => {
      const { c, proxy } = await proxied(server);
      const controller = new AbortController();
      proxy.afterUpload.push(() => (controller.abort(), sleep(100)));
      const landed = await METHODS.commitSnapshot(c.seed(), { signal: controller.signal });
      expect([controller.signal.aborted, landed]).toMatchObject([true, { version: 1, alreadyCommitted: false }]);
    });
  });

  test('progress goes through each phase to its end', async () => {
    const { a, b } = fleet(server);
    a.seed('stored', { noise: randomBytes(3 << 20) });
    const latest = new Map();
    const onProgress = ({ phase, done, total }) => latest.set(phase, done === total && done > 3 << 20);
    await METHODS.commitSnapshot(a, { onProgress });
    await METHODS.hydrate(b, { onProgress });
    const phases = ['packing', ...(server ? ['uploading', 'downloading'] : []), 'verifying', 'unpacking'];
    expect([...latest]).toEqual(phases.map((phase) => [phase, true]));
  });

  test('the log has the call, its waits and its requests, and no secret or content', async () => {
    const { a, root } = fleet(server);
    const twice = ({ store, id, dir, fs }) => {
      const body = () => fs.writeFileSync(`${dir}/workspace.yaml`, 'private words') ?? 'private result';
      return Promise.all(['private key 1', 'private key 2'].map((turnKey) => store.runTurn(id, { turnKey }, body)));
    };
    const wrapper = ['sh', '-c', `exec "$@" 2>${root.path('log')}`, 'sh'];
    await a.elsewhere(twice, null, { wrapper, env: { AGENT_STATE_LOG: '1' } });
    const log = root.read('log');
    const lines = ['runTurn', 'waiting for earlier calls', 'starting warm at version 1', 'finished in'];
    for (const line of [...lines, ...(server ? ['looking at', 'storing'] : [])]) expect(log).toContain(line);
    for (const secret of ['private', server?.secret ?? 'private']) expect(log).not.toContain(secret);
  });
}
