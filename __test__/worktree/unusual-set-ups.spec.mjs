// Unusual settings and layouts, which must mean what they mean to git. A fact named `git` is git's own answer.
import fs from 'node:fs';
import { Dir } from '../parity/harness.mjs';
import { committed, declarePostCommitHook, pathWith, storeTree, succeeds, tryGit, wrapGit } from './git.mjs';
import {
  branches,
  cases,
  commitIn,
  configure,
  divergedItem,
  onDefaultRoute,
  script,
  seed,
  startItem,
  withEnvironment,
} from './support.mjs';

const EMPTY_TREE = '4b825dc642cb6eb9a060e54bf8d69288fbee4904';
const ONLY_EXPLICIT_BARE = '[safe]\nbareRepository = explicit\n';
const WORK_IDENTITY = '[user]\nemail = work@example.com\n';

onDefaultRoute(() => {
  cases([
    {
      name: 'the system settings apply when git is installed as Homebrew lays it out',
      expect: { git: 'key.secret', committed: ['.gitignore', 'a.txt', 'b.txt'] },
      async run({ api, repo, tmp }) {
        const root = repo().write({ 'b.txt': 'b\n', 'key.secret': 'k\n' });
        const prefix = tmp.at('brew').write({ 'etc/ignore': '*.secret\n', 'bin/.keep': '' });
        prefix.write({ 'etc/gitconfig': `[core]\nexcludesFile = ${prefix.path('etc/ignore')}\n` });
        // Stands in for a git that was built with this path.
        wrapGit(prefix.at('Cellar/git/2/bin'), `GIT_CONFIG_SYSTEM='${prefix.path('etc/gitconfig')}' exec "$git" "$@"`);
        fs.symlinkSync('../Cellar/git/2/bin/git', prefix.path('bin/git'));
        return withEnvironment({ PATH: pathWith(prefix.at('bin')), GIT_CONFIG_NOSYSTEM: undefined }, async () => {
          const git = root.git('check-ignore', 'key.secret');
          await commitIn(api, root);
          return { git, committed: committed(root) };
        });
      },
    },
    {
      name: 'includeIf gitdir matches the symbolic link through which the user entered the repository',
      expect: { git: 'work@example.com', author: 'work@example.com' },
      async run({ api, repo, tmp }) {
        repo(undefined, { name: 'disk/repo' }).git('config', '--unset', 'user.email');
        fs.symlinkSync('disk', tmp.path('work'));
        const settings = '[user]\nemail = home@example.com\n[includeIf "gitdir:~/work/"]\npath = work.inc\n';
        const root = tmp.write({ '.gitconfig': settings, 'work.inc': WORK_IDENTITY }).at('work/repo');
        return withEnvironment({ HOME: tmp.dir, PWD: root.dir }, async () => {
          await commitIn(api, root.write({ 'b.txt': 'b\n' }));
          return { git: root.git('config', 'user.email'), author: root.git('log', '-1', '--format=%ae') };
        });
      },
    },
    {
      name: 'a new worktree does not take the settings of another whose folder has the same name',
      expect: { git: 'a\n', content: 'a\n' },
      async run({ api, repo, tmp }) {
        const root = configure(repo(), { 'extensions.worktreeConfig': true });
        root.git('worktree', 'add', '--quiet', '--detach', '../windows/one');
        tmp.at('windows/one').git('config', '--worktree', 'core.autocrlf', 'true');
        const { tree } = await startItem(api, root, 'one');
        root.git('worktree', 'add', '--quiet', '--detach', '../by-git/one');
        return { git: tmp.read('by-git/one/a.txt'), content: tree.read('a.txt') };
      },
    },
    {
      name: 'create runs the hooks that an includeIf turns on for the new branch alone',
      expect: { git: true, ran: true },
      async run({ api, repo, tmp }) {
        const root = configure(repo(), { 'includeIf.onbranch:ws/**.path': tmp.path('items.inc') });
        tmp.write({ 'items.inc': `[core]\nhooksPath = ${tmp.path('hooks')}\n` });
        script(tmp, 'hooks/post-index-change', `touch "${tmp.dir}/ran-in-$(basename "$(pwd -P)")"`);
        root.git('worktree', 'add', '--quiet', '-b', 'ws/two', '../two');
        await startItem(api, root, 'one');
        return { git: tmp.has('ran-in-two'), ran: tmp.has('ran-in-one') };
      },
    },
    {
      name: 'a post-merge hook runs when the merge itself brings it',
      expect: { status: 'merged', log: 'ran\n' },
      async run({ api, repo, tmp }) {
        const { item, tree } = await startItem(api, configure(repo(), { 'core.hooksPath': '.githooks' }));
        script(tree, '.githooks/post-merge', `echo ran >>'${tmp.path('log')}'`).commit('add a hook');
        return { status: (await item.integrate()).status, log: tmp.read('log') };
      },
    },
    {
      name: 'a post-commit hook that is declared in the settings finds the real index, up to date and unlocked',
      expect: { log: 'unlocked\n' },
      async run({ api, repo, tmp }) {
        const root = repo();
        const body = `unset GIT_INDEX_FILE
        { git diff --cached --name-only; git add a.txt && echo unlocked; } >'${tmp.path('log')}'`;
        const PATH = declarePostCommitHook(root, tmp, body);
        await withEnvironment({ PATH }, () => commitIn(api, root.write({ 'b.txt': 'b\n' })));
        return { log: tmp.read('log') };
      },
    },
    {
      name: 'with diff.algorithm set, what git merges cleanly is no conflict',
      expect: { git: true, predicted: [], status: 'merged', sameText: true },
      async run({ api, repo }) {
        const lines = (letters) => ({ 'a.txt': letters.replace(/./g, '$&\n') });
        // In git 2.47 these settings change what git merge does, but not what git merge-tree says.
        const root = configure(repo(seed(lines('acab'))), {
          'diff.algorithm': 'patience',
          'pull.twohead': 'recursive',
        });
        const { item } = await divergedItem(api, root, lines('abcb'), lines('acb'));
        const [git, byGit] = [succeeds(root, 'merge', '--no-commit', 'ws/one'), root.read('a.txt')];
        root.git('merge', '--abort');
        const predicted = (await item.preview()).conflicts;
        return { git, predicted, status: (await item.integrate()).status, sameText: root.read('a.txt') === byGit };
      },
    },
    {
      name: 'odd lines in a .gitignore mean what they mean to git',
      expect: { leftOut: [], takenIn: [] },
      async run({ api, repo }) {
        const root = repo().write({ 'tab/.gitignore': '\t\n', 'tab/\t': '', 'nul/.gitignore': 'a\0b\n', 'nul/a': '' });
        // Git skips UTF-8's byte order mark, and no other.
        root.write({ 'mark/.gitignore': Buffer.from('\xff\xfea\n', 'latin1'), 'mark/a': '' });
        const byGit = root
          .git('ls-files', '-z', '--cached', '--others', '--exclude-standard')
          .split('\0')
          .filter(Boolean);
        await commitIn(api, root);
        const ours = committed(root);
        return {
          leftOut: byGit.filter((name) => !ours.includes(name)),
          takenIn: ours.filter((name) => !byGit.includes(name)),
        };
      },
    },
    {
      name: 'a user.name without a value does not become an author named "true"',
      expect: { git: false, isByTrue: false },
      async run({ api, repo, attempt }) {
        const root = repo().write({ 'b.txt': 'b\n' });
        const settings = root.read('.git/config');
        const git = succeeds(
          root.write({ '.git/config': `${settings}[user]\nname\n` }),
          'commit',
          '--allow-empty',
          '-m',
          'x',
        );
        await attempt(() => commitIn(api, root));
        return { git, isByTrue: root.write({ '.git/config': settings }).git('log', '-1', '--format=%an') === 'true' };
      },
    },
    {
      name: 'safe.bareRepository=explicit keeps a bare repository that lies in a project from being read',
      expect: { git: null, head: null },
      async run({ api, repo, tmp, attempt }) {
        const root = repo();
        root.git('clone', '--quiet', '--bare', '.', 'fixture');
        const embedded = configure(root.at('fixture'), { 'core.bare': false });
        return withEnvironment({ HOME: tmp.write({ '.gitconfig': ONLY_EXPLICIT_BARE }).dir }, async () => {
          const { value = null } = await attempt(() => new api.AgentWorktree(embedded.dir).currentHead());
          return { git: tryGit(embedded, 'rev-parse', 'HEAD'), head: value };
        });
      },
    },
    {
      name: 'a shallow clone counts commits as git does, whatever an earlier commit-graph says',
      expect: { git: 2, unmergedCommits: 2 },
      async run({ api, repo, tmp }) {
        tmp.git('clone', '--quiet', `file://${repo().commit('second').commit('third').dir}`, 'clone');
        const root = tmp.at('clone');
        root.git('commit-graph', 'write', '--reachable');
        root.git('worktree', 'add', '--quiet', '-b', 'ws/one', '../one', 'HEAD~');
        root.git('fetch', '--quiet', '--depth=1');
        const [{ unmergedCommits }] = await api.listWorktrees(root.dir);
        return { git: Number(root.git('rev-list', '--count', 'main..ws/one')), unmergedCommits };
      },
    },

    {
      name: 'safe.bareRepository=explicit does not hide or strand the worktrees of a bare clone',
      expect: { listed: { branch: 'ws/one', unmergedCommits: 1 }, reopened: { value: 'restored' } },
      async run({ api, repo, tmp, attempt }) {
        tmp.git('clone', '--quiet', '--bare', repo().dir, 'bare.git');
        const bare = configure(tmp.at('bare.git'), { 'user.name': 'Test', 'user.email': 'test@example.com' });
        bare.git('worktree', 'add', '--quiet', '../main', 'main');
        return withEnvironment({ HOME: tmp.write({ '.gitconfig': ONLY_EXPLICIT_BARE }).dir }, async () => {
          const { root, item, tree } = await startItem(api, tmp.at('main'));
          tree.commit('work', { 'b.txt': 'b\n' });
          const { branch, unmergedCommits } = (await api.listWorktrees(root.dir)).find(({ path }) => path === tree.dir);
          tree.remove();
          return { listed: { branch, unmergedCommits }, reopened: await attempt(() => item.open()) };
        });
      },
    },
    {
      name: 'objects are found through a chain of relative alternates, and through alternates that name each other',
      expect: { chain: { value: 'a\n' }, circle: { value: 'a\n' } },
      async run({ api, repo, tmp, attempt }) {
        const origin = repo();
        origin.git('gc', '--quiet');
        const borrow = (dir, from) => dir.write({ '.git/objects/info/alternates': `${from}/.git/objects\n` });
        for (const name of ['deep/middle', 'last', 'twin']) tmp.git('clone', '--quiet', '--shared', 'repo', name);
        borrow(tmp.at('deep/middle'), '../../../../repo');
        borrow(tmp.at('last'), '../../../deep/middle');
        const checkOut = (root) => attempt(async () => (await startItem(api, root)).tree.read('a.txt'));
        const chain = await checkOut(tmp.at('last'));
        return { chain, circle: await checkOut(borrow(origin, tmp.path('twin'))) };
      },
    },
    {
      name: 'a commit may name the empty tree, which git knows without storing it',
      expect: { files: ['.git', 'a.txt'] },
      async run({ api, repo }) {
        const root = repo({ 'a.txt': 'a\n' });
        const tree = storeTree(root, [
          ['100644', 'a.txt', root.git('rev-parse', ':a.txt')],
          ['40000', 'empty', EMPTY_TREE],
        ]);
        root.git('reset', '--quiet', '--hard', root.git('commit-tree', '-m', 'imported', tree));
        return { files: (await startItem(api, root)).tree.list() };
      },
    },
    {
      name: 'an item lives its whole life when the refs are on another filesystem',
      expect: { status: 'merged', branches: ['main'], files: ['.gitignore', 'a.txt', 'b.txt'] },
      async run({ api, repo }) {
        const [root, disk] = [repo(), new Dir(fs.mkdtempSync('/dev/shm/refs-'))];
        try {
          fs.cpSync(root.path('.git/refs'), disk.dir, { recursive: true });
          fs.symlinkSync(disk.dir, root.remove('.git/refs').path('.git/refs'));
          const { item, tree } = await startItem(api, root.commit('git can commit here'));
          tree.write({ 'b.txt': 'b\n' });
          await item.commit('work');
          const { status } = await item.integrate();
          await item.remove();
          return { status, branches: branches(root), files: committed(root) };
        } finally {
          disk.remove();
        }
      },
    },
  ]);
});
