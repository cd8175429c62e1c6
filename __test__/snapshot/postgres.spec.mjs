import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { available, startPostgres } from '../../scripts/servers.mjs';
import { api, rejection } from '../support/index.mjs';
import { calls } from './suites/calls.mjs';
import { conformance } from './suites/conformance.mjs';
import { network } from './suites/network.mjs';
import { turns } from './suites/turns.mjs';
import { fixture } from './support/archives.mjs';
import { describeWithServer, fleet } from './support/workers.mjs';

describeWithServer('PostgreSQL', available.postgres, startPostgres, (server) => {
  conformance(server, ({ id }) =>
    server.sql(`UPDATE agent_state.agent_state_snapshots SET archive = 'other bytes' WHERE session_id = '${id}'`),
  );
  turns(server);
  calls(server);
  network(server);

  describe('the schema', () => {
    test('is made once when many workers start together, under any name', async () => {
      const { worker } = fleet(server);
      const workers = Array.from({ length: 12 }, () => worker({ schema: `Team "A"; it's --` }));
      await Promise.all(workers.map((it, index) => it.turn(0, 't1', index)));
      const schema = `"Team ""A""; it's --"`;
      expect(server.sql(`SELECT count(*) FROM ${schema}.agent_state_snapshots`)).toBe('12');
      expect(server.sql(`SELECT version FROM ${schema}.agent_state_schema`)).toBe('1');
    });

    test('of a later release is refused', async () => {
      const { worker } = fleet(server);
      await worker({ schema: 'later' }).probe();
      server.sql('UPDATE later.agent_state_schema SET version = 2');
      expect((await rejection(worker({ schema: 'later' }).turn(0, 't1'))).code).toBe('ERR_UNSUPPORTED_FORMAT');
    });

    test('of the first release opens and goes on', async () => {
      server.sql(fs.readFileSync(fixture('postgres-1.sql'), 'utf8'));
      const worker = fleet(server, 's1').worker({ schema: 'first_release' });
      expect(await worker.run('t2')).toEqual({ status: 'committed', version: 2, result: 'hydrated at 1' });
      expect(worker.session.read('log')).toBe('t1;t2;');
    });

    test('of the first release gets its table of packs from the first role that may make it', async () => {
      server.sql(fs.readFileSync(fixture('postgres-1.sql'), 'utf8').replaceAll('first_release', 'upgraded'));
      server.sql("CREATE ROLE writer LOGIN PASSWORD 'pw' IN ROLE pg_read_all_data, pg_write_all_data");
      const { worker } = fleet(server, 's1', { schema: 'upgraded', history: 1 });
      const writer = worker({
        connectionString: `host=127.0.0.1 port=${server.port} user=writer password=pw dbname=postgres`,
      });
      await writer.store.deleteAllEpochs('other');
      const { code, message } = await rejection(writer.turn(1, 't2'));
      expect(`${code} ${message}`).toMatch(/^ERR_STORE_ACCESS_DENIED Cannot make the table .*agent_state_packs/);
      await worker().run('t2');
      expect([(await writer.run('t3')).version, writer.session.read('log')]).toEqual([3, 't1;t2;t3;']);
      expect(server.sql('SELECT version FROM upgraded.agent_state_schema')).toBe('1');
    });

    test('with a history of format 1 opens and goes on', async () => {
      server.sql(fs.readFileSync(fixture('history-1.sql'), 'utf8'));
      const worker = fleet(server, 's1').worker({ schema: 'with_history', history: 5 });
      expect(await worker.run('t1')).toEqual({ status: 'replayed', version: 1, result: 'result of t1' });
      expect([(await worker.run('t3')).version, worker.session.read('log')]).toEqual([3, 't1;t2;t3;']);
    });

    test('once made, needs no right to create anything', async () => {
      const { worker } = fleet(server);
      await worker({ schema: 'granted' }).probe();
      server.sql(`CREATE ROLE modest LOGIN PASSWORD 'pw'; GRANT USAGE ON SCHEMA granted TO modest;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA granted TO modest`);
      const connectionString = `host=127.0.0.1 port=${server.port} user=modest password=pw dbname=postgres`;
      expect((await worker({ connectionString, schema: 'granted' }).turn(0, 't1')).version).toBe(1);
      const refused = await rejection(worker({ connectionString, schema: 'forbidden' }).probe());
      expect(refused.code).toBe('ERR_STORE_ACCESS_DENIED');
    });

    test('takes a large archive from a role under row-level security', async () => {
      const { worker } = fleet(server);
      await worker({ schema: 'guarded' }).probe();
      server.sql(`CREATE ROLE tenant LOGIN PASSWORD 'pw' IN ROLE pg_read_all_data, pg_write_all_data;
        ALTER TABLE guarded.agent_state_snapshots ENABLE ROW LEVEL SECURITY;
        CREATE POLICY everything ON guarded.agent_state_snapshots USING (true)`);
      const connectionString = `host=127.0.0.1 port=${server.port} user=tenant password=pw dbname=postgres`;
      const tenant = worker({ connectionString, schema: 'guarded' }).seed('large', { noise: randomBytes(3 << 20) });
      expect((await tenant.commit(0, 't1')).version).toBe(1);
    });
  });

  test.each([
    ['sslmode=disable', 'f'],
    ['sslmode=prefer', 't'],
    ['sslmode=require', 't'],
    ['sslmode=verify-ca&sslrootcert=ROOT', 't'],
    ['sslmode=verify-full&sslrootcert=ROOT&NAMED', 't'],
    ['sslmode=verify-full&sslrootcert=ROOT', /certificate not valid for name/],
    ['sslmode=verify-full&NAMED', /UnknownIssuer/],
    ['sslmode=verify-ca', /UnknownIssuer/],
  ])('TLS with %s', async (settings, expected) => {
    const { worker, id } = fleet(server);
    const url = settings.includes('NAMED') ? server.url().replace('127.0.0.1', 'localhost') : server.url();
    const query = settings.replace('ROOT', server.rootCertificate).replace('NAMED', 'hostaddr=127.0.0.1');
    const probe = worker({ connectionString: `${url}?${query}&application_name=${id}` }).probe();
    if (expected instanceof RegExp) return expect(probe).rejects.toThrow(expected);
    await probe;
    const encrypted = `SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '${id}'`;
    expect(server.sql(encrypted)).toBe(expected);
  });

  test.each([
    ['signed by itself', 'req -x509 -addext subjectAltName=IP:127.0.0.1', 'verify-full&sslrootcert=OWN'],
    ['of version 1', 'x509 -new', 'require'],
  ])('TLS with a certificate %s', async (_, how, mode) => {
    const { worker } = fleet(server);
    const file = server.rootCertificate.replace('root.crt', 'server.crt');
    const usual = fs.readFileSync(file);
    onTestFinished(() => void (fs.writeFileSync(file, usual), server.sql('SELECT pg_reload_conf()')));
    server.run('openssl', `${how} -subj /CN=other -key server.key -out server.crt`.split(' '));
    server.sql('SELECT pg_reload_conf()');
    const connects = (settings) =>
      worker({ connectionString: `${server.url()}?sslmode=${settings}` })
        .probe()
        .then(
          () => true,
          () => false,
        );
    await expect
      .poll(() => connects(`verify-ca&sslrootcert=${server.rootCertificate}`), { timeout: 20_000 })
      .toBe(false);
    expect(await connects(mode.replace('OWN', file))).toBe(true);
  });

  test("a URL's settings may hold an at sign, and those of libpq that ask for nothing", async () => {
    const { worker } = fleet(server);
    server.sql(`CREATE ROLE "me@there" SUPERUSER LOGIN PASSWORD 'hun@ter2'`);
    const url = `postgres://127.0.0.1:${server.port}/postgres?gssencmode=disable&user=me@there&password=`;
    expect((await worker({ connectionString: `${url}hun@ter2` }).probe()).exists).toBe(false);
    const { code, message } = await rejection(worker({ connectionString: `${url}wr@ong2` }).probe());
    expect([code, message.includes('ong2')]).toEqual(['ERR_STORE_ACCESS_DENIED', false]);
  });

  test('sslrootcert may have a byte order mark, but must hold a certificate', async () => {
    const { worker, root } = fleet(server);
    root.write({ marked: `\ufeff${fs.readFileSync(server.rootCertificate, 'utf8')}`, empty: '' });
    const open = (name) =>
      worker({ connectionString: `${server.url()}?sslmode=verify-ca&sslrootcert=${root.path(name)}` });
    expect((await open('marked').probe()).exists).toBe(false);
    expect(() => open('empty')).toThrow(/^Cannot read sslrootcert .*empty/);
  });

  test('a store outlives its connections, and close() ends it', async () => {
    const { a } = fleet(server);
    await a.turn(0, 't1');
    server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'agent-state'");
    expect((await a.turn(1, 't2')).version).toBe(2);
    await a.store.close();
    await a.store.close();
    expect((await rejection(a.probe())).code).toBe('ERR_STORE_CLOSED');
    const connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'agent-state'";
    await expect.poll(() => server.sql(connections), { timeout: 20_000 }).toBe('0');
  });
});

test('a malformed connection string or schema is refused without being quoted', async () => {
  const strings = [
    '',
    'hunter2',
    'host=127.0.0.1 password=a hunter2=b',
    'postgres://u:a@hunter2@127.0.0.1/d',
    'postgres://u:a@127.0.0.1/hunter2@127.0.0.1/d',
    'host=127.0.0.1 sslmode=hunter2',
  ];
  const schemas = ['', 'x'.repeat(64)].map((schema) => ({ connectionString: 'host=127.0.0.1', schema }));
  for (const config of [...strings.map((connectionString) => ({ connectionString })), ...schemas]) {
    const error = await rejection((async () => new api.PostgresSessionStore(config))());
    expect(error.code).toBe('ERR_INVALID_ARGUMENT');
    expect(error.message).not.toContain('hunter2');
  }
});
