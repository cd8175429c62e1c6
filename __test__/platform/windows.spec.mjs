// What Windows makes hard. All but the last block holds on every platform.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { FIELDS, captured, contents, inFolder, inRepository, opened } from '../checkpoint/support.mjs';
import { tree } from '../parity/support/snapshot.mjs';
import { fleet } from '../snapshot/support/workers.mjs';
import { api, rejection, scratch } from '../support/index.mjs';
import { withEnvironment } from '../worktree/support.mjs';
import { checkpointOf, snapshotOf } from './support.mjs';

const LONG = ['a', 'b', 'c'].map((letter) => letter.repeat(90)).join('/');

describe('beyond 260 characters', () => {
  test('files are captured, compared, restored and pruned', async () => {
    const files = { [`${LONG}/file`]: 'then' };
    const { dir, store, capture } = opened(scratch().at(LONG).write(files), { shareMessages: true });
    const { id } = await capture();
    dir.remove(LONG[0].repeat(90)).write({ new: 'now' });
    expect((await store.diff(id)).files).toHaveLength(2);
    await store.restoreFiles(id, { paths: [dir.path(LONG), 'new'] });
    expect(contents(dir)).toEqual(files);
    await store.prune({ keepLast: 0 });
    expect(await store.load(id)).toBeNull();
    expect(api.loadCheckpoint(dir.dir, api.createCheckpoint({ ...FIELDS, workspaceRoot: dir.dir }).id)).not.toBeNull();
  });

  test('a session passes from one worker to another', async () => {
    const root = scratch().at(LONG);
    const [a, b] = ['a', 'b'].map((name) => new api.FilesystemSessionStore(root.path('store'), root.path(name)));
    const files = { 'workspace.yaml': 'text', [`${LONG}/file`]: 'deep' };
    await a.runTurn('s1', { turnKey: 't1' }, () => void root.at('a/s1').write(files));
    const { result } = await b.runTurn('s1', { turnKey: 't2' }, () => root.read(`b/s1/${LONG}/file`));
    expect(result).toBe('deep');
  });
});

test('a restore replaces and deletes read-only files', async () => {
  const { dir, store, capture } = inFolder({ changed: 'then' });
  const { id } = await capture();
  dir.write({ changed: 'now', new: 'now' }, 0o444);
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual({ changed: 'then' });
});

test('a session leaves no lock file behind', async () => {
  const { a, shelf } = fleet();
  await a.run('t1');
  await a.store.dehydrate('s1');
  await a.store.delete('s1');
  expect([tree(a.state), tree(shelf)]).toEqual([{}, {}]);
});

test('a snapshot keeps hard links', async () => {
  const { a, b } = fleet();
  fs.linkSync(a.seed().session.path('workspace.yaml'), a.session.path('twin'));
  await a.commit(0, 't1');
  await b.fetch();
  expect(b.session.write({ twin: 'through the other name' }).read('workspace.yaml')).toBe('through the other name');
});

describe.runIf(process.platform === 'win32')('on Windows', () => {
  describe.each(['what?', 'a*', 'NUL', 'con', 'aux.c'])('the name %s is refused before any change', (name) => {
    const expectRefusal = async (call) => expect(await rejection(call)).toMatchObject({ code: 'ERR_UNSAFE_PATH' });

    test('in a snapshot, and as a session id', async () => {
      const { a, shelf, root } = fleet();
      snapshotOf(shelf, ['first', name]);
      a.seed('local');
      const before = tree(root);
      await expectRefusal(a.fetch());
      await expectRefusal(a.store.runTurn(name, { turnKey: 't1' }, () => {}));
      expect(tree(root)).toEqual(before);
    });

    test('in a checkpoint, and among its paths', async () => {
      const { dir, store, capture, id } = await checkpointOf(['first', name]);
      await expectRefusal(store.restoreFiles(id));
      await expectRefusal(store.restoreFiles((await capture()).id, { paths: [name] }));
      expect(contents(dir)).toEqual({});
    });
  });

  test.each([
    ['USERPROFILE', (home) => ({ USERPROFILE: home, HOMEDRIVE: undefined })],
    ['HOMEDRIVE and HOMEPATH', (home) => ({ HOMEDRIVE: home.slice(0, 2), HOMEPATH: home.slice(2) })],
  ])('without HOME, the global ignore file is found through %s', async (_, variables) => {
    const home = scratch().write({ '.config/git/ignore': 'secret' });
    const { dir, capture } = inRepository();
    dir.write({ secret: '' });
    const made = await withEnvironment({ HOME: undefined, ...variables(home.dir) }, capture);
    expect(captured(dir, made)).toEqual(['.gitignore', 'a.txt']);
  });

  describe('a file that another program has open, and does not share,', () => {
    /** libuv's flag for that. */
    const UNSHARED = 0x10000000;

    test('is waited for when it is to be deleted or replaced', async () => {
      const { a, b, shelf } = fleet();
      await a.run('t1');
      const scanner = fs.openSync(shelf.path('s1.v1.tar.br'), UNSHARED);
      setTimeout(() => fs.closeSync(scanner), 200);
      await b.store.delete('s1');
      expect(tree(shelf)).toEqual({});
    });
  });
});
