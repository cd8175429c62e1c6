// A removal resolves or leaves the folder, and takes only what is its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { api, repository } from '../support/index.mjs';
import {
  branches,
  cases,
  expectRefusal,
  expectSound,
  hook,
  killedAt,
  planItem,
  onBothRoutes,
  onDefaultRoute,
  startAgent,
  startItem,
  testAsRoot,
  unprivileged,
} from './support.mjs';
import { lost } from './work.mjs';

onDefaultRoute(() => {
  cases([
    {
      name: "cleaning up after a refused open leaves the other item's folder and its edits alone",
      expect: { refused: true, edit: 'unsaved\n' },
      async run({ api, repo, attempt }) {
        const { root, tree } = await startItem(api, repo());
        tree.write({ 'a.txt': 'unsaved\n' });
        const second = new api.IsolatedWorktree(root.dir, tree.dir, 'ws/two', 'main');
        const { threw } = await attempt(() => second.open());
        await attempt(() => second.remove());
        return { refused: threw, edit: tree.read('a.txt') };
      },
    },
  ]);

  for (const method of ['remove', 'evict']) {
    testAsRoot(
      `a file that ${method} may not delete, such as one that a container wrote, does not wedge the item`,
      async () => {
        const planned = await startItem(api, repository({ '.gitignore': '.goodvibes/\nnode_modules/\n' }));
        const { root, tree, item } = planned;
        const afterChown = () => tree.write({ 'node_modules/built/out.js': 'owned by root\n' });
        expect([await unprivileged({ ...planned, afterChown }, method), tree.has()]).toEqual([
          expect.not.objectContaining({ error: expect.anything() }),
          false,
        ]);
        expect(lost(root, 'owned by root')).toEqual([]);
        await item.open();
        await item.commit('work');
        await item.remove();
        expectSound(root);
      },
    );
  }

  test('a program that goes on writing in the folder does not fail its removal', async () => {
    const { item, root, tree } = await startItem(api, repository({ '.gitignore': '.goodvibes/\ncache/\n' }));
    const writes = 'for (let n = 0; ; n += 1) try { fs.writeFileSync(`${n % 50}`, ""); } catch {}';
    const server = spawn(process.execPath, ['--eval', writes], { cwd: tree.write({ 'cache/x': '' }).path('cache') });
    try {
      await vi.waitUntil(() => tree.has('cache/1'), { timeout: 60_000 });
      await item.remove();
      expect([tree.has(), branches(root), await item.open()]).toEqual([false, ['main'], 'created']);
    } finally {
      server.kill('SIGKILL');
      await once(server, 'exit');
    }
  });

  test.each([
    ['is on its own branch', () => {}],
    ['is detached', (tree) => tree.git('switch', '--detach')],
    ['is on an orphan branch', (tree) => tree.git('checkout', '--orphan', 'fresh')],
    [
      'was made by git, and has switched',
      (tree) => (tree.remove('../../../../.git/worktrees/one/item-branch'), tree.git('switch', '--create', 'x')),
    ],
    ['has switched', (tree) => tree.git('switch', '--create', 'feature/login')],
  ])('a worktree that %s is removed by its own item, and by no other', async (_, leave) => {
    const { item, root, tree } = await startItem(api, repository());
    leave(tree);
    root.git('branch', 'ws/two');
    for (const method of ['remove', 'evict']) {
      await expectRefusal('ERR_WRONG_BRANCH', [root, tree], () =>
        new api.IsolatedWorktree(root.dir, tree.dir, 'ws/two', 'main')[method](),
      );
    }
    await item.remove();
    expect([tree.has(), branches(root).includes('ws/one')]).toEqual([false, false]);
  });

  test("a folder that holds another item's worktree stays", async () => {
    const { item, root, tree } = await startItem(api, repository());
    const inner = await startAgent(api, tree, 'inner');
    await expectRefusal('ERR_NESTED_REPOSITORY', [root, tree, inner.tree], () => item.remove());
  });

  test('so does one that holds a detached worktree with commits, though the root is detached there', async () => {
    const { item, root, tree } = await startItem(api, repository());
    const inner = tree.at('inner');
    root.git('worktree', 'add', '--detach', inner.dir);
    root.git('switch', '--detach', inner.commit('inner work', { 'b.txt': 'b\n' }).git('rev-parse', 'HEAD'));
    await expectRefusal('ERR_NESTED_REPOSITORY', [root, tree, inner], () => item.remove());
  });

  test.each(['release', 'refs/heads/release'])('the base branch %s is never deleted', async (base) => {
    const root = repository();
    root.git('branch', 'release');
    const item = new api.IsolatedWorktree(root.dir, '.goodvibes/x', 'release', base);
    await item.open();
    await item.remove();
    expect(branches(root)).toEqual(['main', 'release']);
  });
});

onBothRoutes(() => {
  test.each([
    ['a clean item', 'one', {}],
    ['a clean item', 'two', {}],
    ['an item with an edit', 'one', { 'a.txt': 'early\n' }],
    ['an item with an edit', 'two', { 'a.txt': 'early\n' }],
  ])('late writes in %s outlive a kill before the second look, if %s calls next', async (_, next, early) => {
    const files = { 'a.txt': 'a\n', 'deep/b.txt': 'b\n', 'deep/c.txt': 'c\n', '.gitignore': '.goodvibes/\n*.log\n' };
    const planned = await startItem(api, repository(files));
    const { root, tree } = planned;
    tree.write(early);
    await killedAt('folder-moved', planned, 'remove');
    // A program whose working directory is in the folder has followed it.
    const moved = fs.readdirSync(root.path('.git'), { recursive: true }).find((name) => name.endsWith('deep'));
    const late = { 'b.txt': 'late edit\n', 'new.txt': 'late file\n', 'run.log': 'late log\n' };
    root.at('.git', moved).write(late);

    await planItem(api, root, next).item.remove();
    const entries = await api.listDiscarded(root.dir);
    expect(entries.map((entry) => entry.files)).toEqual([[...Object.keys(early), 'deep/b.txt', 'deep/new.txt']]);
    const again = planItem(api, root, 'again');
    await again.item.recover(entries[0].id);
    expect(Object.keys(late).map((name) => again.tree.at('deep').read(name))).toEqual(Object.values(late));
  });

  cases([
    {
      name: 'when the branch cannot be deleted, remove and cleanup either resolve or leave the folder',
      expect: { remove: 'truthful', cleanup: 'truthful' },
      async run({ api, repo, attempt }) {
        const { root, item, tree } = await startItem(api, repo());
        const agent = await startAgent(api, root);
        const judge = ({ threw }, dir) => (Boolean(threw) === dir.has() ? 'truthful' : { threw, left: dir.has() });
        root.write({ '.git/refs/heads/ws/one.lock': '' });
        const remove = judge(await attempt(() => item.remove()), tree);
        hook(root, 'reference-transaction', 'if grep -q refs/heads/ && [ "$1" = prepared ]; then exit 1; fi');
        return { remove, cleanup: judge(await attempt(() => agent.agents.cleanup('one')), agent.tree) };
      },
    },
  ]);
});
