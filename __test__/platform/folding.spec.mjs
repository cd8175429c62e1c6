// Two spellings of one name, on a disk that takes them for the same.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { captured, contents, inFolder, inRepository } from '../checkpoint/support.mjs';
import { tree } from '../parity/support/snapshot.mjs';
import { fleet } from '../snapshot/support/workers.mjs';
import { onFoldingDisk } from '../support/disks.mjs';
import { api, inProcess, rejection, scratch } from '../support/index.mjs';
import { checkpointOf, snapshotOf } from './support.mjs';

const [NFC, NFD] = ['caf\u00e9', 'cafe\u0301'];
const PAIRS = [['a.txt', 'A.txt'], ...(process.platform === 'win32' ? [] : [[NFC, NFD]])];

/** In two steps, since Wine leaves a name as it is when only its case changes. */
function rename(dir, from, to) {
  fs.renameSync(dir.path(from), dir.path('between'));
  fs.renameSync(dir.path('between'), dir.path(to));
}

async function expectCollision(call, names) {
  const error = await rejection(call);
  expect(error.code, error.message).toBe('ERR_UNSAFE_PATH');
  for (const name of names) expect(error.message).toContain(name);
}

onFoldingDisk(() => {
  describe('a snapshot', () => {
    test.each([
      ...PAIRS.map((pair) => [pair, pair]),
      [
        ['src/a', 'Src/b'],
        ['src', 'Src'],
      ],
      [
        ['lib', 'Lib/b'],
        ['lib', 'Lib'],
      ],
    ])('with %j is refused, and the folder stays', async (paths, names) => {
      const { a, shelf } = fleet();
      snapshotOf(shelf, paths);
      await expectCollision(a.seed('local').fetch(), names);
      expect(tree(a.state)).toEqual({ 's1/': null, 's1/workspace.yaml': 'local' });
    });

    test('with one name twice gives the later file, as tar does', async () => {
      const { a, shelf } = fleet();
      snapshotOf(shelf, ['a.txt', 'a.txt']);
      expect(await a.fetch()).toEqual({ 'a.txt': '1' });
    });
  });

  describe.each(PAIRS)('the sessions %s and %s', (first, second) => {
    const fill = ({ sessionDir }) => fs.writeFileSync(`${sessionDir}/workspace.yaml`, 'first');
    const calls = {
      runTurn: (store) => store.runTurn(second, { turnKey: 'other' }, fill),
      commitSnapshot: (store) => store.commitSnapshot(second, { baseVersion: 0, turnKey: 'other' }),
      checkpoint: (store) => store.checkpoint(second),
      dehydrate: (store) => store.dehydrate(second),
      hydrateSnapshot: (store) => store.hydrateSnapshot(second),
    };

    test.each(Object.keys(calls))("never share a folder: %s rejects, and leaves the first's alone", async (method) => {
      const root = scratch();
      const open = (shelf, state) => new api.FilesystemSessionStore(root.path(shelf), root.path(state));
      await open('one', 'state').runTurn(first, { turnKey: 't1' }, fill);
      if (method === 'hydrateSnapshot') await open('two', 'elsewhere').runTurn(second, { turnKey: 't1' }, fill);
      const store = open('two', 'state');
      const before = tree(root);
      await expectCollision(calls[method](store), [first, second]);
      expect(tree(root)).toEqual(before);
    });

    test.each([
      ['runTurn', {}],
      ['runTurn', { history: 1 }],
      ['dehydrate', {}],
    ])('never share the files that %s stored with the options %j', async (method, options) => {
      const root = scratch().write({ [`one/${first}/workspace.yaml`]: '1', [`two/${second}/workspace.yaml`]: '2' });
      const [one, two] = ['one', 'two'].map(
        (it) => new api.FilesystemSessionStore(root.path('store'), root.path(it), options),
      );
      await (method === 'runTurn' ? one.runTurn(first, { turnKey: 't1' }, fill) : one.dehydrate(first));
      const before = tree(root);
      for (const call of Object.values(calls)) await expectCollision(call(two), [first, second]);
      await two.delete(second);
      expect(tree(root)).toEqual(before);
    });
  });

  describe('a restore', () => {
    test.each([...PAIRS, ['src/a', 'Src/b']])('of both %s and %s is refused before any change', async (...paths) => {
      const { dir, store, id } = await checkpointOf([...paths, 'other']);
      const names = paths.map((name) => name.split('/')[0]);
      await expectCollision(store.restoreFiles(id, { dryRun: true }), names);
      await expectCollision(store.restoreFiles(id), names);
      expect(contents(dir)).toEqual({});
      await store.restoreFiles(id, { paths: ['other', paths[0]] });
      await expectCollision(store.restoreFiles(id, { paths: [paths[1]] }), names);
      expect(contents(dir)).toEqual({ [paths[0]]: '0', other: '2' });
    });

    describe.each(PAIRS)('after %s became %s', (then, now) => {
      test.each([[undefined], [[then]], [[now]]])('with the paths %j brings back its name and text', async (paths) => {
        const { dir, store, capture } = inFolder({ [then]: 'then' });
        const { id } = await capture();
        rename(dir.write({ [then]: 'now' }), then, now);
        expect((await store.diff(id, { paths })).files).toHaveLength(2);
        const { undoId, ...result } = await store.restoreFiles(id, { paths });
        expect([result, contents(dir)]).toEqual([{ written: [then], deleted: [now], skipped: [] }, { [then]: 'then' }]);
        await store.restoreFiles(undoId);
        expect(contents(dir)).toEqual({ [now]: 'now' });
      });

      test('gives folders their names back, with the ignored files in them', async () => {
        const { dir, store, capture } = inFolder({ [`${then}/.gitignore`]: '*.log', [`${then}/${then}/x`]: 'x' });
        fs.mkdirSync(dir.write({ [`${then}/kept.log`]: 'kept' }).path(then, 'empty'));
        const [{ id }, before] = [await capture(), contents(dir)];
        rename(dir, `${then}/${then}`, `${then}/${now}`);
        rename(dir, then, now);
        const after = contents(dir.remove(`${now}/.gitignore`).write({ [`${now}/empty/new`]: '' }));
        const { undoId } = await store.restoreFiles(id);
        expect([contents(dir), dir.list(`${then}/empty`)]).toEqual([before, []]);
        expect((await store.restoreFiles(id)).undoId).toBeNull();
        await store.restoreFiles(undoId);
        expect(contents(dir)).toEqual(after);
      });
    });

    test('that is aborted gives a folder its later name again', async () => {
      const { dir, capture } = inFolder({ 'Src/a': 'a' });
      const { id } = await capture();
      rename(dir, 'Src', 'src');
      const abort = (addon, input) =>
        new addon.CheckpointStore(input.root).restoreFiles(input.id, { signal: new AbortController().signal });
      const { error } = await inProcess(abort, { root: dir.dir, id }, { abortAt: 'file-checked-out' });
      expect([error.code, contents(dir)]).toEqual(['ABORT_ERR', { 'src/a': 'a' }]);
    });

    test('leaves an ignored file that stands where a folder was', async () => {
      const { dir, store, capture } = inFolder({ 'out/a': 'then' });
      const { id } = await capture();
      const now = contents(dir.remove('out').write({ Out: 'work', '.gitignore': 'Out' }));
      expect([(await rejection(store.restoreFiles(id))).code, contents(dir)]).toEqual(['ERR_WOULD_OVERWRITE', now]);
    });

    test('keeps a file that the checkpoint skipped under another spelling', async () => {
      const { dir, store, capture } = inFolder({ 'Large.bin': 'x'.repeat(100) });
      const { id } = await capture({ maxFileBytes: 10 });
      rename(dir.write({ 'Large.bin': 'small' }), 'Large.bin', 'large.bin');
      expect(await store.restoreFiles(id)).toMatchObject({ deleted: [], skipped: ['Large.bin'] });
      expect(contents(dir)).toEqual({ 'large.bin': 'small' });
    });
  });

  test('a capture holds a tracked file that an ignore rule matches, however the index spells it', async () => {
    const { dir, capture } = inRepository({ 'Keep.log': '', 'Out/kept': '', [`${NFC}.log`]: '' });
    dir.write({ '.gitignore': '*.log\n[Oo]ut/\n', 'other.log': '', 'Out/other': '' });
    rename(dir, 'Keep.log', 'keep.log');
    rename(dir, 'Out', 'out');
    rename(dir, `${NFC}.log`, `${NFD}.log`);
    expect(captured(dir, await capture())).toEqual(['.gitignore', `${NFD}.log`, 'keep.log', 'out/kept']);
  });
});
