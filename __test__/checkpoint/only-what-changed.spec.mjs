// A call's work follows what has changed, and not how many files or checkpoints there are.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, inProcess, random, repository, scratch, seeds } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, contents, folderOf, inFolder, opened, settle } = help;

/** How many system calls name a checkpoint's file or a log during the last of these deletions, in a new process. */
async function callsOnCheckpoints(dir, doomed) {
  const log = scratch();
  const wrapper = ['strace', '-f', '-qq', '-e', 'trace=%file', '-o', log.path('trace')];
  const work = (api, { root, doomed }) => {
    const deleted = doomed.slice(0, -1).map((id) => api.deleteCheckpoint(root, id));
    api.loadCheckpoint(`${root}/the last begins`, doomed[0]);
    return [...deleted, api.deleteCheckpoint(root, doomed.at(-1))].every(Boolean);
  };
  expect(await inProcess(work, { root: dir.dir, doomed }, { wrapper })).toEqual({ value: true });
  const last = log.read('trace').split('the last begins').at(-1);
  return last.match(/ck-[\w-]+\.(json|shared)|\.messages\/[0-9a-f]{16}/g).length;
}

describe('a deletion does not look at each checkpoint', () => {
  const growing = (at) => ({ messages: Array.from({ length: at + 1 }, (_, number) => `message ${number}`) });
  test.each([
    ['a plain one', false, growing, (ids) => [ids[0]]],
    ['one with files', false, () => ({ captureFiles: true }), (ids) => [ids[0]]],
    ['the oldest that shares its messages', true, growing, (ids) => [ids[0]]],
    ['the newest, from the second time on', true, growing, (ids) => ids.slice(-2).reverse()],
    ['one of many sessions', true, (at) => ({ sessionId: `${at}`, messages: [at] }), (ids) => ids.slice(0, 2)],
  ])('for %s', async (_, shareMessages, fieldsOf, choose) => {
    const counts = [];
    for (const count of [4, 30]) {
      const { dir, store } = opened(repository(), { shareMessages });
      const ids = [];
      for (let at = 0; at < count; at += 1) ids.push((await store.create({ ...FIELDS, ...fieldsOf(at) })).id);
      counts.push(await callsOnCheckpoints(dir, choose(ids)));
    }
    expect(counts[1]).toBe(counts[0]);
  });

  test("and yet keeps the messages of a user's copy, whichever record that is by now", async () => {
    const { dir, store } = opened(repository(), { shareMessages: true });
    const made = [];
    for (const text of ['one', 'two', 'three']) made.push(await store.create({ ...FIELDS, messages: [text] }));
    const folder = folderOf(dir);
    for (const { id } of made.slice(0, 2)) {
      folder.write({ 'mine.shared': folder.read(`${id}.shared`) });
      await store.delete(id);
    }
    folder.write({ [`${made[1].id}.shared`]: folder.read('mine.shared') });
    expect(await store.load(made[1].id)).toEqual(made[1]);
  });

  test('and yet frees what an earlier deletion had to leave', async () => {
    const { dir, store } = opened(scratch(), { shareMessages: true });
    const save = (...messages) => store.create({ ...FIELDS, messages });
    const [secret, first] = [await save('secret'), await save('common'), await save('common')];
    const logs = folderOf(dir).at('.messages');
    needs('linux');
    const holder = spawn('flock', [logs.path('mutex'), 'sh', '-c', 'echo held; read line']);
    await once(holder.stdout, 'data');
    expect(api.deleteCheckpoint(dir.dir, secret.id)).toBe(true);
    holder.stdin.end();
    await once(holder, 'exit');
    expect(JSON.stringify(contents(logs))).toContain('secret');
    await store.delete(first.id);
    expect(JSON.stringify(contents(logs))).not.toContain('secret');
  });
});

describe.each([false, true])('a list that has found the backup the same (shareMessages: %s)', (shareMessages) => {
  test.each([
    ['the loss of the folder', (dir) => dir.remove('.codeep')],
    [
      'a replaced file',
      (dir, name) =>
        folderOf(dir)
          .remove(name)
          .write({ [name]: 'damaged' }),
    ],
    ...(shareMessages ? [['an edit in place', (dir, name) => fs.writeFileSync(folderOf(dir).path(name), 'x')]] : []),
  ])('still turns to it after %s', async (_, damage) => {
    const { dir, store } = opened(repository(), { shareMessages });
    const { id } = await store.create({ ...FIELDS, messages: ['one'] });
    const listed = await settle().then(() => store.list());
    expect([listed.length, await store.list()]).toEqual([1, listed]);
    damage(dir, `${id}.${shareMessages ? 'shared' : 'json'}`);
    expect(await settle().then(() => store.list())).toEqual(listed);
  });
});

describe('a restore opens only the folders that differ', () => {
  test('and finds other permissions where the contents are the same', async () => {
    const { dir, store, capture } = inFolder({ 'a/b/c/file': '', 'a/b/other': '', 'd/e/file': '', top: '' });
    const modes = () => ['a/b/c/file', 'd/e'].map((name) => help.modeOf(dir, name));
    const [then, { id }] = [modes(), await capture()];
    fs.chmodSync(dir.path('a/b/c/file'), 0o600);
    fs.chmodSync(dir.path('d/e'), 0o700);
    expect([(await store.restoreFiles(id)).written, modes()]).toEqual([['a/b/c/file'], then]);
  });

  test('so a lost tree stops it only if that folder is to be restored', async () => {
    const { dir, store, capture } = inFolder({ 'a/file': 'then a', 'b/file': 'then b' });
    const { id, files } = await capture();
    help.loosen(dir);
    fs.rmSync(help.objectFile(dir, help.storeGit(dir, ['rev-parse', `${files.id}:b`])));
    dir.write({ 'a/file': 'now', 'b/file': 'now' });
    await expect(store.restoreFiles(id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
    await store.restoreFiles(id, { paths: ['a'] });
    expect(contents(dir)).toEqual({ 'a/file': 'then a', 'b/file': 'now' });
  });
});

describe('a capture of a watched workspace', () => {
  const FOLDERS = ['a', 'a/b', 'a/b/c', 'd', 'd/e', 'f'];

  function watched() {
    needs('linux');
    const dir = repository(
      Object.fromEntries(FOLDERS.flatMap((it) => [`${it}/x`, `${it}/y.log`].map((name) => [name, name]))),
    );
    dir.git('config', 'core.fsmonitor', 'true');
    return opened(dir);
  }

  test.each(seeds(3))('equals a plain one after any edits (seed %i)', async (seed) => {
    const [dice, { dir, store, capture }] = [random(seed), watched()];
    const git = (...args) => dir.git('-c', 'core.fsmonitor=false', ...args);
    const edits = [
      (folder, round) => dir.write({ [`${folder}/x`]: `${round}` }),
      (folder, round) => dir.write({ [`${folder}/new${round}/z.log`]: `${round}` }),
      (folder) => dir.remove(`${folder}/x`),
      (folder, round) => fs.renameSync(dir.path(folder), dir.path(`moved${round}`)),
      (folder) => fs.chmodSync(dir.path(folder), dice.pick([0o700, 0o755])),
      (folder) => dir.write({ [`${folder}/.gitignore`]: dice.pick(['*.log', 'x', '']) }),
      (folder) => dir.remove(`${folder}/.gitignore`),
      () => dir.write({ '.git/info/exclude': dice.pick(['*.log', 'b/', '']) }),
      (folder) => git('rm', '-rq', '--cached', '--force', '--ignore-unmatch', folder),
      (folder) => git('init', '--quiet', folder),
      (folder) => dir.remove(`${folder}/.git`),
      () => store.prune({ keepLast: 0 }),
    ];
    for (let round = 0; round < 25; round += 1) {
      const folder = dice.pick(FOLDERS);
      fs.mkdirSync(dir.path(folder), { recursive: true });
      await dice.pick(edits)(folder, round);
      if (round % 4) await settle();
      const { id, files } = await capture();
      // A dry run never goes by the watch.
      expect(await store.restoreFiles(id, { dryRun: true })).toMatchObject({ written: [], deleted: [] });
      const copy = scratch().at('copy');
      execFileSync('cp', ['-a', dir.dir, copy.dir]);
      copy.git('config', 'core.fsmonitor', 'false');
      expect((await opened(copy).capture()).files).toEqual(files);
    }
  });

  test('does not look at an untouched folder, while a restore does', async () => {
    const { dir } = watched();
    const log = scratch();
    const work = async (api, { root, options }) => {
      const store = new api.CheckpointStore(root);
      const { id } = await store.create(options);
      api.loadCheckpoint(`${root}/next call`, id);
      await store.create(options);
      api.loadCheckpoint(`${root}/next call`, id);
      await store.restoreFiles(id);
    };
    await settle();
    const wrapper = ['strace', '-f', '-y', '-qq', '-e', 'trace=%file', '-o', log.path('trace')];
    await inProcess(work, { root: dir.dir, options: { ...FIELDS, captureFiles: true } }, { wrapper });
    const calls = log.read('trace').split(/(?:.*next call.*\n)+/);
    expect(calls.map((trace) => trace.includes('a/b/c')).filter(Boolean)).toHaveLength(2);
    expect([calls[0], calls.at(-1)].map((trace) => trace.includes('a/b/c'))).toEqual([true, true]);
  });
});
