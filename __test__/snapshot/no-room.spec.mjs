// Store calls on a disk that is really full, and in a process that has next to no file descriptors left.
import { describe, expect } from 'vitest';
import { testWithMounts } from '../support/disks.mjs';
import { inProcess, scratch, testOnLinuxWith } from '../support/index.mjs';

const testOnLinux = testOnLinuxWith(true);

/** Stores two sessions, uses up the disk that both folders lie on, and deletes one of the sessions. */
async function deleteOnFullDisk(api, { top, history, spareInodes, isLockStale }) {
  const fs = require('node:fs');
  const store = new api.FilesystemSessionStore(`${top}/store`, `${top}/state`, { requiredFiles: [], history });
  const write = ({ sessionDir }) => fs.writeFileSync(`${sessionDir}/log`, require('node:crypto').randomBytes(50_000));
  await store.runTurn('kept', { turnKey: 'a' }, write);
  const kept = fs.readdirSync(`${top}/store`);
  for (const epoch of [0, 1]) for (const turnKey of 'ab') await store.runTurn('old', { turnKey, epoch }, write);
  if (isLockStale) {
    fs.mkdirSync(`${top}/store/old.cas.lock`);
    fs.writeFileSync(`${top}/store/old.cas.lock/owner`, 'a TypeScript worker that died');
    fs.utimesSync(`${top}/store/old.cas.lock`, 1, 1);
  }

  const untilFull = (use) => {
    try {
      for (let count = 0; ; count += 1) use(count);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
  };
  untilFull(() => fs.appendFileSync(`${top}/ballast`, Buffer.alloc(4096)));
  if (spareInodes !== undefined) {
    untilFull((count) => fs.writeFileSync(`${top}/empty-${count}`, ''));
    for (let count = 0; count < spareInodes; count += 1) fs.rmSync(`${top}/empty-${count}`);
  }

  const refused = await store.commitSnapshot('kept', { baseVersion: 1, turnKey: 'b' }).catch(({ code }) => code);
  await store.deleteAllEpochs('old');
  const strays = fs.readdirSync(`${top}/store`).filter((name) => !kept.includes(name));
  return { refused, strays, old: await store.exists('old'), kept: (await store.probeSnapshot('kept')).version };
}

describe.each([undefined, 2])('with the history %s', (history) => {
  for (const [lacking, room] of [
    ['blocks', {}],
    ['blocks, beside a stale lock', { isLockStale: true }],
    ['all inodes but one', { spareInodes: 1 }],
    ['inodes', { spareInodes: 0 }],
    ['inodes, beside a stale lock', { spareInodes: 0, isLockStale: true }],
  ]) {
    testWithMounts(`a delete works on a disk that has run out of ${lacking}`, async () => {
      const top = scratch().dir;
      const mount = 'mount -t tmpfs -o size=2m,nr_inodes=200 none "$0" && exec "$@"';
      const wrapper = ['unshare', '-rm', 'sh', '-c', mount, top];
      expect(await inProcess(deleteOnFullDisk, { top, history, ...room }, { wrapper })).toEqual({
        value: { refused: 'ENOSPC', strays: [], old: false, kept: 1 },
      });
    });
  }

  testOnLinux('without descriptors, a call rejects or is right, and the next call finds all as it was', async () => {
    const withEachCount = async (api, { top, history }) => {
      const fs = require('node:fs');
      const storeOn = (state) =>
        new api.FilesystemSessionStore(`${top}/store`, `${top}/${state}`, { requiredFiles: [], history });
      const [east, west] = [storeOn('east'), storeOn('west')];
      const turn = (store, turnKey, result) =>
        store.runTurn('s', { turnKey }, () => result).then((outcome) => `${outcome.status} ${outcome.result}`);
      await turn(east, 'a', 'first');
      const calls = {
        exists: () => west.exists('s'),
        versions: async () => (await west.listVersions('s')).length,
        replay: () => turn(west, 'a', 'again'),
      };
      const seen = new Set();
      for (const [name, call] of Object.entries(calls)) {
        for (let free = 0; free < 16; free += 1) {
          const held = [];
          try {
            for (;;) held.push(fs.openSync('/dev/null', 'r'));
          } catch {
            held.splice(0, free).forEach((descriptor) => fs.closeSync(descriptor));
          }
          const outcome = await call().catch(({ message }) => /Too many open files/.exec(message)?.[0] ?? message);
          held.forEach((descriptor) => fs.closeSync(descriptor));
          seen.add(`${name}: ${outcome}`).add(`${name}: ${await call()}`);
        }
      }
      return { seen: [...seen], west: fs.readdirSync(`${top}/west`) };
    };
    const wrapper = ['prlimit', '--nofile=128'];
    expect(await inProcess(withEachCount, { top: scratch().dir, history }, { wrapper })).toEqual({
      value: {
        seen: ['exists: true', 'versions: 1', 'replay: replayed first'].flatMap((right) => [
          right.replace(/:.*/, ': Too many open files'),
          right,
        ]),
        west: ['s'],
      },
    });
  });
});
