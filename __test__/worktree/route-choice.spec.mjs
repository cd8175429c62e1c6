// Everyday work starts no process; anything else goes to git, one verb at a time.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import {
  configure,
  divergedItem,
  expectSound,
  forgetIdentity,
  hook,
  identity,
  planItem,
  startItem,
  status,
  text,
  watching,
  watchingGit,
  withEnvironment,
  withGitAs,
} from './support.mjs';

const withoutGit = (call) => withEnvironment({ PATH: scratch().dir }, call);

test('an everyday repository starts no process', async () => {
  const root = repository({ '.gitattributes': '* text=auto\n*.png binary\n', 'src/a.txt': text(), 'naïve.txt': 'n\n' });
  fs.symlinkSync('src/a.txt', root.path('link'));
  root
    .write({ 'run.sh': 'true\n' }, 0o755)
    .commit('more')
    .commit('delta', { 'src/a.txt': text({ 5: 'five' }) });
  root.git('gc', '--quiet');
  const global = scratch().write({
    config:
      '[filter "lfs"]\nclean = git-lfs clean -- %f\nprocess = git-lfs filter-process\nrequired = true\n[core]\neditor = vi\n[pull]\nrebase\n',
  });
  const [first, second, third] = ['1', '2', '3'].map((id) => planItem(api, root, id));

  const { value, commands } = await withEnvironment({ GIT_CONFIG_GLOBAL: global.path('config') }, () =>
    watchingGit(async () => {
      for (const { item } of [first, second, third]) await item.create();
      first.tree.write({ 'src/a.txt': text({ 1: 'one', 5: 'five' }), 'new/deep/日本.txt': 'dos\r\n' });
      second.tree.write({ 'src/a.txt': text({ 5: 'five', 10: 'ten' }) }).remove('link');
      third.tree.write({ 'draft.txt': 'd\n' });
      const seen = { dirty: await first.item.isClean() };
      await first.item.commit('scoped', ['src/a.txt', 'new']);
      await second.item.commit('sweep');
      seen.clean = await first.item.isClean();
      seen.files = (await first.item.diff()).files;
      seen.statuses = [(await first.item.integrate()).status, (await second.item.integrate()).status];
      seen.evicted = (await third.item.evict()).preservedCommit !== null;
      seen.listed = (await api.listWorktrees(root.dir)).length;
      for (const { item } of [first, second]) await item.remove();
      const conversation = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [] };
      return { ...seen, gitHead: api.createCheckpoint({ workspaceRoot: root.dir, ...conversation }).gitHead };
    }),
  );

  expect(commands).toEqual([]);
  expect(value).toEqual({
    dirty: false,
    clean: true,
    files: ['new/deep/日本.txt', 'src/a.txt'],
    statuses: ['merged', 'merged'],
    evicted: true,
    listed: 2,
    gitHead: root.git('rev-parse', '--short', 'HEAD'),
  });
  expect(root.read('src/a.txt')).toBe(text({ 1: 'one', 5: 'five', 10: 'ten' }));
  // Plumbing trusts the index's stat data, where `git status` would refresh it.
  expect(root.git('diff-index', 'HEAD')).toBe('');
  expect(status(root.remove('.codeep'))).toEqual([]);
  expect(root.lines('reflog', '--format=%gs', '-2')).toEqual(['merge ws/2: Merge made', 'merge ws/1: Fast-forward']);
  expectSound(root);
});

test.each([
  ['pre-commit hook', (root) => hook(root, 'pre-commit', 'exit 0')],
  ['commit.gpgsign', (root) => configure(root, { 'commit.gpgSign': true })],
  ['core.sparsecheckout', (root) => configure(root, { 'core.sparseCheckout': true })],
  ['core.somethingnew', (root) => configure(root, { 'core.somethingNew': 'yes' })],
  [
    'crypt filter',
    (root) => configure(root.write({ '.gitattributes': '*.txt filter=crypt\n' }), { 'filter.crypt.clean': 'cat' }),
  ],
])('without git, the error names the %s', async (feature, prepare) => {
  const root = prepare(repository().write({ 'b.txt': 'b\n' }));
  const { error, unchanged } = await watching([root], async () => ({
    error: await withoutGit(() => rejection(new api.AgentWorktree(root.dir).commitWorkingTree('work'))),
  }));
  expect([error.code, unchanged]).toEqual(['ERR_GIT_REQUIRED', true]);
  expect(error.message).toContain(feature);
  expectSound(root);
});

test('a read that needs git does not pass its absence off as an answer', async () => {
  const { item, root } = await divergedItem(api, repository());
  configure(root, { 'diff.context': 1, 'core.ignoreStat': true });
  const errors = await withoutGit(() => Promise.all([rejection(item.diff()), rejection(item.isClean())]));
  expect(errors.map(({ code }) => code)).toEqual(['ERR_GIT_REQUIRED', 'ERR_GIT_REQUIRED']);
});

test("the variables of a hook that calls us do not lead to the hook's repository", async () => {
  const [root, other] = [repository(), repository()];
  const inHook = { GIT_DIR: other.path('.git'), GIT_INDEX_FILE: other.path('.git/index'), GIT_WORK_TREE: other.dir };
  const { unchanged } = await watching([other], async () => {
    for (const route of ['', 'cli']) {
      root.write({ 'b.txt': `by ${route}\n` });
      await withEnvironment({ ...inHook, AGENT_STATE_GIT: route }, () =>
        new api.AgentWorktree(root.dir).commitWorkingTree('work'),
      );
    }
  });
  expect([unchanged, root.git('rev-list', '--count', 'HEAD'), status(root)]).toEqual([true, '3', []]);
});

test.each([
  ['1767323045 -0330', 'UTC'],
  ['@1767323045 +0545', 'UTC'],
  ['2026-01-02T03:04:05.678Z', 'UTC'],
  ['2026-01-02 03:04:05 +0100', 'UTC'],
  ['Fri, 2 Jan 2026 03:04:05 -0800', 'UTC'],
  ['2026-07-02T03:04:05', 'Europe/Berlin'],
  ['', 'Asia/Kathmandu'],
  ['', 'EST5EDT,M3.2.0,M11.1.0'],
])('the date %j in the zone %s is the one that git writes', async (date, zone) => {
  const root = repository().write({ 'b.txt': 'b\n' });
  const written = () => root.git('log', '-1', '--date=raw', '--format=%ad').slice(date ? 0 : -5);
  await withEnvironment({ GIT_AUTHOR_DATE: date, TZ: zone }, async () => {
    await new api.AgentWorktree(root.dir).commitWorkingTree('work');
    const ours = written();
    root.commit('by git');
    expect(ours).toBe(written());
  });
});

test.each([
  ['a BOM and CRLF', '\ufeff[user]\r\n\tname = Ann Lee\r\n\temail = ann@example.com\r\n'],
  ['quotes, comments and other case', '[USER] # who\nName="Ann Lee" ; me\n  EMAIL   =   ann@example.com  \n'],
  ['a continued line', '[user]\nname = Ann \\\nLee\nemail = ann@example.com'],
  ['a name that git trims', '[user]\nname = "\\"Ann Lee\\""\nemail = <ann@example.com>\n'],
])('a configuration file with %s gives the same identity', async (_, config) => {
  const root = forgetIdentity(repository()).write({ 'b.txt': 'b\n' });
  await withEnvironment({ GIT_CONFIG_GLOBAL: scratch().write({ config }).path('config') }, () =>
    new api.AgentWorktree(root.dir).commitWorkingTree('work'),
  );
  expect(identity(root)).toEqual(Array(2).fill('Ann Lee <ann@example.com>'));
});

test('on the route through git, no process is started for what a ref or a plain index says', async () => {
  const root = repository();
  const { item, tree } = await startItem(api, root);
  const verbsOf = async (call) => {
    const { commands } = await withEnvironment({ AGENT_STATE_GIT: 'cli' }, () => watchingGit(call));
    return commands.map((command) => /-C \S+ (\S+)/.exec(command)[1]).filter((verb) => verb !== 'config');
  };
  tree.write({ 'a.txt': 'edited\n' });
  const committing = await verbsOf(() => item.commit('work', ['a.txt']));
  expect(committing).toEqual(['ls-files', 'update-index', 'write-tree', 'diff-tree', 'commit']);
  expect(await verbsOf(() => item.diff())).toEqual(['log', 'diff']);
  root.commit('other', { 'b.txt': 'b\n' });
  const merging = await verbsOf(() => item.integrate());
  expect(merging.filter((verb) => ['rev-parse', 'ls-files'].includes(verb))).toEqual([]);
  expect([root.read('a.txt'), status(root)]).toEqual(['edited\n', []]);
});

test('a git without merge-tree --write-tree still predicts and merges', async () => {
  // This option leaves the merge to git.
  const root = configure(repository({ 'old.txt': text() }), { 'branch.main.mergeOptions': '-Xpatience' });
  const [clean, clashing] = [await startItem(api, root, '1'), await startItem(api, root, '2')];
  clean.tree.commit('work', { 'old.txt': text({ 1: 'item' }) });
  clashing.tree.commit('work', { 'old.txt': text({ 10: 'item' }) });
  root.remove('old.txt').commit('rename', { 'new.txt': text({ 10: 'root' }) });
  const outcomes = await withGitAs('case "$*" in *merge-tree*) exit 129;; esac; exec $REAL "$@"', async () => [
    await clashing.item.integrate(),
    (await clean.item.integrate()).status,
  ]);
  expect(outcomes).toEqual([{ status: 'conflict', files: ['new.txt'] }, 'merged']);
  expect([root.read('new.txt'), status(root)]).toEqual([text({ 1: 'item', 10: 'root' }), []]);
});

test.each([
  ['-X theirs', 'item\n'],
  ['--strategy-option=ours', 'root\n'],
  ['-s ours', 'root\n'],
])('the merge option %s settles a conflict', async (options, result) => {
  const root = configure(repository(), { 'branch.main.mergeOptions': options });
  const { item } = await divergedItem(api, root, { 'a.txt': 'item\n' }, { 'a.txt': 'root\n' });
  expect([(await item.preview()).conflicts, (await item.integrate()).status]).toEqual([[], 'merged']);
  expect(root.read('a.txt')).toBe(result);
});

test('short ids grow with the repository as git lengthens them', async () => {
  const { item, root } = await divergedItem(api, repository());
  const blobs = Array.from({ length: 17_000 }, (_, n) => `blob\ndata ${String(n).length}\n${n}\n`).join('');
  execFileSync('git', ['fast-import', '--quiet'], { cwd: root.dir, input: blobs });
  const { value, commands } = await watchingGit(() => item.diff());
  expect(value.unifiedDiff).toMatch(/^index 0{8}\.\.\w{8}$/m);
  expect([value.unifiedDiff, commands]).toEqual([`${root.git('diff', 'main...ws/one')}\n`, []]);
});
