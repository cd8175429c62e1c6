// The orchestrator's process. It makes each call that `caller.mjs` sends it, so that a kill spares the simulation.
import { once } from 'node:events';
import { createRequire } from 'node:module';

const api = createRequire(import.meta.url)('../../../..');

async function verify() {
  process.send({ isVerifying: true });
  const [{ verdict }] = await once(process, 'message');
  if (verdict === 'throws') throw Object.assign(new Error('The tests fail'), { code: 'TESTS_FAIL' });
  return verdict === 'passes';
}

/** The last few watches stay open. */
const watches = [];

async function firstOf(statuses) {
  const watch = statuses[Symbol.asyncIterator]();
  if (watches.push(watch) > 4) await watches.shift().return();
  return (await watch.next()).value;
}

function perform({ on, method, args = [], options = {}, hasSignal }) {
  const [kind, ...parameters] = on ?? [];
  const all = {
    ...options,
    ...(options.verify && { verify }),
    ...(hasSignal && { signal: new AbortController().signal }),
  };
  const result = (kind ? new api[kind](...parameters) : api)[method](...args, all);
  return method === 'watch' ? firstOf(result) : result;
}

process.on('message', async ({ request, variables }) => {
  if (!request) return;
  for (const name of Object.keys(process.env)) if (!(name in variables)) delete process.env[name];
  for (const [name, value] of Object.entries(variables)) if (process.env[name] !== value) process.env[name] = value;
  try {
    process.send({ value: await perform(request) });
  } catch ({ code, message, paths }) {
    process.send({ error: { code, message, paths } });
  }
});
process.on('disconnect', () => process.exit());
