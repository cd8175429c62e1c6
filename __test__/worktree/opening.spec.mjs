// listWorktrees, open, preview and copyIgnored.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import {
  branches,
  divergedItem,
  expectSound,
  filesIn,
  onDefaultRoute,
  planItem,
  startItem,
  status,
  text,
  watching,
} from './support.mjs';

onDefaultRoute(() => {
  test('listWorktrees tells every state apart, and changes nothing', async () => {
    const root = repository();
    const ids = ['pruned', 'missing', 'locked', 'dirty', 'detached', 'clean', 'broken', 'ahead'];
    const trees = {};
    for (const id of ids) trees[id] = (await startItem(api, root, id)).tree;
    const seed = root.git('rev-parse', 'HEAD');
    const ahead = trees.ahead.commit('one').commit('two').git('rev-parse', 'HEAD');
    const lost = trees.missing.commit('lost').git('rev-parse', 'HEAD');
    trees.missing.remove();
    trees.broken.remove('.git');
    trees.detached.git('switch', '--detach');
    trees.dirty.write({ 'draft.txt': 'd\n' });
    root.remove('.git/worktrees/pruned').git('worktree', 'lock', trees.locked.dir);
    fs.utimesSync(trees.clean.path('a.txt'), 1e9, 1e9);

    const before = filesIn(root.at('.git'));
    const row = (id, more) => ({
      path: trees[id].dir,
      branch: `ws/${id}`,
      head: seed,
      state: 'clean',
      locked: false,
      unmergedCommits: 0,
      ...more,
    });
    expect(await api.listWorktrees(root.dir)).toStrictEqual([
      row('ahead', { head: ahead, unmergedCommits: 2 }),
      row('broken', { state: 'broken' }),
      row('clean'),
      row('detached', { branch: null }),
      row('dirty', { state: 'dirty' }),
      row('locked', { locked: true }),
      row('missing', { state: 'missing', head: lost, unmergedCommits: 1 }),
    ]);
    expect(filesIn(root.at('.git'))).toEqual(before);
  });

  test('listWorktrees is empty without worktrees, and outside a repository', async () => {
    const folders = [repository().dir, scratch().dir, scratch().path('missing')];
    expect(await Promise.all(folders.map(api.listWorktrees))).toEqual([[], [], []]);
  });

  test('open creates, adopts and restores', async () => {
    const { root, item, tree } = planItem(api, repository());
    expect((await Promise.all([item.open(), item.open()])).toSorted()).toEqual(['adopted', 'created']);
    tree.write({ 'draft.txt': 'd\n' });
    expect([await item.open(), status(tree)]).toEqual(['adopted', ['?? draft.txt']]);
    await item.evict();
    root.git('tag', 'ws/one');
    expect([await item.open(), tree.read('draft.txt')]).toEqual(['restored', 'd\n']);
    tree.remove();
    expect([await item.open(), tree.read('draft.txt'), await item.isClean()]).toEqual(['restored', 'd\n', true]);
    expect(tree.git('symbolic-ref', 'HEAD')).toBe('refs/heads/ws/one');
    expect(root.state().worktrees).toHaveLength(2);
    expectSound(root);
  });

  test.each([
    ['its .git file', ({ tree }) => tree.remove('.git')],
    ['the content of its .git file', ({ tree }) => tree.write({ '.git': '' })],
    ['its index', ({ root }) => root.remove('.git/worktrees/one/index')],
  ])('open repairs a folder that has lost %s', async (_, damage) => {
    const started = await startItem(api, repository());
    started.tree.write({ 'a.txt': 'edited\n', 'draft.txt': 'd\n' });
    damage(started);
    expect([await started.item.open(), status(started.tree)]).toEqual(['adopted', [' M a.txt', '?? draft.txt']]);
  });

  test.each([
    [
      'has lost both its registration and its .git file',
      'ERR_NOT_A_WORKTREE',
      ({ root, tree }) => root.remove('.git/worktrees') && tree.remove('.git'),
    ],
    [
      'has a damaged index',
      'ERR_GIT_FAILED',
      ({ root }) => root.write({ '.git/worktrees/one/index': 'junk'.repeat(20) }),
    ],
    ['is a repository of its own', 'ERR_NOT_A_WORKTREE', ({ tree }) => tree.remove('.git').git('init', '-b', 'ws/one')],
    ['is on another branch', 'ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--create', 'other')],
    ['is detached', 'ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--detach')],
  ])('open rejects a folder that %s, and keeps its files', async (_, code, damage) => {
    const started = await startItem(api, repository());
    const files = filesIn(started.tree.write({ 'draft.txt': 'd\n' }));
    damage(started);
    expect([(await rejection(started.item.open())).code, filesIn(started.tree)]).toEqual([code, files]);
  });

  test.each(['open', 'commit', 'evict'])('with the index lost, %s takes no file for deleted', async (method) => {
    const root = repository({ 'a.txt': 'a\n', 'deep/b.txt': 'b\n', 'x.log': 'old\n' });
    const { item, tree } = await startItem(api, root.commit('ignore', { '.gitignore': '.goodvibes/\n*.log\n' }));
    const files = filesIn(tree.write({ 'x.log': 'edited\n' }));
    tree.remove('deep');
    root.remove('.git/worktrees/one/index');
    await (method === 'commit' ? item.commit('work') : item[method]());
    await item.open();
    expect(filesIn(tree)).toEqual(files);
  });

  test('a worktree that git did not finish checking out is broken, and is not adopted', async () => {
    const { item, root, tree } = planItem(api, repository());
    root.git('worktree', 'add', '--no-checkout', '--lock', '--reason=initializing', '-b', 'ws/one', tree.dir);
    expect((await api.listWorktrees(root.dir))[0].state).toBe('broken');
    for (const call of [() => item.open(), () => item.commit('work'), () => item.evict()]) {
      expect((await rejection(call())).code).toBe('ERR_INTERRUPTED');
    }
    root.git('worktree', 'remove', '--force', '--force', tree.dir);
    expect([await item.open(), status(tree)]).toEqual(['restored', []]);
  });

  test('open does not check a branch out twice', async () => {
    const { root } = await startItem(api, repository());
    for (const branch of ['ws/one', 'main']) {
      const twin = new api.IsolatedWorktree(root.dir, root.path('.goodvibes/twin'), branch, 'main');
      expect([(await rejection(twin.open())).code, root.has('.goodvibes/twin')]).toEqual(['ERR_BRANCH_EXISTS', false]);
    }
  });

  test('the commits of a deleted, detached worktree are not forgotten', async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('switch', '--detach');
    const work = tree.commit('detached work').git('rev-parse', 'HEAD');
    tree.remove();
    for (const call of [() => item.open(), () => item.evict()])
      expect((await rejection(call())).message).toContain(work);
    expect(root.git('worktree', 'list', '--porcelain')).toContain(work);
  });

  test('preview counts lines and foresees conflicts, and changes nothing', async () => {
    const root = repository({ 'a.txt': text(), 'old.txt': text({}, 'old'), 'gone.txt': 'g\n' });
    const { item, tree } = await startItem(api, root);
    expect(await item.preview()).toEqual({ files: [], conflicts: [] });
    tree.remove('old.txt').remove('gone.txt');
    tree.commit('work', { 'a.txt': text({ 1: 'item\nmore' }), 'é.bin': '\0', 'new.txt': text({}, 'old') });
    root.commit('root work', { 'a.txt': text({ 1: 'root' }) });
    expect(await watching([root, tree], () => item.preview())).toStrictEqual({
      files: [
        { path: 'a.txt', added: 2, removed: 1 },
        { path: 'gone.txt', added: 0, removed: 1 },
        { path: 'new.txt', added: 0, removed: 0 },
        { path: 'é.bin', added: null, removed: null },
      ],
      conflicts: ['a.txt'],
      unchanged: true,
    });
    expect(await item.integrate()).toEqual({ status: 'conflict', files: ['a.txt'] });
  });

  test('preview shows all as new to a base branch without commits', async () => {
    const { item, root } = await startItem(api, repository());
    root.git('update-ref', '-d', 'refs/heads/main');
    const files = ['.gitignore', 'a.txt'].map((path) => ({ path, added: 1, removed: 0 }));
    expect(await item.preview()).toEqual({ files, conflicts: [] });
  });

  test('preview needs a base branch, but not one that is checked out', async () => {
    const { item, root } = await divergedItem(api, repository());
    const preview = await item.preview();
    root.git('switch', '--create', 'elsewhere');
    root.commit('a clash on another branch', { 'item.txt': 'other\n' });
    expect(await item.preview()).toEqual(preview);
    root.git('branch', '--delete', 'main');
    expect((await rejection(item.preview())).code).toBe('ERR_WRONG_BRANCH');
  });

  test('copyIgnored copies the ignored files that match, with their modes, and nothing else', async () => {
    const root = repository({ '.gitignore': '.goodvibes/\n.env*\ncerts/\n*.log\nvendor/\n', 'pkg/a.txt': 'a\n' });
    root.write({ '.env.sample': 'committed\n' }).git('add', '--force', '.env.sample');
    root
      .commit('sample')
      .write({ '.env.sample': 'edited\n', 'untracked.key': 'u\n', 'x.log': 'l\n', '.env.prod': 'p\n' });
    root.write({ '.env': 'KEY=1\n', 'pkg/.env': 'KEY=2\n' }, 0o600).write({ 'certs/deep/make.sh': 'true\n' }, 0o755);
    fs.symlinkSync('.env', root.path('.env.local'));
    repository({ '.env': 'nested\n' }, root.at('vendor/lib'));
    (await startItem(api, root, 'neighbour')).tree.write({ '.env': 'theirs\n' });

    const { item, tree } = planItem(api, root);
    await item.create({ copyIgnored: ['.env*', '!.env.prod', 'certs/', '*.key'] });
    expect(filesIn(tree)).toEqual({
      '.gitignore': root.read('.gitignore'),
      'pkg/a.txt': 'a\n',
      '.env.sample': 'committed\n',
      '.env': 'KEY=1\n',
      'pkg/.env': 'KEY=2\n',
      '.env.local': '-> .env',
      'certs/deep/make.sh': '*true\n',
    });
    const { mode, nlink } = fs.statSync(tree.path('.env'));
    expect([mode & 0o777, nlink, tree.has('.goodvibes'), await item.isClean()]).toEqual([0o600, 1, false, true]);
  });

  test('copyIgnored brings nothing that the worktree would commit, and keeps a private folder private', async () => {
    const root = repository({ '.gitignore': '.goodvibes/\nkeys/\n' });
    root.write({ '.gitignore': '.goodvibes/\nkeys/\n.env\n', '.env': 'KEY=1\n', 'keys/id': 'k\n' });
    fs.chmodSync(root.path('keys'), 0o700);
    (await startItem(api, root, 'lost')).tree.remove('.git').write({ 'keys/theirs': 't\n' });
    const { item, tree } = planItem(api, root);
    await item.create({ copyIgnored: ['.env', 'keys/'] });
    expect([tree.list(), fs.statSync(tree.path('keys')).mode & 0o777]).toEqual([['.git', '.gitignore', 'keys'], 0o700]);
  });

  test('open copies into a new or restored folder, and leaves an adopted one alone', async () => {
    const { item, tree } = planItem(
      api,
      repository({ '.gitignore': '.goodvibes/\n.env\n' }).write({ '.env': 'root\n' }),
    );
    const open = async () => [await item.open({ copyIgnored: ['.env'] }), tree.read('.env')];
    expect(await open()).toEqual(['created', 'root\n']);
    tree.write({ '.env': 'mine\n' });
    expect(await open()).toEqual(['adopted', 'mine\n']);
    await item.evict();
    expect(await open()).toEqual(['restored', 'root\n']);
  });

  test('copyIgnored never writes through a link in the checkout', async () => {
    const [root, outside] = [repository({ '.gitignore': '.goodvibes/\n.env\n' }), scratch()];
    fs.symlinkSync(outside.dir, root.path('config'));
    root.commit('link').remove('config').write({ 'config/.env': 'KEY=1\n' });
    const { item, tree } = planItem(api, root);
    expect((await rejection(item.create({ copyIgnored: ['.env'] }))).code).toBe('ERR_UNSAFE_PATH');
    expect([outside.list(), tree.has(), branches(root)]).toEqual([[], false, ['main']]);
  });
});
