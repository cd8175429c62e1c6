// Checkpoints and sessions on a disk that has no hard links, and no modes.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { contents, inRepository } from '../checkpoint/support.mjs';
import { fleet } from '../snapshot/support/workers.mjs';
import { onDiskWithoutLinks } from '../support/disks.mjs';
import { api } from '../support/index.mjs';
import os from 'node:os';
import path from 'node:path';
import { Dir } from '../parity/harness.mjs';

const usualDisk = os.tmpdir();

onDiskWithoutLinks(() => {
  test('a restore and its undo bring the files back', async () => {
    const { dir, store, capture } = inRepository({ 'Src/a': 'then', gone: 'then' });
    const [{ id }, then] = [await capture(), contents(dir)];
    fs.renameSync(dir.path('Src'), dir.path('src'));
    const now = contents(dir.remove('gone').write({ 'src/a': 'now', new: 'now' }));
    const { undoId } = await store.restoreFiles(id);
    expect(contents(dir)).toEqual(then);
    await store.restoreFiles(undoId);
    expect(contents(dir)).toEqual(now);
  });

  test('two workers take turns', async () => {
    const { a, b } = fleet();
    for (const [worker, key] of [
      [a, 't1'],
      [b, 't2'],
      [a, 't3'],
    ])
      await worker.run(key);
    expect(a.session.read('log')).toBe('t1;t2;t3;');
  });

  test('a commit leaves no trace of the archive that it replaces, however slowly files close', async () => {
    const { a, shelf } = fleet();
    await a.turn(0, 't1');
    const pause = ['-P', shelf.path('s1.v1.tar.br'), '-e', 'trace=close', '-e', 'inject=close:delay_enter=500ms'];
    const commit = async ({ store, id, fs: files }, folder) => {
      await store.commitSnapshot(id, { baseVersion: 1, turnKey: 't2' });
      return files.readdirSync(folder).sort();
    };
    const outcome = await a.seed('t2').elsewhere(commit, shelf.dir, { wrapper: ['strace', '-fo/dev/null', ...pause] });
    expect(outcome).toEqual({ value: ['s1.meta.json', 's1.v2.tar.br'] });
  });

  test("a snapshot's hard links arrive as copies", async ({ onTestFinished }) => {
    const { a, shelf } = fleet();
    const state = new Dir(fs.mkdtempSync(path.join(usualDisk, 'agent-state-'))).write({ 's1/workspace.yaml': 'one' });
    onTestFinished(() => void state.remove());
    fs.linkSync(state.path('s1/workspace.yaml'), state.path('s1/twin'));
    await new api.FilesystemSessionStore(shelf.dir, state.dir).dehydrate('s1');
    expect(await a.fetch()).toEqual({ twin: 'one', 'workspace.yaml': 'one' });
  });
});
