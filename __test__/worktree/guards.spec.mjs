// The corrections beyond their parity cases, wrong arguments, and trees that cannot be trusted.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import {
  branches,
  changes,
  commitIn,
  configure,
  divergedItem,
  expectRefusal,
  expectSound,
  hook,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startAgent,
  startItem,
  status,
} from './support.mjs';

/** Stores a tree whatever it holds. An entry is `[mode, name, text or entries]`. */
function forge(root, entries) {
  const store = (type, input) =>
    execFileSync('git', ['hash-object', '-w', '--literally', '-t', type, '--stdin'], { cwd: root.dir, input })
      .toString()
      .trim();
  const line = ([mode, name, content]) => {
    const id = Array.isArray(content) ? forge(root, content) : store('blob', content);
    return Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(id, 'hex')]);
  };
  return store('tree', Buffer.concat(entries.map(line)));
}

test('a wrong argument rejects with a clear error that has the caller in its stack', async () => {
  const { item, root } = planItem(api, repository());
  const agents = new api.AgentWorktree(root.dir);
  const calls = {
    agentId: () => agents.create(7),
    message: () => agents.commitWorkingTree(),
    paths: () => agents.commitWorkingTree('work', 'a.txt'),
    'paths[1]': () => item.commit('work', ['a.txt', null]),
    copyIgnored: () => item.create({ copyIgnored: '.env' }),
    cwd: () => new api.AgentWorktree().currentHead(),
    baseBranch: () => new api.IsolatedWorktree(root.dir, 'x', 'ws/x').isClean(),
    rootDir: () => api.listWorktrees('a\0b'),
    NUL: () => agents.commitWorkingTree('a\0b'),
    '--force': () => new api.IsolatedWorktree(root.dir, 'x', '--force', 'main').create(),
  };
  for (const [name, call] of Object.entries(calls)) {
    const error = await expectRefusal('ERR_INVALID_ARGUMENT', [root], async function theCaller() {
      await call();
    });
    expect(error.message).toContain(name);
    expect(error.stack).toContain('theCaller');
  }
});

test.each([
  ['5000000 paths', 4, 100],
  ['512 nested folders', 600, 1],
])('a commit past the limit of %s is refused, and leaves nothing', async (limit, depth, width) => {
  const { item, root, tree } = planItem(api, repository());
  const names = Array.from({ length: width }, (_, n) => `n${n}`);
  const mktree = (entry) =>
    execFileSync('git', ['mktree'], { cwd: root.dir, input: names.map((name) => `${entry}\t${name}\n`).join('') });
  let id = mktree(`100644 blob ${root.git('rev-parse', 'HEAD:a.txt')}`)
    .toString()
    .trim();
  for (let level = 1; level < depth; level += 1) id = mktree(`040000 tree ${id}`).toString().trim();
  root.git('branch', 'ws/one', root.git('commit-tree', '-m', 'forged', id));
  expect((await expectRefusal('ERR_LIMIT_EXCEEDED', [root], () => item.open())).message).toContain(limit);
  expect(tree.has()).toBe(false);
});

onDefaultRoute(() => {
  test("nothing is merged or committed into the user's unfinished rebase, whose abort would drop it", async () => {
    const { root, agents, tree } = await startAgent(api, repository().commit('second'));
    tree.commit('work', { 'b.txt': 'b\n' });
    root.git('-c', 'sequence.editor=echo break >', 'rebase', '--interactive', 'HEAD~');
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [root, tree], () => agents.merge('one'));
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [root.write({ 'c.txt': 'c\n' })], () => commitIn(api, root));
  });

  test('evict keeps an edit that core.ignoreStat hides', async () => {
    const { item, root, tree } = await startItem(api, configure(repository(), { 'core.ignoreStat': true }));
    tree.write({ 'a.txt': 'edited\n' });
    await item.evict();
    expect(root.git('show', 'ws/one:a.txt')).toBe('edited');
  });

  test.each([
    ['a file where the branch adds a folder', { 'out/a.txt': 'i\n' }, { out: 'mine\n' }],
    ['a folder where the branch adds a file', { out: 'i\n' }, { 'out/deep/mine': 'mine\n' }],
  ])('no merge overwrites, ignored, %s', async (_, added, mine) => {
    const { root, agents, tree } = await startAgent(api, repository());
    tree.commit('work', added);
    root.write({ ...mine, '.git/info/exclude': '/out\n' });
    await expectRefusal('ERR_WOULD_OVERWRITE', [root, tree], () => agents.merge('one'));
    expect(root.read(Object.keys(mine)[0])).toBe('mine\n');
  });

  test.each(['--assume-unchanged', '--skip-worktree'])('an edit behind %s is work everywhere', async (flag) => {
    const { root, agents, tree } = await startAgent(api, repository());
    const item = new api.IsolatedWorktree(root.dir, tree.dir, 'agent/one', 'main');
    tree.commit('work', { 'a.txt': 'committed\n' });
    for (const dir of [root, tree]) dir.write({ 'a.txt': 'hidden\n' }).git('update-index', flag, 'a.txt');
    expect(await item.isClean()).toBe(false);
    await expectRefusal('ERR_UNCOMMITTED_WORK', [root, tree], () => agents.merge('one'));
    await expectRefusal('ERR_WOULD_OVERWRITE', [root, tree], () => item.integrate());
    await item.evict();
    expect([root.read('a.txt'), root.git('show', 'agent/one:a.txt')]).toEqual(['hidden\n', 'hidden']);
  });

  test.each([
    ['ERR_NESTED_REPOSITORY', ({ tree }) => repository({}, tree.at('nested'))],
    ['ERR_WRONG_BRANCH', ({ tree }) => tree.git('switch', '--detach')],
    ['ERR_WORKTREE_LOCKED', ({ root, tree }) => root.git('worktree', 'lock', tree.dir)],
  ])('merge and evict both refuse with %s', async (code, prepare) => {
    const started = await startAgent(api, repository());
    const { root, agents, tree } = started;
    tree.commit('work', { 'b.txt': 'b\n' });
    prepare(started);
    await expectRefusal(code, [root, tree], () => agents.merge('one'));
    await expectRefusal(code, [root, tree], () =>
      new api.IsolatedWorktree(root.dir, tree.dir, 'agent/one', 'main').evict(),
    );
  });

  test("a commit that would miss the item's branch rejects", async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.write({ 'b.txt': 'b\n' }).git('switch', '--detach');
    await expectRefusal('ERR_WRONG_BRANCH', [root, tree], () => item.commit('work'));
  });

  test('an agent in a folder that has lost its .git does not commit to the root', async () => {
    const { root, tree } = await startAgent(api, repository());
    tree.remove('.git');
    await expectRefusal('ERR_NOT_A_WORKTREE', [root.write({ 'b.txt': 'b\n' })], () =>
      commitIn(api, tree, [root.path('b.txt')]),
    );
    expect(await new api.AgentWorktree(tree.dir).currentHead()).toBeNull();
    root.git('worktree', 'prune');
    await expectRefusal('ERR_NOT_A_WORKTREE', [root], () => commitIn(api, tree));
  });

  test("a commit in another repository's folder rejects, whatever its branch is called", async () => {
    const { item, root, tree } = planItem(api, repository());
    repository(undefined, tree).write({ 'b.txt': 'b\n' }).git('switch', '--create', 'ws/one');
    await expectRefusal('ERR_NOT_A_WORKTREE', [root, tree], () => item.commit('work'));
  });

  test('a name that git refuses is reported, not passed over', async () => {
    const root = repository().write({ 'GIT~1/f': 'f\n', 'b.txt': 'b\n' });
    await expectRefusal('ERR_UNSAFE_PATH', [root], () => commitIn(api, root, ['GIT~1/f', 'b.txt']));
  });

  test('a branch that is being rebased elsewhere is neither checked out nor deleted', async () => {
    const { item, root } = await divergedItem(api, repository());
    await item.evict();
    root.git('-c', 'sequence.editor=sed -i.old s/^pick/edit/', 'rebase', '--interactive', 'main', 'ws/one');
    await expectRefusal('ERR_BRANCH_EXISTS', [root], () => item.open());
    await item.remove();
    expect(branches(root)).toEqual(['main', 'ws/one']);
  });

  test('a damaged branch is not taken for one with nothing to merge', async () => {
    const { item, root } = await divergedItem(api, repository());
    root.write({ '.git/refs/heads/ws/one': '' });
    expect((await rejection(item.integrate())).message).toContain('ws/one is damaged');
    expect((await api.listWorktrees(root.dir))[0].state).toBe('broken');
  });

  test('commits are counted past an author line that only git can read', async () => {
    const root = repository();
    const odd = `tree ${root.git('rev-parse', 'HEAD^{tree}')}\nauthor nobody\ncommitter nobody\n\nodd\n`;
    root.write({ '.git/odd': odd });
    root.git('update-ref', 'HEAD', root.git('hash-object', '-w', '--literally', '-t', 'commit', '.git/odd'));
    const { item, tree } = await startItem(api, root);
    tree.commit('work');
    expect([await item.branchHasCommits(), (await api.listWorktrees(root.dir))[0].unmergedCommits]).toEqual([true, 1]);
  });

  test("a sweep leaves the user's staged changes outside it, and the user's merge, alone", async () => {
    const root = repository().write({ 'mine.txt': 'm\n', 'pkg/b.txt': 'b\n' });
    root.git('add', 'mine.txt');
    await commitIn(api, root.at('pkg'));
    expect([changes(root), status(root)]).toEqual([['A pkg/b.txt'], ['A  mine.txt']]);
    root.write({ '.git/MERGE_HEAD': `${root.git('rev-parse', 'HEAD~')}\n` });
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [root], () => commitIn(api, root));
  });

  test('paths may be empty, impossible, inside .git, or spelled through a link to the repository', async () => {
    const [root, home] = [repository().remove('a.txt').write({ 'a.txt/b.txt': 'b\n' }), scratch()];
    fs.symlinkSync(root.dir, home.path('link'));
    const nothing = ['', 'a\0b', 'x'.repeat(5000), '.git/config', '.gitignore/x', '\ud83d'];
    expect(await commitIn(api, root, nothing)).toEqual({ hash: null, skippedIgnored: [] });
    await commitIn(api, home.at('link'), [home.path('link/a.txt/b.txt')]);
    expect([changes(root), status(root)]).toEqual([['D a.txt', 'A a.txt/b.txt'], []]);
  });

  test('a file that git could not add is reported, not passed over', async () => {
    const root = repository();
    fs.symlinkSync(scratch().write({ 'x.txt': 'x\n' }).dir, root.path('link'));
    repository({}, root.at('nested')).write({ 'n.txt': 'n\n' });
    await expectRefusal('ERR_UNSAFE_PATH', [root], () => commitIn(api, root, ['link/x.txt']));
    await expectRefusal('ERR_NESTED_REPOSITORY', [root], () => commitIn(api, root, ['nested/n.txt']));
  });

  test("cleanup discards only its own agent's work", async () => {
    const { root, agents, tree } = await startAgent(api, repository());
    const inner = (await startAgent(api, tree, 'inner')).tree.write({ 'draft.txt': 'd\n' });
    for (const id of ['one/', 'one/.']) await agents.cleanup(id);
    await expectRefusal('ERR_UNCOMMITTED_WORK', [root, tree, inner], () => agents.cleanup('one'));
    expect(inner.read('draft.txt')).toBe('d\n');
  });

  test('remove spares the root, a copy of a worktree, the base branch and a branch in use', async () => {
    const { root, tree } = await startItem(api, repository());
    const copy = scratch();
    fs.cpSync(tree.dir, copy.dir, { recursive: true });
    const remove = (folder, branch) => new api.IsolatedWorktree(root.dir, folder, branch, 'base').remove();
    root.git('branch', 'base');
    for (const folder of [root.dir, '', copy.dir])
      await expectRefusal('ERR_NOT_A_WORKTREE', [root, tree], () => remove(folder, 'ws/one'));
    for (const branch of ['base', 'main', 'ws/one']) await remove(root.path('missing'), branch);
    expect(branches(root)).toEqual(['base', 'main', 'ws/one']);
  });

  test('branches are created and deleted among packed ones', async () => {
    const { item, root } = await startItem(api, repository());
    root.git('pack-refs', '--all');
    for (const branch of ['ws', 'ws/one', 'ws/one/below']) {
      const clash = new api.IsolatedWorktree(root.dir, root.path('new/deep/x'), branch, 'main');
      await expectRefusal('ERR_BRANCH_EXISTS', [root], () => clash.create());
    }
    await item.remove();
    expect([branches(root), root.has('new')]).toEqual([['main'], false]);
    await new api.IsolatedWorktree(root.dir, root.path('.goodvibes/x'), 'ws', 'main').create();
    expectSound(root);
  });

  test('a tag named like the branch changes neither the merge, its message, nor the diff', async () => {
    const { item, root } = await divergedItem(api, repository());
    for (const name of ['ws/one', 'main']) root.git('tag', name, 'refs/heads/main~');
    expect([(await item.diff()).files, await item.branchHasCommits()]).toEqual([['item.txt'], true]);
    await item.integrate();
    expect([root.git('log', '-1', '--format=%s'), root.read('item.txt')]).toEqual(["Merge branch 'ws/one'", 'i\n']);
  });

  test('an item whose base branch is gone still has commits', async () => {
    const { item, root } = await divergedItem(api, repository());
    root.git('branch', '--move', 'main', 'trunk');
    expect(await item.branchHasCommits()).toBe(true);
  });

  test("another program's index.lock stops a merge, and stays", async () => {
    const { item, root } = await divergedItem(api, repository());
    await expectRefusal('ERR_LOCKED', [root.write({ '.git/index.lock': '' })], () => item.integrate());
    expect(root.has('.git/index.lock')).toBe(true);
  });

  test.each([
    ['.git', () => [['40000', '.git', [['100644', 'planted', 'x']]]]],
    ['.git in another case', () => [['40000', '.GIT', [['100644', 'planted', 'x']]]]],
    ['a short name for .git', () => [['40000', 'git~1', [['100644', 'planted', 'x']]]]],
    ['..', () => [['40000', '..', [['100644', 'planted', 'x']]]]],
    ['a slash in a name', () => [['100644', '../planted', 'x']]],
    [
      'a link and a folder of one name',
      (to) => [
        ['120000', 'd', to],
        ['100644', 'd.txt', ''],
        ['40000', 'd', [['100644', 'planted', 'x']]],
      ],
    ],
  ])('a tree with %s is never written outside its place', async (_, entries) => {
    const home = scratch().write({ 'outside/keep': '' });
    const root = repository({}, home.at('repo'));
    const commit = root.git('commit-tree', '-p', 'HEAD', '-m', 'forged', forge(root, entries(home.path('outside'))));
    root.git('branch', 'ws/one', commit);
    const { item } = planItem(api, root);
    const head = root.git('rev-parse', 'HEAD');
    // Git itself checks some of these out harmlessly.
    for (const call of [() => item.open(), () => item.integrate()])
      await call().catch(({ code }) => expect(code).toMatch(/^ERR_/));
    const planted = execFileSync('find', [home.dir, '-name', 'planted', '!', '-path', '*/d/planted']).toString();
    expect([planted, root.git('rev-parse', 'HEAD'), status(root)]).toEqual(['', head, []]);
  });

  test('a merge does not write through an untracked link', async () => {
    const { item, root } = await divergedItem(api, repository(), { 'out/x.txt': 'x\n' });
    const outside = scratch();
    fs.symlinkSync(outside.dir, root.path('out'));
    await expectRefusal('ERR_WOULD_OVERWRITE', [root], () => item.integrate());
    expect(outside.list()).toEqual([]);
  });
});

onBothRoutes(() => {
  test('evict keeps what is written while it commits', async () => {
    const { item, tree } = await startItem(api, hook(repository(), 'post-commit', 'echo late >late.txt'));
    tree.write({ 'draft.txt': 'd\n' });
    expect([(await rejection(item.evict())).code, tree.read('late.txt')]).toEqual(['ERR_UNCOMMITTED_WORK', 'late\n']);
  });

  test("a hook's additions to a scoped commit reach the index, beside what else is staged", async () => {
    const root = hook(repository(), 'pre-commit', 'echo stamp >stamp.txt; git add stamp.txt');
    root.write({ 'mine.txt': 'm\n', 'b.txt': 'b\n' }).git('add', 'mine.txt');
    await commitIn(api, root, ['b.txt']);
    expect([changes(root), status(root)]).toEqual([['A b.txt', 'A stamp.txt'], ['A  mine.txt']]);
  });

  test('a failing post-checkout hook leaves nothing behind', async () => {
    const { item, root } = planItem(api, hook(repository(), 'post-checkout', 'echo no setup; exit 1'));
    expect((await expectRefusal('ERR_GIT_FAILED', [root], () => item.create())).message).toContain('no setup');
    expect(root.has('.goodvibes')).toBe(false);
  });
});
