// runTurn with a worktree: what travels, what rolls back, and what is refused.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { api, packageRoot, random, rejection, repository, scratch, seeds } from '../support/index.mjs';
import { editor } from '../worktree/random-edits.mjs';
import {
  expectRefusal,
  expectSound,
  onDefaultRoute,
  testWithLfs,
  testWithNewGit,
  watchingGit,
  withEnvironment,
  withSubmodule,
} from '../worktree/support.mjs';
import { conflict, identify, lost, submodule } from '../worktree/work.mjs';
import { SAVED, everyKind, machines, manifestOf, packsOf, picture } from './support.mjs';

const failure = new Error('the body fails');
const failing = (machine, body) =>
  expect(
    machine.run(async (...args) => {
      await body(...args);
      throw failure;
    }),
  ).rejects.toBe(failure);

onDefaultRoute(() => {
  test('commits, the index and the files arrive on a clone that has never seen the item', async () => {
    const { east, west } = machines();
    const left = await east.work(everyKind);
    expect(await west.work()).toEqual(left);
    expect([await west.discarded(), west.root.state().status]).toEqual([[], []]);
    const back = await west.work(() => west.item.commit('all of it'));
    expect(await east.work()).toEqual(back);
    [east, west].forEach(({ root }) => expectSound(root));
  });

  test('what differs goes to the discarded work, and ignored files stay', async () => {
    const { east, west } = machines();
    const left = await east.work((tree) => tree.write({ 'out.log': 'forced\n' }).git('add', '-f', 'out.log'));
    await west.item.create();
    west.tree.commit('local', { 'local.txt': 'only committed\n' }).write({ 'a.txt': 'only staged\n' }).git('add', '.');
    west.tree.write({ 'a.txt': 'only edited\n', 'u.txt': 'only untracked\n', 'out.log': 'only in the way\n' });
    repository({ inner: 'only nested\n' }, west.tree.write({ 'deps/x': 'x' }).at('nested'));
    const before = picture(west.tree);
    expect([await west.work(), west.tree.read('deps/x')]).toEqual([left, 'x']);
    west.root.git('gc', '--quiet', '--prune=now');
    const kinds = ['committed', 'staged', 'edited', 'untracked', 'in the way', 'nested'];
    expect(lost(west.root, ...kinds.map((kind) => `only ${kind}`))).toEqual([]);

    const [{ id }, ...others] = await west.discarded();
    const again = west.root.at('.goodvibes/.worktrees/again');
    await new api.IsolatedWorktree(west.root.dir, again.dir, 'ws/again', 'main').recover(id);
    expect([picture(again), others]).toEqual([{ ...before, status: before.status.replace('ws/one', 'ws/again') }, []]);
  });

  test.each(['first', 'later'])('a %s turn that fails rolls the code back with the transcript', async (which) => {
    const { east } = machines();
    await east.item.create();
    east.tree.write({ 'mine.txt': 'from before\n' });
    const before = which === 'first' ? picture(east.tree) : await east.work(everyKind);
    await failing(east, (tree, { sessionDir }) => {
      fs.writeFileSync(`${sessionDir}/log`, 'half');
      tree.commit('half', { 'b.txt': 'half committed\n' }).write({ 'h.txt': 'half written\n' });
    });
    expect([await east.work(), east.session.has('log')]).toEqual([before, false]);
    expect(lost(east.root, 'half committed', 'half written')).toEqual([]);
  });

  test('a superseded turn stores no code, and a replayed one brings the stored code', async () => {
    const { east, west } = machines();
    await east.work();
    let won;
    const slow = await east.run(async (tree) => {
      tree.write({ 'a.txt': 'the loser\n' });
      won = await west.run((other) => void other.commit('won', { 'a.txt': 'the winner\n' }), 'winner');
    });
    expect(slow.status).toBe('superseded');
    expect(await east.run(() => expect.unreachable(), 'winner')).toEqual({ ...won, status: 'replayed' });
    expect([picture(east.tree), lost(east.root, 'the loser')]).toEqual([won.result, []]);

    const twin = await east.run(async (tree) => {
      tree.write({ 'b.txt': 'the slow twin\n' });
      await west.run((other) => void other.write({ 'b.txt': 'the quick twin\n' }), 'twin');
    }, 'twin');
    expect([twin.status, picture(east.tree)]).toEqual(['replayed', picture(west.tree)]);
  });

  test('a clone that lacks the base is told what to fetch, and is left as it was', async () => {
    const { origin, east, west } = machines();
    const base = origin.commit('upstream moves', { 'up.txt': 'u\n' }).git('rev-parse', 'HEAD');
    east.root.git('pull', '--quiet');
    const left = await east.work(everyKind);
    const objects = west.root.git('count-objects', '-v');
    const { message } = await expectRefusal('ERR_COMMIT_NOT_FOUND', [west.root, west.tree], () => west.run());
    expect(message).toMatch(new RegExp(`${base}.*git fetch origin main`, 's'));
    expect(west.root.git('count-objects', '-v')).toBe(objects);
    west.root.git('fetch', '--quiet');
    expect(await west.run((_, { start }) => start)).toMatchObject({ result: 'warm' });
    expect(picture(west.tree)).toEqual(left);
  });

  test('it stores what the upstream lacks, of the base branch too, and nothing else', async () => {
    const { east, machine } = machines({ files: { large: randomBytes(300_000) } });
    east.root.commit('not pushed', { 'base.txt': 'local base\n' });
    await east.run((tree) => tree.commit('work', { 'w.txt': 'w\n' }).write({ 'u.txt': 'u\n' }).dir);
    expect(await east.store.getSnapshotSizeBytes('s1')).toBeLessThan(5000);
    expect(await machine('shallow', '--depth=1').work()).toEqual(picture(east.tree));

    const plain = repository();
    for (const pack of packsOf(east)) {
      const input = fs.readFileSync(east.session.path(SAVED, pack));
      execFileSync('git', ['index-pack', '--stdin'], { cwd: plain.dir, input });
    }
    expect(plain.git('show', `${manifestOf(east).head}:base.txt`)).toBe('local base');
  });

  test('a turn leaves the packs that it does not change, and drops those that are not needed', async () => {
    const { east, west } = machines();
    await east.work((tree) => tree.commit('large', { one: randomBytes(100_000) }).write({ two: randomBytes(300_000) }));
    const large = packsOf(east);
    for (let turn = 0; turn < 4; turn += 1) {
      await east.work((tree) => {
        tree.write({ 'a.txt': `${turn}\n`, 'b.txt': `b${turn}\n` }).git('commit', '-m', 'small', 'a.txt');
      });
    }
    expect([large.length, packsOf(east).length]).toEqual([2, 4]);
    expect(packsOf(east)).toEqual(expect.arrayContaining(large));
    expect(await west.work()).toEqual(picture(east.tree));
    await west.work((tree) => tree.remove('two').git('reset', '--quiet', '--hard', 'origin/main'));
    expect(packsOf(west)).toEqual([]);
  });

  test.each([
    ['merge', ['merge', 'main']],
    ['cherry-pick', ['cherry-pick', 'main']],
  ])('a %s with conflicts is concluded on the other clone', async (kind, command) => {
    const { east, west } = machines();
    const left = await east.work((tree) => {
      east.root.commit('theirs', { 'a.txt': 'theirs\n', 'b.txt': 'theirs\n' });
      conflict(tree.commit('ours', { 'a.txt': 'ours\n', 'b.txt': 'ours\n' }), ...command);
      tree.write({ 'b.txt': 'settled\n' }).git('add', 'b.txt');
    });
    expect(await west.work()).toEqual(left);
    await expect(west.item.commit('too early')).rejects.toThrow(/unmerged/);
    const done = await west.work((tree) => tree.write({ 'a.txt': 'both\n' }) && west.item.commit('settled'));
    expect(west.tree.git('log', '-1', '--format=%p').split(' ')).toHaveLength(kind === 'merge' ? 2 : 1);
    expect(await east.work()).toEqual(done);
  });

  test.each([
    ['ERR_WRONG_BRANCH', (tree) => tree.git('switch', '--quiet', '--detach')],
    ['ERR_WRONG_BRANCH', (tree) => tree.git('switch', '--quiet', '-c', 'other')],
    ['ERR_NESTED_REPOSITORY', (tree) => repository(undefined, tree.at('app'))],
    ['ERR_MERGE_IN_PROGRESS', (tree, root) => root.commit('r', { 'a.txt': 'r\n' }) && conflict(tree, 'rebase', 'main')],
    ['ERR_NOT_A_WORKTREE', (tree) => tree.remove()],
  ])('a body that leaves what cannot be stored gets %s, and the next turn starts over', async (code, misstep) => {
    const { east } = machines();
    const before = await east.work((tree) => tree.commit('stored', { 'a.txt': 'stored\n' }));
    const refused = east.run((tree) => [misstep(tree.commit('more', { 'b.txt': 'careless\n' }), east.root)].length);
    expect((await rejection(refused)).code).toBe(code);
    expect(await east.run()).toEqual({ status: 'committed', version: 2, result: before });
    expect(lost(east.root, 'careless')).toEqual([]);
  });

  test('a file stays private, and stays the item’s although one clone ignores it', async () => {
    const { east, west } = machines();
    west.root.write({ '.git/info/exclude': 'key\n' });
    await east.work((tree) => tree.write({ key: 'one' }, 0o600));
    await west.work((tree) => fs.appendFileSync(tree.path('key'), ' two'));
    await east.work();
    expect([east.tree.read('key'), fs.statSync(west.tree.path('key')).mode & 0o777]).toEqual(['one two', 0o600]);
  });

  test('an item that was evicted or removed between turns comes back as it was stored', async () => {
    const { east } = machines();
    const left = await east.work((tree) => tree.commit('work', { 'w.txt': 'w\n' }).write({ 'u.txt': 'u\n' }));
    for (const method of ['evict', 'remove']) {
      await east.item[method]();
      await api.pruneDiscarded(east.root.dir, { olderThanMs: 0 });
      east.root.git('gc', '--quiet', '--prune=now');
      expect(await east.work()).toEqual(left);
    }
  });

  test('a submodule’s pointer travels, and its own work is refused', async () => {
    const { root: origin, lib } = withSubmodule();
    const { east, west } = machines({ origin });
    const pinned = lib.commit('newer').git('rev-parse', 'HEAD');
    await east.work((tree) => {
      submodule(tree, 'update', '--quiet', '--init', '--remote');
      tree.git('add', 'lib');
    });
    await west.work();
    expect(west.tree.git('rev-parse', ':lib')).toBe(pinned);
    const refused = east.run((tree) => void tree.write({ 'lib/a.txt': 'inside the submodule\n' }));
    expect((await rejection(refused)).code).toBe('ERR_NESTED_REPOSITORY');
    await east.work();
    expect(lost(east.root, 'inside the submodule')).toEqual([]);
  });

  testWithLfs('the content of a file in Git LFS goes along', async () => {
    const { east, west } = machines({ files: { '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n' } });
    [east, west].forEach(({ root }) => root.git('lfs', 'install', '--local'));
    const left = await east.work((tree) => {
      tree.commit('old', { 'x.bin': 'old content' }).commit('new', { 'x.bin': 'new content' });
      tree.write({ 'y.bin': 'staged content' }).git('add', 'y.bin');
    });
    expect(await west.work()).toEqual(left);
    west.tree.git('reset', '--quiet', '--hard', 'HEAD~');
    expect(west.tree.read('x.bin')).toBe('old content');
  });

  test.each(seeds(3))('random work passes back and forth exactly, seed %i', async (seed) => {
    const [{ east, west }, choices] = [machines(), random(seed)];
    const { edit } = editor(choices);
    const act = (tree) => {
      for (let step = 0; step < 8; step += 1) {
        const isFile = (name) => name && fs.lstatSync(tree.path(name), { throwIfNoEntry: false })?.isFile();
        const listed = tree.git('ls-files', '-z', '-co', '--exclude-standard').split('\0');
        const isReachable = (name) =>
          name.split('/').every((_, at, parts) => !at || isFolder(tree, parts.slice(0, at)));
        edit(listed.filter((name) => isReachable(name) && isFile(name)))(tree);
        if (choices.chance(0.2)) tree.git('add', '--all');
        if (choices.chance(0.15)) tree.git('commit', '--quiet', '--allow-empty', '-m', 'work');
      }
      // Ignored files do not travel, and a later turn's rules could bring them to light.
      tree.git('clean', '-ffdXq');
    };
    // Git itself would give a new checkout other line endings once the attributes have changed.
    [east, west].forEach(({ root }) => root.write({ '.git/info/attributes': '* -text\n' }));
    let left = await east.work(act);
    for (let turn = 0; turn < 5; turn += 1) {
      const machine = choices.pick([east, west]);
      if (choices.chance(0.3)) await failing(machine, act);
      left = await machine.work((tree) => {
        expect(picture(tree)).toEqual(left);
        act(tree);
      });
    }
  });
});

const isFolder = (tree, parts) => fs.lstatSync(tree.path(...parts), { throwIfNoEntry: false })?.isDirectory();

test('a turn that changes no code writes nothing of it, and an ordinary hand-over starts no git', async () => {
  const { east, west } = machines();
  await east.work((tree) => tree.commit('work', { 'w.txt': 'w\n' }).write({ 'a.txt': 'edited\n' }));
  const written = () => [east.tree.path('a.txt'), east.session.path(SAVED, 'manifest.json')].map(changeTime);
  const before = written();
  const { commands } = await watchingGit(async () => {
    await east.run(() => 'talk');
    expect(written()).toEqual(before);
    await west.run((tree) => tree.write({ 'b.txt': 'more\n' }) && west.item.commit('more', ['b.txt']));
    await east.run(() => 'talk');
  });
  expect([commands, picture(east.tree)]).toEqual([[], picture(west.tree)]);
});

const changeTime = (file) => fs.statSync(file, { bigint: true }).ctimeNs;

test('an edit of the same size and time is noticed', async () => {
  const { east, west } = machines();
  for (const content of ['one', 'two']) {
    await east.work((tree) => fs.utimesSync(tree.write({ 'u.txt': content }).path('u.txt'), 1000, 1000));
  }
  expect((await west.work()).files['u.txt']).toBe('two');
});

test('a fork and a revert cover the code, and a late retry leaves it at the newest version', async () => {
  const { east, west } = machines({ options: { history: 5 } });
  const first = await east.run(everyKind, 'first');
  const second = await east.work((tree) => tree.commit('later', { 'b.txt': 'later\n' }));
  expect([(await west.run(undefined, 'first')).status, picture(west.tree)]).toEqual(['replayed', second]);
  await east.store.fork('s1', 's2', { version: 1 });
  expect((await west.run(undefined, 'in the fork', 's2')).result).toEqual(first.result);
  await west.store.revert('s1', { version: 1, baseVersion: 2, turnKey: 'back' });
  expect(await east.work()).toEqual(first.result);
});

test('with a history, large files that a turn leaves alone are not stored again', async () => {
  const { east, shelf } = machines({ options: { history: 5 } });
  const stored = () =>
    shelf.list('s1.packs').reduce((sum, it) => sum + fs.statSync(shelf.path('s1.packs', it)).size, 0);
  await east.run((tree) => tree.commit('large', { a: randomBytes(400_000) }).write({ b: randomBytes(400_000) }).dir);
  const before = stored();
  await east.run((tree) => tree.write({ 'a.txt': 'edited\n' }) && east.item.commit('small', ['a.txt']));
  expect([before > 800_000, stored() - before < 20_000]).toEqual([true, true]);
});

test('a sync is given up on another clone as it would be on its own', async () => {
  const { east, west } = machines();
  let before;
  await east.work(async (tree) => {
    tree.commit('ours', { 'a.txt': 'ours\n' }).write({ 'b.txt': 'from before\n' });
    before = picture(tree);
    east.root.commit('theirs', { 'a.txt': 'theirs\n' });
    expect(await east.item.sync()).toEqual({ status: 'conflict', files: ['a.txt'] });
    tree.write({ 'src/c.txt': 'edited since\n', 'new.txt': 'added since\n' });
  });
  expect(await west.work(() => west.item.abortSync())).toEqual(before);
  expect(await east.work()).toEqual(before);
});

test('a turn without the worktree leaves the stored code as it is', async () => {
  const { east, west } = machines();
  const left = await east.work(everyKind);
  await west.store.runTurn('s1', { turnKey: 'talk' }, () => {});
  expect([west.tree.has(), await west.work()]).toEqual([false, left]);
});

test('without an upstream, the base branch is what a clone must have', async () => {
  const { origin, shelf, home, west } = machines({ files: { large: randomBytes(100_000) } });
  const tree = home.at('beside');
  const worktree = new api.IsolatedWorktree(origin.dir, tree.dir, 'another/name', 'main');
  const store = new api.FilesystemSessionStore(shelf.dir, home.path('state'), { requiredFiles: [] });
  await store.runTurn('s1', { turnKey: 'first', worktree }, () => everyKind(tree));
  expect(await store.getSnapshotSizeBytes('s1')).toBeLessThan(5000);
  expect((await west.work()).files).toEqual(picture(tree).files);
});

test('a repository without commits hands its first ones over', async () => {
  const origin = scratch();
  origin.git('init', '--quiet', '--initial-branch=main');
  const { east, west } = machines({ origin });
  expect(await east.work((tree) => tree.write({ 'u.txt': 'u\n' }))).toEqual(await west.work());
  expect(await west.work((tree) => tree.commit('root'))).toEqual(await east.work());
});

testWithNewGit('so do repositories with SHA-256 ids and a reftable', async () => {
  await withEnvironment({ GIT_DEFAULT_HASH: 'sha256', GIT_DEFAULT_REF_FORMAT: 'reftable' }, async () => {
    const { east, west } = machines();
    expect(await east.work(everyKind)).toEqual(await west.work());
    expect(manifestOf(west).head).toHaveLength(64);
  });
});

test('two sessions take turns in one worktree', async () => {
  const { east } = machines();
  const order = [];
  const body = async (_, { sessionDir }) => order.push(sessionDir) && order.push(await sleep(50, sessionDir));
  await Promise.all([east.run(body, 't', 's1'), east.run(body, 't', 's2')]);
  expect([order[0], order[2]]).toEqual([order[1], order[3]]);
});

test('a body that clears its folder still has the code stored, and one that removes it is refused', async () => {
  const { east, west } = machines();
  const left = await east.work(everyKind);
  await east.work(() => east.session.remove(SAVED));
  expect((await rejection(east.work(() => east.session.remove()))).code).toBe('ERR_SESSION_NOT_READY');
  expect(await west.work()).toEqual(left);
});

test('a wrong worktree is refused before the body, and nothing is stored', async () => {
  const { east } = machines();
  const item = (folder, branch = 'ws/one') => new api.IsolatedWorktree(east.root.dir, folder, branch, 'main');
  const other = item(east.tree.dir, 'ws/other');
  await other.create();
  identify(east.tree).write({ 'a.txt': 'another item’s\n' });
  for (const [code, worktree] of [
    ['ERR_INVALID_ARGUMENT', { path: east.tree.dir }],
    ['ERR_INVALID_ARGUMENT', 'ws/one'],
    ['ERR_INVALID_ARGUMENT', item(east.session.path('code'))],
    ['ERR_INVALID_ARGUMENT', item(east.session.path('..'))],
    ['ERR_INVALID_ARGUMENT', item(east.tree.dir, '-f')],
    ['ERR_WRONG_BRANCH', east.item],
    ['ERR_NOT_A_WORKTREE', item(east.root.dir, 'main')],
  ]) {
    const turn = () => east.store.runTurn('s1', { turnKey: 't', worktree }, () => expect.unreachable());
    await expectRefusal(code, [east.root, east.tree], turn);
  }
  expect(await east.store.exists('s1')).toBe(false);
});

test('the hand-over example runs', () => {
  const output = execFileSync(process.execPath, ['examples/hand-over.mjs'], { cwd: packageRoot, encoding: 'utf8' });
  const statuses = output.match(/(?<=: )\w+(?= \()/g).join(' ');
  expect(statuses).toBe('committed committed replayed committed committed superseded committed');
  expect(output).toMatch(/saw: plan, build, test, fix, release\)\n/);
  expect(output).toMatch(/commits: build, fix\nuncommitted: release.txt\n$/);
});
