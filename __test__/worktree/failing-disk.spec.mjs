// A call that cannot read or write rejects with the cause, and leaves what was there intact.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { nearlyFullDisk } from '../support/disks.mjs';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import {
  divergedItem,
  expectSound,
  hasNewGit,
  hook,
  manyFiles,
  onBothRoutes,
  request,
  startItem,
  status,
  testWithMounts,
  testWithNewGit,
  unprivileged,
  watching,
  withEnvironment,
} from './support.mjs';

/** An item has an uncommitted edit, and its sync conflicts and brings 2 MB. It syncs without room, and then with. */
async function syncOnFullDisk() {
  const root = repository({ 'a.txt': 'a\n', 'notes.txt': 'old\n' });
  const incoming = { 'a.txt': 'root side\n', 'data.csv': '0123456789\n'.repeat(200_000) };
  const planned = await divergedItem(api, root, { 'a.txt': 'item side\n' }, incoming);
  planned.tree.write({ 'notes.txt': 'an hour of work\n' });
  const syncTwice = async (addon, { root: top, folder }) => {
    const files = require('node:fs');
    const item = new addon.IsolatedWorktree(top, folder, 'ws/one', 'main');
    const sync = async () => {
      const [{ value, reason }] = await Promise.allSettled([item.sync()]);
      const read = (name) =>
        files.existsSync(`${folder}/${name}`) ? files.readFileSync(`${folder}/${name}`, 'utf8') : null;
      return {
        outcome: value?.status ?? reason.code,
        a: read('a.txt'),
        notes: read('notes.txt'),
        dataBytes: read('data.csv')?.length ?? null,
        discarded: (await addon.listDiscarded(top)).length,
      };
    };
    const withoutRoom = await sync();
    files.rmSync(`${top}/.git/ballast`);
    return { withoutRoom, withRoom: await sync() };
  };
  const wrapper = nearlyFullDisk(root, { ballast: '.git/ballast', freeKiB: 512 });
  const { value, error } = await inProcess(syncTwice, request(planned), { wrapper });
  expect(error).toBeUndefined();
  return value;
}

onBothRoutes(() => {
  test.each(['secret.txt', 'deep'])('an unreadable %s stops a commit and an evict', async (name) => {
    const planned = await startItem(api, repository());
    planned.tree.write({ 'secret.txt': 's\n', 'deep/b.txt': 'b\n' });
    fs.chmodSync(planned.tree.path(name), 0);
    const outcomes = [await unprivileged(planned, 'commit', 'work'), await unprivileged(planned, 'evict')];
    expect(await unprivileged(planned, 'isClean')).toEqual({ value: false });
    fs.chmodSync(planned.tree.path(name), 0o755);
    expect(outcomes.map(({ error }) => [error?.code, error?.message.includes(name)])).toEqual([
      ['EACCES', true],
      ['EACCES', true],
    ]);
    expect(status(planned.tree)).toEqual(['?? deep/b.txt', '?? secret.txt']);
  });

  test('a merge into a read-only folder is taken back', async () => {
    const planned = await divergedItem(api, repository(manyFiles('old')), manyFiles('new'));
    fs.chmodSync(planned.root.path('d1'), 0o555);
    const { error, unchanged } = await watching([planned.root], () => unprivileged(planned, 'integrate'));
    fs.chmodSync(planned.root.path('d1'), 0o755);
    expect([error?.code, unchanged]).toEqual(['EACCES', true]);
    expectSound(planned.root);
  });

  testWithMounts('a commit whose hook fills the disk leaves the index as it was', async () => {
    const planned = await startItem(api, repository());
    hook(planned.root, 'post-commit', 'true');
    hook(planned.root, 'pre-commit', 'cat /dev/zero >>"$(git rev-parse --git-common-dir)/ballast"; exit 1');
    planned.tree.write({ 'b.txt': 'b\n' });
    const commit = async (addon, { root, folder }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      const [{ status: outcome }] = await Promise.allSettled([item.commit('work')]);
      require('node:fs').rmSync(`${root}/.git/ballast`);
      return [outcome, (await item.status()).files];
    };
    const wrapper = nearlyFullDisk(planned.root, { ballast: '.git/ballast', freeKiB: 256 });
    const { value } = await inProcess(commit, request(planned), { wrapper });
    expect(value).toEqual(['rejected', [{ path: 'b.txt', status: 'untracked' }]]);
  });

  async function removeOnAFullDisk() {
    const planned = await startItem(api, repository());
    planned.tree.write({ 'b.txt': 'b\n' });
    await planned.item.evict();
    const removeAndOpen = async (addon, { root, folder }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      const [{ reason }] = await Promise.allSettled([item.remove()]);
      require('node:fs').rmSync(`${root}/.git/ballast`);
      return `${reason?.code ?? 'removed'}, then ${await item.open()}`;
    };
    const seen = new Set();
    for (let freeKiB = 0; freeKiB <= 24; freeKiB += 4) {
      const wrapper = nearlyFullDisk(planned.root, { ballast: '.git/ballast', freeKiB });
      seen.add((await inProcess(removeAndOpen, request(planned), { wrapper })).value);
    }
    expect([...seen]).toEqual(['ENOSPC, then restored', 'removed, then created']);
  }

  testWithMounts('a removal that resolves on a full disk frees the name of its branch', removeOnAFullDisk);
  (hasNewGit ? testWithMounts : testWithNewGit)('so does one in a reftable, of which git names no cause', () =>
    withEnvironment({ GIT_DEFAULT_REF_FORMAT: 'reftable' }, removeOnAFullDisk),
  );

  testWithMounts('wherever a conflicting sync runs out of space, it leaves the item as it was', async () => {
    const planned = await divergedItem(
      api,
      repository(manyFiles('old')),
      { 'c.txt': 'item\n' },
      { ...manyFiles('new'), 'c.txt': 'root\n' },
    );
    const freeBlockByBlock = async (addon, { root: top, folder }) => {
      const [files, { execFileSync: run }] = [require('node:fs'), require('node:child_process')];
      const [ballast, seen] = [`${top}/.git/ballast`, new Set()];
      for (;;) {
        const [{ value, reason }] = await Promise.allSettled([
          new addon.IsolatedWorktree(top, folder, 'ws/one', 'main').sync(),
        ]);
        if (value) return [...seen, value.status];
        seen.add(`${reason.code} ${run('git', ['--no-optional-locks', '-C', folder, 'status', '--short'])}`);
        files.truncateSync(ballast, files.statSync(ballast).size - 4096);
      }
    };
    const wrapper = nearlyFullDisk(planned.root, { ballast: '.git/ballast', freeKiB: 0 });
    expect(await inProcess(freeBlockByBlock, request(planned), { wrapper })).toEqual({
      value: ['ENOSPC ', 'conflict'],
    });
  });

  testWithMounts('with no space left, what was there is intact', async () => {
    const disk = scratch();
    const work = async (addon, top) => {
      const [files, { execFileSync: run }] = [require('node:fs'), require('node:child_process')];
      const git = (...args) => run('git', ['-C', top, ...args], { encoding: 'utf8' });
      const large = () => require('node:crypto').randomBytes(1 << 20);
      git('init', '--quiet', '--initial-branch=main');
      files.writeFileSync(`${top}/.git/info/exclude`, 'w\nfiller\n');
      files.writeFileSync(`${top}/large`, large());
      await new addon.AgentWorktree(top).commitWorkingTree('first');
      const [one, two] = ['1', '2'].map((id) => new addon.IsolatedWorktree(top, `${top}/w/${id}`, `ws/${id}`, 'main'));
      await one.create();
      for (const name of ['large', 'a', 'z']) files.writeFileSync(`${one.path}/${name}`, name === 'a' ? 'a' : large());
      await one.commit('second');
      files.writeFileSync(`${one.path}/draft`, large());
      const look = () => [
        git('status', '--short'),
        git('-C', one.path, 'status', '--short'),
        git('show-ref'),
        git('worktree', 'list'),
      ];
      const before = look();
      const { bavail, bsize } = files.statfsSync(top);
      files.writeFileSync(`${top}/filler`, Buffer.alloc(bavail * bsize - (300 << 10)));
      const codes = [];
      for (const call of [() => two.create(), () => one.integrate(), () => one.commit('third'), () => one.evict()]) {
        codes.push(await call().catch(({ code }) => code));
      }
      files.rmSync(`${top}/filler`);
      const after = look();
      const held = await one.integrate().catch(({ code }) => code);
      await one.commit('third');
      return { codes, before, after, held, retried: (await one.integrate()).status };
    };
    const wrapper = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=16m none "$0" && exec "$@"', disk.dir];
    const { value, error } = await inProcess(work, disk.dir, { wrapper });
    expect(value, error?.message).toEqual({
      codes: Array(4).fill('ENOSPC'),
      before: value?.before,
      after: value?.before,
      held: 'ERR_UNCOMMITTED_WORK',
      retried: 'merged',
    });
  });

  testWithMounts("a sync that conflicts and runs out of space keeps the agent's uncommitted edit", async () => {
    const { withoutRoom, withRoom } = await syncOnFullDisk();
    const notes = 'an hour of work\n';
    expect(withoutRoom).toMatchObject({ outcome: 'ENOSPC', a: 'item side\n', notes, dataBytes: null });
    expect(withRoom.notes).toBe(notes);
  });

  testWithMounts('a sync that ran out of space works once there is room, and takes no torn file for work', async () => {
    expect(await syncOnFullDisk()).toMatchObject({
      withoutRoom: { outcome: 'ENOSPC' },
      withRoom: { outcome: 'conflict', dataBytes: 2_200_000, discarded: 0 },
    });
  });

  testWithMounts("a removal that fails on a full disk does not make the item land the project's deletion", async () => {
    const root = repository({ 'README.md': 'readme\n', 'src/app.js': 'app\n' });
    // The worktree is on another disk, so deleting its files frees nothing where the room is needed.
    const tree = scratch().at('item');
    await new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', 'main').open();
    tree.write({ 'feature.txt': 'new feature\n' }).git('add', 'feature.txt');
    const removeOrLand = async (addon, { root: top, folder }) => {
      const item = new addon.IsolatedWorktree(top, folder, 'ws/one', 'main');
      const [{ reason }] = await Promise.allSettled([item.remove()]);
      require('node:fs').rmSync(`${top}/.git/ballast`);
      if (reason) {
        await item.open();
        await item.commit('Add the feature');
        await item.land();
      }
      const listed = require('node:child_process').execFileSync('git', [
        '-C',
        top,
        'ls-tree',
        '-r',
        '--name-only',
        'main',
      ]);
      return { code: reason?.code ?? null, onMain: `${listed}`.trim().split('\n') };
    };
    const wrapper = nearlyFullDisk(root, { ballast: '.git/ballast', freeKiB: 0 });
    const { value, error } = await inProcess(removeOrLand, request({ root, tree }), { wrapper });
    expect(value ?? error).toBeOneOf([
      { code: null, onMain: ['.gitignore', 'README.md', 'src/app.js'] },
      { code: 'ENOSPC', onMain: ['.gitignore', 'README.md', 'feature.txt', 'src/app.js'] },
    ]);
  });
});
