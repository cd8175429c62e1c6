// A mock of a cloud's identity service and storage, on 127.0.0.1.
import { once } from 'node:events';
import http from 'node:http';
import { onTestFinished, vi } from 'vitest';

/** `answer(request)` gives `[status, body]`. Every request is kept in `requests`. */
export async function startMock(answer) {
  const requests = [];
  const server = http.createServer((request, response) => {
    requests.push(request);
    const [status, body] = answer(request);
    request.resume().on('end', () => response.writeHead(status).end(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}

/** Leaves `variables` as the only cloud settings in the environment, until the test ends. */
export function useCloudEnvironment(variables) {
  for (const name of Object.keys(process.env)) if (/^(AWS_|AZURE_|IDENTITY_)/.test(name)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}
