// What a dashboard sees of an item: status, and the diff with uncommitted work.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { succeeds } from './git.mjs';
import { configure, divergedItem, onDefaultRoute, planItem, startItem, text, watchingGit } from './support.mjs';
import { conflict } from './work.mjs';

const listed = async (item) => (await item.status()).files.map(({ path, status }) => `${status} ${path}`);

/** An item that is one commit ahead and one behind, with each kind of uncommitted work. */
async function busyItem() {
  const names = ['edited', 'staged', 'gone', 'removed', 'untracked', 'moved', 'both', 'folder'];
  const files = Object.fromEntries(names.map((name) => [name, text({}, name)]));
  const started = await divergedItem(api, repository({ ...files, '.gitignore': '.goodvibes/\n*.log\n' }));
  const { tree } = started;
  tree.write({ staged: 's\n', both: 'b\n', new: 'n\n' }).git('add', '.');
  tree.git('rm', '--quiet', 'removed');
  tree.git('rm', '--quiet', '--cached', 'untracked');
  tree.git('mv', 'moved', 'arrived');
  tree.remove('gone').remove('both').remove('folder');
  tree.write({ edited: 'e\n', new: 'newer\n', 'deep/é x': 'u\n', 'folder/in': 'f\n', 'a.log': 'ignored\n' });
  return started;
}

onDefaultRoute((route) => {
  test('status counts the commits, and names each uncommitted path once', async () => {
    const { item, tree } = await busyItem();
    expect({ ...(await item.status()), files: await listed(item) }).toStrictEqual({
      branch: 'ws/one',
      head: tree.git('rev-parse', 'HEAD'),
      ahead: 1,
      behind: 1,
      unfinished: null,
      files: [
        'added arrived',
        'deleted both',
        'untracked deep/é x',
        'modified edited',
        'deleted folder',
        'untracked folder/in',
        'deleted gone',
        'deleted moved',
        'added new',
        'deleted removed',
        'modified staged',
        'deleted untracked',
      ],
    });
  });

  test('the uncommitted diff is the one that a commit of everything would give', async () => {
    const { item, tree } = await busyItem();
    tree.write({ '.gitattributes': '*.dos text\n', 'a.dos': 'one\r\n', 'a.bin': '\0' });
    fs.symlinkSync('edited', tree.path('link'));
    const diff = await item.diff({ uncommitted: true });
    expect((await item.diff({ uncommitted: false })).files).toEqual(['item.txt']);
    tree.commit('all of it');
    expect(diff.files).toContain('deep/é x');
    expect(diff).toEqual(await item.diff());
  });

  test('neither writes to the git folder, nor minds its locks', async () => {
    const { item, root, tree } = await busyItem();
    fs.utimesSync(tree.path('item.txt'), 1, 1);
    root.write({ '.git/worktrees/one/index.lock': '', '.git/refs/heads/ws/one.lock': '' });
    const stamps = () =>
      fs
        .readdirSync(root.path('.git'), { recursive: true })
        .filter((name) => !name.startsWith('objects') || fs.statSync(root.path('.git', name)).isFile())
        .map((name) => [name, name.startsWith('objects') || fs.statSync(root.path('.git', name)).mtimeMs]);
    const before = stamps();
    const { value, commands } = await watchingGit(() => Promise.all([item.status(), item.diff({ uncommitted: true })]));
    expect([value.map(({ files }) => files.length), stamps()]).toEqual([[12, 11], before]);
    expect(commands.length > 0).toBe(route === 'cli');
  });

  test.each([
    ['merge', ['merge', 'main'], 'ws/one'],
    ['rebase', ['rebase', 'main'], null],
    ['cherry-pick', ['cherry-pick', 'main'], 'ws/one'],
    ['revert', ['revert', 'main'], 'ws/one'],
  ])('an unfinished %s shows, with its conflict', async (unfinished, command, branch) => {
    const { item, tree } = await divergedItem(api, repository(), { 'a.txt': 'item\n' }, { 'a.txt': 'root\n' });
    conflict(tree, ...command);
    expect(await item.status()).toMatchObject({ branch, unfinished, files: [{ path: 'a.txt', status: 'conflicted' }] });
    expect((await item.diff({ uncommitted: true })).unifiedDiff).toContain('+<<<<<<<');
  });

  test('an edit that an index flag hides shows, and a nested repository is one path', async () => {
    const { item, tree } = await startItem(api, repository());
    tree.git('update-index', '--assume-unchanged', 'a.txt');
    repository(undefined, tree.write({ 'a.txt': 'hidden\n' }).at('inner'));
    expect(await listed(item)).toEqual(['modified a.txt', 'untracked inner']);
    expect((await item.diff({ uncommitted: true })).files).toEqual(['a.txt']);
  });

  test('a filter applies to the uncommitted diff, and nothing is stored', async () => {
    const root = configure(repository({ '.gitattributes': '*.up filter=up\n' }), { 'filter.up.clean': 'tr a-z A-Z' });
    const { item, tree } = await startItem(api, root);
    tree.write({ 'a.up': 'quiet\n' });
    expect((await item.diff({ uncommitted: true })).unifiedDiff).toContain('+QUIET');
    expect(succeeds(root, 'cat-file', '-e', tree.git('hash-object', 'a.up'))).toBe(false);
  });

  test('without a worktree, the branch is all that there is', async () => {
    const nothing = { branch: null, head: null, ahead: 0, behind: 0, unfinished: null, files: [] };
    expect(await planItem(api, repository()).item.status()).toStrictEqual(nothing);
    const { item, tree } = await divergedItem(api, repository());
    await item.evict();
    expect(await item.status()).toStrictEqual({ ...nothing, ahead: 1, behind: 1 });
    expect((await item.diff({ uncommitted: true })).files).toEqual(['item.txt']);
    tree.write({ 'stray.txt': '' });
    expect((await rejection(item.status())).code).toBe('ERR_NOT_A_WORKTREE');
  });

  test("polling never fails through an item's whole life", async () => {
    const { item, tree } = planItem(api, repository());
    let [isOver, polls] = [false, 0];
    const poll = async () => {
      for (; !isOver; polls += 1) await Promise.all([item.status(), item.diff({ uncommitted: true })]);
    };
    const live = async () => {
      for (const strategy of ['merge', 'squash', 'rebase']) {
        await item.open();
        tree.write({ [strategy]: 'work\n' });
        await item.commit('work');
        await item.land({ strategy });
        await item.remove();
      }
    };
    await Promise.all([poll(), live().finally(() => (isOver = true))]);
    expect(polls).toBeGreaterThan(1);
  });
});
