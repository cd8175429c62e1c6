// Submodules and other repositories inside a worktree.
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { configure, expectRefusal, onDefaultRoute, startAgent, startItem, status, withSubmodule } from './support.mjs';
import { identify, lost, submodule } from './work.mjs';

const NESTED = 'ERR_NESTED_REPOSITORY';

/** Commits in the worktree's submodule, and pins that commit on the worktree's branch. */
function commitInSubmodule(tree) {
  submodule(tree, 'update', '--init');
  configure(tree.at('lib'), { 'user.name': 'Test', 'user.email': 'test@example.com' }).commit('only here');
  return tree.commit('pin');
}

onDefaultRoute(() => {
  test('files in a submodule that is not checked out are neither evicted nor committed in its place', async () => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    tree.write({ 'lib/draft.txt': 'd\n' });
    await expectRefusal(NESTED, [root, tree], () => item.evict());
    await expectRefusal(NESTED, [root, tree], () => item.commit('work', ['lib/draft.txt']));
    expect((await item.commit('work', ['lib/invented.txt'])).hash).toBeNull();
  });

  test.each([
    ['checked out', () => {}],
    ['tagged', (tree) => tree.at('lib').git('tag', 'v1')],
    ['no longer checked out', (tree) => submodule(tree, 'deinit', '--force', 'lib')],
  ])("a submodule's unpushed commit stops a merge and an evict when it is %s", async (_, change) => {
    const { agents, root, tree } = await startAgent(api, withSubmodule().root);
    change(commitInSubmodule(tree));
    await expectRefusal(NESTED, [root, tree], () => agents.merge('one'));
    const item = new api.IsolatedWorktree(root.dir, tree.dir, 'agent/one', 'main');
    await expectRefusal(NESTED, [root, tree], () => item.evict());
  });

  test("open keeps the unpushed commit of a deleted folder's submodule, until that is pushed", async () => {
    const { root, lib } = withSubmodule();
    const { item, tree } = await startItem(api, root);
    const commit = commitInSubmodule(tree).at('lib').git('rev-parse', 'HEAD');
    tree.remove();
    const gitDir = root.path('.git/worktrees/one/modules/lib');
    expect(await rejection(item.open())).toMatchObject({ code: NESTED, message: expect.stringContaining(gitDir) });
    root.git('--git-dir', gitDir, '--work-tree', '.', 'push', 'origin', 'HEAD:refs/heads/saved');
    expect([await item.open(), lib.git('rev-parse', 'saved')]).toEqual(['restored', commit]);
  });

  test.each([
    ['open', async () => {}, 'lib'],
    ['recover', (item) => item.remove(), '.'],
  ])(
    "%s checks a deleted submodule out again without losing its detached HEAD's commits",
    async (method, first, gone) => {
      const { root } = withSubmodule();
      const { item, tree } = await startItem(api, root);
      await item.open({ submodules: true });
      identify(tree.at('lib')).commit('only here', { 'patch.txt': 'an unpushed patch\n' });
      tree.remove(gone);
      await first(item);
      const ids = (await api.listDiscarded(root.dir)).map(({ id }) => id);
      await item[method](...ids, { submodules: true });
      expect([tree.read('lib/a.txt'), lost(root, 'an unpushed patch')]).toEqual(['a\n', []]);
    },
  );

  test('a submodule that follows its pointer away from an unpushed commit keeps that on a branch', async () => {
    const { root, lib } = withSubmodule();
    const { item, tree } = await startItem(api, root);
    const own = commitInSubmodule(tree).at('lib').git('rev-parse', 'HEAD');
    const released = lib.commit('release', { 'b.txt': 'b\n' }).git('rev-parse', 'HEAD');
    tree.at('lib').git('fetch');
    tree.git('update-index', '--cacheinfo', `160000,${released},lib`);
    await item.commit('take the release instead');
    expect(tree.at('lib').lines('rev-parse', 'HEAD', `unpushed-${own}`)).toEqual([released, own]);
  });

  test("an item that starts on another gets that one's unpushed submodule commit", async () => {
    const { root } = withSubmodule();
    const { tree } = await startItem(api, root);
    const own = commitInSubmodule(tree).at('lib').git('rev-parse', 'HEAD');
    const upper = root.at('.goodvibes/.worktrees/upper');
    const item = new api.IsolatedWorktree(root.dir, upper.dir, 'ws/upper', 'main');
    await item.open({ startPoint: tree.git('branch', '--show-current'), submodules: true });
    expect([upper.at('lib').git('rev-parse', 'HEAD'), status(upper)]).toEqual([own, []]);
  });

  test('a shallow submodule whose commit was only fetched holds no work', async () => {
    const { root, lib } = withSubmodule();
    lib.commit('later').commit('latest');
    const { item, tree } = await startItem(api, root);
    submodule(tree, 'update', '--init', '--depth=1');
    expect([await item.evict(), tree.has()]).toEqual([{ preservedCommit: null }, false]);
  });

  test('an empty .git file in an ignored cache is no repository', async () => {
    const { item, root, tree } = await startItem(api, repository({ '.gitignore': '.goodvibes/\n.cache/\n' }));
    tree.write({ '.cache/uv/.git': '' });
    expect([await item.evict(), tree.has(), status(root)]).toEqual([{ preservedCommit: null }, false, []]);
  });
});
