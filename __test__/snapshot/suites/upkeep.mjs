// readFile, verify, evictLocal and exclude, on any store.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, rejection } from '../../support/index.mjs';
import { contents } from '../support/contents.mjs';
import { startProxy } from '../support/proxy.mjs';
import { fleet as plainFleet, inBothLayouts } from '../support/workers.mjs';
import { finishUnstored, setAside } from './serving.mjs';

const KIB = 1024;

export function upkeep(server) {
  inBothLayouts((fleet) => inAnyLayout(server, fleet));

  test('readFile reads a kept version, and with a history fetches little more than the file', async () => {
    const { a, worker, id } = plainFleet(server, undefined, { history: 2 });
    const small = Array.from({ length: 100 }, (_, number) => [`files/${number}`, randomBytes(30 * KIB)]);
    await a.seed('large', { ...Object.fromEntries(small), big: randomBytes(3072 * KIB), notes: 'first' }).run('t1');
    await a.seed('large', { notes: 'second' }).run('t2');
    const proxy = server && (await startProxy(server.port));
    const { store } = worker({}, { port: proxy?.port });
    expect(`${await store.readFile(id, 'notes', { version: 1 })}`).toBe('first');
    expect(await store.readFile(id, 'bigger')).toBeNull();
    if (proxy) expect(proxy.replyBytes).toBeLessThan(1200 * KIB);
  });

  test.each(['missing', 'altered'])('verify names the versions whose pack is %s, and turns mend it', async (flaw) => {
    const world = plainFleet(server, undefined, { history: 30 });
    const [{ a, b, id }, { packs, write, remove }] = [world, contents(server, world)];
    await a.run('t1');
    const before = (await packs()).map(({ name }) => name);
    await a
      .seed('session', {
        blob: randomBytes(16 * KIB)
          .toString('hex')
          .repeat(4),
      })
      .run('t2');
    const { name, size } = (await packs()).find((pack) => !before.includes(pack.name));
    await a.run('t3');
    await (flaw === 'missing' ? remove(name) : write(name, randomBytes(size)));
    expect([await b.store.verify(id), b.state.list()]).toEqual([{ damagedVersions: [2, 3] }, []]);
    expect(await a.store.evictLocal({ maxBytes: 0 })).toEqual([]);
    for (let turn = 4; turn <= 16; turn += 1) await a.run(`t${turn}`);
    expect([await b.store.verify(id), (await b.fetch()).log]).toEqual([{ damagedVersions: [] }, a.session.read('log')]);
  });

  test('a worker without the history option keeps as many versions as the session does, and so does its fork', async () => {
    const { a, worker, id } = plainFleet(server, undefined, { history: 3 });
    const plain = worker({ history: undefined });
    const kept = async (name) => (await a.store.listVersions(name)).map(({ version }) => version);
    await a.run('t1');
    await plain.run('t2');
    await plain.store.revert(id, { version: 1, baseVersion: 2, turnKey: 'undo' });
    expect([await kept(id), (await plain.run('t2')).status]).toEqual([[3, 2, 1], 'replayed']);
    for (const turnKey of ['t4', 't5']) await plain.run(turnKey);
    await plain.store.fork(id, `${id}-fork`);
    await plain.store.runTurn(`${id}-fork`, { turnKey: 't1' }, () => {});
    expect([await kept(id), await kept(`${id}-fork`)]).toEqual([
      [5, 4, 3, 2],
      [2, 1],
    ]);
  });
}

function inAnyLayout(server, fleet) {
  test('readFile gives any file, null for anything else, and touches no folder', async () => {
    const { a, b, id } = fleet(server);
    const files = {
      'a-first': randomBytes(300 * KIB),
      'a/b': 'inner',
      'a.b': '',
      'é/ x': 'odd',
      z: randomBytes(70 * KIB),
    };
    fs.linkSync(a.seed('seed', files).session.path('a-first'), a.session.path('same'));
    fs.symlinkSync('a/b', a.session.path('link'));
    await a.commit(0, 't1', 2);
    const read = (path) => b.store.readFile(id, path, { epoch: 2 });
    for (const [path, content] of Object.entries({ ...files, same: files['a-first'], './a//b': 'inner' })) {
      expect(Buffer.from(content).equals(await read(path)), path).toBe(true);
    }
    for (const path of ['a', 'link', '0', 'm', 'zz', 'z/inner']) expect(await read(path), path).toBeNull();
    for (const path of ['', '/z', '../z', 7]) expect((await rejection(read(path))).code).toBe('ERR_INVALID_ARGUMENT');
    for (const absent of [
      b.store.readFile(id, 'z'),
      b.store.readFile(id, 'z', { epoch: 2, version: 2 }),
      b.store.verify(id),
    ].map(rejection)) {
      expect((await absent).code).toBe('ERR_SNAPSHOT_NOT_FOUND');
    }
    expect([await b.store.verify(id, { epoch: 2 }), b.state.list() ?? []]).toEqual([{ damagedVersions: [] }, []]);
  });

  describe('evictLocal', () => {
    test('takes the least recently used folders until its limits hold', async () => {
      const { worker, id } = fleet(server);
      const { store, state } = worker({ requiredFiles: [] });
      const ids = ['old', 'middle', 'new'].map((name) => `${id}-${name}`);
      for (const [age, name] of ids.toReversed().entries()) {
        await store.runTurn(name, { turnKey: 't1' }, () => void state.at(name).write({ blob: Buffer.alloc(100_000) }));
        const then = Date.now() / 1000 - age * 3600;
        fs.utimesSync(state.path(name, api.PS_MARKER_FILE), then, then);
      }
      expect(await store.evictLocal({ olderThanMs: 3 * 3600e3, maxBytes: 400_000 })).toEqual([]);
      expect(await store.evictLocal({ olderThanMs: 1.5 * 3600e3 })).toEqual([ids[0]]);
      expect([await store.evictLocal({ maxBytes: 150_000 }), state.list()]).toEqual([[ids[1]], [ids[2]]]);
      for (const options of [{}, { maxBytes: -1 }, undefined]) {
        expect((await rejection(store.evictLocal(options))).code).toBe('ERR_INVALID_ARGUMENT');
      }
    });

    test.each([
      ['is behind the store', true, ({ b }) => b.run('t2')],
      ['was hydrated by hand', true, ({ a }) => a.fetch()],
      ['is of a session that this worker has deleted', true, ({ a, id }) => a.store.delete(id)],
      ['has a new file', false, ({ a }) => a.session.write({ upload: '' })],
      ['has an excluded file', false, ({ a }) => a.session.write({ 'auth.json': '' })],
      ['has a finished turn', false, ({ a }) => finishUnstored(a, 't2')],
      ['was never stored', false, ({ a }) => a.session.remove() && a.seed()],
    ])('a folder that %s goes: %s', async (_, goes, prepare) => {
      const world = fleet(server);
      const a = world.worker({ exclude: ['/auth.json'] });
      await a.run('t1');
      await prepare({ ...world, a });
      expect([await a.store.evictLocal({ olderThanMs: 0, maxBytes: 0 }), a.state.list()]).toEqual(
        goes ? [[a.id], []] : [[], [a.id]],
      );
    });

    test.each([
      ['may have been lost', ({ b, id }) => b.store.delete(id)],
      ['was deleted before it was written to', ({ a, id }) => a.store.delete(id).then(() => a.seed('late'))],
    ])('sets aside the folder of a session that %s', async (_, prepare) => {
      const world = fleet(server);
      const { a, id } = world;
      await a.run('t1');
      await prepare(world);
      expect([await a.store.evictLocal({ maxBytes: 0 }), a.state.has(id), setAside(a)]).toEqual([[id], false, ['t1;']]);
    });

    test('passes over a folder in which a turn runs', async () => {
      const { a } = fleet(server);
      await a.run('t1');
      await a.run('t2', { meanwhile: async () => expect(await a.store.evictLocal({ maxBytes: 0 })).toEqual([]) });
    });
  });

  describe('exclude', () => {
    const exclude = ['/auth.json', 'cache/', '*.json', '!kept.json', '.*'];
    const own = { 'auth.json': 'token', 'deep/cache/entry': 'cached' };
    const ownIn = ({ session }) => Object.fromEntries(Object.keys(own).map((name) => [name, session.read(name)]));

    test('keeps its paths out of the store, but not what a turn needs', async () => {
      const { worker, b, id } = fleet(server);
      const a = worker({ exclude }).seed('seed', { ...own, 'kept.json': '' });
      for (const store of [() => a.store.checkpoint(id), () => a.run('t1')]) {
        await store();
        expect(Object.keys(await b.fetch()).filter((name) => /json$|cache/.test(name) && name[0] !== '.')).toEqual([
          'kept.json',
        ]);
      }
      await a.run('t2');
      expect([(await b.run('t1')).status, api.readTurnCommitFile(b.session.dir).turnKey]).toEqual(['replayed', 't2']);
    });

    test('leaves them in place whenever the folder is replaced or freed', async () => {
      const { worker, b, id } = fleet(server);
      const a = worker({ exclude });
      a.session.write(own);
      const steps = [
        () => a.run('t1'),
        () => b.seed('seed').run('t2', { meanwhile: () => b.session.write({ 'auth.json': 'stored' }) }),
        () => a.run('t3'),
        () => a.fetch(),
        () => a.store.dehydrate(id),
        () => a.run('t4'),
      ];
      for (const step of steps) expect(await step().then(() => ownIn(a)), `${step}`).toEqual(own);
      expect(setAside(a)).toEqual([]);
    });

    describe.each(['kept', 'dehydrated'])('in a folder that is %s', (how) => {
      async function withSecret() {
        const world = fleet(server);
        const a = world.worker({ exclude: ['/auth.json'] });
        await a.run('t1', { meanwhile: () => a.session.write({ 'auth.json': 'token' }) });
        if (how === 'dehydrated') await a.store.dehydrate(a.id);
        return { ...world, a };
      }

      test("they go with this worker's delete", async () => {
        const { a, id } = await withSecret();
        await a.store.deleteAllEpochs(id);
        expect([a.session.has('auth.json'), setAside(a)]).toEqual([false, []]);
      });

      test.each([0, 1, 20])('they do not pass to a new session that has had %i turns elsewhere', async (turns) => {
        const { a, b, id } = await withSecret();
        await b.store.delete(id);
        for (let turn = 0; turn < turns; turn += 1) await b.run(`new ${turn}`);
        await a.run('next');
        expect([a.session.has('auth.json'), setAside(a, 'auth.json')]).toEqual([false, ['token']]);
      });

      test('they stay through many turns elsewhere, and into a new epoch', async () => {
        const { a, b } = await withSecret();
        for (let turn = 2; turn < 22; turn += 1) await b.run(`t${turn}`);
        await a.run('next');
        await a.run('anew', { epoch: 1 });
        expect(a.session.read('auth.json')).toBe('token');
      });
    });

    test('must be patterns that spare the required files', () => {
      for (const wrong of ['*.log', [7], ['a\nb'], ['*.yaml']]) {
        expect(() => fleet(server).worker({ exclude: wrong })).toThrow(
          expect.objectContaining({ code: 'ERR_INVALID_ARGUMENT' }),
        );
      }
    });
  });
}
