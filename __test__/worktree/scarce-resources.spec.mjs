// A call that lacks descriptors or a temporary folder says so. It never resolves with "nothing".
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import { conversation, divergedItem, onBothRoutes, request, startItem } from './support.mjs';

const after = (command) => ['sh', '-c', `${command} && exec "$@"`, 'sh'];

onBothRoutes(() => {
  test('without a temporary folder, abortSync leaves an item that can be opened and removed', async () => {
    const planned = await divergedItem(api, repository(), { 'a.txt': 'item side\n' }, { 'a.txt': 'root side\n' });
    const giveUp = async (addon, { root, folder }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      await Promise.allSettled([item.sync().then(() => item.abortSync())]);
      const opened = await item.open();
      await item.remove();
      return opened;
    };
    // Nothing can be made there, as in a container whose root filesystem is read-only.
    const TMPDIR = scratch().write({ file: '' }).path('file/tmp');
    expect(await inProcess(giveUp, request(planned), { env: { TMPDIR } })).toEqual({ value: 'adopted' });
    expect(planned.tree.has()).toBe(false);
  });

  test('without room for a copy of a large binary file, the diff of uncommitted work is not falsely empty', async () => {
    const planned = await startItem(api, repository());
    const video = Buffer.concat([Buffer.alloc(1), randomBytes(70_000_000)]);
    planned.tree.write({ 'a.txt': 'edited\n', 'video.bin': video });
    const diff = async (addon, { root, folder }) =>
      (await new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').diff({ uncommitted: true })).files;
    // No file may grow past a few megabytes, as in a small temporary folder.
    const { value, error } = await inProcess(diff, request(planned), {
      wrapper: after('trap "" XFSZ && ulimit -f 4096'),
    });
    expect(value ?? error.code).toBeOneOf([['a.txt', 'video.bin'], 'EFBIG', 'ENOSPC', 'ERR_GIT_FAILED']);
  });

  test("short of descriptors, neither the discarded work nor an evicted item's checkpoints are said to be none", async () => {
    const planned = await startItem(api, repository());
    api.createCheckpoint({ workspaceRoot: planned.tree.dir, ...conversation('hello') });
    await planned.item.evict();
    const starve = async (addon, { root, folder }) => {
      const files = require('node:fs');
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      /** What `call` gives when it first resolves, with one more free descriptor at each try. */
      async function withFewest(call) {
        for (let free = 0; free < 64; free += 1) {
          const held = [];
          try {
            for (;;) held.push(files.openSync('/dev/null'));
          } catch {
            held.splice(0, free).forEach((file) => files.closeSync(file));
          }
          const [outcome] = await Promise.allSettled([call()]);
          held.forEach((file) => files.closeSync(file));
          if (outcome.status === 'fulfilled') return outcome.value;
        }
        throw new Error('The call never resolved');
      }
      // The first call starts the addon's threads, which need descriptors of their own.
      await item.status();
      const discarded = await withFewest(() => addon.listDiscarded(root));
      await withFewest(() => item.open());
      await item.open();
      return { discarded: discarded.length, checkpoints: addon.listCheckpoints(folder).length };
    };
    expect(await inProcess(starve, request(planned), { wrapper: after('ulimit -n 256') })).toEqual({
      value: { discarded: 1, checkpoints: 1 },
    });
  });
});
