// A process that may start no further thread, as in a container that has reached its limit of processes.
import { execFileSync } from 'node:child_process';
import { expect } from 'vitest';
import { inProcess, repository, scratch, testOnLinuxWith } from '../support/index.mjs';

const testAsRoot = testOnLinuxWith(process.getuid?.() === 0, 'This case needs root, to become a user of its own');

/** Each step is large enough to ask for threads. */
async function everyKindOfWork(api, { top, root, limit }) {
  const fs = require('node:fs');
  if (limit) require('node:child_process').execFileSync('prlimit', [`--pid=${process.pid}`, limit]);
  const storeOn = (state) =>
    new api.FilesystemSessionStore(`${top}/store`, `${top}/${state}`, { requiredFiles: [], history: 1 });
  const life = async (_, number) => {
    const item = new api.IsolatedWorktree(root, `${top}/items/${number}`, `ws/${number}`, 'main');
    await item.open();
    fs.writeFileSync(`${item.path}/d7/f7`, 'edited');
    const { files } = await item.status();
    await item.remove({ keepDiscarded: false });
    const log = require('node:crypto').randomBytes(2_000_000);
    await storeOn('east').runTurn(`s${number}`, { turnKey: 'k' }, ({ sessionDir }) => {
      fs.writeFileSync(`${sessionDir}/log`, log);
    });
    await storeOn('west').hydrateSnapshot(`s${number}`);
    const isSame = fs.readFileSync(`${top}/west/s${number}/log`).equals(log);
    return { edited: files.map(({ path }) => path), isRemoved: !fs.existsSync(item.path), isSame };
  };
  return Promise.all(Array.from({ length: 4 }, life));
}

for (const [when, options, limit] of [
  ['from its start', { wrapper: ['prlimit', '--nproc=1'] }],
  ['once it has loaded the addon', {}, '--nproc=1'],
]) {
  testAsRoot(`calls finish in a process that is refused every thread ${when}`, async () => {
    const top = scratch();
    const files = Object.fromEntries(Array.from({ length: 700 }, (_, n) => [`d${n % 20}/f${n}`, `${n}`]));
    const root = repository(files, top.at('repo'));
    // The limit binds only a user other than root.
    const user = 200_000 + process.pid;
    execFileSync('chown', ['-R', `${user}`, top.dir]);
    const env = { HOME: top.dir, AGENT_STATE_GIT: '' };
    const input = { top: top.dir, root: root.dir, limit };
    expect(await inProcess(everyKindOfWork, input, { ...options, env, user })).toEqual({
      value: Array(4).fill({ edited: ['d7/f7'], isRemoved: true, isSame: true }),
    });
  });
}
