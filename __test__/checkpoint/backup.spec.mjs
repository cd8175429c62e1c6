// A checkpoint outlives what it is there to undo, and a deleted one stays deleted.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startItem } from '../parity/support/worktree.mjs';
import { api, inProcess, packageRoot, repository } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, backupsOf, contents, folderOf, inRepository, modeOf, opened, remotely } = help;

const MESSAGES = [{ role: 'user', content: 'Rename oldName.' }];
const shell = (dir, script) => execFileSync('sh', ['-c', script], { cwd: dir.dir });
const clean = (dir) => dir.git('clean', '-fdxq');
const listed = (dir) => api.listCheckpoints(dir.dir).map(({ id }) => id);
const everythingIn = (dir) => fs.readdirSync(dir.dir, { recursive: true }).sort();
const savedText = (dir) => Object.values(contents(backupsOf(dir))).join();

/** A repository with uncommitted work, and a checkpoint of it. */
async function captured(shareMessages, dir = repository({ 'main.js': 'oldName();\n' })) {
  const workspace = opened(dir.write({ 'draft.txt': 'oldName, not committed\n' }), { shareMessages });
  return { ...workspace, files: contents(dir), made: await workspace.capture({ messages: MESSAGES }) };
}

const MISHAPS = {
  'git clean -fdx': clean,
  'git stash -a': (dir) => dir.git('stash', '-aq'),
  'deleting all files': (dir) => fs.readdirSync(dir.dir).forEach((name) => name === '.git' || dir.remove(name)),
  'sed -i on what matches': (dir) =>
    shell(dir, 'grep -rl oldName . --exclude-dir=.git | xargs sed -i s/oldName/newName/g'),
  'sed -i on every file': (dir) => shell(dir, "find . -name .git -prune -o -type f -exec sed -i 's/[a-e]/z/g' {} +"),
};

describe.each([false, true])('with shareMessages: %s', (shareMessages) => {
  test.each(Object.keys(MISHAPS))('a checkpoint is read and rewound after %s, again and again', async (name) => {
    const { dir, store, files, made } = await captured(shareMessages);
    for (let round = 0; round < 2; round += 1) {
      await help.settle();
      MISHAPS[name](dir);
      expect([api.loadCheckpoint(dir.dir, made.id), listed(dir).at(-1)]).toEqual([made, made.id]);
      const { undoId } = await store.restoreFiles(made.id, { messages: [...MESSAGES, round] });
      expect([contents(dir), (await store.load(undoId)).messages]).toEqual([files, [...MESSAGES, round]]);
    }
    // The folder is whole again by itself.
    dir.remove('.git').remove('draft.txt');
    await store.restoreFiles(made.id);
    expect([contents(dir), await store.load(made.id)]).toEqual([files, made]);
  });

  test('reading lost checkpoints creates nothing', async () => {
    const { dir, store, made } = await captured(shareMessages);
    clean(dir);
    const before = everythingIn(dir);
    expect([await store.load(made.id), listed(dir)]).toEqual([made, [made.id]]);
    expect((await store.diff(made.id)).files).toMatchObject([{ path: 'draft.txt', status: 'deleted' }]);
    expect((await store.restoreFiles(made.id, { dryRun: true })).written).toEqual(['draft.txt']);
    expect(everythingIn(dir)).toEqual(before);
  });

  const unlink = (dir, id) => folderOf(dir).remove(`${id}.${shareMessages ? 'shared' : 'json'}`);
  test.each([
    ['delete', ({ store }, id) => store.delete(id)],
    ['deleteCheckpoint', ({ dir }, id) => api.deleteCheckpoint(dir.dir, id)],
    ['deleteCheckpoint after a clean', ({ dir }, id) => (clean(dir), api.deleteCheckpoint(dir.dir, id))],
    ['prune', ({ store }) => store.prune({ keepLast: 1 })],
    ['prune after a clean', ({ dir, store }) => (clean(dir), store.prune({ keepLast: 1 }))],
    ['another program, before a list', ({ dir }, id) => (unlink(dir, id), listed(dir))],
    ['another program, before a load', ({ dir, store }, id) => (unlink(dir, id), store.load(id))],
  ])('a checkpoint that is deleted by %s stays deleted, and a prune frees it', async (_, remove) => {
    const workspace = await captured(shareMessages);
    const { dir, store, capture, made } = workspace;
    const only = help.blobId(dir, dir.read('draft.txt'));
    dir.remove('draft.txt');
    const kept = await capture({ messages: ['kept'] });
    await remove(workspace, made.id);
    clean(dir);
    expect([listed(dir), await store.load(made.id)]).toEqual([[kept.id], null]);
    await store.prune({ keepLast: 9 });
    clean(dir);
    await store.restoreFiles(kept.id);
    expect([await store.load(kept.id), help.storedObjects(dir).includes(only)]).toEqual([kept, false]);
    expect(savedText(dir)).not.toContain('Rename oldName');
    await store.prune({ keepLast: 0 });
    expect(savedText(dir).length).toBeLessThan(30);
  });

  test.each(['checkpoint-bringing-back', 'checkpoint-bringing-back:3', 'checkpoint-pairing'])(
    'a kill at %s loses nothing',
    async (killAt) => {
      const { dir, store, files, made } = await captured(shareMessages);
      clean(dir);
      expect(await remotely(dir, 'restoreFiles', [made.id], { killAt })).toEqual({ signal: 'SIGKILL' });
      await store.restoreFiles(made.id);
      expect([contents(dir), await store.load(made.id)]).toEqual([files, made]);
    },
  );

  test.each([
    ['open', ({ item }) => item.evict().then(() => item.open())],
    [
      'recover',
      async ({ item, root }) => {
        await item.remove();
        await item.recover((await api.listDiscarded(root.dir))[0].id);
      },
    ],
  ])("an item's checkpoints outlive a clean before its removal, and one after its %s", async (_, cycle) => {
    const started = await startItem(api, repository());
    const { dir, store, files, made } = await captured(shareMessages, started.tree);
    clean(dir);
    await cycle(started);
    clean(dir);
    await store.restoreFiles(made.id);
    expect([contents(dir), await store.load(made.id)]).toEqual([files, made]);
    await started.item.remove({ keepDiscarded: false });
    expect(everythingIn(started.root.at('.git')).filter((name) => name.includes('checkpoints'))).toEqual([]);
  });
});

test("an item's files are rewound after the agent has deleted everything, its .git too", async () => {
  const { tree } = await startItem(api, repository());
  const { dir, store, files, made } = await captured(false, tree);
  fs.readdirSync(dir.dir).forEach((name) => dir.remove(name));
  await store.restoreFiles(made.id);
  expect(contents(dir)).toEqual(files);
});

test('shared messages outlive a script that edits every file in place', async () => {
  const { dir, store, capture, made } = await captured(true);
  await help.settle();
  for (const [name, text] of Object.entries(contents(folderOf(dir)))) {
    if (!name.startsWith('.files.git')) folderOf(dir).write({ [name]: text.replace(/oldName|model/g, 'newName') });
  }
  expect(await store.load(made.id)).toEqual(made);
  const next = await capture({ messages: [...MESSAGES, 'more'] });
  dir.remove('.git');
  expect([await store.load(made.id), await store.load(next.id)]).toEqual([made, next]);
});

test('messages that only the folder has, as from an earlier release, are not lost to the backup', async () => {
  const { dir, store, made } = await captured(true);
  fs.renameSync(dir.path('.git'), dir.path('../away'));
  const next = await store.create({ ...FIELDS, messages: [...MESSAGES, 'more'] });
  fs.renameSync(dir.path('../away'), dir.path('.git'));
  await store.prune({ keepLast: 9 });
  clean(dir);
  expect([await store.load(made.id), await store.load(next.id)]).toEqual([made, next]);
});

test('an edit in place is followed, and so is the mending of a damaged file', async () => {
  const { dir, store, made } = await captured(false);
  const name = `${made.id}.json`;
  folderOf(dir).write({ [name]: JSON.stringify({ ...made, name: 'edited' }) });
  expect((await store.load(made.id)).name).toBe('edited');
  folderOf(dir)
    .write({ [name]: '{' })
    .remove(name)
    .write({ [name]: JSON.stringify({ ...made, name: 'mended' }) });
  await store.create(FIELDS);
  clean(dir);
  expect((await store.load(made.id)).name).toBe('mended');
});

test('a folder that another program has made anew, or that a stash brings back, deletes nothing', async () => {
  const { dir, store, made } = await captured(false);
  dir.git('stash', '-aq');
  const theirs = { ...FIELDS, id: 'ck-2020-01-01-0a1b2c3d', createdAt: '2020-01-01T00:00:00.000Z' };
  folderOf(dir).write({ [`${theirs.id}.json`]: JSON.stringify(theirs) });
  const later = await store.create(FIELDS);
  dir.remove('.codeep').git('stash', 'pop', '-q');
  expect(listed(dir)).toEqual([later.id, made.id, theirs.id]);
});

test('what comes back is as private as it was, and so is the backup', async () => {
  const { dir, store, made } = await captured(true);
  fs.chmodSync(dir.path('.codeep'), 0o700);
  await store.create(FIELDS);
  clean(dir);
  await store.restoreFiles(made.id);
  const modes = [modeOf(backupsOf(dir), '.'), modeOf(folderOf(dir), '.'), modeOf(folderOf(dir), '.files.git/objects')];
  expect(modes).toEqual(['700', '700', '700']);
});

test('each workspace of a repository has its own, which ends 14 days after the workspace', async () => {
  const root = inRepository();
  const { dir, store, files, made } = await captured(false, root.dir.at('scratch'));
  clean(root.dir);
  expect([dir.has('.'), listed(root.dir)]).toEqual([false, []]);
  await root.store.prune({ keepLast: 0 });
  await store.restoreFiles(made.id);
  expect(contents(dir)).toEqual(files);

  clean(root.dir);
  await root.store.prune({ keepLast: 0 });
  const [backup] = backupsOf(root.dir).list();
  fs.utimesSync(backupsOf(root.dir).path(backup, 'abandoned'), 1000, 1000);
  await root.store.prune({ keepLast: 0 });
  expect(backupsOf(root.dir).list()).toEqual([]);
});

test('a git folder that may not be written keeps no call from working', async () => {
  const { dir } = inRepository();
  const user = help.unprivileged(dir);
  fs.chmodSync(dir.path('.git'), 0o555);
  const { value } = await remotely(dir, 'create', [{ ...FIELDS, captureFiles: true }], user);
  const restored = await remotely(dir.remove('a.txt'), 'restoreFiles', [value.id], user);
  const deleted = await remotely(dir, 'delete', [value.id], user);
  fs.chmodSync(dir.path('.git'), 0o755);
  expect([restored.value.written, deleted.value]).toEqual([['a.txt'], true]);
});

test('where no hard link can be made, the backup and the packs are copies', async () => {
  const dir = repository({ 'main.js': randomBytes(100).toString('hex') });
  dir.git('gc', '--quiet');
  const files = contents(dir.write({ 'draft.txt': 'not committed' }));
  const failing = ['-e', 'trace=link,linkat', '-e', 'inject=link,linkat:error=EXDEV'];
  const options = { wrapper: ['strace', '-f', '-qq', '-o', '/dev/null', ...failing] };
  const { value } = await remotely(dir, 'create', [{ ...FIELDS, captureFiles: true }], options);
  clean(dir);
  await remotely(dir.remove('main.js'), 'restoreFiles', [value.id], options);
  expect([contents(dir), fs.statSync(folderOf(dir).path(`${value.id}.json`)).nlink]).toEqual([files, 1]);
});

test('processes that create and delete at once, after a clean, lose none and bring none back', async () => {
  const { dir, made } = await captured(true);
  clean(dir);
  const churn = async (api, { root, fields, name }) => {
    const [store, kept] = [new api.CheckpointStore(root, { shareMessages: name === 'x' }), []];
    for (let round = 0; round < 20; round += 1) {
      const { id } = await store.create({ ...fields, messages: [`${name} ${round}`] });
      if (round % 4) await store.delete(id);
      else kept.push(id);
    }
    return kept;
  };
  const outcomes = await Promise.all(
    ['x', 'y', 'z'].map((name) => inProcess(churn, { root: dir.dir, fields: FIELDS, name })),
  );
  const kept = [made.id, ...outcomes.flatMap(({ value }) => value)].sort();
  expect(listed(dir).sort()).toEqual(kept);
  clean(dir);
  expect(listed(dir).sort()).toEqual(kept);
  expect(kept.filter((id) => api.loadCheckpoint(dir.dir, id) === null)).toEqual([]);
});

test('a backup in format version 1 is read, and brought back', async () => {
  const { dir, store } = inRepository();
  fs.cpSync(`${packageRoot}/__test__/fixtures/checkpoint-backup-v1`, backupsOf(dir).dir, { recursive: true });
  const backup = backupsOf(dir).at(backupsOf(dir).list()[0]);
  fs.renameSync(backup.path('files'), backup.path('.files.git'));
  const [shared, whole] = listed(dir);
  await store.restoreFiles(whole);
  dir.remove('.git');
  expect([dir.read('draft.txt'), (await store.load(shared)).messages]).toEqual(['not committed\n', MESSAGES]);
});
