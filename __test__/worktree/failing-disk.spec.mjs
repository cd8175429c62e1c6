// A call that cannot read or write rejects with the cause, and leaves what was there intact.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import {
  divergedItem,
  expectSound,
  manyFiles,
  onBothRoutes,
  startItem,
  status,
  testWithMounts,
  unprivileged,
  watching,
} from './support.mjs';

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
      for (const call of [() => two.create(), () => one.commit('third'), () => one.evict(), () => one.integrate()]) {
        codes.push(await call().catch(({ code }) => code));
      }
      files.rmSync(`${top}/filler`);
      return { codes, before, after: look(), retried: (await one.integrate()).status };
    };
    const wrapper = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=16m none "$0" && exec "$@"', disk.dir];
    const { value, error } = await inProcess(work, disk.dir, { wrapper });
    expect(value, error?.message).toEqual({
      codes: Array(4).fill('ENOSPC'),
      before: value?.before,
      after: value?.before,
      retried: 'merged',
    });
  });
});
