// On both routes we make a merge's steps ourselves. So each setting is checked against `git merge` in a twin repository.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { configure, filesIn, hook, onBothRoutes, planItem, status, text, withEnvironment } from './support.mjs';

const HOOKS = ['pre-merge-commit', 'prepare-commit-msg', 'commit-msg', 'post-merge'];
const SPY = `{
  echo "== $(basename "$0") $* in $(pwd -P)"
  env | grep '^GIT_INDEX_FILE\\|^GIT_REFLOG_ACTION\\|^GITHEAD_\\|^GIT_EDITOR' | sort
  git rev-parse HEAD; git rev-parse -q --verify MERGE_HEAD; git diff --cached --name-status
  case "$0" in *-msg) cat "$1";; esac
} >>"$LOG" 2>&1`;

const FILES = { 'shared.txt': text(), 'near/a.txt': text(), 'far/b.txt': text(), 'gone.txt': text({}, 'gone') };
const APART = {
  item: { 'shared.txt': text({ 1: 'item' }), 'far/new.txt': 'new\n' },
  root: { 'shared.txt': text({ 9: 'root' }) },
};
const CLASHING = {
  item: { 'shared.txt': text({ 5: 'item' }), 'far/b.txt': 'item\n' },
  root: { 'shared.txt': text({ 5: 'root' }) },
};
const options = (words) => ({ 'branch.main.mergeOptions': words, 'branch.ws/one.mergeOptions': words });

/** Runs `merge` in a new repository, and gives all that can then be seen of the working tree that it merges `into`. */
async function after(merge, into, { settings = {}, work = APART, hooks, setUp }) {
  const home = scratch().write({ log: '' });
  const planned = planItem(api, configure(repository(FILES, home.at('root')), settings));
  const { root, tree, [into]: dir } = planned;
  root.git('worktree', 'add', '--quiet', '-b', 'ws/one', tree.dir);
  tree.commit('Item work', work.item);
  if (work.root) root.commit('Root work', work.root);
  setUp?.(planned, dir);
  for (const name of hooks ? HOOKS : []) hook(root, name, `${SPY}\n${hooks[name] ?? ''}`);

  const isMerged = await withEnvironment({ LOG: home.path('log') }, () => merge(planned));
  const gitDir = home.at(dir.git('rev-parse', '--absolute-git-dir').replace(home.dir, '.'));
  const notes = ['MERGE_HEAD', 'MERGE_MSG'].map((name) => gitDir.has(name) && gitDir.read(name));
  const seen = {
    isMerged,
    notes,
    files: filesIn(dir),
    index: dir.lines('ls-files', '--stage', '-t'),
    status: status(dir),
  };
  return { ...seen, commit: dir.git('cat-file', 'commit', 'HEAD'), log: home.read('log').replaceAll(home.dir, '') };
}

const gitMerge = (dir, branch) => spawnSync('git', ['merge', '--no-edit', branch], { cwd: dir.dir }).status === 0;
const sparse = (_, dir) => dir.git('sparse-checkout', 'set', 'near');

const INTO_THE_ROOT = {
  'no setting': {},
  'a fast-forward': { work: { item: APART.item }, hooks: {} },
  'merge.ff=false': { work: { item: APART.item }, settings: { 'merge.ff': false }, hooks: {} },
  'merge.log': { settings: { 'merge.log': true } },
  'merge.suppressDest': { settings: { 'merge.suppressDest': 'main' } },
  '--log=1 and --signoff': { settings: options('--log=1 --signoff') },
  '--signoff, with hooks': { settings: options('--signoff'), hooks: {} },
  '--no-verify': { settings: options('--no-verify'), hooks: { 'pre-merge-commit': 'exit 1', 'commit-msg': 'exit 1' } },
  '-s ours': { settings: options('-s ours') },
  '-s resolve': { settings: options('-s resolve') },
  '-X theirs': { settings: options('-X theirs'), work: CLASHING },
  'a union driver': {
    work: CLASHING,
    setUp: ({ root }) => root.write({ '.git/info/attributes': '*.txt merge=union\n' }),
  },
  'a filter whose script arrives too': {
    settings: { 'filter.own.smudge': 'sh filter.sh', 'filter.own.clean': 'sh filter.sh', 'filter.own.required': true },
    work: {
      ...APART,
      item: { '.gitattributes': '*.enc filter=own\n', 'filter.sh': 'tr a-z n-za-m\n', 'z.enc': 'plain\n' },
    },
  },
  'hooks that watch': { hooks: {} },
  'hooks that edit the message': {
    hooks: { 'prepare-commit-msg': 'echo "\n\nPrepared  " >>"$1"', 'commit-msg': 'echo "# Checked" >>"$1"' },
  },
  'a post-merge hook that fails': { hooks: { 'post-merge': 'exit 1' } },
  'a sparse checkout': { setUp: sparse },
  'an edit beside the merge': { setUp: ({ root }) => root.write({ 'near/a.txt': 'edited\n' }).remove('gone.txt') },
};

const REFUSED = {
  'merge.ff=only': { settings: { 'merge.ff': 'only' } },
  'merge.verifySignatures': { settings: { 'merge.verifySignatures': true } },
};

/** Teaches rerere to resolve the clash, and takes that merge back. */
function resolveOnce({ tree }) {
  gitMerge(tree, 'main');
  tree.commit('Resolve', { 'shared.txt': text({ 5: 'both' }) }).git('reset', '--quiet', '--hard', 'HEAD^');
}

const CONFLICTS = {
  'no setting': {},
  'merge.conflictStyle': { settings: { 'merge.conflictStyle': 'diff3' } },
  'merge.log and core.commentChar': { settings: { 'merge.log': true, 'core.commentChar': ';' } },
  'core.autocrlf': { settings: { 'core.autocrlf': true } },
  'a deletion': {
    setUp: ({ root, tree }) => (
      tree.remove('gone.txt').commit('Delete'),
      root.commit('Edit', { 'gone.txt': 'edited\n' })
    ),
  },
  'a file that both add': { work: { item: { 'new.txt': 'item\n' }, root: { 'new.txt': 'root\n' } } },
  'a binary file': { work: { item: { 'shared.txt': 'item\0' }, root: { 'shared.txt': 'root\0' } } },
  'a file against a folder': { work: { item: { place: 'item\n' }, root: { 'place/inner': 'root\n' } } },
  'a sparse checkout': {
    work: { item: { 'far/b.txt': 'item\n' }, root: { 'far/b.txt': 'root\n', 'far/c.txt': 'c\n' } },
    setUp: sparse,
  },
  rerere: { settings: { 'rerere.enabled': true }, setUp: resolveOnce },
};

onBothRoutes(() => {
  const integrate = ({ item }) =>
    item.integrate().then(
      ({ status }) => status === 'merged',
      () => false,
    );

  test.each(Object.entries({ ...INTO_THE_ROOT, ...REFUSED }))(
    'with %s, integrate() does what git merge does',
    async (name, scene) => {
      const byGit = await after(({ root }) => gitMerge(root, 'ws/one'), 'root', scene);
      expect(byGit.isMerged).toBe(name in INTO_THE_ROOT);
      expect(await after(integrate, 'root', scene)).toEqual(byGit);
    },
  );

  test.each(Object.entries(CONFLICTS))('with %s, sync() leaves a conflict as git merge does', async (_, scene) => {
    const clash = { work: CLASHING, ...scene };
    const byGit = await after(({ tree }) => gitMerge(tree, 'main'), 'tree', clash);
    expect([byGit.isMerged, byGit.notes[0]]).toEqual([false, expect.any(String)]);
    expect(await after(async ({ item }) => (await item.sync()).status !== 'conflict', 'tree', clash)).toEqual(byGit);
  });
});
