// What reaches the base branch, and what integrate says of the rest.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import {
  cases,
  changes,
  commitIn,
  configure,
  conversation,
  divergedItem,
  expectRefusal,
  forgetIdentity,
  identity,
  onDefaultRoute,
  planItem,
  seed,
  startAgent,
  startItem,
  status,
  withSubmodule,
} from './support.mjs';
import { identify, inSight, land, lost, onBranch, submodule } from './work.mjs';

onDefaultRoute(() => {
  cases([
    {
      name: 'the uncommitted work of an agent that switched to another branch stays in plain sight',
      expect: { inSight: true },
      async run({ api, repo }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.git('switch', '--create', 'feature/login');
        tree.write({ 'feature.txt': 'new feature\n' });
        await land(item, ['feature.txt']);
        return { inSight: inSight(root, 'new feature') };
      },
    },
    {
      name: 'integrate says neither "empty" nor "merged" while it leaves out commits made off the item branch',
      expect: { detached: 'truthful', otherBranch: 'truthful', partlyDetached: 'truthful' },
      async run({ api, repo, attempt }) {
        const ways = {
          detached: (tree) => tree.git('switch', '--detach'),
          otherBranch: (tree) => tree.git('switch', '--create', 'feature/login'),
          partlyDetached: (tree) => tree.commit('first half', { 'b.txt': 'b\n' }).git('switch', '--detach'),
        };
        const seen = {};
        for (const [name, leave] of Object.entries(ways)) {
          const { root, item, tree } = await startItem(api, repo(undefined, { name }));
          leave(tree);
          tree.commit('agent work', { 'feature.txt': 'new feature\n' });
          const { threw, value } = await attempt(() => item.integrate());
          seen[name] = threw || (value.status === 'merged' && root.has('feature.txt')) ? 'truthful' : value.status;
        }
        return seen;
      },
    },
    {
      name: 'an app whose generator ran git init survives, and no bare pointer to it lands',
      expect: { lost: [], pointerOnMain: false },
      async run({ api, repo }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.git('init', '--quiet', 'web');
        identify(tree.at('web')).commit('scaffold', { 'app.js': 'generated app\n' }).write({ 'page.js': 'new page\n' });
        tree.write({ 'notes.md': 'about the app\n' });
        await land(item);
        const pointerOnMain = root.git('ls-tree', 'main', 'web').startsWith('160000');
        return { lost: lost(root, 'generated app', 'new page', 'about the app'), pointerOnMain };
      },
    },
    {
      name: "a checkpoint's conversation reaches the base branch through neither a sweep nor an eviction",
      expect: Array(3).fill({ feature: true, conversation: false }),
      async run({ api, repo }) {
        const ways = {
          sweep: ({ item }) => item.commit('item work'),
          agentSweep: ({ tree }) => commitIn(api, tree),
          evict: ({ item }) => item.evict(),
        };
        const seen = [];
        for (const [name, commit] of Object.entries(ways)) {
          const { root, item, tree } = await startItem(api, repo(undefined, { name }));
          api.createCheckpoint({ workspaceRoot: tree.dir, ...conversation('a private remark') });
          await commit({ item, tree: tree.write({ 'feature.txt': 'new feature\n' }) });
          await item.integrate();
          seen.push({ feature: root.has('feature.txt'), conversation: onBranch(root, 'main', 'a private remark') });
        }
        return seen;
      },
    },
    {
      name: "an item opened while the root is on another branch does not land that branch's commits",
      expect: { draftLanded: false, refusedOrLanded: true },
      async run({ api, repo, attempt }) {
        const root = repo();
        root.git('switch', '--quiet', '--create', 'draft');
        root.commit('not ready', { 'draft.txt': 'draft\n' });
        const { item, tree } = planItem(api, root);
        const { threw } = await attempt(async () => {
          await item.open();
          tree.write({ 'fix.txt': 'fix\n' });
          await item.commit('fix', ['fix.txt']);
          root.git('switch', '--quiet', 'main');
          await item.integrate();
        });
        const landed = root.lines('ls-tree', '--name-only', 'main');
        return { draftLanded: landed.includes('draft.txt'), refusedOrLanded: threw ?? landed.includes('fix.txt') };
      },
    },
    {
      name: 'a file with CRLF from before the text attribute is no edit when git status shows none, and is merged over',
      expect: { before: [], outcome: { value: 'merged' }, a: 'item\n' },
      async run({ api, repo, attempt }) {
        const root = configure(repo(seed({ 'a.txt': 'a\r\n' })), { 'core.trustCtime': false });
        const { item } = await divergedItem(api, root, { 'a.txt': 'item\n' });
        fs.utimesSync(root.path('a.txt'), 1e9, 1e9);
        root.git('update-index', '--refresh');
        root.write({ '.gitattributes': '*.txt text\n' }).git('add', '.gitattributes');
        root.git('commit', '--message', 'normalise line endings from now on');
        const before = status(root);
        // A backup tool or an indexer changes the ctime like this, which is what core.trustCtime is for.
        fs.chmodSync(root.path('a.txt'), 0o664);
        return { before, outcome: await attempt(async () => (await item.integrate()).status), a: root.read('a.txt') };
      },
    },
    {
      name: 'a name without an e-mail address gets the whole fallback identity',
      expect: { commit: 'GoodVibes <goodvibes@local>', evict: 'goodvibes-eviction <goodvibes@localhost>' },
      async run({ api, repo }) {
        const { root, item, tree } = await startItem(api, configure(forgetIdentity(repo()), { 'user.name': 'Half' }));
        const who = () => [...new Set(identity(root, 'ws/one'))].join(' and ');
        tree.write({ 'b.txt': 'b\n' });
        await item.commit('item work');
        const commit = who();
        tree.write({ 'draft.txt': 'd\n' });
        await item.evict();
        return { commit, evict: who() };
      },
    },
  ]);

  test('a worktree that has left its branch with nothing to show lets that branch land', async () => {
    const { item, tree } = await divergedItem(api, repository());
    tree.git('switch', '--detach');
    expect((await item.integrate()).status).toBe('merged');
  });

  test.each([
    ['renamed its branch', ({ tree }) => tree.git('branch', '--move', 'feature/login')],
    ['detached, and lost its folder', ({ tree }) => (tree.git('switch', '--detach'), tree.commit('more').remove())],
  ])('integrate rejects for an agent that %s', async (_, leave) => {
    const started = await divergedItem(api, repository());
    leave(started);
    await expectRefusal('ERR_WRONG_BRANCH', [started.root], () => started.item.integrate());
  });

  test.each([
    ['untracked', () => {}],
    ['staged', (tree) => tree.git('add', '--all')],
  ])('a sweep names the %s repository that it leaves out, but not a worktree', async (_, stage) => {
    const { item, root, tree } = await startItem(api, repository());
    repository({}, tree.write({ 'notes.md': 'n\n' }).at('web'));
    await new api.IsolatedWorktree(root.dir, tree.path('helper'), 'ws/helper', 'main').create();
    stage(tree);
    expect([(await item.commit('work')).skippedIgnored, changes(tree)]).toEqual([['web'], ['A notes.md']]);
  });

  test('a repository that is named outright rejects the commit, and a real submodule is committed', async () => {
    const { item, root, tree } = await startItem(api, repository());
    const web = repository({}, tree.at('web'));
    await expectRefusal('ERR_NESTED_REPOSITORY', [tree], () => item.commit('work', ['web']));
    submodule(tree, 'add', `file://${web.dir}`, 'web');
    await item.commit('work');
    expect([(await item.integrate()).status, changes(root)]).toEqual(['merged', ['A .gitmodules', 'A web']]);
  });

  test.each([
    ['ERR_NESTED_REPOSITORY', 'web', (tree) => repository({}, tree.at('web'))],
    ['ERR_UNSAFE_PATH', 'pkg/.codeep/checkpoints', (tree) => tree.write({ 'pkg/.codeep/checkpoints/ck.json': '{}' })],
  ])("what the agent's own git add took in is refused with %s", async (code, name, make) => {
    const { item, root, tree } = await startItem(api, repository());
    make(tree);
    tree.commit('careless');
    expect((await expectRefusal(code, [root], () => item.integrate())).paths).toEqual([name]);
  });

  describe.each([
    ['ERR_NESTED_REPOSITORY', 'web', (tree) => repository({}, tree.at('web'))],
    ['ERR_UNSAFE_PATH', '.codeep/checkpoints', (tree) => tree.write({ '.codeep/checkpoints/ck.json': '{}' })],
  ])('what is refused with %s, and was taken out again', (code, name, make) => {
    test.each(['a commit', 'a merge'])('does not reach the history through %s, and a squash lands', async (through) => {
      const { item, root, tree } = await divergedItem(api, repository());
      if (through === 'a merge') tree.git('merge', '--no-commit', 'main');
      make(tree);
      tree.commit('careless').remove(name).commit('take it out');
      const calls = [() => item.integrate(), () => item.land(), () => item.land({ verify() {} })];
      if (through === 'a commit') calls.push(() => item.land({ strategy: 'rebase' }));
      for (const call of calls) expect((await expectRefusal(code, [root], call)).paths).toEqual([name]);
      expect((await item.land({ strategy: 'squash' })).status).toBe('merged');
      expect(root.git('log', '--full-history', 'main', '--', name)).toBe('');
    });
  });

  test("the base branch's own checkpoints, and a submodule that came and went, do not stop a landing", async () => {
    const { item, tree } = await divergedItem(api, repository(), undefined, { '.codeep/checkpoints/ck.json': '{}' });
    await item.sync();
    withSubmodule(tree);
    tree.git('rm', '--quiet', 'lib');
    tree.commit('drop lib');
    expect((await item.integrate()).status).toBe('merged');
  });

  test.each([
    ['merged', (tree, id) => tree.git('merge', id)],
    ['picked and edited', (tree, id) => (tree.git('cherry-pick', id), tree.commit('more', { 'feature.txt': 'g\n' }))],
    ['written again', (tree) => tree.commit('again', { 'feature.txt': 'f\n' })],
    ['given a branch', (tree, id) => tree.git('branch', 'experiment', id)],
  ])('a commit that was left on a detached HEAD stops a landing until it is %s', async (_, take) => {
    const { item, root, tree } = await divergedItem(api, repository());
    tree.git('switch', '--detach', 'main');
    const id = tree.commit('agent work', { 'feature.txt': 'f\n' }).git('rev-parse', 'HEAD');
    tree.git('switch', 'ws/one');
    for (const call of [() => item.integrate(), () => item.land({ strategy: 'squash' })])
      expect((await expectRefusal('ERR_WRONG_BRANCH', [root, tree], call)).message).toContain(id);
    take(tree, id);
    expect([(await item.land({ strategy: 'squash' })).status, (await item.land()).status]).toEqual(['merged', 'empty']);
  });

  test('a commit that the agent only looked at does not stop a landing', async () => {
    const { item, root, tree } = await divergedItem(api, repository());
    tree.git('switch', '--detach', root.git('commit-tree', '-m', 'fetched', 'main^{tree}'));
    tree.git('switch', 'ws/one');
    expect((await item.integrate()).status).toBe('merged');
  });

  test.each(['commit', 'evict'])(
    "%s leaves out an older writer's checkpoints, but not the rest of .codeep",
    async (method) => {
      const { item, root, tree } = await startItem(api, repository());
      tree.write({ '.codeep/checkpoints/ck.json': 'a private remark', '.codeep/rules.md': 'r\n' }).git('add', '--all');
      await (method === 'commit' ? item.commit('work') : item.evict());
      expect([changes(root, 'ws/one'), lost(root, 'a private remark')]).toEqual([['A .codeep/rules.md'], []]);
    },
  );

  test('the folder for worktrees needs no ignore rule of the user', async () => {
    const { root, tree } = await startAgent(api, repository({ '.gitignore': '' }));
    tree.write({ 'draft.txt': 'd\n' });
    root.write({ '.goodvibes/memory.json': '{}' });
    expect(status(root)).toEqual(['?? .goodvibes/memory.json']);
    for (const command of ['add --all', 'stash --include-untracked', 'clean -ffd']) root.git(...command.split(' '));
    expect([status(root), tree.read('draft.txt')]).toEqual([[], 'd\n']);
  });

  test.each([
    ['ERR_WRONG_BRANCH', 'an orphan branch', (tree) => tree.git('checkout', '--orphan', 'fresh')],
    ['ERR_NOT_A_WORKTREE', 'a new repository', (tree) => (tree.remove('.git').git('init'), identify(tree))],
  ])('integrate rejects with %s for commits on %s', async (code, _, leave) => {
    const { item, root, tree } = await startItem(api, repository());
    leave(tree);
    tree.commit('agent work');
    await expectRefusal(code, [root], () => item.integrate());
  });

  test("a pointer to a submodule's commit lands only once that is pushed", async () => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    submodule(tree, 'update', '--init');
    identify(tree.at('lib')).commit('only here');
    await item.commit('pin');
    await expectRefusal('ERR_NESTED_REPOSITORY', [root], () => item.integrate());
    tree.at('lib').git('push', 'origin', 'HEAD:refs/heads/saved');
    expect((await item.integrate()).status).toBe('merged');
  });

  test('open starts from the remote base branch where there is no local one', async () => {
    const { item, root } = planItem(api, repository());
    root.git('update-ref', 'refs/remotes/origin/main', 'HEAD');
    root.commit('not ready').git('branch', '--move', 'dev');
    await item.open();
    expect(await item.currentHead()).toBe(root.git('rev-parse', 'origin/main'));
  });
});
