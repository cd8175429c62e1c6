// Settings whose meaning depends on the version of git. A call does what the git on the PATH does.
import { expect, test, vi } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import {
  changes,
  commitIn,
  configure,
  conversation,
  hook,
  identity,
  onBothRoutes,
  planItem,
  startItem,
  testWithNewestGit,
  withSubmodule,
} from './support.mjs';

function atHome(files) {
  const home = scratch().write(files);
  vi.stubEnv('HOME', home.dir);
  return home;
}

/** Defines the test for the usual git, and for the newest one. */
function underBothGits(name, run) {
  test(`${name}, under the usual git`, () => run(false));
  testWithNewestGit(`${name}, under the newest git`, () => run(true));
}

/** Whether git ignores a file, and whether a rewind leaves it alone. */
async function ignoredBy(root) {
  const store = new api.CheckpointStore(root.write({ '.env': 'TOKEN=old\n' }).dir);
  const { id } = await store.create({ ...conversation('hello'), captureFiles: true });
  root.write({ '.env': 'TOKEN=new\n', 'a.txt': 'edited\n' });
  const git = !root.git('status', '--porcelain').includes('.env');
  await store.restoreFiles(id);
  expect(root.read('a.txt')).toBe('a\n');
  return { git, rewind: root.read('.env') === 'TOKEN=new\n' };
}

/** A repository whose submodule has `ignore = all`, and stands on a later commit than its pointer. */
function withIgnoredSubmodule() {
  const { root, lib } = withSubmodule();
  root.git('config', '--file', '.gitmodules', 'submodule.lib.ignore', 'all');
  root.commit('ignore lib');
  lib.commit('a later version', { 'b.txt': 'b\n' });
  root.at('lib').git('pull', '--quiet');
  return root.write({ 'feature.txt': 'f\n' });
}

const NAMES = ['--name-only', '--ignore-submodules=none'];
const committed = (root) => root.lines('diff-tree', '-r', ...NAMES, 'HEAD~', 'HEAD');

onBothRoutes(() => {
  underBothGits('includeIf "worktree:" decides the author and the ignore rules of a commit', async (isNewest) => {
    const root = repository();
    root.git('config', '--remove-section', 'user');
    atHome({
      '.gitconfig': `[user]\nname = Home\nemail = home@example.com\n[includeIf "worktree:**/repo/"]\npath = work\n`,
      work: '[user]\nname = Work\nemail = work@example.com\n[core]\nexcludesFile = ~/work-ignore\n',
      'work-ignore': '.env\n',
    });
    const { item, tree } = await startItem(api, root);
    const name = tree.write({ 'feature.txt': 'f\n', '.env': 'TOKEN=1\n' }).git('config', 'user.name');
    if (isNewest) expect(name).toBe('Work');
    await item.commit('work');
    expect(identity(tree)[0]).toBe(`${name} <${name.toLowerCase()}@example.com>`);
    expect(changes(tree)).toEqual(name === 'Work' ? ['A feature.txt'] : ['A .env', 'A feature.txt']);

    // The pattern covers what is below the root, and not the root itself.
    await commitIn(api, root.write({ 'b.txt': 'b\n' }));
    expect(identity(root)[0]).toBe('Home <home@example.com>');
  });

  for (const [value, files] of [
    [':(optional)~/ignore', { ignore: '.env\n' }],
    [':(optional)~/missing', { '.config/git/ignore': '.env\n' }],
  ]) {
    underBothGits(`a rewind follows core.excludesFile = ${value}`, async (isNewest) => {
      atHome({ '.gitconfig': `[core]\nexcludesFile = ~/earlier\nexcludesFile = ${value}\n`, earlier: '', ...files });
      const { git, rewind } = await ignoredBy(repository());
      expect({ git, rewind }).toEqual({ git: isNewest || git, rewind: git });
    });
  }

  test.skipIf(process.platform === 'win32')("a rewind follows a core.excludesFile in a named user's home", async () => {
    const file = scratch().write({ ignore: '.env\n' }).path('ignore');
    const root = configure(repository(), { 'core.excludesFile': `~root/../..${file}` });
    const { git, rewind } = await ignoredBy(root);
    expect({ git, rewind }).toEqual({ git: process.getuid() === 0 || git, rewind: git });
  });

  underBothGits('a commit leaves a submodule with ignore = all where git add -A leaves it', async (isNewest) => {
    const root = withIgnoredSubmodule();
    root.git('add', '-A');
    const staged = root.lines('diff-index', '--cached', ...NAMES, 'HEAD');
    if (isNewest) expect(staged).toEqual(['feature.txt']);
    root.git('reset', '--quiet');
    const { skippedIgnored } = await commitIn(api, root);
    expect(committed(root)).toEqual(staged);
    expect(skippedIgnored).toEqual(staged.includes('lib') ? [] : ['lib']);
  });

  underBothGits('the pointer of such a submodule is committed once it has been staged', async () => {
    const root = withIgnoredSubmodule();
    root.git('add', '--force', 'lib');
    expect((await commitIn(api, root)).skippedIgnored).toEqual([]);
    expect(committed(root)).toEqual(['feature.txt', 'lib']);
  });

  testWithNewestGit('taking a turn over treats a declared hook as it treats one in the hooks folder', async () => {
    const [origin, tmp] = [repository(), scratch()];
    const ran = async (kind, install) => {
      const [first, second] = ['first', 'second'].map((name) => {
        tmp.git('clone', '--quiet', origin.dir, `${kind}-${name}`);
        return configure(tmp.at(`${kind}-${name}`), { 'user.name': 'Test', 'user.email': 'test@example.com' });
      });
      const turn = (root, turnKey, body) => {
        const { item, tree } = planItem(api, root);
        const store = new api.FilesystemSessionStore(tmp.path(kind), `${root.dir}-state`, { requiredFiles: [] });
        return store.runTurn('s1', { turnKey, worktree: item }, () => body(tree));
      };
      await turn(first, 't1', (tree) => void tree.commit('work', { 'feature.txt': 'f\n' }));
      await startItem(api, second);
      install(second, `touch '${tmp.path(`${kind}-ran`)}'`);
      await turn(second, 't2', () => {});
      return tmp.has(`${kind}-ran`);
    };
    const event = 'reference-transaction';
    const declare = (root, body) => configure(root, { 'hook.audit.event': event, 'hook.audit.command': `${body}; :` });
    expect(await ran('declared', declare)).toBe(await ran('file', (root, body) => hook(root, event, body)));
  });

  testWithNewestGit('a diff of uncommitted work runs no declared hook', async () => {
    const [{ root, item, tree }, tmp] = [await startItem(api, repository()), scratch()];
    configure(root, { 'hook.audit.event': 'post-index-change', 'hook.audit.command': `touch '${tmp.path('ran')}'; :` });
    tree.write({ 'b.txt': 'b\n' });
    expect((await item.diff({ uncommitted: true })).files).toEqual(['b.txt']);
    expect(tmp.has('ran')).toBe(false);
  });
});
