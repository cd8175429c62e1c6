// Real processes, killed at each named step and at random.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { api, inProcess, random, rejection, repository, scratch, seeds, startProcess } from '../support/index.mjs';
import {
  branches,
  KILL_CALLER,
  callItem,
  changes,
  commitIn,
  expectSound,
  filesIn,
  hook,
  killedAt,
  manyFiles,
  onBothRoutes,
  planItem,
  request,
  startItem,
  status,
} from './support.mjs';

/** A root and an item that adds, edits and deletes files, with an edit and a deletion of the user's own in the root. */
async function readyToMerge(isFastForward) {
  const planned = await startItem(api, repository({ ...manyFiles('old'), 'gone.txt': 'g\n', 'mine.txt': 'm\n' }));
  planned.tree.remove('gone.txt').commit('item work', { ...manyFiles('new'), 'added/new.txt': 'n\n' });
  if (!isFastForward) planned.root.commit('root work', { 'root.txt': 'r\n' });
  planned.root.write({ 'mine.txt': 'edited\n' }).remove('d2/5.txt');
  return planned;
}

onBothRoutes((route) => {
  const points = (shared, inProcessOnly) => (route ? shared : [...shared, ...inProcessOnly]);

  test.each(points(['branch-created', 'worktree-filled'], ['worktree-registered', 'file-checked-out:3']))(
    'a create that is killed at %s can be made again',
    async (point) => {
      const planned = planItem(api, repository(manyFiles('old')));
      await killedAt(point, planned, 'create');
      await planned.item.create();
      expect([filesIn(planned.tree), status(planned.tree)]).toEqual([filesIn(planned.root), []]);
      expectSound(planned.root);
    },
  );

  test('work done in a finished worktree whose create was killed is kept', async () => {
    const planned = planItem(api, repository());
    await killedAt('worktree-filled', planned, 'create');
    planned.tree.write({ 'a.txt': 'edited\n' });
    expect([await planned.item.open(), status(planned.tree)]).toEqual(['adopted', [' M a.txt']]);
  });

  test('a commit in a worktree whose create was killed undoes all of that, and says that there is no worktree', async () => {
    const planned = planItem(api, repository());
    await killedAt('worktree-filled', planned, 'create');
    expect((await rejection(planned.item.commit('work'))).code).toBe('ERR_NOT_A_WORKTREE');
    expect([planned.tree.has(), planned.root.git('branch', '--list', 'ws/one')]).toEqual([false, '']);
  });

  describe('after the open of an evicted item was killed', () => {
    async function killedOpen(point) {
      const planned = await startItem(api, repository({ '.gitignore': '.goodvibes/\n.env\ntmp/\n' }));
      planned.tree.write({ '.env': 'first\n', 'tmp/notes.txt': 'notes\n' });
      await planned.item.evict();
      await killedAt(point, planned, 'open');
      return planned;
    }
    const ignored = (tree) => [tree.read('.env'), tree.read('tmp/notes.txt')];

    test.each(['worktree-filled', 'worktree-made'])('at %s, the next one brings the rest back', async (point) => {
      const { item, root, tree } = await killedOpen(point);
      tree.write({ 'draft.txt': 'begun meanwhile\n' });
      expect([await item.open(), ignored(tree)]).toEqual(['adopted', ['first\n', 'notes\n']]);
      expect(await api.listDiscarded(root.dir)).toEqual([]);
    });

    test('a file that was written since stays, and the kept one is still listed', async () => {
      const { item, root, tree } = await killedOpen('worktree-filled');
      tree.write({ '.env': 'second\n' });
      expect([await item.open(), ignored(tree)]).toEqual(['adopted', ['second\n', 'notes\n']]);
      expect(await api.listDiscarded(root.dir)).toMatchObject([{ reason: 'removed', ignored: ['.env', 'tmp'] }]);
    });

    test("a second eviction's files come back, and not the first one's", async () => {
      const { item, tree } = await killedOpen('worktree-made');
      tree.remove('.env').write({ '.env': 'second\n' });
      await item.evict();
      expect([await item.open(), ignored(tree)]).toEqual(['restored', ['second\n', 'notes\n']]);
    });
  });

  test.each(points(['commit-staged', 'commit-recorded'], ['ref-locked']))(
    'a commit that is killed at %s is made exactly once',
    async (point) => {
      const planned = await startItem(api, repository());
      const { item, root, tree } = planned;
      tree.write({ 'a.txt': 'edited\n', 'b.txt': 'b\n', 'mine.txt': 'm\n' }).git('add', 'mine.txt');
      await killedAt(point, planned, 'commit', 'work', ['a.txt', 'b.txt']);
      await item.open();
      expect(status(tree)).toEqual(point === 'commit-recorded' ? [] : [' M a.txt', 'A  mine.txt', '?? b.txt']);
      await item.commit('work', ['a.txt', 'b.txt']);
      expect([changes(tree), tree.git('rev-list', '--count', 'HEAD'), status(tree)]).toEqual([
        ['M a.txt', 'A b.txt', 'A mine.txt'],
        '2',
        [],
      ]);
      expectSound(root);
    },
  );

  describe.each([true, false])('with fast-forward %s', (isFastForward) => {
    test.each(points(['checkout-noted', 'file-checked-out:3', 'files-updated'], ['ref-locked']))(
      "a merge that is killed at %s is never taken for someone's change",
      async (point) => {
        const planned = await readyToMerge(isFastForward);
        await killedAt(point, planned, 'integrate');
        await commitIn(api, planned.root);
        expect(changes(planned.root)).toEqual(['D d2/5.txt', 'M mine.txt']);
        expectSound(planned.root);
      },
    );

    test.each(['head-moved', 'file-checked-out:3'])('a merge that is killed at %s can be repeated', async (point) => {
      const planned = await readyToMerge(isFastForward);
      await killedAt(point, planned, 'integrate');
      await planned.item.integrate();
      expect([await planned.item.branchHasCommits(), status(planned.root)]).toEqual([false, [' M mine.txt']]);
      expectSound(planned.root);
    });
  });

  test('a merge is undone when git is killed along with us, in a hook', async () => {
    const planned = await readyToMerge(false);
    hook(planned.root, 'pre-merge-commit', `rm "$0"; ${KILL_CALLER} $PPID`);
    expect(await inProcess(callItem, request(planned, 'integrate'))).toEqual({ signal: 'SIGKILL' });
    await commitIn(api, planned.root);
    expect([changes(planned.root), planned.root.state().merging]).toEqual([['D d2/5.txt', 'M mine.txt'], false]);
  });

  test('the next call waits for a git command that has outlived its caller', async () => {
    const planned = await startItem(api, repository());
    hook(planned.root, 'pre-commit', `rm "$0"; ${KILL_CALLER}; sleep 0.5; echo >late.txt`);
    planned.tree.write({ 'b.txt': 'b\n' });
    const { child, done } = startProcess(callItem, request(planned, 'commit', 'work'));
    await new Promise((resolve) => child.on('exit', resolve));
    await planned.item.commit('again');
    const files = planned.tree.lines('diff', '--name-only', 'main', 'HEAD');
    expect([await done, files, status(planned.tree)]).toEqual([{ signal: 'SIGKILL' }, ['b.txt', 'late.txt'], []]);
  });

  test.each(['commit-staged', 'commit-recorded', 'work-preserved', 'folder-moved', 'worktree-forgotten'])(
    'an evict that is killed at %s loses nothing',
    async (point) => {
      const planned = await startItem(api, repository());
      const files = filesIn(planned.tree.write({ 'a.txt': 'edited\n', 'draft.txt': 'd\n' }));
      await killedAt(point, planned, 'evict');
      await planned.item.evict();
      expectSound(planned.root);
      expect([await planned.item.open(), filesIn(planned.tree)]).toEqual(['restored', files]);
    },
  );

  test('a remove that is killed is finished by the next', async () => {
    const planned = await startItem(api, repository());
    await killedAt('folder-moved', planned, 'remove');
    await planned.item.remove();
    expect([branches(planned.root), planned.root.state().worktrees.length]).toEqual([['main'], 1]);
    expectSound(planned.root);
  });

  test.each(seeds(2))('a worker that is killed at random loses nothing (seed %i)', async (seed) => {
    const dice = random(seed);
    const root = repository(manyFiles('old', 60));
    const { item, tree } = planItem(api, root);
    const log = scratch().write({ log: '' });
    const work = async (addon, { top, folder, file, run }) => {
      const files = require('node:fs');
      const own = new addon.IsolatedWorktree(top, folder, 'ws/one', 'main');
      console.log('ready');
      for (let step = 0; ; step += 1) {
        await own.open();
        files.writeFileSync(`${folder}/${run}-${step}.txt`, 'work\n');
        files.appendFileSync(file, `${run}-${step}.txt\n`);
        await (step % 2 ? own.commit('work') : own.evict());
        files.writeFileSync(`${top}/root.txt`, `${run} ${step}\n`);
        await new addon.AgentWorktree(top).commitWorkingTree('root work');
        await own.integrate();
      }
    };
    for (let run = 0; run < 8; run += 1) {
      const { child, done } = startProcess(work, { top: root.dir, folder: tree.dir, file: log.path('log'), run });
      await new Promise((resolve) => child.stdout.once('data', resolve));
      await sleep(dice.below(route ? 600 : 120));
      child.kill('SIGKILL');
      expect(await done).toEqual({ signal: 'SIGKILL' });
    }
    await item.open();
    await item.evict();
    await commitIn(api, root, undefined, 'root work');
    await item.integrate();
    expect(
      log
        .read('log')
        .split('\n')
        .filter((name) => name && root.read(name) !== 'work\n'),
    ).toEqual([]);
    expect(new Set(root.lines('log', '--grep=root work', '--format=', '--name-only'))).toEqual(
      new Set(root.has('root.txt') ? ['root.txt'] : []),
    );
    expect(status(root)).toEqual([]);
    root.git('fsck', '--strict');
  });
});

test('files that were edited in a half-made worktree or a half-merged root are kept, and named', async () => {
  const creating = planItem(api, repository(manyFiles('old')));
  await killedAt('file-checked-out:3', creating, 'create');
  expect((await api.listWorktrees(creating.root.dir))[0].state).toBe('broken');
  const merging = await readyToMerge(true);
  await killedAt('files-updated', merging, 'integrate');

  for (const [dir, call] of [
    [creating.tree, () => creating.item.open()],
    [merging.root, () => commitIn(api, merging.root)],
  ]) {
    dir.write({ 'd0/0.txt': 'edited since\n' });
    const error = await rejection(call());
    expect([error.code, dir.read('d0/0.txt')]).toEqual(['ERR_INTERRUPTED', 'edited since\n']);
    expect(error.message).toMatch(/d0\/0\.txt\. Move them away/);
    dir.remove('d0/0.txt');
    await call();
    expect([dir.read('d0/0.txt'), status(dir)]).toEqual(['old 0\n', []]);
  }
});

test('a half-done merge whose objects git has pruned keeps its files, and the error names the way out', async () => {
  const planned = await startItem(api, repository({ 'a.txt': 'a\n' }));
  const { item, root, tree } = planned;
  tree.commit('item work', { 'b.txt': 'b\n' });
  root.commit('root work', { 'a.txt': 'new\n' });
  await killedAt('files-updated', planned, 'sync', { strategy: 'rebase' });
  root.git('gc', '--prune=now');

  const { code, message } = await rejection(item.evict());
  expect([code, tree.read('a.txt'), tree.read('b.txt')]).toEqual(['ERR_INTERRUPTED', 'new\n', 'b\n']);
  tree.git('reset', '--hard');
  fs.rmSync(/delete (.+\.journal)/.exec(message)[1]);
  expect([(await item.sync({ strategy: 'rebase' })).status, status(tree)]).toEqual(['updated', []]);
});

test('a file that a kill may have cut short does not stop open, and is kept', async () => {
  const planned = planItem(api, repository(manyFiles('old')));
  await killedAt('file-checked-out:3', planned, 'create');
  planned.tree.write({ 'd0/0.txt': 'ol' });
  expect([await planned.item.open(), status(planned.tree)]).toEqual(['created', []]);
  expect((await api.listDiscarded(planned.root.dir))[0].files).toContain('d0/0.txt');
});

test('the journals of format 1 are still understood', async () => {
  const planned = await readyToMerge(true);
  const creating = planItem(api, repository(manyFiles('old')));
  const committing = await startItem(api, repository());
  const removing = await startItem(api, repository());
  committing.tree.write({ 'b.txt': 'b\n' });
  const steps = {
    merge: [planned, 'files-updated', 'integrate'],
    create: [creating, 'file-checked-out:3', 'create'],
    commit: [committing, 'commit-recorded', 'commit', 'work'],
    remove: [removing, 'folder-moved', 'remove'],
  };
  for (const [name, [subject, point, method, ...args]] of Object.entries(steps)) {
    await killedAt(point, subject, method, ...args);
    const { root, item } = subject;
    const stored = fs.readFileSync(
      path.join(import.meta.dirname, `../fixtures/worktree-journal-v1/${name}.json`),
      'utf8',
    );
    const journal = root.list('.git').find((file) => file.endsWith('.journal'));
    root.write({ [`.git/${journal}`]: stored.replace('/repo', root.dir) });
    await item[method](...args);
    expectSound(root);
  }
});
