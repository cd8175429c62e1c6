// A repository with the settings of Git for Windows: CRLF on disk, no symlinks, no modes. Git judges each result.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { changes, configure, expectSound, planItem, startItem, status, text } from '../worktree/support.mjs';
import { branches, expectRefusal, onBothRoutes, withEnvironment } from '../worktree/support.mjs';

const isWindows = process.platform === 'win32';
const crlf = (lines) => lines.replaceAll('\n', '\r\n');

/** What its installer writes. */
const SYSTEM = {
  'etc/gitconfig': crlf(`[diff "astextplain"]\n\ttextconv = astextplain
[filter "lfs"]\n\tclean = git-lfs clean -- %f\n\tprocess = git-lfs filter-process\n\trequired = true
[http]\n\tsslBackend = schannel\n[core]\n\tautocrlf = true\n\tfscache = true\n\tsymlinks = false
[pull]\n\trebase = false\n[credential]\n\thelper = manager\n[init]\n\tdefaultBranch = master\n`),
  'etc/gitattributes': '*.doc\tdiff=astextplain\n',
};

/** Commits entries that need not exist on this disk, as `{ path: [mode, content] }`, on the current branch. */
function commitEntries(dir, entries) {
  for (const [path, [mode, content]] of Object.entries(entries)) {
    const id = dir.git('hash-object', '-w', '--no-filters', scratch().write({ content }).path('content'));
    dir.git('-c', 'core.protectNTFS=false', 'update-index', '--add', '--cacheinfo', `${mode},${id},${path}`);
  }
  dir.git('commit', '--quiet', '-m', 'from another system');
}

/** Runs `work` with those settings. It is given a way to make calls while the only git is one that cannot start. */
function installed(work) {
  const installation = scratch().write({ ...SYSTEM, 'cmd/git.exe': '', 'mingw64/bin/git.exe': '' });
  const system = installation.path('etc/gitconfig');
  const alone = { PATH: installation.path('cmd'), GIT_CONFIG_SYSTEM: isWindows ? undefined : system };
  return withEnvironment({ GIT_CONFIG_NOSYSTEM: undefined, GIT_CONFIG_SYSTEM: system }, () => {
    const root = repository({ 'src/a.txt': crlf(text()) });
    configure(root, { 'core.filemode': false, 'core.symlinks': false, 'core.ignorecase': true });
    commitEntries(root, { link: ['120000', 'src/a.txt'], 'run.sh': ['100755', 'true\n'] });
    root.git('checkout', '--quiet', '--', '.');
    return work(root, (call) => withEnvironment(alone, call));
  });
}

test('everyday calls need no git', () =>
  installed(async (root, alone) => {
    const [one, two, three] = ['1', '2', '3'].map((id) => planItem(api, root, id));
    for (const { item } of [one, two, three]) await alone(() => item.create());
    expect(['src/a.txt', 'link'].map((name) => one.tree.read(name))).toEqual([crlf(text()), 'src/a.txt']);
    expect([status(one.tree), await alone(() => one.item.isClean())]).toEqual([[], true]);

    one.tree.write({ 'src/a.txt': crlf(text({ 1: 'one' })), 'run.sh': 'false\r\n', link: 'run.sh' });
    two.tree.write({ 'src/a.txt': crlf(text({ 10: 'ten' })), 'new/Ünï.txt': 'new\r\n' });
    three.tree.write({ draft: 'kept\r\n' });
    await alone(() => one.item.commit('all'));
    await alone(() => two.item.commit('some', [two.tree.path('src/a.txt'), 'new']));
    expect(changes(one.tree)).toEqual(['M link', 'M run.sh', 'M src/a.txt']);
    expect((await alone(() => two.item.diff())).files).toEqual(['new/Ünï.txt', 'src/a.txt']);
    for (const { item } of [one, two]) expect((await alone(() => item.integrate())).status).toBe('merged');
    const { preservedCommit } = await alone(() => three.item.evict());
    for (const { item } of [one, two]) await alone(() => item.remove());

    const merged = text({ 1: 'one', 10: 'ten' });
    expect([root.read('src/a.txt'), `${root.git('show', 'main:src/a.txt')}\n`]).toEqual([crlf(merged), merged]);
    expect(root.lines('ls-files', '--format=%(objectmode)', 'link', 'run.sh')).toEqual(['120000', '100755']);
    expect([root.read('link'), root.git('show', `${preservedCommit}:draft`)]).toEqual(['run.sh', 'kept']);
    expect([status(root), await alone(() => api.listWorktrees(root.dir))]).toEqual([[], []]);
    expectSound(root);
  }));

test('files beyond 260 characters, and read-only ones, are committed, merged and removed', () =>
  installed(async (root, alone) => {
    const deep = `${['a', 'b', 'c'].map((letter) => letter.repeat(90)).join('/')}/file`;
    const { item, tree } = planItem(api, root, 'w'.repeat(100));
    await alone(() => item.create());
    tree.write({ [deep]: 'deep\r\n', 'src/a.txt': 'new\r\n' }, 0o444);
    fs.chmodSync(root.path('src/a.txt'), 0o444);
    await alone(() => item.commit('work'));
    expect((await alone(() => item.integrate())).status).toBe('merged');
    await alone(() => item.remove());
    expect([root.read(deep), root.read('src/a.txt'), tree.has()]).toEqual(['deep\r\n', 'new\r\n', false]);
  }));

test('an identity may depend on the folder', () =>
  installed(async (root, alone) => {
    const work = scratch().write({ work: '[user]\r\nname = Work\r\n' });
    const [folder, file] = [root.path('..').toUpperCase(), work.path('work')].map((it) => it.replaceAll('\\', '/'));
    // Not through git, whose stand-in under Wine would take the drive out of the pattern.
    fs.appendFileSync(root.write({ b: '' }).path('.git/config'), `[includeIf "gitdir/i:${folder}/"]\npath = ${file}\n`);
    await alone(() => new api.AgentWorktree(root.dir).commitWorkingTree('work', ['b']));
    expect(root.git('log', '-1', '--format=%an')).toBe('Work');
  }));

describe.runIf(isWindows)('on Windows', () => {
  test('a text file gets CRLF without any setting', async () => {
    const root = repository({ '.gitattributes': '*.txt text\n', 'a.txt': 'a\n' });
    const { tree } = await withEnvironment({ GIT_CONFIG_NOSYSTEM: '1' }, () => startItem(api, root));
    expect(tree.read('a.txt')).toBe('a\r\n');
  });

  test("a git that is not on the PATH still has its system's settings", () =>
    installed(async (root) => {
      const [{ item, tree }, programs] = [planItem(api, root), scratch()];
      programs.at('Git').write(SYSTEM);
      const variables = { PATH: programs.dir, ProgramFiles: programs.dir, GIT_CONFIG_SYSTEM: undefined };
      await withEnvironment(variables, () => item.create());
      expect(tree.read('src/a.txt')).toBe(crlf(text()));
    }));

  describe.each(['what?', 'a*', 'NUL', 'con', 'aux.c'])('the name %s is refused before any change', (name) => {
    test('in a new worktree, and in a merge', async () => {
      const root = repository();
      const { item, tree } = await startItem(api, root);
      commitEntries(tree, { first: ['100644', ''], [name]: ['100644', ''] });
      await expectRefusal('ERR_UNSAFE_PATH', [root], () => item.integrate());
      const second = new api.IsolatedWorktree(root.dir, root.path('../two'), 'two', 'ws/one');
      await expectRefusal('ERR_UNSAFE_PATH', [root], () => second.create({ startPoint: 'ws/one' }));
    });
  });

  onBothRoutes(() => {
    test.each([
      ['ws/nul', 'folder'],
      ['ws/a|b', 'folder'],
      ['ws/one', 'aux.c'],
      ['ws/one', 'what?'],
    ])('the branch %s in the folder %s is refused before any change', async (branch, folder) => {
      const root = repository();
      const create = async () => new api.IsolatedWorktree(root.dir, `${root.dir}\\${folder}`, branch, 'main').create();
      expect([(await rejection(create())).code, branches(root)]).toEqual(['ERR_UNSAFE_PATH', ['main']]);
    });
  });
});
