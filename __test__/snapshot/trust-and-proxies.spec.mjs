// Whom the Azure and S3 stores trust, and which proxies they take.
import { once } from 'node:events';
import fs from 'node:fs';
import tls from 'node:tls';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test } from 'vitest';
import { packageRoot, scratch } from '../support/index.mjs';
import { codeOf, complaint, nothingStored, onAzure, onS3 } from './support/mocks.mjs';
import { startMock, startSecureMock, useEnvironment } from './support/mocks.mjs';

describe.each(Object.entries({ Azure: onAzure, S3: onS3 }))('%s', (_, on) => {
  const probe = (mock) => codeOf(on(mock).a.probe());
  const withoutAuthorities = () => ({ SSL_CERT_FILE: scratch().path('none'), SSL_CERT_DIR: scratch().path('none') });

  test('a system without authorities reaches a plain server, and refuses an unknown certificate', async () => {
    useEnvironment(withoutAuthorities());
    const secure = await startSecureMock(nothingStored);
    expect([await probe(await startMock(nothingStored)), await probe(secure)]).toEqual(['ok', 'ERR_STORE_FAILED']);
    expect(secure.requests).toEqual([]);
  });

  test.each([
    ['NODE_EXTRA_CA_CERTS', false],
    ['NODE_EXTRA_CA_CERTS', true],
    ['SSL_CERT_FILE', false],
  ])('the authority in %s is trusted (self-signed: %s), but only for its own name', async (name, isSelfSigned) => {
    const secure = await startSecureMock(nothingStored, { isSelfSigned });
    useEnvironment({ ...withoutAuthorities(), [name]: secure.authority });
    const misnamed = { url: secure.url.replace('127.0.0.1', 'localhost') };
    expect([await probe(secure), await probe(misnamed)]).toEqual(['ok', 'ERR_STORE_FAILED']);
  });

  test("Node's own authorities are trusted", async () => {
    const secure = await startSecureMock(nothingStored);
    useEnvironment(withoutAuthorities());
    // `tls.rootCertificates` cannot be replaced. This list, which newer Nodes have, is added to it.
    const { getCACertificates } = tls;
    tls.getCACertificates = () => [fs.readFileSync(secure.authority, 'utf8')];
    onTestFinished(() => void Object.assign(tls, { getCACertificates }));
    expect(await probe(secure)).toBe('ok');
  });

  test('a proxy is used, unless NO_PROXY names the server', async () => {
    const [direct, proxy] = [await startMock(() => complaint(403, 'AccessDenied')), await startMock(nothingStored)];
    const codes = [];
    for (const NO_PROXY of ['', '127.0.0.1:1', `other, ${new URL(direct.url).host}`, '*']) {
      useEnvironment({ http_proxy: proxy.url, NO_PROXY });
      codes.push(await probe(direct));
    }
    expect(codes).toEqual(['ok', 'ok', 'ERR_STORE_ACCESS_DENIED', 'ERR_STORE_ACCESS_DENIED']);
  });

  test('a proxy that only a worker thread has in its environment is used', async () => {
    const [direct, proxy] = [await startMock(() => complaint(403, 'AccessDenied')), await startMock(nothingStored)];
    const source = `const { parentPort, workerData: [root, className, ...args] } = require('node:worker_threads');
      new (require(root)[className])(...args).exists('s1').then((found) => parentPort.postMessage(found));`;
    const workerData = [packageRoot, ...on(direct).a.recipe];
    const { NAPI_RS_NATIVE_LIBRARY_PATH } = process.env;
    const env = { NAPI_RS_NATIVE_LIBRARY_PATH, HTTP_PROXY: proxy.url };
    const thread = new Worker(source, { eval: true, workerData, env });
    expect(await once(thread, 'message')).toEqual([false]);
  });
});
