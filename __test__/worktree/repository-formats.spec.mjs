// SHA-256 and reftable are ordinary: git's state is found in either format, and the calls stay in process.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect } from 'vitest';
import { SET_UPS } from '../../scripts/repository-set-ups.mjs';
import { machines, picture } from '../handover/support.mjs';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { commandsBeyond, inSetUp, testIn } from './set-ups.mjs';
import {
  commitIn,
  configure,
  conversation,
  divergedItem,
  expectRefusal,
  expectSound,
  hook,
  killedAt,
  onBothRoutes,
  planItem,
  startItem,
  status,
  text,
  watchingGit,
  withEnvironment,
  withSubmodule,
} from './support.mjs';
import { conflict, identify, lost, submodule } from './work.mjs';

const BOTH = 'SHA-256 and reftable';
const CONFLICT = [{ 'a.txt': 'item\n' }, { 'a.txt': 'root\n' }];

/** Gives a `test` whose cases run in that set-up, where `repository()` has its formats. */
const testAs = (name) => (title, play) => testIn(SET_UPS[name])(title, () => inSetUp(SET_UPS[name], play));

const conflictingItem = () => divergedItem(api, repository({ 'a.txt': 'a\n', 'b.txt': 'b\n' }), ...CONFLICT);
const discardedIds = async (root) => (await api.listDiscarded(root.dir)).map(({ id }) => id);
const ownRefs = (tree) =>
  tree.lines('for-each-ref', '--include-root-refs', '--format=%(refname)').filter((name) => !name.includes('/'));
const updateRefs = (root, lines) =>
  execFileSync('git', ['update-ref', '--stdin'], { cwd: root.dir, input: lines.map((line) => `${line}\n`).join('') });

async function removeAndPrune({ item, root }) {
  await item.remove();
  root.git('gc', '--quiet', '--prune=now');
}

describe.each(['plain', BOTH])("git's own state, in the set-up %s", (name) => {
  const test = testAs(name);
  onBothRoutes(() => {
    test('a removal keeps the edits that git merge --autostash has put away', async () => {
      const started = await conflictingItem();
      conflict(started.tree.write({ 'b.txt': 'the work' }), 'merge', '--autostash', 'main');
      await removeAndPrune(started);
      expect(lost(started.root, 'the work')).toEqual([]);
    });

    test("a removal keeps a commit that only one of the worktree's own refs has", async () => {
      const started = await startItem(api, repository());
      started.tree.commit('an idea', { 'idea.txt': 'the work' }).git('update-ref', 'refs/worktree/idea', 'HEAD');
      started.tree.git('update-ref', 'refs/worktree/blob', 'HEAD:idea.txt');
      started.tree.git('reset', '--quiet', '--hard', 'main');
      await removeAndPrune(started);
      expect(lost(started.root, 'the work')).toEqual([]);
    });

    for (const command of ['cherry-pick', 'revert', 'merge']) {
      test(`recover brings an unfinished ${command} back`, async () => {
        const started = await conflictingItem();
        conflict(started.tree, command, 'main');
        await removeAndPrune(started);
        await started.item.recover((await discardedIds(started.root))[0]);
        expect((await started.item.status()).unfinished).toBe(command);
        started.tree.git(command, '--abort');
        expect(status(started.tree)).toEqual([]);
      });
    }

    test('abortSync leaves none of the state of its merge', async () => {
      const { item, tree } = await conflictingItem();
      expect((await item.sync()).status).toBe('conflict');
      await item.abortSync();
      expect([ownRefs(tree), status(tree)]).toEqual([['HEAD', 'ORIG_HEAD'], []]);
    });
  });

  test("a cherry-pick travels with a turn, and a failed turn's is set aside whole", async () => {
    const { east, west } = machines();
    const pick = (tree) => conflict(tree.commit('mine', { 'a.txt': 'item\n' }), 'cherry-pick', 'main');
    await east.work();
    east.root.commit('theirs', { 'a.txt': 'root\n' });
    await rejection(east.work((tree) => pick(tree) && Promise.reject(new Error('failed'))));
    await east.work();
    expect((await east.item.status()).unfinished).toBeNull();
    const again = planItem(api, east.root, 'again');
    await again.item.recover((await discardedIds(east.root))[0]);
    expect((await again.item.status()).unfinished).toBe('cherry-pick');

    await east.work(pick);
    await west.work();
    expect((await west.item.status()).unfinished).toBe('cherry-pick');
  });

  test("a submodule's commit on a detached HEAD is kept", async () => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    submodule(tree, 'update', '--init');
    const commit = identify(tree.at('lib')).commit('the work').git('rev-parse', 'HEAD');
    submodule(tree, 'update');
    await item.remove();
    await item.recover((await discardedIds(root))[0]);
    expect(tree.at('lib').git('log', '-1', '--format=%s', commit)).toBe('the work');
  });
});

describe.each(['SHA-256', 'reftable', BOTH])('%s', (name) => {
  const test = testAs(name);
  const inProcess = async (call) => {
    const { value, commands } = await watchingGit(call);
    expect(commandsBeyond(SET_UPS[name], commands)).toEqual([]);
    return { value, commands };
  };

  for (const strategy of ['merge', 'squash', 'rebase']) {
    test(`a landing by ${strategy} starts git for a few refs at most`, async () => {
      const { item, root } = await divergedItem(api, repository());
      const formats = root.lines('rev-parse', '--show-object-format', '--show-ref-format');
      expect(formats).toEqual([/SHA/.test(name) ? 'sha256' : 'sha1', /reftable/.test(name) ? 'reftable' : 'files']);
      const before = root.git('rev-parse', 'HEAD');
      const { value, commands } = await inProcess(() => item.land({ strategy }));
      expect([value.status, root.read('item.txt'), status(root)]).toEqual(['merged', 'i\n', []]);
      expect(root.lines('rev-parse', 'ORIG_HEAD', 'HEAD@{1}', 'main@{1}')).toEqual([before, before, before]);
      expect(commands.length).toBeLessThanOrEqual(4);
      expectSound(root);
    });
  }

  test('a turn hands a worktree over in process', async () => {
    const { east, west } = machines();
    await east.work((tree) => tree.commit('work', { 'w.txt': 'w\n' }).write({ 'a.txt': 'edited\n' }));
    await inProcess(async () => {
      await west.run((tree) => tree.write({ 'b.txt': 'more\n' }) && west.item.commit('more', ['b.txt']));
      await east.run(() => 'talk');
    });
    expect([east.tree.read('b.txt'), picture(east.tree)]).toEqual(['more\n', picture(west.tree)]);
  });

  test('a rewind past a moved HEAD keeps what came in', async () => {
    const { item, root, tree } = await startItem(api, repository({ 'a.txt': text() }));
    tree.commit('first turn', { 'a.txt': text({ 9: 'first' }) });
    const store = new api.CheckpointStore(tree.dir);
    const { id } = await store.create({ ...conversation('hi'), captureFiles: true });
    tree.commit('second turn', { 'a.txt': text({ 6: 'second', 9: 'first' }), 'junk.txt': 'junk\n' });
    root.commit('teammate', { 'a.txt': text({ 2: 'patched' }), 'fix.txt': 'the fix\n' });
    await inProcess(() => item.sync());
    await store.restoreFiles(id);
    expect(['a.txt', 'fix.txt'].map((file) => tree.read(file))).toEqual([
      text({ 2: 'patched', 9: 'first' }),
      'the fix\n',
    ]);
    expect(tree.has('junk.txt')).toBe(false);
  });
});

describe('an id of the other hash', () => {
  const test = testAs('SHA-256');

  test('that names a branch is not taken for a commit that was left behind', async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('switch', '--quiet', '--create', 'a'.repeat(40));
    tree.git('switch', '--quiet', 'ws/one');
    await item.remove();
    expect([tree.has(), await discardedIds(root)]).toEqual([false, []]);
  });

  test('never gets from a submodule into the index', async () => {
    const root = repository();
    root.git('update-index', '--add', '--cacheinfo', `160000,${root.git('rev-parse', 'HEAD')},lib`);
    root.git('commit', '--quiet', '--message', 'Add a pointer');
    await withEnvironment({ GIT_DEFAULT_HASH: 'sha1' }, () => repository(undefined, root.at('lib')));
    await Promise.allSettled([commitIn(api, root.write({ 'new.txt': 'new\n' }))]);
    expect(root.git('ls-files', '--stage', 'lib')).toMatch(/^160000 \w{64} 0\tlib$/);
    expectSound(root);
  });
});

describe('an index with SHA-256 ids', () => {
  const settings = { 'core.untrackedCache': true, 'index.threads': 2, 'index.recordEndOfIndexEntries': true };
  for (const more of [{ 'index.version': 2 }, { 'feature.manyFiles': true }]) {
    testAs('SHA-256')(`is read with its extensions, and written for git (${Object.keys(more)})`, async () => {
      const root = configure(repository({ 'a.txt': 'a\n', 'src/b.txt': 'b\n' }), { ...settings, ...more });
      fs.rmSync(root.path('.git/index'));
      root.git('reset', '--quiet');
      root.write({ 'src/b.txt': 'edited\n', 'new/c.txt': 'c\n' }).git('status');
      expect((await watchingGit(() => commitIn(api, root))).commands).toEqual([]);
      expect([root.git('show', 'HEAD:src/b.txt'), status(root)]).toEqual(['edited', []]);
      expectSound(root);
    });
  }
});

onBothRoutes(() => {
  testAs('plain')("formats that only the user's settings name are ignored, as by git", async () => {
    const root = repository();
    root.git('config', '--global', 'extensions.objectFormat', 'sha256');
    root.git('config', '--global', 'extensions.refStorage', 'reftable');
    const { item, tree } = await divergedItem(api, root);
    await commitIn(api, tree.write({ 'new.txt': 'new\n' }));
    expect((await item.integrate()).status).toBe('merged');
    expect([root.read('new.txt'), status(root)]).toEqual(['new\n', []]);
    expectSound(root);
  });
});

describe('a reftable', () => {
  const test = testAs('reftable');

  test('of many blocks, with indexes of several levels, is read as git reads it', async () => {
    const root = configure(repository(), { 'reftable.blockSize': 256 });
    const [first, second] = [root.git('rev-parse', 'HEAD'), root.commit('second').git('rev-parse', 'HEAD')];
    const names = Array.from({ length: 600 }, (_, n) => `${'awz'[n % 3]}s/${n}`);
    updateRefs(
      root,
      names.map((name) => `create refs/heads/${name} ${first}`),
    );
    const started = await startItem(api, root);
    started.tree.git('switch', '--quiet', '--detach');
    started.tree.commit('left behind', { 'idea.txt': 'the work' });
    for (let turn = 0; turn < 12; turn += 1) started.tree.git('switch', '--quiet', turn % 2 ? 'ws/one' : 'as/0');
    for (const dir of [root, started.tree]) dir.git('pack-refs');
    // These lie in a newer table than the refs that they replace.
    updateRefs(root, [`update refs/heads/ws/301 ${second}`, 'delete refs/heads/ws/304']);

    const found = async (name) => {
      const item = new api.IsolatedWorktree(root.dir, scratch().path('item'), name, 'main');
      await item.open();
      return item.currentHead();
    };
    const { value, commands } = await watchingGit(() =>
      Promise.all(['as/3', 'ws/298', 'ws/301', 'ws/304', 'zs/98', 'zz'].map(found)),
    );
    expect(value).toEqual([first, first, second, second, first, second]);
    expect(commandsBeyond(SET_UPS.reftable, commands)).toEqual([]);
    await removeAndPrune(started);
    expect(lost(root, 'the work')).toEqual([]);
  });

  test('has no room for a branch above or below another', async () => {
    const root = repository();
    root.git('branch', 'ws/one');
    for (const branch of ['ws', 'ws/one', 'ws/one/more']) {
      const item = new api.IsolatedWorktree(root.dir, scratch().path('item'), branch, 'main');
      await expectRefusal('ERR_BRANCH_EXISTS', [root], () => item.create());
    }
  });

  test('that is damaged fails the call, and no commit starts a new history', async () => {
    const root = repository();
    root.git('pack-refs');
    const table = root.path('.git/reftable', root.read('.git/reftable/tables.list').trim());
    const sound = fs.readFileSync(table);
    root.write({ 'new.txt': 'new\n' });
    for (const damaged of [sound.subarray(0, 10), sound.subarray(0, -1), Buffer.from(sound).fill(255, 28, 60)]) {
      fs.writeFileSync(table, damaged);
      expect((await rejection(commitIn(api, root))).code).toBe('ERR_GIT_FAILED');
    }
    fs.writeFileSync(table, sound);
    expect([root.lines('log', '--format=%s'), status(root)]).toEqual([['seed'], ['?? new.txt']]);
  });

  test('whose lock another program holds can be waited for, and the wait aborted', async () => {
    const root = repository().write({ 'new.txt': 'new\n', '.git/reftable/tables.list.lock': '' });
    const commit = (options) => new api.AgentWorktree(root.dir).commitWorkingTree('work', undefined, options);
    expect((await rejection(commit({ signal: AbortSignal.timeout(200) }))).name).toBe('AbortError');
    setTimeout(() => fs.rmSync(root.path('.git/reftable/tables.list.lock')), 200);
    await commit();
    expect(root.lines('reflog', '--format=%gs')).toEqual(['commit: work', 'commit (initial): seed']);
  });

  test('does not take a commit whose HEAD a hook has moved', async () => {
    const root = repository().write({ 'new.txt': 'new\n' });
    hook(root, 'commit-msg', 'git update-ref HEAD $(git commit-tree -p HEAD -m theirs HEAD^{tree})');
    expect((await rejection(commitIn(api, root))).code).toBe('ERR_FILE_CHANGED');
    expect(root.lines('log', '--format=%s')).toEqual(['theirs', 'seed']);
  });

  test('is read without git, and a call that would write it fails before any change', async () => {
    const { item, root, tree } = await divergedItem(api, repository());
    const withoutGit = (call) => withEnvironment({ PATH: scratch().dir }, call);
    expect(await withoutGit(() => item.currentHead())).toBe(tree.git('rev-parse', 'HEAD'));
    for (const method of ['integrate', 'remove']) {
      await expectRefusal('ERR_GIT_REQUIRED', [root, tree], () => withoutGit(() => item[method]()));
    }
  });
});

testAs(BOTH)("a reftable's lock is cleared after a kill of ours, and is another program's otherwise", async () => {
  const started = await startItem(api, repository());
  const { item, root, tree } = started;
  const lock = { '.git/reftable/tables.list.lock': '' };
  tree.write({ 'b.txt': 'b\n' });
  root.write(lock);
  expect((await rejection(item.commit('work'))).code).toBe('ERR_LOCKED');
  root.remove(...Object.keys(lock));

  await killedAt('commit-staged', started, 'commit', 'work');
  root.write(lock);
  expect([(await item.commit('work')).hash, status(tree)]).toEqual([tree.git('rev-parse', 'ws/one'), []]);
});
