// A service's view of each store, and what only one kind of store can show.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { available, startAzurite, startMinio, startPostgres } from '../../scripts/servers.mjs';
import { api, rejection, scratch } from '../support/index.mjs';
import { finishUnstored, serving, setAside } from './suites/serving.mjs';
import { upkeep } from './suites/upkeep.mjs';
import { describeWithServer, fleet, inBothLayouts, open } from './support/workers.mjs';

const neverRuns = () => expect.unreachable();

function define(server) {
  serving(server);
  upkeep(server);
}

describe('a folder store', () => {
  define(undefined);

  inBothLayouts((fleet) => {
    test('that is put back from a backup does not cost a folder that is ahead of it', async () => {
      const { a, shelf, root } = fleet();
      await a.run('t1');
      fs.cpSync(shelf.dir, root.path('backup'), { recursive: true });
      await a.run('t2');
      fs.renameSync(root.path('backup'), shelf.remove().dir);
      expect([(await a.run('next')).result, setAside(a)]).toEqual(['hydrated at 1', ['t1;t2;']]);
    });

    test('that is damaged is mended by a whole commit of a folder whose last body threw', async () => {
      const { a, b, shelf, id } = fleet();
      await a.run('t1');
      await rejection(a.run('t2', { meanwhile: () => Promise.reject(new Error('The body fails')) }));
      for (const name of fs.readdirSync(shelf.dir, { recursive: true })) {
        if (shelf.has('s1.packs') ? /packs./.test(name) : /tar/.test(name)) shelf.write({ [name]: 'damaged' });
      }
      expect((await rejection(a.run('t3'))).code).toBe('ERR_SNAPSHOT_DAMAGED');
      const whole = open(['FilesystemSessionStore', shelf.dir, a.state.dir, { history: false }]);
      api.clearTurnSentinel(a.session.dir);
      await whole.commitSnapshot(id, { baseVersion: 1, turnKey: 'mend' });
      await a.run('t3');
      expect((await b.fetch()).log).toBe('t1;t2;t3;');
    });

    test('does not start anew over a version 1 that has lost its meta file, unless a killed commit left it', async () => {
      const { a, b, shelf } = fleet();
      const first = ({ store, id }) => store.commitSnapshot(id, { baseVersion: 0, turnKey: 'killed' });
      expect(await a.seed().elsewhere(first, null, { killAt: 'commit-archive-placed' })).toEqual({ signal: 'SIGKILL' });
      expect((await b.run('t1')).result).toBe('fresh at 0');
      shelf.remove('s1.meta.json');
      expect([(await rejection(a.run('t2'))).code, shelf.has('s1.v1.tar.br')]).toEqual(['ERR_SNAPSHOT_DAMAGED', true]);
    });
  });

  test.each(['gone', 'a file'])('whose folder is %s is unavailable, and not empty', async (what) => {
    const { a, shelf, root, id } = fleet();
    await a.run('t1');
    const meanwhile = () => {
      fs.renameSync(shelf.dir, root.path('away'));
      if (what === 'a file') root.write({ store: 'a file' });
    };
    const codes = [(await rejection(a.run('t2', { meanwhile }))).code];
    const calls = [a.run('t3'), a.store.deleteAllEpochs(id), a.store.exists(id)];
    codes.push(...(await Promise.all(calls.map(async (call) => (await rejection(call)).code))));
    codes.push((await rejection(a.store.evictLocal({ maxBytes: 0 }))).code);
    expect([new Set(codes), root.has('store')]).toEqual([new Set(['ERR_STORE_UNAVAILABLE']), what === 'a file']);
    fs.renameSync(root.path('away'), root.remove('store').path('store'));
    expect(await a.store.runTurn(id, { turnKey: 't2' }, neverRuns)).toMatchObject({ status: 'committed', version: 2 });
  });

  test('knows a turn key for a thousand turns', async () => {
    const { a, b, id } = fleet();
    a.seed();
    for (let turn = 1; turn <= 1000; turn += 1) await a.store.runTurn(id, { turnKey: `t${turn}` }, () => turn);
    expect(await b.store.runTurn(id, { turnKey: 't1' }, neverRuns)).toEqual({
      status: 'replayed',
      version: 1,
      result: 1,
    });
  });

  test('with many sessions sees at once what another program adds, removes or replaces', async () => {
    const { a, shelf, root } = fleet();
    shelf.write(Object.fromEntries(Array.from({ length: 1000 }, () => [`${randomUUID()}.meta.json`, ''])));
    const look = () => a.store.exists('s1').catch(({ code }) => code);
    expect(await look()).toBe(false);
    shelf.write({ 's1.v7.tar.br': '' });
    expect(await look()).toBe('ERR_SNAPSHOT_DAMAGED');
    fs.cpSync(shelf.dir, root.path('copy'), { recursive: true });
    fs.renameSync(shelf.path('s1.v7.tar.br'), shelf.path('s1.e3.v7.tar.br'));
    expect(await look()).toBe(false);
    await a.store.deleteAllEpochs('s1');
    expect(shelf.list()).toHaveLength(1000);
    fs.renameSync(root.path('copy'), shelf.remove().dir);
    expect(await look()).toBe('ERR_SNAPSHOT_DAMAGED');
  });
});

describe('a folder that is set aside', () => {
  test('is named in the log, and goes after 14 days', async () => {
    const { a, root } = fleet();
    const named = (days) =>
      `old.set-aside-${new Date(Date.now() - days * 86_400e3).toISOString().replaceAll(':', '-')}-abcdef`;
    await finishUnstored(a, 'work');
    a.state.write({ [`${named(13)}/log`]: 'young', [`${named(15)}/log`]: 'old', 'mine.set-aside-by-hand/log': 'mine' });
    const wrapper = ['sh', '-c', `exec "$@" 2>${root.path('log')}`, 'sh'];
    const turn = ({ store, id }) => store.runTurn(id, { turnKey: 'other' }, () => {});
    await a.elsewhere(turn, null, { wrapper, env: { AGENT_STATE_LOG: '1' } });
    expect(setAside(a)).toEqual(['mine', 'young', 'work;']);
    expect(root.read('log')).toContain(a.state.list().at(-1));
  });

  test('is one of the last three, if its worker is killed in a turn again and again', async () => {
    const { a } = fleet();
    await a.run('t1');
    const doomed = ({ store, id, dir, fs }, number) =>
      store.runTurn(
        id,
        { turnKey: 't2' },
        () => fs.writeFileSync(`${dir}/log`, `${number}`) ?? process.kill(process.pid, 9),
      );
    for (const number of [1, 2, 3, 4, 5]) await a.elsewhere(doomed, number);
    await a.run('t2');
    expect(setAside(a)).toEqual(['3', '4', '5']);
  });
});

test('a folder that lacks a required file gets an error that names the option', async () => {
  const store = new api.FilesystemSessionStore(scratch().dir, scratch().dir);
  await expect(store.runTurn('s1', { turnKey: 't1' }, () => {})).rejects.toThrow(/lacks workspace.yaml.*requiredFiles/);
});

describeWithServer('Azurite', available.azure, startAzurite, define);
describeWithServer('MinIO', available.s3, startMinio, define);
describeWithServer('PostgreSQL', available.postgres, startPostgres, (server) => {
  define(server);

  test("tenants' stores share their connections, outlive each other's close, and close idle ones", async () => {
    const connectionString = `${server.url()}?sslmode=disable&application_name=tenants`;
    const connections = () =>
      Number(server.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tenants'"));
    const tenant = (schema) =>
      open(['PostgresSessionStore', { connectionString, schema, sessionStateDir: scratch().dir }]);
    const [first, ...others] = ['a', 'b', 'c', 'd'].map(tenant);
    for (const store of [first, ...others]) await Promise.all(Array.from({ length: 32 }, () => store.exists('s1')));
    expect(connections()).toBeLessThanOrEqual(8);
    await first.close();
    expect([(await rejection(first.exists('s1'))).code, await others[0].exists('s1')]).toEqual([
      'ERR_STORE_CLOSED',
      false,
    ]);
    await expect.poll(connections, { timeout: 60_000, interval: 2000 }).toBe(0);
    expect(await others[0].exists('s1')).toBe(false);
  });
});
