// How the PostgreSQL store connects, and what it does when its connections fail.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { available, startPgBouncer, startPostgres } from '../../scripts/servers.mjs';
import { rejection, scratch, testWith } from '../support/index.mjs';
import { METHODS, expectAbort } from './suites/calls.mjs';
import { codeOf, startTcp, useEnvironment } from './support/mocks.mjs';
import { startProxy } from './support/proxy.mjs';
import { describeWithServer, fleet } from './support/workers.mjs';

describeWithServer('PostgreSQL', available.postgres, startPostgres, (server) => {
  const at = (connectionString) => fleet(server).worker({ connectionString });
  const probe = async (connectionString) => codeOf((async () => at(connectionString).probe())());
  const waitingFor = (what) => Number(server.sql(`SELECT count(*) FROM pg_stat_activity WHERE wait_event = '${what}'`));

  describe('the connection string', () => {
    test.each([
      'schema=public&pgbouncer=true&connection_limit=1&pool_timeout=20',
      'sslmode=no-verify',
      'ssl=true&sslmode=require',
      'sslmode=require&supa=base-pooler.x&uselibpqcompat=true&channel_binding=require',
      'keepalives_count=3&fallback_application_name=worker&ssl_min_protocol_version=TLSv1.3',
    ])('may end in %s', async (query) => {
      expect(await probe(`${server.url()}?${query}`)).toBe('ok');
    });

    test.each([
      ['ssl=true', 'ERR_STORE_FAILED'],
      ['sslaccept=strict', 'ERR_STORE_FAILED'],
      ['sslmode=disable&channel_binding=require', 'ERR_STORE_FAILED'],
      ['sslmod=require', 'ERR_INVALID_ARGUMENT'],
      ['require_auth=scram-sha-256', 'ERR_INVALID_ARGUMENT'],
      ['gssencmode=require', 'ERR_INVALID_ARGUMENT'],
    ])('with %s never connects with less', async (query, code) => {
      expect(await probe(`${server.url()}?${query}`)).toBe(code);
    });

    test('may leave everything to the variables, a service file and a password file', async () => {
      const files = scratch().write({
        services: `\ufeff[other]\r\nport=1\r\n[ours]\r\nport=${server.port}\r\n`,
        '.pgpass': `*:${server.port}:postgres:tests:${server.secret}\r\n`,
      });
      const address = { PGHOST: '127.0.0.1', PGUSER: 'tests', PGDATABASE: 'postgres' };
      useEnvironment({ ...address, PGPORT: `${server.port}`, PGPASSWORD: server.secret });
      expect(await probe('')).toBe('ok');
      useEnvironment({ ...address, HOME: files.dir, PGSERVICEFILE: files.path('services') });
      fs.chmodSync(files.path('.pgpass'), 0o644);
      expect(await probe('service=ours')).toBe('ERR_STORE_ACCESS_DENIED');
      fs.chmodSync(files.path('.pgpass'), 0o600);
      expect(await probe('service=ours')).toBe('ok');
    });

    test("may name a socket's folder", async () => {
      useEnvironment({ PGSSLMODE: 'require', PGPORT: `${server.port}` });
      const [account, folder] = [`tests:${server.secret}`, server.socketFolder];
      const urls = [
        `postgres://${account}@${encodeURIComponent(folder)}/postgres`,
        `postgres://${account}@localhost/postgres?host=${folder}`,
        `socket://${account}@${folder}?db=postgres`,
      ];
      expect(await Promise.all(urls.map(probe))).toEqual(['ok', 'ok', 'ok']);
    });

    test('goes on to its second host when the first stays silent', async () => {
      const url = server.url().replace('@', `@127.0.0.1:${await startTcp()},`);
      expect(await probe(`${url}?connect_timeout=2`)).toBe('ok');
    });
  });

  describe('TLS', () => {
    test('PGSSLMODE protects a connection whose string names no sslmode', async () => {
      useEnvironment({ PGSSLMODE: 'verify-full' });
      expect([await probe(server.url()), await probe(`${server.url()}?sslmode=require`)]).toEqual([
        'ERR_STORE_FAILED',
        'ok',
      ]);
      let heard = '';
      const port = await startTcp((it) => it.once('data', () => it.on('data', (bytes) => (heard += bytes)).write('N')));
      useEnvironment({ PGSSLMODE: 'require' });
      expect([await probe(server.url({ port })), heard]).toEqual(['ERR_STORE_FAILED', '']);
    });

    test("the authority may be in NODE_EXTRA_CA_CERTS, or in Prisma's sslcert", async () => {
      expect(await probe(`${server.url()}?sslmode=verify-ca&sslcert=${server.rootCertificate}`)).toBe('ok');
      useEnvironment({ NODE_EXTRA_CA_CERTS: server.rootCertificate });
      expect(await probe(`${server.url()}?sslmode=verify-ca`)).toBe('ok');
    });

    test("a client's certificate is presented, and over TLS 1.2 the server's may be of version 1", async () => {
      const own = await startPostgres();
      onTestFinished(own.stop);
      const file = (name) => path.join(path.dirname(own.rootCertificate), name);
      fs.copyFileSync(file('server.crt'), file('client.crt'));
      own.run('openssl', 'x509 -new -subj /CN=other -key server.key -out server.crt'.split(' '));
      own.sql(`ALTER SYSTEM SET ssl_ca_file = '${own.rootCertificate}'`);
      own.sql("ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'");
      own.sql('SELECT pg_reload_conf()');
      await expect.poll(() => own.sql('SHOW ssl_max_protocol_version'), { timeout: 20_000 }).toBe('TLSv1.2');
      expect(
        await probe(`${own.url()}?sslmode=require&sslcert=${file('client.crt')}&sslkey=${file('server.key')}`),
      ).toBe('ok');
      expect(own.sql('SELECT version, client_dn FROM pg_stat_ssl WHERE client_dn IS NOT NULL')).toBe(
        'TLSv1.2|/CN=localhost',
      );
    });
  });

  describe('lost connections', () => {
    /** With one turn stored, and a pool as full as a burst of calls makes it. */
    async function busyWorker(connectionString) {
      const worker = at(connectionString);
      await worker.turn(0, 't1');
      await Promise.all(Array.from({ length: 64 }, () => worker.probe()));
      return worker;
    }

    test.each([
      ['resets', (socket) => socket.resetAndDestroy()],
      ['silently drops', () => {}],
    ])('a commit reconnects after a firewall %s the idle ones', async (_, then) => {
      const firewall = await startProxy(server.port);
      const worker = await busyWorker(server.url(firewall));
      firewall.forget(then);
      expect((await worker.turn(1, 't2')).version).toBe(2);
    });

    test('after a failover, a commit leaves the server that became read-only', async () => {
      const old = await startPostgres();
      onTestFinished(old.stop);
      old.sql(`ALTER ROLE tests PASSWORD '${server.secret}'`);
      const worker = await busyWorker(server.url().replace('@', `@127.0.0.1:${old.port},`));
      const oldUrl = server.url({ port: old.port });
      old.sql('ALTER SYSTEM SET default_transaction_read_only = on', oldUrl);
      old.sql('SELECT pg_reload_conf()', oldUrl);
      await expect.poll(() => old.sql('SHOW transaction_read_only', oldUrl), { timeout: 20_000 }).toBe('on');
      await worker.turn(1, 't2');
      expect((await fleet(server, worker.id).a.probe()).version).toBe(2);
    });
  });

  describe('a statement that waits for a lock', () => {
    async function lockTable(mode) {
      void server.inBackground(`BEGIN; LOCK agent_state.agent_state_snapshots IN ${mode} MODE; SELECT pg_sleep(120)`);
      await expect.poll(() => waitingFor('PgSleep'), { timeout: 20_000 }).toBe(1);
      const unlock = () =>
        server.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
      onTestFinished(() => void unlock());
      return unlock;
    }

    test('is cancelled on the server once it has timed out', async () => {
      const { a } = fleet(server);
      await a.turn(0, 't1');
      const unlock = await lockTable('ACCESS EXCLUSIVE');
      const waiting = () => server.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'relation'");
      const probing = a.probe();
      await expect.poll(waiting, { timeout: 20_000 }).not.toBe('');
      const first = waiting();
      await expect.poll(() => waiting().split('\n'), { timeout: 18_000, interval: 500 }).not.toContain(first);
      unlock();
      expect((await probing).version).toBe(1);
    });

    test.each(['commitSnapshot', 'delete'])(
      'is cancelled when %s is aborted, and never takes effect',
      async (method) => {
        const { a } = fleet(server);
        await a.seed().store.checkpoint(a.id);
        const unlock = await lockTable('SHARE');
        await expectAbort(
          (options) => METHODS[method](a, options),
          () => waitingFor('relation'),
        );
        unlock();
        expect(await a.probe()).toMatchObject({ exists: true, version: 0 });
      },
    );
  });

  const withPgBouncer = testWith(available.pgbouncer, 'PgBouncer is not installed: run scripts/install-servers.sh');
  withPgBouncer(
    'PgBouncer in transaction mode carries small and large turns, and its refusals have their codes',
    async () => {
      const pooler = await startPgBouncer(server);
      onTestFinished(pooler.stop);
      const play = async (size) => {
        const { worker } = fleet(server);
        const [a, b] = [worker({}, pooler), worker({}, pooler)];
        await a.seed('t1', { noise: randomBytes(size) }).commit(0, 't1');
        await a.turn(1, 't2');
        await b.store.hydrateSnapshot(b.id);
        return [b.session.read('workspace.yaml'), fs.statSync(b.session.path('noise')).size];
      };
      const sizes = [10, 20, 3_000_000, 4_000_000];
      expect(await Promise.all(sizes.map(play))).toEqual(sizes.map((size) => ['t2', size]));
      const refusal = async (detour) =>
        (
          await rejection(
            fleet(server)
              .worker({}, { ...pooler, ...detour })
              .probe(),
          )
        ).code;
      expect(await refusal({ space: 'missing' })).toBe('ERR_STORE_NOT_FOUND');
      expect(await refusal({ secret: 'wrong' })).toBe('ERR_STORE_ACCESS_DENIED');
    },
  );
});
