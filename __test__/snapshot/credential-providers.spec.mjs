// Credentials from a caller's provider, as the SDKs make them.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { inProcess, rejection } from '../support/index.mjs';
import { expectAbort } from './suites/calls.mjs';
import { codeOf, complaint, nothingStored, onAzure, onS3, startMock } from './support/mocks.mjs';

/** Each makes a worker whose provider answers with what `issue()` gives: a `token`, and when it `expires`. */
const KINDS = {
  'an AWS provider': (mock, issue) => {
    const credentials = async () => {
      const { token, expires } = await issue();
      return {
        accessKeyId: 'id',
        secretAccessKey: 'secret',
        sessionToken: token,
        expiration: expires && new Date(expires),
      };
    };
    return onS3(mock, { credentials }).a;
  },
  'a TokenCredential': (mock, issue) => {
    const credentials = {
      issue,
      async getToken(scopes) {
        expect(scopes).toEqual(['https://storage.azure.com/.default']);
        const { token, expires } = await this.issue();
        return { token, expiresOnTimestamp: expires };
      },
    };
    return onAzure(mock, { credentials }).a;
  },
};

const tokenOf = ({ headers }) => headers['x-amz-security-token'] ?? headers.authorization.replace('Bearer ', '');

describe.each(Object.entries(KINDS))('%s', (_, open) => {
  const counting = (lifetime) => {
    const issue = async () => ({ token: `token-${(issue.count += 1)}`, expires: lifetime && Date.now() + lifetime });
    return Object.assign(issue, { count: 0 });
  };

  test.each([3_600_000, undefined])('is asked once for many calls, if the lifetime is %s', async (lifetime) => {
    const [mock, issue] = [await startMock(nothingStored), counting(lifetime)];
    const worker = open(mock, issue);
    expect(issue.count).toBe(0);
    await Promise.all(Array.from({ length: 20 }, () => worker.probe()));
    await worker.probe();
    expect([issue.count, new Set(mock.requests.map(tokenOf))]).toEqual([1, new Set(['token-1'])]);
  });

  test('is asked again before the credentials expire, and they serve on if it then fails', async () => {
    const [mock, issue] = [await startMock(nothingStored), counting(6000)];
    const failing = async () => (failing.asked++ ? Promise.reject(new Error('down')) : issue());
    const [renewed, unrenewed] = [open(mock, issue), open(mock, Object.assign(failing, { asked: 0 }))];
    for (const worker of [renewed, unrenewed]) await worker.probe();
    await sleep(3050);
    mock.requests.length = 0;
    for (const worker of [unrenewed, renewed]) await worker.probe();
    expect([failing.asked, [...new Set(mock.requests.map(tokenOf))]]).toEqual([2, ['token-2', 'token-3']]);
  });

  test('is asked again when the server refuses what it gave, but not without end', async () => {
    let accepted = 'token-1';
    const mock = await startMock((it) =>
      tokenOf(it) === accepted ? nothingStored(it) : complaint(403, 'InvalidToken'),
    );
    const issue = counting(3_600_000);
    const worker = open(mock, issue);
    await worker.probe();
    accepted = 'token-2';
    expect(await codeOf(worker.probe())).toBe('ok');
    accepted = 'none';
    expect([await codeOf(worker.probe()), issue.count]).toEqual(['ERR_STORE_ACCESS_DENIED', 4]);
  });

  test('that fails, or gives what no header can hold, sends nothing and is asked again later', async () => {
    const mock = await startMock(nothingStored);
    const answers = [() => Promise.reject(new Error('Sign in again')), () => ({ token: 'hunter2\n' }), counting()];
    const worker = open(mock, () => answers.shift()());
    const [failed, malformed] = [await rejection(worker.probe()), await rejection(worker.probe())];
    expect([failed.code, failed.message]).toEqual([
      'ERR_STORE_ACCESS_DENIED',
      expect.stringContaining('Sign in again'),
    ]);
    expect([malformed.code, malformed.message.includes('hunter2')]).toEqual(['ERR_STORE_ACCESS_DENIED', false]);
    expect([mock.requests.length, await codeOf(worker.probe())]).toEqual([0, 'ok']);
  });

  test('that never answers does not hold up an abort', async () => {
    const { store } = open(await startMock(nothingStored), () => new Promise(() => {}));
    await expectAbort((options) => store.exists('s1', 0, options));
  });
});

test('a store with a provider lets the process end, but not before its call', async () => {
  const probe = (api, endpoint) => {
    const credentials = async () => ({ accessKeyId: 'id', secretAccessKey: 'secret' });
    return (globalThis.stillOpen = new api.S3SessionStore({ bucket: 'b', endpoint, credentials })).exists('s1');
  };
  expect(await inProcess(probe, (await startMock(nothingStored)).url)).toEqual({ value: false });
});
