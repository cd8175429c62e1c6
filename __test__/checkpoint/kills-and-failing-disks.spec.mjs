// Kills, a failing disk and crowds, with real processes.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { api, inProcess, random, seeds, startProcess } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, NOW, THEN, contents, edited, folderOf, inFolder, objectStoreOf, remotely } = help;

const KILLED = { signal: 'SIGKILL' };
const CAPTURE = [{ ...FIELDS, captureFiles: true }];

/** Every file is a whole checkpoint, git finds all of their objects sound, and the next calls leave no litter. */
async function expectSound(dir) {
  const names = folderOf(dir)
    .list()
    .filter((name) => name.startsWith('ck-'));
  const { store, capture } = help.opened(dir);
  const loaded = await Promise.all(names.map((name) => store.load(name.split('.')[0])));
  const captures = loaded.flatMap(({ files }) => files?.id ?? []);
  if (captures.length > 0) help.storeGit(dir, ['fsck', '--strict', ...captures]);
  await capture();
  await store.prune({ keepLast: Infinity });
  expect(
    folderOf(dir)
      .list()
      .filter((name) => !name.startsWith('ck-') && name !== '.messages'),
  ).toEqual(['.files.git', '.gitignore']);
  expect(
    objectStoreOf(dir)
      .list()
      .filter((name) => name !== 'stamps'),
  ).toEqual(['.gitignore', 'HEAD', 'config', 'objects', 'refs']);
  expect(objectStoreOf(dir).list('objects')).toEqual(['pack']);
  const packs = help.packsOf(dir).list();
  const stems = new Set(packs.map((name) => name.match(/^pack-[0-9a-f]+/)?.[0]));
  expect(packs).toEqual([...stems].flatMap((stem) => [`${stem}.idx`, `${stem}.pack`]));
}

describe('a kill', () => {
  test.each([
    ['checkpoint-store-half-made', 0],
    ['checkpoint-object-written:3', 0],
    ['checkpoint-pack-staged', 0],
    ['checkpoint-pack-staged:2', 0],
    ['checkpoint-captured', 0],
    ['atomic-staged:4', 0],
    ['checkpoint-written', 1],
  ])('at %s leaves the checkpoint whole or absent', async (killAt, count) => {
    const { dir, store } = inFolder(THEN);
    expect(await remotely(dir, 'create', CAPTURE, { killAt })).toEqual(KILLED);
    expect(await store.list()).toHaveLength(count);
    await expectSound(dir);
  });

  test('before the rename leaves a staging file that the next writer collects', async () => {
    const { dir, store } = inFolder({ a: '' });
    expect(await remotely(dir, 'create', [FIELDS], { killAt: 'atomic-staged' })).toEqual(KILLED);
    expect(folderOf(dir).list()).toEqual(['.gitignore', '.writer-0.mutex', '.writer-0.staging']);
    folderOf(dir).write({ '.writer-7.staging': '' });
    const { id } = await store.create(FIELDS);
    expect(folderOf(dir).list()).toEqual(['.gitignore', `${id}.json`]);
  });

  const steps = (point, count) => Array.from({ length: count }, (_, index) => `${point}:${index + 1}`);
  test.each([
    'checkpoint-object-written',
    'checkpoint-pack-staged:2',
    'restore-undo-saved',
    ...steps('restore-step', 8),
    ...steps('restore-staged', 5),
  ])('at %s lets the restore be run again, and undone', async (killAt) => {
    const { dir, store, id } = await edited();
    expect(await remotely(dir, 'restoreFiles', [id], { killAt })).toEqual(KILLED);
    await store.restoreFiles(id);
    expect(contents(dir)).toEqual({ ...THEN, 'work.tmp': 'now' });
    await store.restoreFiles((await store.list()).at(-2).id);
    expect(contents(dir)).toEqual(NOW);
    await expectSound(dir);
  });

  test.each(['prune-deleted', 'checkpoint-pack-staged:2', 'checkpoint-freeing', 'checkpoint-freeing:2'])(
    'at %s leaves what was kept whole',
    async (killAt) => {
      const { dir, store, capture } = await edited();
      // This content stays in use, so the first pack is thinned out.
      dir.write({ a: THEN.a });
      const { id } = await capture();
      expect(await remotely(dir, 'prune', [{ keepLast: 1 }], { killAt })).toEqual(KILLED);
      expect(await store.list()).toMatchObject([{ id }]);
      await expectSound(dir);
    },
  );

  test.each(seeds(4))('at a random moment loses nothing (seed %i)', async (seed) => {
    const [dice, { dir, store, capture, id }] = [random(seed), await edited()];
    const ids = [id, (await capture()).id];
    const churn = async (api, { root, fields, ids }) => {
      const store = new api.CheckpointStore(root, { shareMessages: true });
      const messages = [{ role: 'user', content: 'x'.repeat(1_000_000) }];
      for (let round = 0; round < 1000; round += 1) {
        const { undoId } = await store.restoreFiles(ids[round % 2], { messages: [...messages, round] });
        if (round % 2) await store.delete(undoId);
        api.createCheckpoint({ workspaceRoot: root, ...fields, messages });
        await store.prune({ keepLast: Infinity });
        console.log(round);
      }
    };
    dir.remove('work.tmp');
    for (let round = 0; round < 4; round += 1) {
      const { child, done } = startProcess(churn, { root: dir.dir, fields: FIELDS, ids });
      await once(child.stdout, 'data');
      await sleep(dice.below(60));
      child.kill('SIGKILL');
      expect(await done).toEqual(KILLED);
      await expectSound(dir);
      await store.restoreFiles(id);
      expect(contents(dir)).toEqual(THEN);
    }
  });
});

describe('a failing disk', () => {
  // Beyond this limit a write fails as on a full disk, and it needs no privilege.
  const smallFilesOnly = { wrapper: ['bash', '-c', 'trap "" XFSZ; ulimit -f 64; exec "$@"', 'bash'] };
  const noise = () => execFileSync('head', ['-c', '300000', '/dev/urandom']);

  test('fails a create with the cause, and leaves no file', async () => {
    const { dir } = inFolder({ a: '' });
    const create = (api, options) => api.createCheckpoint({ ...options, name: 'x'.repeat(300_000) });
    const { error } = await inProcess(create, { workspaceRoot: dir.dir, ...FIELDS }, smallFilesOnly);
    expect([error.code, folderOf(dir).list()]).toEqual(['EFBIG', ['.gitignore']]);
  });

  test('leaves no empty .gitignore, which git would commit', async () => {
    const { dir } = inFolder({ a: '' });
    const create = (api, options) => api.createCheckpoint(options);
    const wrapper = ['bash', '-c', 'trap "" XFSZ; ulimit -f 0; exec "$@"', 'bash'];
    const { error } = await inProcess(create, { workspaceRoot: dir.dir, ...FIELDS }, { wrapper });
    expect([error.code, folderOf(dir).list()]).toEqual(['EFBIG', []]);
  });

  test('fails a capture, and a restore whose undo does not fit, with nothing changed', async () => {
    const { dir, store, id } = await edited();
    const before = contents(dir.write({ large: noise() }));
    expect((await remotely(dir, 'create', CAPTURE, smallFilesOnly)).error.code).toBe('EFBIG');
    expect((await remotely(dir, 'restoreFiles', [id], smallFilesOnly)).error.code).toBe('EFBIG');
    expect([contents(dir), (await store.list()).length]).toEqual([before, 1]);
    await expectSound(dir);
  });

  test('in the middle of a restore has the earlier steps taken back', async () => {
    const { dir, capture } = inFolder({ ...THEN, 'z/large': noise() });
    const { id } = await capture();
    dir.remove('folder').remove('file').remove('z').write(NOW);
    const { error } = await remotely(dir, 'restoreFiles', [id], smallFilesOnly);
    expect(error).toMatchObject({ code: 'EFBIG', message: expect.stringContaining('The files are as they were') });
    expect([contents(dir), dir.has('z')]).toEqual([NOW, false]);
  });

  const mayMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'none', '/mnt']).status === 0;
  const onSmallDisk = (work) => {
    const { dir } = inFolder({ a: '' });
    const wrapper = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', dir.dir];
    return inProcess(work, { root: dir.dir, fields: FIELDS }, { wrapper });
  };

  test.runIf(mayMount)('that is really full gives ENOSPC, and keeps the earlier checkpoints', async () => {
    const fill = async (api, { root, fields }) => {
      const [fs, store] = [require('node:fs'), new api.CheckpointStore(root)];
      fs.writeFileSync(`${root}/a`, 'then');
      const { id } = await store.create({ ...fields, captureFiles: true });
      fs.writeFileSync(`${root}/noise`, require('node:crypto').randomBytes(700_000));
      const calls = [
        store.create({ ...fields, captureFiles: true }),
        store.restoreFiles(id),
        store.create({ ...fields, name: 'x'.repeat(1e6) }),
      ];
      const codes = (await Promise.allSettled(calls)).map(({ reason }) => reason.code);
      fs.rmSync(`${root}/noise`);
      fs.rmSync(`${root}/a`);
      return [codes, (await store.restoreFiles(id)).written];
    };
    expect((await onSmallDisk(fill)).value).toEqual([['ENOSPC', 'ENOSPC', 'ENOSPC'], ['a']]);
  });

  test.runIf(mayMount)('on which another writer takes and frees the last space still gives ENOSPC', async () => {
    const race = async (api, { root, fields }) => {
      const [store, codes] = [new api.CheckpointStore(root), new Set()];
      for (let round = 0; round < 120; round += 1) {
        require('node:fs').writeFileSync(`${root}/noise`, require('node:crypto').randomBytes(700_000));
        const pause = require('node:timers/promises').setTimeout(round % 12);
        const calls = [
          store.create({ ...fields, captureFiles: true }),
          pause.then(() => store.create({ ...fields, name: 'x'.repeat(1e6) })),
        ];
        for (const { reason } of await Promise.allSettled(calls)) codes.add(reason.code);
      }
      return [...codes];
    };
    expect((await onSmallDisk(race)).value).toEqual(['ENOSPC']);
  });

  test.each([
    ['file', 'restoreFiles'],
    ['.codeep/checkpoints', 'restoreFiles'],
    ['.codeep/checkpoints', 'delete'],
  ])('with %s read-only fails %s with the cause, and nothing changed', async (folder, method) => {
    const { dir, store, id } = await edited();
    const user = help.unprivileged(dir);
    fs.chmodSync(dir.path(folder), 0o555);
    const { error } = await remotely(dir, method, [id], user);
    fs.chmodSync(dir.path(folder), 0o755);
    expect([error.code, contents(dir), (await store.load(id)).id]).toEqual(['EACCES', NOW, id]);
  });
});

test('a file that is written to during a restore is never lost', async () => {
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`early/${index}`, `${index}`]));
  const { dir, store, capture } = inFolder({ ...many, z: 'then' });
  const { id } = await capture();
  dir.remove('early').write({ z: 'now' });
  const { child, done } = startProcess((api, { root, id }) => new api.CheckpointStore(root).restoreFiles(id), {
    root: dir.dir,
    id,
  });
  // The undo is taken, and z is the last step.
  while (!dir.has('early'));
  child.kill('SIGSTOP');
  dir.write({ z: 'written meanwhile' });
  child.kill('SIGCONT');
  const { error } = await done;
  expect(dir.read('z')).toBe('written meanwhile');
  // On a busy machine the restore may have ended first.
  expect(error?.code ?? 'ERR_FILE_CHANGED').toBe('ERR_FILE_CHANGED');
  await store.restoreFiles(id);
});

test('200 calls at once, from several processes with few file descriptors, all succeed', async () => {
  const { dir } = inFolder(THEN);
  const crowd = async (api, { root, fields }) => {
    const store = new api.CheckpointStore(root);
    const calls = [
      () => store.create(fields),
      () => store.create({ ...fields, captureFiles: true }),
      () => store.list(),
      () => store.prune({ keepLast: 1000 }),
    ];
    await Promise.all(Array.from({ length: 200 }, (_, index) => calls[index % 4]()));
  };
  const wrapper = ['bash', '-c', 'ulimit -n 128; exec "$@"', 'bash'];
  const outcomes = await Promise.all(
    [1, 2].map(() => inProcess(crowd, { root: dir.dir, fields: FIELDS }, { wrapper })),
  );
  expect([outcomes, api.listCheckpoints(dir.dir).length]).toEqual([[{}, {}], 200]);
  await expectSound(dir);
});
