// States from which open() gets an item going again.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import {
  branches,
  cases,
  conversation,
  expectRefusal,
  filesIn,
  hook,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startAgent,
  startItem,
  status,
  withSubmodule,
} from './support.mjs';
import { identify, land, lost, submodule } from './work.mjs';

const withDependencies = { 'a.txt': 'a\n', '.gitignore': '.goodvibes/\nnode_modules/\n.venv/\n' };

onDefaultRoute(() => {
  cases([
    {
      name: 'open restores an evicted item although a dev server has put an ignored cache back in its folder',
      expect: { opened: { value: 'restored' }, draft: 'd\n', clean: true },
      async run({ api, repo, attempt }) {
        const { item, tree } = await startItem(api, repo(withDependencies));
        tree.write({ 'draft.txt': 'd\n' });
        await item.evict();
        tree.write({ 'node_modules/.cache/deps.json': '{}\n' });
        return { opened: await attempt(() => item.open()), draft: tree.read('draft.txt'), clean: await item.isClean() };
      },
    },
    {
      name: 'a clean clone in an ignored folder blocks neither merge nor evict, and one with work of its own is not lost',
      expect: { merged: { value: true }, evicted: { value: { preservedCommit: null } }, lost: [] },
      async run({ api, repo, attempt }) {
        const [lib, root] = [repo({ 'lib.txt': 'lib\n' }, { name: 'lib' }), repo(withDependencies)];
        const [agent, idle] = [await startAgent(api, root), await startItem(api, root)];
        const busy = await startItem(api, root, 'two');
        for (const { tree } of [agent, idle, busy]) tree.git('clone', '--quiet', lib.dir, '.venv/src/lib');
        agent.tree.commit('agent work', { 'b.txt': 'b\n' });
        identify(busy.tree.at('.venv/src/lib')).commit('patch', { 'lib.txt': 'unpushed patch\n' });
        const merged = await attempt(() => agent.agents.merge('one'));
        const evicted = await attempt(() => idle.item.evict());
        await attempt(() => busy.item.evict());
        return { merged, evicted, lost: lost(root, 'unpushed patch') };
      },
    },
    {
      name: 'a submodule at a commit that only a fetched tag reaches is not unpushed, while a local tag proves nothing',
      expect: { evicted: { value: { preservedCommit: null } }, lost: [] },
      async run({ api, repo, attempt }) {
        const [lib, root] = [repo({ 'lib.txt': 'lib\n' }, { name: 'lib' }), repo()];
        lib.commit('release', { 'built.txt': 'b\n' }).git('tag', 'v1');
        lib.git('reset', '--hard', 'HEAD~');
        submodule(root, 'add', '../lib', 'lib');
        root.at('lib').git('switch', '--detach', 'v1');
        const [idle, busy] = [await startItem(api, root.commit('add lib')), await startItem(api, root, 'two')];
        for (const { tree } of [idle, busy]) submodule(tree, 'update', '--init');
        identify(busy.tree.at('lib')).commit('patch', { 'lib.txt': 'unpushed patch\n' }).git('tag', 'v2');
        const evicted = await attempt(() => idle.item.evict());
        await attempt(() => busy.item.evict());
        return { evicted, lost: lost(root, 'unpushed patch') };
      },
    },
    {
      name: 'open adopts a worktree after the whole project was renamed, and in a copy leaves the original alone',
      expect: {
        original: ['?? draft.txt'],
        opened: { value: 'adopted' },
        status: 'merged',
        draft: 'd\n',
        worktrees: 1,
      },
      async run({ api, repo, tmp, attempt }) {
        const { root, tree } = await startItem(api, repo());
        fs.cpSync(root.dir, tmp.path('copy'), { recursive: true });
        await attempt(() => planItem(api, tmp.at('copy')).item.open());
        tmp.remove('copy');
        root.git('worktree', 'prune');
        const original = status(tree.write({ 'draft.txt': 'd\n' }));

        fs.renameSync(root.dir, tmp.path('renamed'));
        const moved = planItem(api, tmp.at('renamed'));
        const opened = await attempt(() => moved.item.open());
        const landed = await land(moved.item);
        const worktrees = moved.root.state().worktrees.length;
        return { original, opened, status: landed.status, draft: moved.root.read('draft.txt'), worktrees };
      },
    },
    {
      name: 'open adopts a folder, with its edits, after a git that could not see it pruned its registration',
      expect: { opened: { value: 'adopted' }, status: 'merged', files: ['edited\n', 'b\n', 'd\n'] },
      async run({ api, repo, tmp, attempt }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.commit('item work', { 'b.txt': 'b\n' }).write({ 'a.txt': 'edited\n', 'draft.txt': 'd\n' });
        // In a container, the project has another path.
        fs.renameSync(tree.dir, tmp.path('unseen'));
        root.git('worktree', 'prune');
        fs.renameSync(tmp.path('unseen'), tree.dir);
        const opened = await attempt(() => item.open());
        const landed = await land(item);
        return { opened, status: landed.status, files: ['a.txt', 'b.txt', 'draft.txt'].map((name) => root.read(name)) };
      },
    },
    {
      name: 'the branch that the HEAD of a bare repository names is not checked out, so its item can be restored',
      expect: { opened: { value: 'restored' }, status: 'merged', draft: 'd\n' },
      async run({ api, repo, tmp, attempt }) {
        tmp.git('clone', '--quiet', '--bare', repo().dir, 'project.git');
        const bare = identify(tmp.at('project.git'));
        bare.git('worktree', 'add', '--quiet', tmp.path('main'), 'main');
        const { root, item, tree } = await startItem(api, tmp.at('main'));
        bare.git('symbolic-ref', 'HEAD', 'refs/heads/ws/one');
        tree.write({ 'draft.txt': 'd\n' });
        await item.evict();
        const opened = await attempt(() => item.open());
        return { opened, status: (await item.integrate()).status, draft: root.read('draft.txt') };
      },
    },
    {
      name: "a worktree's checkpoints still restore their files after evict and open",
      expect: { listed: true, restored: true, draft: 'first draft\n' },
      async run({ api, repo, attempt }) {
        const { item, tree } = await startItem(api, repo());
        const store = new api.CheckpointStore(tree.write({ 'draft.txt': 'first draft\n' }).dir);
        const { id } = await store.create({ ...conversation('hello'), captureFiles: true });
        tree.write({ 'draft.txt': 'second draft\n' });
        await item.evict();
        await item.open();
        const listed = (await store.list()).some((checkpoint) => checkpoint.id === id);
        const { threw } = await attempt(() => store.restoreFiles(id));
        return { listed, restored: !threw, draft: tree.read('draft.txt') };
      },
    },
  ]);

  test("a cache that only the item's own rules ignore comes back with it, and goes with a removal", async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.write({ 'web/.gitignore': '.next/\n' });
    await item.evict();
    tree.write({ 'web/.next/trace': 't\n', '.pytest_cache/.gitignore': '*\n' });
    expect([await item.open(), tree.read('web/.next/trace'), await api.listDiscarded(root.dir)]).toEqual([
      'restored',
      't\n',
      [],
    ]);
    await item.evict();
    tree.write({ 'web/.next/trace': 't\n' });
    await item.remove();
    expect([tree.has(), branches(root)]).toEqual([false, ['main']]);
  });

  test('a folder that holds anything else is not taken for leftovers', async () => {
    const { item, root, tree } = await startItem(api, repository(withDependencies));
    await item.evict();
    const files = filesIn(tree.write({ 'node_modules/x': '', 'mine.txt': 'm\n' }));
    for (const method of ['open', 'remove', 'evict'])
      await expectRefusal('ERR_NOT_A_WORKTREE', [root], () => item[method]());
    expect(filesIn(tree)).toEqual(files);
  });

  test('a pruned folder keeps its deletions, although a namesake has taken its registration', async () => {
    const { item, root, tree } = await startItem(api, repository());
    root.remove('.git/worktrees');
    const namesake = new api.IsolatedWorktree(root.dir, root.path('.goodvibes/one'), 'other/one', 'main');
    await namesake.create();
    tree.remove('a.txt');
    expect([await item.open(), status(tree), await namesake.open()]).toEqual(['adopted', [' D a.txt'], 'adopted']);
  });

  test.each([
    ['another branch', (tree) => tree.git('switch', '--create', 'experiment', 'main')],
    ['a branch on top of its own', (tree) => tree.git('switch', '--create', 'experiment')],
    ['a detached HEAD', (tree) => tree.git('switch', '--detach', 'main')],
  ])("a pruned folder that was on %s is not taken for the item's work", async (_, leave) => {
    const { item, root, tree } = await startItem(api, repository());
    leave(tree.commit('item work', { 'feature.txt': 'new feature\n' }));
    const files = filesIn(tree.commit('try something', { 'experiment.txt': 'not for main\n' }));
    root.remove('.git/worktrees');
    for (const _attempt of [1, 2]) await expectRefusal('ERR_WRONG_BRANCH', [root], () => item.open());
    await land(item);
    expect([root.has('feature.txt'), root.has('experiment.txt'), filesIn(tree)]).toEqual([true, false, files]);
  });

  test('a copy of the project does not take a worktree that lies outside it', async () => {
    const home = scratch();
    const root = repository(undefined, home.at('repo'));
    const open = (top) => new api.IsolatedWorktree(top, home.path('item'), 'ws/one', 'main').open();
    await open(root.dir);
    fs.cpSync(root.dir, home.path('copy'), { recursive: true });
    expect([(await rejection(open(home.path('copy')))).code, await open(root.dir)]).toEqual([
      'ERR_NOT_A_WORKTREE',
      'adopted',
    ]);
  });

  test("an evicted item's checkpoints do not come back to a later item of its name", async () => {
    const { item, root, tree } = await startItem(api, repository());
    api.createCheckpoint({ workspaceRoot: tree.dir, ...conversation('first item') });
    await item.evict();
    await item.remove();
    await item.create();
    await item.evict();
    await item.open();
    expect([api.listCheckpoints(tree.dir), lost(root, 'first item')]).toEqual([[], []]);
  });

  test("a cache that is written after a cleanup keeps nobody from using the agent's id", async () => {
    const { agents, root, tree } = await startAgent(api, repository(withDependencies));
    const cached = () => tree.write({ 'node_modules/.cache/x': 'x' });
    await agents.cleanup('one');
    cached();
    await agents.create('one');
    expect([tree.read('a.txt'), tree.read('node_modules/.cache/x')]).toEqual(['a\n', 'x']);
    await agents.cleanup('one');
    cached();
    await agents.cleanup('one');
    expect([tree.has(), await api.listDiscarded(root.dir)]).toEqual([false, []]);
  });

  test('a moved worktree that had left its branch is not passed off as being on it', async () => {
    const home = scratch();
    (await startItem(api, repository(undefined, home.at('before')))).tree
      .commit('item work', { 'i.txt': '' })
      .git('switch', '--detach', 'main');
    fs.renameSync(home.path('before'), home.path('after'));
    const { item, tree } = planItem(api, home.at('after'));
    expect([(await rejection(item.open())).code, status(tree)]).toEqual(['ERR_WRONG_BRANCH', []]);
  });

  test("a pruned folder is adopted with its submodule's files", async () => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    submodule(tree, 'update', '--init');
    root.remove('.git/worktrees');
    expect([await item.open(), tree.read('lib/a.txt')]).toEqual(['adopted', 'a\n']);
  });
});

onBothRoutes(() => {
  cases([
    {
      name: 'a failing post-checkout hook does not keep an evicted item from coming back',
      expect: { opened: true, draft: 'd\n' },
      async run({ api, repo, attempt }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.write({ 'draft.txt': 'd\n' });
        await item.evict();
        hook(root, 'post-checkout', 'echo "cannot install the dependencies" >&2; exit 1');
        // The first call may report the hook.
        await attempt(() => item.open());
        return { opened: 'value' in (await attempt(() => item.open())), draft: tree.read('draft.txt') };
      },
    },
  ]);

  test('leftovers are back in their place after an open that fails', async () => {
    const { item, root, tree } = planItem(api, hook(repository(withDependencies), 'post-checkout', 'exit 1'));
    const files = filesIn(tree.write({ 'node_modules/.cache/x': 'x' }));
    expect([(await rejection(item.open())).code, filesIn(tree), await api.listDiscarded(root.dir)]).toEqual([
      'ERR_GIT_FAILED',
      files,
      [],
    ]);
  });
});
