// What spare checkouts pass on, what they never do, and how the pool is kept.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { api, inProcess, packageRoot, rejection, repository, scratch } from '../support/index.mjs';
import { everythingAbout, identityOf, keepSpares, settled, shelf, spares } from './spares-support.mjs';
import {
  configure,
  expectSound,
  filesIn,
  hook,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startAgent,
  startItem,
  status,
  testAsRoot,
  testWithMounts,
  unprivileged,
  withSubmodule,
} from './support.mjs';

const IGNORED = '.goodvibes/\nnode_modules/\n.env\n';
const FILES = { '.gitignore': IGNORED, 'a.txt': 'a\n', 'src/b.txt': 'b\n', 'lib2/c.txt': 'c\n' };
const MODULE = { 'node_modules/m/readme': 'm\n' };
const many = (text) => Object.fromEntries(Array.from({ length: 250 }, (_, n) => [`many/${n}`, text]));

async function withSpares({ count = 1, files, root = repository({ ...FILES, ...files }), ...options } = {}) {
  await keepSpares(root, { count, keepIgnored: ['node_modules/'], ...options });
  return root;
}

/** The next item, after one in which `work` was done. */
async function after(root, work, setup) {
  const { item, tree } = await startItem(api, root, 'earlier');
  await work(tree);
  await item.remove();
  const next = planItem(api, root, 'next');
  await next.item.create(setup);
  return next.tree;
}

/** Compares with a worktree that the same call makes without spares. */
async function expectAsFresh(root, tree, setup) {
  await api.keepSpareWorktrees(root.dir, { count: 0 });
  const fresh = planItem(api, root, 'fresh');
  await fresh.item.create(setup);
  expect(everythingAbout(tree)).toEqual(everythingAbout(fresh.tree));
  expect(status(tree)).toEqual([]);
}

async function running(command, options) {
  const child = spawn('sh', ['-c', `${command}; echo; exec cat`], options);
  onTestFinished(() => void child.kill());
  await once(child.stdout, 'data');
}

onDefaultRoute(() => {
  test('each way to make a worktree takes the spare, and each way to remove one gives it back', async () => {
    const root = await withSpares();
    const original = identityOf(spares(root)[0], 'src/b.txt');
    const expectTaken = (tree) => expect([identityOf(tree, 'src/b.txt'), shelf(root)]).toEqual([original, []]);
    const { item, tree } = await startItem(api, root);
    expectTaken(tree);
    await item.evict();
    expect(await item.open()).toBe('restored');
    expectTaken(tree);
    await item.remove();
    for (const method of ['merge', 'cleanup']) {
      const agent = await startAgent(api, root);
      expectTaken(agent.tree.commit('work', { 'a.txt': method }));
      await agent.agents[method]('one');
    }
    expect(spares(root).map((spare) => identityOf(spare, 'src/b.txt'))).toEqual([original]);
    expectSound(root);
  });

  test('discarded work is kept first, and none of it reaches the next item', async () => {
    const root = await withSpares();
    const original = identityOf(spares(root)[0], 'lib2/c.txt');
    const tree = await after(root, (earlier) => earlier.write({ 'src/b.txt': 'edit\n', 'src/new': 'n', '.env': 's' }));
    expect(identityOf(tree, 'lib2/c.txt')).toBe(original);
    const [{ id, files }] = await api.listDiscarded(root.dir);
    expect(files).toEqual(['src/b.txt', 'src/new']);
    await api.keepSpareWorktrees(root.dir, { count: 1 });
    const recovered = planItem(api, root, 'recovered');
    await recovered.item.recover(id);
    expect(filesIn(recovered.tree)).toEqual({ ...FILES, 'src/b.txt': 'edit\n', 'src/new': 'n', '.env': 's' });
    await expectAsFresh(root, tree);
  });

  test('what a removal does not keep is deleted at once', async () => {
    const root = await withSpares();
    const { item, tree } = await startItem(api, root);
    tree.write({ 'a.txt': 'secret', 'src/key': 'secret', '.env': 'secret' });
    await item.remove({ keepDiscarded: false });
    expect(Object.keys(filesIn(spares(root)[0]))).toEqual(['.gitignore', 'lib2/c.txt', 'src/b.txt']);
  });

  test.each([
    ['other line endings', (tree) => tree.write({ 'src/b.txt': 'b\r\n' }).git('add', '-A')],
    ['a private file', (tree) => fs.chmodSync(tree.path('src/b.txt'), 0o600)],
    ['a private folder', (tree) => [tree.dir, tree.path('src')].forEach((it) => fs.chmodSync(it, 0o700))],
    ['an empty folder', (tree) => fs.mkdirSync(tree.path('src/empty'))],
    ['a hard link', (tree) => fs.linkSync(tree.path('src/b.txt'), tree.path('../linked'))],
    ['a sparse checkout', (tree) => tree.git('sparse-checkout', 'set', 'src')],
    ['a bisection', (tree) => tree.git('bisect', 'start')],
    [
      'a hidden edit',
      (tree) => tree.write({ 'src/b.txt': 'B\n' }).git('update-index', '--assume-unchanged', 'src/b.txt'),
    ],
  ])('nothing is left of %s, which git status does not show', async (_, work) => {
    const root = await withSpares({ files: { '.gitattributes': '* text=auto\n' } });
    await expectAsFresh(root, await after(root, work));
  });

  test.each([
    ['deleted', (spare) => spare.remove('..')],
    ['emptied', (spare) => spare.remove()],
    ['robbed of its inventory', (spare) => spare.write({ '../inventory': 'nonsense' })],
    [
      'edited within its size and time',
      (spare) => {
        spawnSync('touch', ['-r', 'src/b.txt', 'times'], { cwd: spare.dir });
        spawnSync('touch', ['-r', 'times', 'src/b.txt'], { cwd: spare.write({ 'src/b.txt': 'B\n' }).dir });
      },
    ],
  ])('a spare that was %s does no harm', async (_, damage) => {
    const root = await withSpares();
    damage(spares(root)[0]);
    await expectAsFresh(root, (await startItem(api, root)).tree);
  });

  test.each(['.', 'src'])('nothing is deleted through a link at %s in a spare', async (name) => {
    const [root, outside] = [await withSpares(), scratch().write({ 'mine.txt': 'mine' })];
    const [spare] = spares(root);
    fs.symlinkSync(outside.dir, spare.remove(name).path(name));
    await expectAsFresh(root, (await startItem(api, root)).tree);
    expect(filesIn(outside)).toEqual({ 'mine.txt': 'mine' });
  });

  test('a new umask and a filter that has changed take effect', async () => {
    const root = repository({ ...FILES, '.gitattributes': 'a.txt filter=mark\n' });
    await withSpares({
      root: configure(root, { 'filter.mark.smudge': 'sed s/^/1/', 'filter.mark.clean': 'tr -d 12' }),
    });
    const tree = await after(root, () => configure(root, { 'filter.mark.smudge': 'sed s/^/2/' }));
    expect(tree.read('a.txt')).toBe('2a\n');
    await api.keepSpareWorktrees(root.dir, { count: 1 });
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));
    await expectAsFresh(root, (await startItem(api, root)).tree);
  });

  test('submodules do not pass on', async () => {
    const root = await withSpares({ root: withSubmodule(repository(FILES)).root });
    const earlier = planItem(api, root);
    await earlier.item.create({ submodules: true });
    const original = identityOf(earlier.tree, 'src/b.txt');
    await earlier.item.remove();
    const { tree } = await startItem(api, root, 'next');
    expect([identityOf(tree, 'src/b.txt'), tree.list('lib')]).toEqual([original, []]);
    await expectAsFresh(root, tree);
  });

  test('a folder that the caller made stays that folder', async () => {
    const root = await withSpares();
    const [original, { item, tree }] = [identityOf(spares(root)[0], 'a.txt'), planItem(api, root)];
    fs.mkdirSync(tree.dir, { recursive: true });
    fs.chmodSync(tree.dir, 0o700);
    await item.create();
    expect([identityOf(tree, 'a.txt'), fs.statSync(tree.dir).mode & 0o777]).toEqual([original, 0o700]);
  });

  test('a path does not pass on to a commit that does not ignore it, or once it is no longer wanted', async () => {
    const root = await withSpares();
    const unignoring = (earlier) => root.commit('track', { '.gitignore': '.goodvibes/\n' }) && earlier.write(MODULE);
    expect((await after(root, unignoring)).has('node_modules')).toBe(false);

    const other = await withSpares();
    const unwanting = (earlier) => withSpares({ root: other, keepIgnored: ['.env'] }).then(() => earlier.write(MODULE));
    expect((await after(other, unwanting)).has('node_modules')).toBe(false);
  });

  test('what copyIgnored asks for comes from the root', async () => {
    const root = await withSpares({ keepIgnored: ['node_modules/', '.env'] });
    const roots = { '.env': 'root', 'node_modules/.cache/new': 'root' };
    root.write(roots);
    const stale = { '.env': 'stale', 'node_modules/.cache/old': 'stale' };
    const tree = await after(root, (it) => it.write({ ...MODULE, ...stale }), { copyIgnored: ['.env', '.cache/'] });
    expect(filesIn(tree)).toEqual({ ...FILES, ...MODULE, ...roots });
  });

  test("links to the root's files do not pass on", async () => {
    const root = (await withSpares()).write(MODULE);
    const earlier = planItem(api, root);
    await earlier.item.create({ linkIgnored: ['node_modules/'] });
    await earlier.item.remove();
    await expectAsFresh(root, (await startItem(api, root, 'next')).tree);
    expect(root.read('node_modules/m/readme')).toBe('m\n');
  });

  test('a worktree from before the setting gives its ignored paths, in place of a fresh spare', async () => {
    const { root, item, tree } = await startItem(api, repository(FILES));
    await withSpares({ root });
    tree.write(MODULE);
    await item.remove();
    await settled(root, 1);
    expect(filesIn((await startItem(api, root, 'next')).tree)).toEqual({ ...FILES, ...MODULE });
  });

  test('where too much differs, every file is written afresh', async () => {
    const root = await withSpares({ files: many('old') });
    const original = identityOf(spares(root)[0], 'a.txt');
    const { tree } = await startItem(api, root.commit('rewrite', many('new')));
    expect(identityOf(tree, 'a.txt')).not.toBe(original);
    await expectAsFresh(root, tree);
  });

  test('a taken spare is replaced, and a folder that comes back takes its place', async () => {
    const root = await withSpares({ files: many('enough to be deleted in the background') });
    const { item, tree } = await startItem(api, root);
    await settled(root, 1);
    const original = identityOf(tree, 'a.txt');
    await item.remove();
    await settled(root, 1);
    expect(identityOf(spares(root)[0], 'a.txt')).toBe(original);
  });

  test('processes that create at once never share a spare', async () => {
    const root = await withSpares({ count: 3 });
    const originals = spares(root).map((spare) => identityOf(spare, 'src/b.txt'));
    const create = (addon, { cwd, id }) => new addon.AgentWorktree(cwd).create(id);
    const made = await Promise.all([...'abcde'].map((id) => inProcess(create, { cwd: root.dir, id })));
    const trees = made.map(({ value }) => root.at('.goodvibes/.worktrees', value.split(/[\\/]/).at(-1)));
    const identities = trees.map((tree) => identityOf(tree, 'src/b.txt'));
    expect(identities.filter((it) => originals.includes(it)).toSorted()).toEqual(originals.toSorted());
    for (const tree of trees) expect([filesIn(tree), status(tree)]).toEqual([FILES, []]);
  });

  test('items come and go while the count changes', async () => {
    const root = await withSpares({ count: 2 });
    const lives = [...'abc'].map(async (id) => {
      for (let life = 0; life < 4; life += 1) {
        const { item, tree } = await startItem(api, root, id);
        expect(filesIn(tree)).toEqual(FILES);
        tree.write({ 'src/b.txt': id, [id]: id });
        await item.remove();
      }
    });
    for (const count of [0, 3, 0, 1]) await withSpares({ root, count });
    await Promise.all(lives);
    expect(await api.listDiscarded(root.dir)).toHaveLength(12);
    await settled(root, 1);
  });
});

onBothRoutes(() => {
  test('hooks run as for a fresh worktree, and never for a spare', async () => {
    const [root, log] = [repository(FILES), scratch()];
    for (const name of ['post-checkout', 'post-index-change', 'reference-transaction']) {
      hook(root, name, `echo ${name} "$@" "$PWD" >>"${log.path('calls')}"`);
    }
    const calls = [];
    for (const count of [1, 0]) {
      await withSpares({ root, count });
      expect(log.has('calls')).toBe(false);
      const { item } = await startItem(api, root);
      calls.push(log.read('calls'));
      await item.remove();
      log.remove('calls');
    }
    expect(calls[0]).toContain('post-checkout');
    expect(calls[0]).toBe(calls[1]);
  });

  test('an edit by the post-checkout hook is not taken for the checkout', async () => {
    const root = await withSpares();
    hook(root, 'post-checkout', 'echo B >src/b.txt; git add -A');
    await expectAsFresh(root, await after(root, () => root.remove('.git/hooks/post-checkout')));
  });

  test('only the keepIgnored paths pass on, and the hook finds them', async () => {
    const root = await withSpares({ keepIgnored: ['node_modules/', '.venv/', 'src/', 'notes/'] });
    const kept = { ...MODULE, 'src/node_modules/x': 'x', 'src/.env': 'e', '.venv/.gitignore': '*\n', '.venv/py': 'p' };
    hook(root, 'post-checkout', `ls node_modules >"${root.path('../seen')}" 2>&1; true`);
    const tree = await after(root, (earlier) => earlier.write({ ...kept, '.env': 'secret', 'notes/n': 'untracked' }));
    expect([filesIn(tree), status(tree), root.read('../seen')]).toEqual([{ ...FILES, ...kept }, [], 'm\n']);
  });
});

test.each([
  ['its working directory', 'cd src'],
  ['an open file', 'exec 3>>node_modules/log; cd /'],
])('a folder in which a process has %s is deleted', async (_, command) => {
  const root = await withSpares();
  const { item, tree } = await startItem(api, root);
  await running(command, { cwd: tree.write(MODULE).dir });
  await item.remove();
  expect((await startItem(api, root, 'next')).tree.has('node_modules')).toBe(false);
});

testAsRoot("so is one that another user's process may be in, which started after it was made", async () => {
  const root = await withSpares();
  const planned = await startItem(api, root);
  await running('true', { cwd: planned.tree.write(MODULE).path('src') });
  expect(await unprivileged(planned, 'remove')).toEqual({});
  expect(shelf(root).filter((name) => name.endsWith('.stocked'))).toEqual([]);
});

test.each(['cd src', 'exec 3<src/b.txt; cd /'])(
  'a spare in which a process ran `%s` is not handed out',
  async (line) => {
    const root = await withSpares();
    const original = identityOf(spares(root)[0], 'src/b.txt');
    await running(line, { cwd: spares(root)[0].dir });
    expect(identityOf((await startItem(api, root)).tree, 'src/b.txt')).not.toBe(original);
  },
);

testWithMounts('a worktree on another disk is made and removed without the spare', async () => {
  const [root, disk] = [await withSpares(), scratch()];
  const before = [shelf(root), filesIn(spares(root)[0])];
  const life = async (addon, { cwd, folder }) => {
    const item = new addon.IsolatedWorktree(cwd, folder, 'ws/one', 'main');
    await item.create();
    const isClean = await item.isClean();
    await item.remove();
    return [isClean, require('node:fs').readdirSync(require('node:path').dirname(folder))];
  };
  const wrapper = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs none "$0" && exec "$@"', disk.dir];
  expect(await inProcess(life, { cwd: root.dir, folder: disk.path('item') }, { wrapper })).toEqual({
    value: [true, []],
  });
  expect([shelf(root), filesIn(spares(root)[0])]).toEqual(before);
});

test('git, captures and test runners do not see spares, and gc and clean leave them', async () => {
  const root = repository({ ...FILES, 'one.test.js': "console.log('ran once')" });
  const before = root.state();
  await withSpares({ root, count: 2 });
  expect([root.state(), root.git('clean', '-xffd'), root.git('gc', '--prune=now')]).toEqual([before, '', '']);
  expect(await api.listWorktrees(root.dir)).toEqual([]);
  const { stdout } = spawnSync(process.execPath, ['--test'], { cwd: root.dir, encoding: 'utf8' });
  expect(stdout.match(/ran once/g)).toHaveLength(1);
  const fields = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [], captureFiles: true };
  const { files } = await new api.CheckpointStore(root.dir).create(fields);
  const captured = root.lines('--git-dir=.codeep/checkpoints/.files.git', 'ls-tree', '-r', '--name-only', files.id);
  expect(captured).toEqual(root.lines('ls-files'));
  expect(spares(root).map((spare) => spare.read('src/b.txt'))).toEqual(['b\n', 'b\n']);
});

test('the count can rise and fall, a call mends the spares, and 0 leaves nothing', async () => {
  const root = repository(FILES);
  const before = root.list('.git');
  for (const count of [2, 3, 1]) expect(shelf(await withSpares({ root, count }))).toHaveLength(count);
  spares(root)[0].remove('src').write({ stray: '' });
  await withSpares({ root: root.commit('more', { 'a.txt': 'new\n' }) });
  expect(filesIn(spares(root)[0])).toEqual({ ...FILES, 'a.txt': 'new\n' });
  expect((await withSpares({ root, count: 0 })).list('.git')).toEqual(before);
});

test('the background does not keep the process alive', async () => {
  const root = await withSpares();
  await inProcess((addon, cwd) => new addon.AgentWorktree(cwd).create('one'), root.dir);
  expect(shelf(root)).toEqual([]);
});

test('the background outlives a worker thread that started it', async () => {
  const root = await withSpares();
  const inWorker = async (_, { cwd, from, folder }) => {
    const code = `new (require(${JSON.stringify(from)}).AgentWorktree)(${JSON.stringify(cwd)}).create('one')`;
    await require('node:events').once(new (require('node:worker_threads').Worker)(code, { eval: true }), 'exit');
    const isReady = () => /\.ready/.test(require('node:fs').readdirSync(folder).join());
    while (!isReady()) await require('node:timers/promises').setTimeout(50);
  };
  const folder = spares(root)[0].path('../..');
  expect(await inProcess(inWorker, { cwd: root.dir, from: packageRoot, folder })).toEqual({});
  expect(spares(root)).toHaveLength(1);
});

test('an unfinished sync does not pass on', async () => {
  const root = await withSpares();
  const { item, tree } = await startItem(api, root);
  tree.commit('mine', { 'a.txt': 'mine\n' });
  root.commit('theirs', { 'a.txt': 'theirs\n' });
  expect((await item.sync()).status).toBe('conflict');
  const original = identityOf(tree, 'src/b.txt');
  await item.remove();
  const next = await startItem(api, root);
  expect(identityOf(next.tree, 'src/b.txt')).toBe(original);
  await expectAsFresh(root, next.tree);
});

test('a repository without commits, or with a sparse checkout, gets fresh worktrees', async () => {
  const unborn = scratch();
  unborn.git('init', '--quiet');
  expect(shelf(await withSpares({ root: unborn }))).toEqual([]);
  const root = await withSpares();
  root.git('sparse-checkout', 'set', 'src');
  expect((await startItem(api, root)).tree.list()).toEqual(['.git', '.gitignore', 'a.txt', 'src']);
});

test('a pool in format 1 is used', async () => {
  const root = repository(FILES);
  fs.cpSync(`${packageRoot}/__test__/fixtures/spare-worktrees-v1`, root.path('.git/spare-worktrees'), {
    recursive: true,
  });
  fs.renameSync(root.path('.git/spare-worktrees/shelf'), root.path('.git/spare-worktrees/node_modules'));
  expect(filesIn((await startItem(api, root)).tree)).toEqual({ ...FILES, ...MODULE });
});

test.each([undefined, {}, { count: -1 }, { count: 1.5 }, { count: Infinity }, { count: 1, keepIgnored: 'a' }])(
  'the options %j are refused',
  async (options) => {
    const root = repository();
    expect((await rejection(api.keepSpareWorktrees(root.dir, options))).code).toBe('ERR_INVALID_ARGUMENT');
    expect(root.has('.git/spare-worktrees')).toBe(false);
  },
);

test('a folder outside a repository is refused', async () => {
  expect((await rejection(api.keepSpareWorktrees(scratch().dir, { count: 1 }))).code).toBe('ERR_NOT_A_REPOSITORY');
});
