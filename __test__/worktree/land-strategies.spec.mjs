// land: each strategy, wherever the base branch is.
import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { HISTORY, LANDED, PLACES, STRATEGIES, filesOn, readyToLand, subjects, tipOf } from './land.mjs';
import {
  configure,
  divergedItem,
  expectRefusal,
  expectSound,
  filesIn,
  forgetIdentity,
  hook,
  identity,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  script,
  startItem,
  status,
  text,
  watching,
  watchingGit,
} from './support.mjs';
import { conflict } from './work.mjs';

const raw = (dir, revision) =>
  execFileSync('git', ['cat-file', 'commit', revision], { cwd: dir.dir }).toString('latin1');
const messageOf = (dir, revision = 'main') => raw(dir, revision).replace(/^.*?\n\n/s, '');

function commitAs(tree, author, message, files) {
  tree.write(files).git('add', '--all');
  tree.git('commit', '--quiet', '--author', author, '--date', '1500000000 +0530', '--message', message);
}

onDefaultRoute((route) => {
  describe.each(STRATEGIES)('%s', (strategy) => {
    test.each(Object.keys(PLACES))('lands on a base branch in %s, and work goes on', async (place) => {
      const { item, root, tree, holder } = await readyToLand(place);
      for (const dir of [root, holder]) dir?.write({ 'mine.txt': "the human's\n" });
      tree.write({ 'two.txt': 'uncommitted\n', 'notes.txt': 'n\n' }).git('add', 'notes.txt');
      const humans = filesIn(root);
      expect((await item.preview()).conflicts).toEqual([]);

      const { value, commands } = await watchingGit(() => item.land({ strategy }));
      expect(value).toStrictEqual({ status: 'merged', hash: tipOf(root) });
      expect(commands.length > 0).toBe(route === 'cli');
      expect([filesOn(root), subjects(root), tipOf(root, 'ws/one')]).toEqual([LANDED, HISTORY[strategy], value.hash]);
      if (holder)
        expect([filesIn(holder), status(holder)]).toEqual([
          { ...LANDED, 'mine.txt': "the human's\n" },
          [' M mine.txt'],
        ]);
      if (holder !== root) expect([filesIn(root), status(root)]).toEqual([humans, [' M mine.txt']]);
      expect(filesIn(tree)).toEqual({ ...LANDED, 'two.txt': 'uncommitted\n', 'notes.txt': 'n\n' });
      expect(status(tree)).toEqual(['A  notes.txt', ' M two.txt']);

      expect(await item.land({ strategy })).toStrictEqual({ status: 'empty' });
      await item.commit('Third');
      await item.land({ strategy });
      expect(subjects(root)).toEqual(['Third', ...HISTORY[strategy]]);
      expectSound(root);
    });

    test('a conflict changes nothing, anywhere', async () => {
      const { item, root, tree, holder } = await readyToLand('another worktree');
      holder.commit('Clash', { 'two.txt': 'root\n' });
      expect(await watching([root, tree, holder], () => item.land({ strategy }))).toStrictEqual({
        status: 'conflict',
        files: ['two.txt'],
        unchanged: true,
      });
      expect((await item.preview()).conflicts).toEqual(['two.txt']);
      expectSound(root);
    });

    test.each([
      ['as it was squashed', {}],
      ['and has changed them again', { 'd/one.txt': 'later\n' }],
    ])("the outcome is empty if the base has the item's changes %s", async (_, later) => {
      const { item, root, tree } = await readyToLand();
      root.git('merge', '--squash', 'ws/one');
      const before = tipOf(root.commit('Squashed elsewhere').commit('Later', later));
      expect(await item.land({ strategy })).toEqual({ status: 'empty' });
      expect([tipOf(root), tipOf(root, 'ws/one'), status(tree)]).toEqual([before, before, []]);
    });

    test("work in the base branch's working tree is never overwritten", async () => {
      const { item, root, tree, holder } = await readyToLand('another worktree');
      const refuses = (code) => expectRefusal(code, [root, tree, holder], () => item.land({ strategy }));
      holder.write({ 'shared.txt': 'edited\n', 'd/one.txt': 'ignored\n', 'd/.gitignore': '*\n' });
      expect((await refuses('ERR_WOULD_OVERWRITE')).paths).toEqual(['d/one.txt', 'shared.txt']);
      holder.remove('d').git('stash');
      root.commit('Human work', { 'mine.txt': 'human\n' });
      conflict(holder.commit('Other work', { 'mine.txt': 'other\n' }), 'rebase', 'human');
      await refuses('ERR_MERGE_IN_PROGRESS');
      expectSound(root);
    });

    test("the item's edit in a file that the base has changed is carried along", async () => {
      const { item, root, tree } = await readyToLand();
      tree.write({ 'shared.txt': text({ 1: 'item', 5: 'uncommitted' }) });
      await item.land({ strategy });
      expect([tipOf(root, 'ws/one'), status(tree)]).toEqual([tipOf(root), [' M shared.txt']]);
      expect(tree.read('shared.txt')).toBe(text({ 1: 'item', 5: 'uncommitted', 10: 'root' }));
      expectSound(root);
    });

    test('an evicted item lands, and its branch follows', async () => {
      const { item, root } = await readyToLand();
      await item.evict();
      expect(await item.land({ strategy })).toEqual({ status: 'merged', hash: tipOf(root, 'ws/one') });
      expect([filesIn(root), await item.branchHasCommits()]).toEqual([LANDED, false]);
    });

    test('the first commits of a repository land', async () => {
      const root = repository();
      root.git('rm', '--quiet', '-r', '.');
      root.git('branch', 'ws/one');
      root.git('update-ref', '-d', 'refs/heads/main');
      const { item } = planItem(api, root);
      expect(await item.land({ strategy })).toEqual({ status: 'merged', hash: tipOf(root) });
      expect([root.read('a.txt'), status(root)]).toEqual(['a\n', []]);
    });
  });

  test('by default it fast-forwards if it can, and a merge commit takes the message', async () => {
    const { item, root, tree } = await startItem(api, repository());
    const first = tipOf(tree.commit('First', { 'b.txt': 'b\n' }), 'ws/one');
    expect(await item.land()).toEqual({ status: 'merged', hash: first });
    tree.commit('Second', { 'c.txt': 'c\n' });
    root.commit('Root work', { 'r.txt': 'r\n' });
    await item.land({ message: '--Land it  \r\n\r\n# $(why)' });
    expect(messageOf(root)).toBe('--Land it\n\n# $(why)\n');
  });

  test("a squash has the first commit's author and all messages, and credits the others once", async () => {
    const { item, root, tree } = await startItem(api, repository());
    commitAs(tree, 'Zoë <zoe@example.com>', 'First\n\nCo-authored-by: Pair <pair@example.com>', { b: '1' });
    commitAs(tree, 'Bo <bo@example.com>', 'Second', { b: '2' });
    root.commit('Root work', { r: 'r' });
    await item.sync();
    commitAs(tree, 'Bob <BO@example.com>', 'Third', { b: '3' });
    await item.land({ strategy: 'squash' });
    expect(identity(root)).toEqual(['Zoë <zoe@example.com>', 'Test <test@example.com>']);
    const credits = 'Co-authored-by: Bo <bo@example.com>\nCo-authored-by: Pair <pair@example.com>\n';
    expect(messageOf(root)).toBe(`First\n\nCo-authored-by: Pair <pair@example.com>\n\nSecond\n\nThird\n\n${credits}`);

    commitAs(tree, 'Zoë <zoe@example.com>', 'Fourth', { b: '4' });
    commitAs(tree, 'Bo <bo@example.com>', 'Fifth', { b: '5' });
    await item.land({ strategy: 'squash', message: 'Chosen' });
    expect(messageOf(root)).toBe('Chosen\n\nCo-authored-by: Bo <bo@example.com>\n');
  });

  test('a rebase follows a rename, and drops a commit that the base has picked', async () => {
    const { item, root } = await readyToLand();
    root.git('cherry-pick', 'ws/one~');
    root.git('mv', 'd/one.txt', 'moved.txt');
    root.commit('Move it');
    await item.land({ strategy: 'rebase' });
    expect([subjects(root), root.read('moved.txt')]).toEqual([
      ['Second', 'Move it', 'First', 'Root work', 'seed'],
      'one\n',
    ]);
  });

  test.each([
    ['as it is', {}],
    ['beside other lines', { 1: 'a teammate' }],
  ])('a rebase drops a commit whose patch the base got %s, under another title, and has moved', async (_, other) => {
    const { item, root, tree } = await startItem(api, repository({ 'guide.md': text() }));
    const note = (line, edits) => ({ 'guide.md': text({ ...edits, [line]: `line ${line}\nA note` }) });
    tree.commit('Add a note', note(5)).commit('Add a feature', { 'feature.js': 'f\n' });
    root.commit('Other', { 'guide.md': text(other) }).commit('A note (#12)', note(5, other));
    root.commit('Move the note', note(10, other));
    await item.land({ strategy: 'rebase' });
    expect([subjects(root).slice(0, 2), root.read('guide.md')]).toEqual([
      ['Add a feature', 'Move the note'],
      note(10, other)['guide.md'],
    ]);
  });

  test('a rebase keeps a commit that adds the same line as one of the base, at another place', async () => {
    const [mine, theirs] = [{ 1: 'line 1\nTODO' }, { 9: 'line 9\nTODO' }];
    const start = repository({ a: text() });
    const { item, root } = await divergedItem(api, start, { a: text(mine) }, { a: text(theirs) });
    await item.land({ strategy: 'rebase' });
    expect(root.read('a')).toBe(text({ ...mine, ...theirs }));
  });

  test.each(['integrate', 'land'])(
    '%s fast-forwards over files that are staged just as they arrive',
    async (method) => {
      const { item, root, tree } = await startItem(api, repository({ 'a.txt': 'a\n', 'gone.txt': 'g\n' }));
      const shared = { 'a.txt': 'edited\n', 'new.txt': 'n\n' };
      tree.remove('gone.txt').commit('item work', { ...shared, 'more.txt': 'm\n' });
      root.remove('gone.txt').write(shared).git('add', '--all');
      root.write({ 'new.txt': 'edited again\n' });
      await expectRefusal('ERR_WOULD_OVERWRITE', [root], () => item[method]());
      root.write(shared);
      hook(root, 'reference-transaction', '[ "$1" != prepared ] || ! grep -q refs/heads/main');
      await expectRefusal('ERR_GIT_FAILED', [root], () => item[method]());
      root.remove('.git/hooks');
      expect([(await item[method]()).status, status(root), filesIn(root)]).toEqual(['merged', [], filesIn(tree)]);
      expect(await api.listDiscarded(root.dir)).toEqual([]);
    },
  );

  test.each([
    ['an edit', (tree) => tree.write({ 'shared.txt': text({ 1: 'item', 10: 'uncommitted' }) })],
    ['a deletion', (tree) => tree.remove('shared.txt')],
    [
      'a version that is only staged',
      (tree) => {
        tree.write({ 'shared.txt': text({ 1: 'staged' }) }).git('add', '.');
        tree.write({ 'shared.txt': text({ 1: 'item' }) });
      },
    ],
  ])('%s that cannot be carried along stops a squash, but not a merge', async (_, edit) => {
    const { item, root, tree } = await readyToLand();
    edit(tree);
    const before = [filesIn(tree), status(tree), tipOf(root, 'ws/one')];
    const refusal = await expectRefusal('ERR_WOULD_OVERWRITE', [root, tree], () => item.land({ strategy: 'squash' }));
    expect([refusal.paths, (await item.land()).status]).toEqual([['shared.txt'], 'merged']);
    expect([filesIn(tree), status(tree), tipOf(root, 'ws/one')]).toEqual(before);
    expectSound(root);
  });

  test('what the human has staged stays staged, and out of a squash', async () => {
    const { item, root } = await readyToLand();
    forgetIdentity(root).write({ 'mine.txt': 'staged\n' }).git('add', '.');
    await item.land({ strategy: 'squash' });
    expect([filesOn(root), status(root)]).toEqual([LANDED, ['M  mine.txt']]);
    expect(identity(root)).toEqual(['Test <test@example.com>', 'GoodVibes <goodvibes@local>']);
  });

  test("land has integrate's guards", async () => {
    const { item, root, tree } = await readyToLand('no worktree');
    const refuses = (code) => expectRefusal(code, [root, tree], () => item.land({ strategy: 'squash' }));
    tree.commit('Oops', { '.codeep/checkpoints/ck.json': '{}' });
    await refuses('ERR_UNSAFE_PATH');
    tree.git('switch', '--quiet', '--detach');
    tree.commit('Astray', { 'astray.txt': 'a\n' });
    await refuses('ERR_WRONG_BRANCH');
  });

  test("two items that are each other's base land at once", async () => {
    const root = repository();
    const pair = [await startItem(api, root, 'a'), await startItem(api, root, 'b')];
    pair.forEach(({ tree }, at) => tree.commit('Work', { [`${at}.txt`]: 'w\n' }));
    const land = ({ item }, at) =>
      new api.IsolatedWorktree(root.dir, item.path, item.branch, pair[1 - at].item.branch).land({ strategy: 'squash' });
    expect((await Promise.all(pair.map(land))).map((outcome) => outcome.status).toSorted()).toEqual([
      'empty',
      'merged',
    ]);
    for (const { tree } of pair) expect([tree.has('0.txt'), tree.has('1.txt'), status(tree)]).toEqual([true, true, []]);
  });

  test('a base branch whose worktree has been deleted is not moved behind its back', async () => {
    const { item, root, tree, holder } = await readyToLand('another worktree');
    holder.remove();
    await expectRefusal('ERR_NOT_A_WORKTREE', [root, tree], () => item.land());
    root.git('worktree', 'prune');
    expect((await item.land()).status).toBe('merged');
  });

  test('there must be a base branch, and without commits there is nothing to land', async () => {
    const { item, root, tree } = await readyToLand('no worktree');
    expect(await planItem(api, root, 'unmade').item.land()).toEqual({ status: 'empty' });
    root.git('branch', '--move', 'main', 'trunk');
    await expectRefusal('ERR_WRONG_BRANCH', [root, tree], () => item.land());
  });
});

onBothRoutes(() => {
  describe.each(STRATEGIES)('%s', (strategy) => {
    test.each(['the root', 'no worktree'])('with the base in %s, it signs and runs the hooks', async (place) => {
      const { item, root } = await readyToLand(place);
      const log = scratch();
      const signs = String.raw`cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo SIGNED`;
      configure(root, { 'commit.gpgSign': true, 'gpg.program': script(log, 'gpg', signs).path('gpg') });
      const note = (words) => `echo ${words} >>"${log.path('ran')}"`;
      for (const name of ['pre-commit', 'pre-merge-commit', 'post-merge']) hook(root, name, note(`${name} $1`));
      hook(root, 'prepare-commit-msg', `${note('prepare $2')}; printf '\\n\\nTicket: 7\\n' >>"$1"`);
      hook(root, 'commit-msg', note('commit-msg'));
      await item.land({ strategy });
      const messages = {
        merge: ['prepare merge', 'commit-msg'],
        squash: ['prepare squash', 'commit-msg'],
        rebase: ['prepare message', 'prepare message'],
      }[strategy];
      const ran = ['pre-merge-commit', ...messages];
      // In a working tree, the commits of a squash or a rebase are written before the files change.
      if (place === 'the root' && strategy !== 'merge') ran.push(ran.shift());
      if (place === 'the root') ran.push(`post-merge ${Number(strategy === 'squash')}`);
      expect(log.read('ran').trim().split('\n')).toEqual(ran);
      for (const commit of strategy === 'rebase' ? ['main', 'main~'] : ['main'])
        expect(raw(root, commit)).toMatch(/\ngpgsig SIGNED\n.*\n\nTicket: 7\n$/s);
      expectSound(root);
    });

    test('a hook or a signer that refuses leaves all as it was', async () => {
      const { item, root, tree } = await readyToLand();
      const refuses = () => expectRefusal('ERR_GIT_FAILED', [root, tree], () => item.land({ strategy }));
      hook(root, 'prepare-commit-msg', 'echo no ticket; exit 1');
      expect((await refuses()).message).toContain('no ticket');
      configure(root.remove('.git/hooks'), { 'commit.gpgSign': true, 'gpg.program': 'false' });
      await refuses();
      expectSound(root);
    });

    test("another program's commit on a base branch that is nowhere is never lost", async () => {
      const { item, root } = await readyToLand('no worktree');
      root.commit('Quicker', { 'quick.txt': 'q\n' });
      hook(root, 'prepare-commit-msg', 'rm "$0"; git update-ref refs/heads/main human');
      expect((await item.land({ strategy })).status).toBe('merged');
      expect(filesOn(root)).toEqual({ ...LANDED, 'quick.txt': 'q\n' });
    });
  });

  test.each([
    ['no hook', () => {}],
    ['a hook that only looks', (root) => hook(configure(root, { 'commit.verbose': true }), 'prepare-commit-msg', ':')],
    ['another encoding in the settings', (root) => configure(root, { 'i18n.commitEncoding': 'ISO-8859-1' })],
  ])('a rebase keeps authors, dates and messages byte for byte, with %s', async (_, prepare) => {
    const { item, root, tree } = await divergedItem(api, repository());
    const endings = [
      '\n\n  Odd  \r\n\n\n\n# kept\n# ------------------------ >8 ------------------------\nno newline',
      '\n',
      '\nSigned-off-by: Only <only@example.com>\n',
      '\ncaf\xc3\xa9\n',
      '\ncaf\xe9, in no encoding\n',
      '\nno character: \xef\xbf\xbf\n',
      'encoding ISO-8859-1\n\ncaf\xe9\n',
    ];
    for (const [at, ending] of endings.entries()) {
      const files = tree.commit('draft', at % 2 ? {} : { [`${at}.txt`]: '' }).git('rev-parse', 'HEAD^{tree}');
      const header = `tree ${files}\nparent ${tree.git('rev-parse', 'HEAD~')}\n`;
      const people = `author A ${at} <a@example.com> 150000000${at} -0330\ncommitter C <c@example.com> 1600000000 +0000\n`;
      const input = Buffer.from(header + people + ending, 'latin1');
      const id = execFileSync('git', ['hash-object', '-w', '-t', 'commit', '--stdin'], { cwd: tree.dir, input });
      tree.git('reset', '--quiet', String(id).trim());
    }
    const kept = (branch) =>
      endings.map((__, back) => raw(root, `${branch}~${back}`).replace(/^(tree|parent|committer) .*\n/gm, ''));
    const before = kept('ws/one');
    prepare(root);
    await item.land({ strategy: 'rebase' });
    expect([kept('main'), subjects(root).at(-2), identity(root)[1]]).toEqual([
      before,
      'root work',
      'Test <test@example.com>',
    ]);
  });
});

test.each([
  { strategy: 'octopus' },
  { strategy: 1 },
  { message: ' \n' },
  { message: 'a\0' },
  { verify: 'npm test' },
  'squash',
])('land(%j) is refused', async (options) => {
  expect((await rejection(planItem(api, repository()).item.land(options))).code).toBe('ERR_INVALID_ARGUMENT');
});
