// The limits that a PostgreSQL role may have. NEWEST_POSTGRES may name the prefix of a later server than the installed one.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import net from 'node:net';
import { expect, test } from 'vitest';
import { available, startPostgres } from '../../scripts/servers.mjs';
import { expectAbort } from './suites/calls.mjs';
import { shortenPauses, startTcp } from './support/mocks.mjs';
import { describeWithServer, fleet } from './support/workers.mjs';

const start = () => startPostgres(process.env.NEWEST_POSTGRES);

describeWithServer('PostgreSQL', available.postgres, start, (server) => {
  /** A store's options for a new role. Its tables are there already. */
  async function roleWith(name, setUp, port = server.port) {
    await fleet(server).a.probe();
    server.sql(`CREATE ROLE ${name} LOGIN PASSWORD 'pw' IN ROLE pg_read_all_data, pg_write_all_data; ${setUp}`);
    return { connectionString: `host=127.0.0.1 port=${port} user=${name} password=pw dbname=postgres sslmode=disable` };
  }

  /** Each connection stands still for a while in each direction, once it has carried some data that way. */
  const startSlowLink = (milliseconds) =>
    startTcp((near) => {
      const far = net.connect(server.port, '127.0.0.1').on('error', () => {});
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        let bytes = 0;
        from.on('close', () => to.end());
        from.on('data', (chunk) => {
          to.write(chunk);
          if (bytes < 200_000 && (bytes += chunk.length) >= 200_000)
            setTimeout(from.pause().resume.bind(from), milliseconds);
        });
      }
    });

  test.each([
    ['a large archive', 24 << 20, undefined],
    ['packs', 24 << 20, 1],
  ])("a role's time limits cut off neither the upload nor the download of %s", async (_, size, history) => {
    const role = `hurried_${size}_${history}`;
    // PostgreSQL 17 has added transaction_timeout.
    const names = "('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";
    const limits = server.sql(`SELECT name FROM pg_settings WHERE name IN ${names}`).split('\n');
    const setUp = limits.map((limit) => `ALTER ROLE ${role} SET ${limit} = '1s'`).join(';');
    const options = { ...(await roleWith(role, setUp, await startSlowLink(1500))), history };
    const { worker } = fleet(server);
    const [a, b, noise] = [worker(options), worker(options), randomBytes(size)];
    // A retry could get through on a connection that has had its standstill.
    const timeouts = () => fs.readFileSync(`${server.socketFolder}/log`, 'utf8').match(/due to .* timeout/g);
    await a.seed('t1', { noise }).commit(0, 't1');
    await b.store.hydrateSnapshot(b.id);
    expect([fs.readFileSync(b.session.path('noise')).equals(noise), timeouts()]).toEqual([true, null]);
    const connections = `FROM pg_stat_activity WHERE usename = '${role}'`;
    expect(server.sql(`SELECT count(*) ${connections} AND state LIKE 'idle in%'`)).toBe('0');
  });

  test('a call outlasts a lack of connections, and an abort ends its wait', async () => {
    const refusals = () =>
      fs.readFileSync(`${server.socketFolder}/log`, 'utf8').split('too many connections').length - 1;
    const a = fleet(server).worker(await roleWith('crowded', 'ALTER ROLE crowded CONNECTION LIMIT 0'));
    await expectAbort(
      (options) => a.store.exists(a.id, 0, options),
      () => refusals() > 0,
    );
    const before = refusals();
    shortenPauses(10);
    const turn = a.turn(0, 't1');
    // A server that is down gets only six attempts.
    await expect.poll(refusals, { timeout: 60_000, interval: 5 }).toBeGreaterThan(before + 6);
    server.sql('ALTER ROLE crowded CONNECTION LIMIT -1');
    expect((await turn).version).toBe(1);
  });
});
