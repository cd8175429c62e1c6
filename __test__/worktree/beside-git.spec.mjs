// Sharing a repository with git's own commands and its housekeeping. A fact named `git` is git's own answer.
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { ageLooseObjects, committed, looseFile, pausingAt, succeeds, tryGit } from './git.mjs';
import {
  branches,
  cases,
  commitIn,
  configure,
  divergedItem,
  hook,
  onBothRoutes,
  startItem,
  watching,
} from './support.mjs';

onBothRoutes(() => {
  cases([
    {
      name: 'the automatic gc after a scoped commit keeps what the user has staged',
      expect: { staged: 'only in the index', sound: true },
      async run({ api, repo }) {
        // The hook hands the commit to git, and two packs are enough to start its gc.
        const root = hook(repo(), 'pre-commit', 'true');
        configure(root, {
          'gc.autoPackLimit': 1,
          'gc.autoDetach': false,
          'gc.pruneExpire': 'now',
          'maintenance.strategy': 'gc',
        });
        for (const name of ['one', 'two']) root.commit(name, { [name]: name }).git('repack', '--quiet');
        root.write({ 'a.txt': 'only in the index\n' }).git('add', 'a.txt');
        await commitIn(api, root.write({ 'a.txt': 'edited since\n', 'b.txt': 'b\n' }), ['b.txt']);
        return { staged: tryGit(root, 'show', ':a.txt'), sound: succeeds(root, 'fsck') };
      },
    },
    {
      name: 'evict keeps a staged file whose object has gone missing',
      expect: { work: 'the only copy', branchIsWhole: true },
      async run({ api, repo, attempt }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.write({ 'b.txt': 'the only copy\n' }).git('add', 'b.txt');
        fs.rmSync(looseFile(root, tree.git('rev-parse', ':b.txt')));
        // Git refuses to commit this index. Storing the file again would do as well.
        await attempt(() => item.evict());
        const work = tree.read('b.txt')?.trim() ?? tryGit(root, 'show', 'ws/one:b.txt');
        return { work, branchIsWhole: succeeds(root, 'rev-list', '--objects', 'ws/one') };
      },
    },
    {
      name: 'content that lay in an old cruft pack survives a gc that runs while it is being committed',
      expect: { content: 'back again', sound: true },
      async run({ api, repo, attempt }) {
        const root = repo().commit('dropped', { 'b.txt': 'back again\n' });
        root.git('reset', '--quiet', '--hard', 'HEAD~');
        root.git('reflog', 'expire', '--expire=all', '--all');
        ageLooseObjects(root);
        root.git('gc', '--quiet', '--cruft', '--prune=never');
        // Someone else's gc, at a moment of our choice. Git stores such content anew, so that it counts as recent.
        hook(root, 'pre-commit', 'env -u GIT_INDEX_FILE git gc --quiet');
        await attempt(() => commitIn(api, root.write({ 'b.txt': 'back again\n' })));
        return { content: tryGit(root, 'show', 'HEAD:b.txt'), sound: succeeds(root, 'fsck') };
      },
    },
    {
      name: 'a name with .git between backslashes, which git cannot check out, is never committed',
      expect: { git: false, committed: false, canBeCloned: true, kept: 'x\n' },
      async run({ api, repo, tmp, attempt }) {
        const name = 'a\\.git\\x';
        const root = repo().write({ [name]: 'x\n' });
        const git = succeeds(root, 'add', '--all');
        await attempt(() => commitIn(api, root));
        const canBeCloned = succeeds(tmp, 'clone', 'repo', 'clone');
        return { git, committed: committed(root).includes(name), canBeCloned, kept: root.read(name) };
      },
    },
    {
      name: 'remove leaves a branch that a paused rebase --update-refs is going to move',
      expect: { git: false, branches: ['main', 'ws/one'], rebaseEnds: true },
      async run({ api, repo, attempt }) {
        const { root, item, tree } = await startItem(api, repo());
        tree.commit('item work', { 'item.txt': 'i\n' });
        await item.evict();
        root.git('merge', '--quiet', 'ws/one');
        root.commit('on top', { 'root.txt': 'r\n' });
        root.git(
          '-c',
          'sequence.editor=sed -i.old 1s/pick/edit/',
          'rebase',
          '--interactive',
          '--update-refs',
          'HEAD~2',
        );
        const git = succeeds(root, 'branch', '-D', 'ws/one');
        await attempt(() => item.remove());
        return { git, branches: branches(root), rebaseEnds: succeeds(root, 'rebase', '--continue') };
      },
    },
    {
      name: 'deleting a packed branch writes through a packed-refs that is a symbolic link',
      expect: { isLink: true, stillPacked: false, branches: ['main'] },
      async run({ api, repo, tmp }) {
        const { root, item } = await startItem(api, repo());
        root.git('pack-refs', '--all');
        fs.renameSync(root.path('.git/packed-refs'), tmp.path('shared-refs'));
        fs.symlinkSync(tmp.path('shared-refs'), root.path('.git/packed-refs'));
        await item.remove();
        const isLink = fs.lstatSync(root.path('.git/packed-refs')).isSymbolicLink();
        return { isLink, stillPacked: tmp.read('shared-refs').includes('ws/one'), branches: branches(root) };
      },
    },
    {
      name: 'a git worktree prune in the middle of a create leaves the new worktree alone',
      expect: { exit: 0, branch: 'agent/one' },
      async run({ repo }) {
        const root = repo();
        const tree = root.at('.goodvibes/.worktrees/agent-one');
        // Git keeps a `locked` file in the registration for as long as it is incomplete.
        const child = pausingAt(tree.path('.git'), `new api.AgentWorktree(${JSON.stringify(root.dir)}).create('one')`);
        const closed = once(child, 'close');
        while (child.exitCode === null && !root.has('.git/worktrees/agent-one')) await setTimeout(5);
        await setTimeout(100);
        root.git('worktree', 'prune');
        const [exit] = await closed;
        return { exit, branch: tryGit(tree, 'branch', '--show-current') };
      },
    },
    {
      name: 'integrate rejects between two picks of an unfinished cherry-pick',
      expect: { git: true, code: 'ERR_MERGE_IN_PROGRESS', unchanged: true },
      async run({ api, repo }) {
        const { root, item } = await divergedItem(api, repo(), undefined, { 'a.txt': 'root\n' });
        root.git('switch', '--quiet', '--create', 'side', 'HEAD~');
        root
          .commit('first', { 'a.txt': 'side\n' })
          .commit('second', { 'b.txt': 'b\n' })
          .git('switch', '--quiet', 'main');
        succeeds(root, 'cherry-pick', 'side~', 'side');
        root.commit('first, resolved', { 'a.txt': 'both\n' });
        const git = root.git('status').includes('Cherry-pick currently in progress');
        return watching([root], async () => ({ git, code: await item.integrate().catch((error) => error.code) }));
      },
    },
    {
      name: 'a commit of another file leaves git able to bring a resolved conflict back',
      expect: { conflictIsBack: true },
      async run({ api, repo }) {
        const root = repo();
        root.write({ 'a.txt': 'stashed\n' }).git('stash', '--quiet');
        succeeds(root.commit('edit', { 'a.txt': 'committed\n' }), 'stash', 'pop');
        root.write({ 'a.txt': 'resolved badly\n' }).git('add', 'a.txt');
        await commitIn(api, root.write({ 'b.txt': 'b\n' }), ['b.txt']);
        root.git('checkout', '--merge', 'a.txt');
        return { conflictIsBack: root.read('a.txt').includes('<<<<<<<') };
      },
    },
  ]);

  test('a refused commit leaves a split index readable when shared indexes expire at once', async () => {
    const root = configure(repository(), { 'core.splitIndex': true, 'splitIndex.sharedIndexExpire': 'now' });
    root.write({ 'staged.txt': 's\n' }).git('add', 'staged.txt');
    hook(root, 'pre-commit', 'exit 1').write({ 'b.txt': 'b\n', 'c.txt': 'c\n' });
    await expect(commitIn(api, root, ['b.txt', 'c.txt'])).rejects.toMatchObject({ code: 'ERR_GIT_FAILED' });
    expect(root.git('diff', '--cached', '--name-only')).toBe('staged.txt');
  });

  test.each([
    [{}, 1],
    [{ 'gc.auto': 0 }, 3],
    [{ 'maintenance.auto': false }, 3],
    [{ 'maintenance.gc.enabled': false, 'maintenance.geometric-repack.enabled': false }, 3],
  ])(
    "a commit past git's threshold starts its housekeeping, as far as the settings %j allow",
    async (settings, packs) => {
      const root = repository();
      for (const name of 'abc') root.commit(name, { [name]: name }).git('repack', '--quiet');
      configure(root, { 'gc.autoPackLimit': 2, 'gc.autoDetach': false, 'gc.cruftPacks': false, ...settings });
      await commitIn(api, root.write({ 'b.txt': 'b\n' }));
      expect(root.list('.git/objects/pack').filter((name) => name.endsWith('.pack'))).toHaveLength(packs);
    },
  );
});
