// A rewind takes back the agent's work, and keeps what has come in from others since the checkpoint.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { rejection, repository } from '../support/index.mjs';
import { LANDINGS, cloned, opened as openItem, squashByHand } from '../worktree/stacks.mjs';
import { SCRAMBLING_FILTER, configure, onBothRoutes, text, withEnvironment } from '../worktree/support.mjs';
import { contents, folderOf, opened } from './support.mjs';

const IGNORE = { '.gitignore': '.goodvibes/\n' };
const FIRST = { 'feature.txt': 'good\n', 'a.txt': text({ 9: 'first' }) };
const SECOND = { 'feature.txt': 'bad\n', 'junk.txt': 'junk\n', 'a.txt': text({ 6: 'second', 9: 'first' }) };
const THEIRS = { 'fix.txt': 'the fix\n', 'a.txt': text({ 2: 'patched' }) };
const BOTH = { ...IGNORE, ...FIRST, 'fix.txt': 'the fix\n', 'a.txt': text({ 2: 'patched', 9: 'first' }) };

/** Rewinds, and gives the files with the result. It checks the dry run, HEAD and the undo on the way. */
async function rewound(dir, id, options) {
  const { store } = opened(dir);
  const [before, head] = [contents(dir), dir.git('rev-parse', 'HEAD')];
  const planned = await store.restoreFiles(id, { ...options, dryRun: true });
  expect(contents(dir)).toEqual(before);
  const { undoId, ...result } = await store.restoreFiles(id, options);
  expect({ ...result, undoId: null }).toEqual(planned);
  const files = contents(dir);
  if (undoId) await store.restoreFiles(undoId);
  expect([contents(dir), dir.git('rev-parse', 'HEAD')]).toEqual([before, head]);
  return { files, ...result };
}

async function expectRefusal(dir, id, code, named) {
  const { store } = opened(dir);
  const before = [contents(dir), await store.list()];
  for (const dryRun of [true, false]) {
    const error = await rejection(store.restoreFiles(id, { dryRun }));
    expect([error.code, error.message]).toEqual([code, expect.stringContaining(named)]);
  }
  expect([contents(dir), await store.list()]).toEqual(before);
}

const captured = async (dir) => (await opened(dir).capture()).id;

async function newItem(files = {}) {
  const root = repository({ 'a.txt': text(), ...files });
  return { root, ...(await openItem(root, 'one')) };
}

async function twoTurns(tree, second = SECOND) {
  const id = await captured(tree.commit('first turn', FIRST));
  tree.commit('second turn', second);
  return id;
}

/** An item with two turns and a checkpoint between them, whose base has moved on. */
async function behind(second) {
  const made = await newItem();
  const id = await twoTurns(made.tree, second);
  made.root.commit('teammate', THEIRS);
  return { ...made, id };
}

function forgetHistory(dir) {
  dir.git('reflog', 'expire', '--expire=now', '--all');
  dir.git('gc', '--quiet', '--prune=now');
}

describe('in an item', () => {
  test("a rewind to before a sync does not take a teammate's commit off the base branch", async () => {
    const { root, item, tree, id } = await behind();
    await item.sync();
    const result = await opened(tree).store.restoreFiles(id);
    expect(result).toMatchObject({ written: ['a.txt', 'feature.txt'], deleted: ['junk.txt'], skipped: [] });
    await item.commit('second turn, again');
    await item.land({ strategy: 'squash' });
    expect(Object.keys(BOTH).map((name) => root.read(name))).toEqual(Object.values(BOTH));
  });

  test.each(['merge', 'rebase'])('two syncs by %s stay, and the turn between them goes', async (strategy) => {
    const { root, item, tree, id } = await behind();
    await item.sync({ strategy });
    tree.commit('third turn', { 'fix.txt': 'spoiled\n', 'third.txt': '3' });
    root.commit('more', { 'more.txt': 'more' });
    await item.sync({ strategy });
    expect((await rewound(tree, id)).files).toEqual({ ...BOTH, 'more.txt': 'more' });
  });

  test('a fast-forward stays, and uncommitted files come back', async () => {
    const { root, item, tree } = await newItem();
    const id = await captured(tree.write(FIRST));
    tree.remove('feature.txt').git('checkout', '.');
    root.commit('teammate', THEIRS);
    await item.sync();
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  test.each(LANDINGS)("after a landing by %s, the item's own later work goes all the same", async (_, options) => {
    const { item, tree, id } = await behind();
    await item.land(options);
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  test.each([
    ['a sync by merge', ({ item }) => item.sync()],
    ['a sync by rebase', ({ item }) => item.sync({ strategy: 'rebase' })],
    ["git's rebase", ({ tree }) => tree.git('rebase', 'main')],
    ...LANDINGS.map(([name, options]) => [`a landing by ${name}`, ({ item }) => item.land(options)]),
  ])('a change that a teammate has made too stays after %s', async (_, act) => {
    const made = await behind({ ...SECOND, 'fix.txt': THEIRS['fix.txt'] });
    await act(made);
    expect((await rewound(made.tree, made.id)).files).toEqual(BOTH);
  });

  test.each(['merge', 'rebase'])('own work that was squashed elsewhere goes, after a sync by %s', async (strategy) => {
    const { root, item, tree, id } = await behind();
    squashByHand(root, 'ws/one');
    await item.sync({ strategy });
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  test('a landing that its check refused has brought nothing', async () => {
    const { item, tree, id } = await behind();
    await rejection(item.land({ strategy: 'rebase', verify: () => false }));
    expect((await rewound(tree, id)).files).toEqual({ ...IGNORE, ...FIRST });
  });

  test("a teammate's edit of a file that was untracked at the checkpoint stays", async () => {
    const { root, item, tree } = await newItem();
    const id = await captured(tree.write({ 'new.txt': text() }));
    tree.commit('second turn', { 'new.txt': text({ 9: 'second' }) });
    await item.land({ strategy: 'squash' });
    root.commit('teammate', { 'new.txt': text({ 2: 'patched', 9: 'second' }) });
    await item.sync();
    expect((await rewound(tree, id)).files['new.txt']).toBe(text({ 2: 'patched' }));
  });

  test('a sync stays across an eviction', async () => {
    const { item, tree, id } = await behind();
    await item.sync();
    await item.evict();
    await item.open();
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  test('a landing stays in the root', async () => {
    const { root, item, tree } = await newItem();
    const id = await twoTurns(root);
    tree.commit('teammate', THEIRS);
    await item.land({ strategy: 'squash' });
    await item.remove();
    expect(await rewound(root, id)).toMatchObject({ files: BOTH, deleted: ['junk.txt'] });
  });

  test('an undo keeps what has come in since its rewind', async () => {
    const { item, tree, id } = await behind();
    const { undoId } = await opened(tree).store.restoreFiles(id);
    await item.commit('back');
    await item.sync();
    const merged = text({ 2: 'patched', 6: 'second', 9: 'first' });
    expect((await rewound(tree, undoId)).files).toEqual({ ...BOTH, ...SECOND, 'a.txt': merged });
  });
});

describe('a conflict', () => {
  const CLASHING = { 'a.txt': text({ 2: 'mine', 9: 'first' }) };

  test("with a later turn leaves the teammate's side, while the sync is open and once it is resolved", async () => {
    const { item, tree, id } = await behind(CLASHING);
    expect((await item.sync()).status).toBe('conflict');
    expect((await rewound(tree, id)).files).toEqual(BOTH);
    const [open, marked] = [await captured(tree), contents(tree)];

    tree.write({ 'a.txt': text({ 2: 'resolved', 9: 'first' }), 'extra.txt': 'extra' });
    await item.commit('resolve');
    expect((await rewound(tree, id)).files).toEqual(BOTH);
    expect((await rewound(tree, open)).files).toEqual(marked);
  });

  test("that the agent resolved in git's rebase leaves the teammate's side", async () => {
    const { tree, id } = await behind(CLASHING);
    expect(() => tree.git('rebase', 'main')).toThrow(/conflict/i);
    tree.write({ 'a.txt': text({ 2: 'resolved', 9: 'first' }) }).git('add', '-A');
    tree.git('-c', 'core.editor=true', 'rebase', '--continue');
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  onBothRoutes(() => {
    test.each([
      ['text', (word) => text({ 2: word })],
      ['a binary file', (word) => `\0${word}`],
    ])('with the checkpoint rejects for %s, unless paths leaves it out', async (_, content) => {
      const { root, item, tree } = await newItem({ both: content('seed') });
      const id = await captured(tree.write({ ...FIRST, both: content('mine') }));
      tree.commit('second turn', { ...SECOND, both: content('seed') });
      root.commit('teammate', { ...THEIRS, both: content('theirs') });
      await item.sync();
      await expectRefusal(tree, id, 'ERR_MERGE_CONFLICT', 'both');
      const { files } = await rewound(tree, id, { paths: ['a.txt', 'fix.txt'] });
      expect(files).toEqual({ ...SECOND, ...BOTH, 'feature.txt': 'bad\n', both: content('theirs') });
    });
  });

  test("between an untracked file and a teammate's folder rejects", async () => {
    const { root, item, tree } = await newItem();
    const id = await captured(tree.write({ notes: 'mine' }));
    tree.remove('notes');
    root.commit('teammate', { 'notes/a': 'theirs' });
    await item.sync();
    await expectRefusal(tree, id, 'ERR_MERGE_CONFLICT', 'notes');
  });
});

describe('in a plain workspace', () => {
  test.each([['--no-rebase'], ['--rebase']])('git pull %s stays', async (how) => {
    const { upstream, root } = cloned();
    const id = await twoTurns(root);
    upstream.commit('teammate', THEIRS);
    root.git('pull', '--quiet', '--no-edit', how);
    expect((await rewound(root, id)).files).toEqual(BOTH);
  });

  test.each([['merge', '--ff-only'], ['reset', '--hard'], ['cherry-pick']])('git %s stays', async (...command) => {
    const { upstream, root } = cloned();
    const id = await captured(root.write({ notes: 'then' }));
    upstream.commit('teammate', THEIRS);
    root.remove('notes');
    root.git('fetch', '--quiet');
    root.git(...command, 'origin/main');
    expect(await rewound(root, id)).toMatchObject({ files: { ...THEIRS, notes: 'then' }, skipped: [] });
  });

  test('a switch stays, with the edits that were uncommitted, and a switch back undoes it', async () => {
    const dir = repository({ 'a.txt': text() });
    dir.git('branch', 'work');
    dir.commit('teammate', THEIRS).git('switch', '--quiet', 'work');
    const id = await captured(dir.commit('first turn', FIRST).write({ notes: 'then' }));
    dir.commit('second turn', SECOND).git('switch', '--quiet', 'main');
    expect((await rewound(dir, id)).files).toEqual({ ...IGNORE, ...THEIRS, notes: 'then' });
    dir.git('switch', '--quiet', 'work');
    expect((await rewound(dir, id)).files).toEqual({ ...IGNORE, ...FIRST, notes: 'then' });
    dir.git('switch', '--quiet', 'main');
    dir.git('merge', '--quiet', '--no-edit', 'work');
    expect((await rewound(dir, id)).files).toEqual({ ...BOTH, notes: 'then' });
  });

  test.each([
    ['an amend', (dir) => dir.git('commit', '--amend', '-qm', 'again')],
    ['a reset to before the checkpoint', (dir) => dir.git('reset', '--hard', 'HEAD~2')],
    ['a squash', (dir) => [dir.git('reset', '--soft', 'HEAD~2'), dir.commit('both turns')]],
    ['a rebase in place', (dir) => dir.git('rebase', '--force-rebase', '--signoff', 'HEAD~2')],
    ['a revert', (dir) => dir.git('revert', '--no-edit', 'HEAD')],
    ['the loss of the reflog', forgetHistory],
    [
      "a merge of the agent's own branch",
      (dir) => {
        dir.git('switch', '--quiet', '--create', 'side');
        dir.commit('aside', { aside: 'aside' }).git('switch', '--quiet', 'main');
        dir.git('merge', '--no-ff', '--no-edit', 'side');
      },
    ],
  ])('%s brings nothing in', async (_, act) => {
    const dir = repository({ 'a.txt': text() });
    const id = await twoTurns(dir);
    act(dir);
    const { files, skipped } = await rewound(dir, id);
    expect([files, skipped]).toEqual([{ ...IGNORE, ...FIRST }, []]);
  });

  test('a pull that was reset away does not come back', async () => {
    const { upstream, root } = cloned();
    const id = await twoTurns(root);
    upstream.commit('teammate', THEIRS);
    root.git('pull', '--quiet', '--no-edit', '--no-rebase');
    root.git('reset', '--hard', 'ORIG_HEAD');
    expect((await rewound(root, id)).files).toEqual({ ...IGNORE, ...FIRST });
  });

  test('a subfolder keeps what came into it', async () => {
    const { upstream, root } = cloned((it) => it.commit('app', { 'app/a.txt': text() }));
    const app = root.at('app');
    const id = await twoTurns(app);
    upstream.write({ outside: 'new' }).at('app').commit('teammate', THEIRS);
    root.git('pull', '--quiet', '--rebase');
    expect({ ...IGNORE, ...(await rewound(app, id)).files }).toEqual(BOTH);
    expect(root.read('outside')).toBe('new');
  });
});

onBothRoutes(() => {
  test('deletions, renames, modes, links and binary files stay', async () => {
    needs('modes');
    const { root, item, tree } = await newItem({ 'old/gone': 'gone', run: text({}, 'run'), image: '\0one', file: 'f' });
    const id = await twoTurns(tree.write({ run: text({ 1: 'first' }, 'run') }), { ...SECOND, run: 'second' });
    root.remove('old').remove('file').git('mv', 'a.txt', 'b.txt');
    fs.chmodSync(root.path('run'), 0o755);
    fs.symlinkSync('b.txt', root.path('link'));
    root.commit('teammate', { image: '\0two', 'file/inside': 'inside' });
    await item.sync();
    await opened(tree).store.restoreFiles(id);
    expect(tree.has('old')).toBe(false);
    expect(contents(tree)).toEqual({
      ...IGNORE,
      'b.txt': FIRST['a.txt'],
      'feature.txt': 'good\n',
      'file/inside': 'inside',
      image: '\0two',
      link: '-> b.txt',
      run: `+x ${text({ 1: 'first' }, 'run')}`,
    });
  });

  test("a teammate's edit follows a file back to the name that it had", async () => {
    const { root, item, tree } = await newItem();
    const id = await captured(tree.write(FIRST));
    tree.git('mv', 'a.txt', 'b.txt');
    tree.commit('rename');
    root.commit('teammate', THEIRS);
    await item.sync();
    expect((await rewound(tree, id)).files).toEqual(BOTH);
  });

  test.each([
    ['line endings', 'text eol=crlf', (content) => content.replaceAll('\n', '\r\n')],
    ['a filter', 'filter=scramble', (content) => content],
  ])('files are merged as git holds them, under %s', async (_, attributes, onDisk) => {
    const saved = (files) => Object.fromEntries(Object.entries(files).map(([name, it]) => [name, onDisk(it)]));
    const rules = { '.gitattributes': `*.txt ${attributes}\n` };
    const root = configure(repository(rules), SCRAMBLING_FILTER).commit('a', saved({ 'a.txt': text() }));
    const { item, tree } = await openItem(root, 'one');
    const id = await captured(tree.write(saved(FIRST)));
    tree.commit('second turn', saved(SECOND));
    root.commit('teammate', saved(THEIRS));
    await item.sync();
    expect((await rewound(tree, id)).files).toEqual({ ...saved(BOTH), ...IGNORE, ...rules });
  });
});

test('a file that has come in too large for the capture is left alone', async () => {
  const { root, item, tree } = await newItem();
  const { id } = await opened(tree).capture({ maxFileBytes: 100 });
  root.commit('teammate', { 'a.txt': text().repeat(9) });
  await item.sync();
  expect(await rewound(tree, id)).toMatchObject({ written: [], deleted: [], skipped: ['a.txt'] });
});

test('a submodule that a pull has moved is left alone', async () => {
  const dir = repository();
  const inner = repository({ 'lib.txt': 'old' }, dir.at('lib'));
  dir.commit('add').git('switch', '--quiet', '--create', 'theirs');
  inner.commit('teammate', { 'lib.txt': 'new' });
  dir.commit('teammate').git('switch', '--quiet', 'main');
  inner.git('switch', '--quiet', '--detach', 'HEAD~');
  const id = await captured(dir);
  dir.git('pull', '--quiet', '--ff-only', '.', 'theirs');
  inner.git('switch', '--quiet', 'main');
  expect(await rewound(dir, id)).toMatchObject({ written: [], deleted: [], skipped: ['lib'] });
});

test('files outside a sparse checkout are neither written nor in conflict', async () => {
  const { upstream, root } = cloned((it) => it.commit('far', { 'far/file': 'old' }));
  root.git('sparse-checkout', 'set', 'near');
  const id = await twoTurns(root);
  upstream.commit('teammate', { ...THEIRS, 'far/file': 'new', 'far/other': 'new' });
  root.git('pull', '--quiet', '--rebase');
  expect((await rewound(root, id)).files).toEqual(BOTH);
});

test("a teammate's old commit does not come in again when its message is rewritten", async () => {
  const dir = repository({ 'a.txt': text() }).write({ 'old.txt': 'old\n' });
  dir.git('add', 'old.txt');
  dir.git('commit', '--quiet', '--message', 'teammate', '--author', 'Teammate <teammate@example.com>');
  const id = await twoTurns(dir.remove('old.txt'));
  const rewrite = () => dir.git('filter-branch', '--msg-filter', 'cat; echo reworded', 'HEAD');
  await withEnvironment({ FILTER_BRANCH_SQUELCH_WARNING: '1' }, rewrite);
  expect(await rewound(dir, id)).toMatchObject({
    written: ['a.txt', 'feature.txt'],
    deleted: ['junk.txt'],
    skipped: [],
  });
});

describe('without a reflog', () => {
  test("what other branches have stays, and is reported if it may be the agent's", async () => {
    const { root, item, tree, id } = await behind();
    await item.sync();
    forgetHistory(root);
    expect(await rewound(tree, id)).toMatchObject({ files: BOTH, skipped: ['a.txt', 'fix.txt'] });
  });

  test("a checkpoint whose commit was pruned is restored if the item's branch has only its own work", async () => {
    const { root, tree, id } = await behind();
    tree.git('reset', '--soft', 'HEAD~2');
    tree.commit('both turns');
    fs.rmSync(tree.git('rev-parse', '--git-path', 'ORIG_HEAD'));
    forgetHistory(root);
    expect((await rewound(tree, id)).files).toEqual({ ...IGNORE, ...FIRST });
  });

  test("a checkpoint whose commit was pruned is refused if the branch has others' work", async () => {
    const { root, item, tree, id } = await behind();
    const { gitHead } = JSON.parse(folderOf(tree).read(`${id}.json`));
    await item.sync({ strategy: 'rebase' });
    forgetHistory(root);
    await expectRefusal(tree, id, 'ERR_COMMIT_NOT_FOUND', gitHead);
  });
});

test("another agent's commit of the same second and with the same words is not taken for a copy of one's own", async () => {
  const { root, item, tree } = await newItem();
  const other = await openItem(root, 'two');
  const id = await captured(tree);
  other.tree.commit('Agent turn', { 'theirs.txt': 't\n' });
  tree.commit('Agent turn', { 'mine.txt': 'm\n' });
  await other.item.land({ strategy: 'rebase' });
  await item.sync({ strategy: 'rebase' });
  expect((await rewound(tree, id)).deleted).toEqual(['mine.txt']);
});
