// A conflict that is open never reaches the base branch, and one that is resolved does.
import { describe, expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import {
  cases,
  configure,
  divergedItem,
  expectRefusal,
  onBothRoutes,
  onDefaultRoute,
  startItem,
  status,
  testWithLfs,
  text,
  watching,
} from './support.mjs';
import { conflict, inSight, land, onBranch } from './work.mjs';

const MARKER = '<<<<<<<';

/** The agent has run `git <command> side` to take in a sibling's work, and a.txt conflicts. */
async function conflicted(api, root, command = 'merge') {
  root.git('switch', '--create', 'side');
  root.commit('side work', { 'a.txt': 'other side\n' }).git('switch', 'main');
  const started = await startItem(api, root);
  conflict(started.tree.commit('item work', { 'a.txt': 'item side\n' }), command, 'side');
  return started;
}

/** The agent has stashed an edit, caught up with `main` and popped the edit. a.txt conflicts, with no MERGE_HEAD. */
async function conflictedStash(api, root) {
  const started = await startItem(api, root);
  started.tree.write({ 'a.txt': 'item side\n' }).git('stash');
  root.commit('root work', { 'a.txt': 'root side\n' });
  started.tree.git('merge', 'main');
  conflict(started.tree, 'stash', 'pop');
  return started;
}

onDefaultRoute(() => {
  test.each(['cherry-pick', 'revert'])('a commit ends a %s that was resolved to no change', async (command) => {
    const { item, tree } = await conflicted(api, repository(), command);
    tree.write({ 'a.txt': 'item side\n' });
    expect((await item.commit('keep ours')).hash).toBeNull();
    expect(await item.status()).toMatchObject({ unfinished: null, files: [] });
    expect((await item.land({ strategy: 'squash' })).status).toBe('merged');
  });

  cases([
    ...['merge', 'rebase', 'cherry-pick', 'stash pop'].map((command) => ({
      name: `a commit beside a conflict from git ${command} says "unmerged", so the caller keeps the worktree`,
      expect: { saysUnmerged: true, kept: true, feature: 'new feature\n' },
      async run({ api, repo }) {
        const { item, tree } = await (command === 'stash pop' ? conflictedStash : conflicted)(api, repo(), command);
        tree.write({ 'feature.txt': 'new feature\n' });
        const { said, kept } = await land(item, ['feature.txt']);
        return { saysUnmerged: said.includes('unmerged'), kept, feature: tree.read('feature.txt') };
      },
    })),
    {
      name: "an item's commit concludes a merge that is resolved and staged, and the work lands",
      expect: Array(2).fill({ status: 'merged', a: 'both sides\n', feature: 'new feature\n' }),
      async run({ api, repo }) {
        const seen = [];
        for (const [name, paths] of Object.entries({ scoped: ['feature.txt'], sweep: undefined })) {
          const { root, item, tree } = await conflicted(api, repo(undefined, { name }));
          tree.write({ 'a.txt': 'both sides\n', 'feature.txt': 'new feature\n' }).git('add', 'a.txt');
          const { status } = await land(item, paths);
          seen.push({ status, a: root.read('a.txt'), feature: root.read('feature.txt') });
        }
        return seen;
      },
    },
    {
      name: 'a resolution that the agent wrote but did not stage stays in plain sight',
      expect: { inSight: true },
      async run({ api, repo }) {
        const { root, item, tree } = await conflicted(api, repo());
        tree.write({ 'a.txt': 'both sides\n' });
        await land(item, ['a.txt']);
        return { inSight: inSight(root, 'both sides') };
      },
    },
    {
      name: 'the conflict markers that evict preserved do not land, and the item lands once they are resolved',
      expect: { markersOnMain: false, status: 'merged', a: 'both sides\n' },
      async run({ api, repo, attempt }) {
        const { root, item, tree } = await conflicted(api, repo());
        await item.evict();
        await attempt(() => item.integrate());
        const markersOnMain = onBranch(root, 'main', MARKER);
        await item.open();
        tree.write({ 'a.txt': 'both sides\n' });
        return { markersOnMain, status: (await land(item, ['a.txt'])).status, a: root.read('a.txt') };
      },
    },
    {
      name: 'a commit does not take an unresolved conflict, but takes a file that merely quotes the markers',
      expect: { scoped: { onMain: false, kept: true }, sweep: { onMain: false, kept: true }, quoted: 'merged' },
      async run({ api, repo }) {
        const seen = {};
        for (const [name, paths] of Object.entries({ scoped: ['a.txt'], sweep: undefined })) {
          const { root, item } = await conflictedStash(api, repo(undefined, { name }));
          const { kept } = await land(item, paths);
          seen[name] = { onMain: onBranch(root, 'main', MARKER), kept };
        }
        const { item, tree } = await startItem(api, repo());
        tree.write({ 'guide.md': `${MARKER} HEAD\nours\n=======\ntheirs\n>>>>>>> main\n` });
        return { ...seen, quoted: (await land(item)).status };
      },
    },
  ]);

  test.each(['merge', 'cherry-pick'])('commit stages and concludes a %s that was only edited', async (command) => {
    const { root, item, tree } = await conflicted(api, repository(), command);
    tree.write({ 'a.txt': 'item side\n', 'b.txt': 'b\n' });
    await item.commit('resolve', ['a.txt', 'b.txt']);
    expect([status(tree), tree.lines('rev-parse', 'HEAD^@').length]).toEqual([[], command === 'merge' ? 2 : 1]);
    expect([(await item.integrate()).status, root.read('a.txt')]).toEqual(['merged', 'item side\n']);
  });

  test.each([
    ['a merge', conflicted],
    ['a popped stash', conflictedStash],
  ])('staging the markers of %s does not resolve it', async (_, start) => {
    const { item, tree } = await start(api, repository());
    tree.git('add', '--all');
    const error = await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('work'));
    expect([error.paths, error.message]).toEqual([['a.txt'], expect.stringContaining('unmerged')]);
  });

  test('markers that the agent committed itself are a conflict, until they are gone', async () => {
    const { root, item, tree } = await conflicted(api, repository());
    tree.commit('careless').commit('more', { 'b.txt': 'b\n' });
    expect(await watching([root], () => item.integrate())).toEqual({
      status: 'conflict',
      files: ['a.txt'],
      unchanged: true,
    });
    expect((await item.preview()).conflicts).toEqual(['a.txt']);
    tree.commit('resolve', { 'a.txt': 'both sides\n' });
    expect((await item.integrate()).status).toBe('merged');
  });

  test("an evicted stash's conflict does not land, but an evicted file that quotes the markers does", async () => {
    const { item } = await conflictedStash(api, repository());
    await item.evict();
    const quoting = await startItem(api, repository());
    quoting.tree.write({ 'guide.md': `${MARKER} HEAD\n=======\n>>>>>>> main\n` });
    await quoting.item.evict();
    expect(await item.integrate()).toEqual({ status: 'conflict', files: ['a.txt'] });
    expect((await quoting.item.integrate()).status).toBe('merged');
  });

  test('a conflict in a file that already quoted the markers is told from the quotation', async () => {
    const guide = (last) => ({ 'guide.md': `${MARKER} HEAD\n=======\n>>>>>>> main\n\n\n\n${last}\n` });
    const { item, tree } = await divergedItem(api, repository(guide('base')), guide('item'), guide('root'));
    conflict(tree, 'merge', 'main');
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('work'));
    tree.write(guide('both'));
    expect((await land(item)).status).toBe('merged');
  });

  test.each([
    ['binary', (root) => root.commit('root work', { file: '\0root' })],
    ['deleted', (root) => root.remove('file').commit('root work')],
  ])('a conflict over a %s file, which has no markers, is open until someone decides', async (_, change) => {
    const start = async () => {
      const started = await startItem(api, repository({ file: '\0base' }));
      change(started.root);
      conflict(started.tree.commit('item work', { file: '\0item' }), 'merge', 'main');
      return started;
    };
    const [{ item, tree }, evicted] = [await start(), await start()];
    expect((await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('work'))).paths).toEqual(['file']);
    tree.git('add', 'file');
    expect((await land(item)).status).toBe('merged');
    await evicted.item.evict();
    expect(await evicted.item.integrate()).toEqual({ status: 'conflict', files: ['file'] });
  });

  test.each([
    ['a rebase', (root) => conflicted(api, root, 'rebase'), ['-c', 'core.editor=true', 'rebase', '--continue']],
    ['a cherry-pick', (root) => conflicted(api, root, 'cherry-pick'), ['commit', '--no-edit']],
    ['a popped stash', (root) => conflictedStash(api, root), ['commit', '--message', 'careless']],
  ])('the markers of %s do not land through a plain commit', async (_, start, goOn) => {
    const { item, tree } = await start(repository());
    tree.git('add', '--all');
    tree.git(...goOn);
    expect(await item.integrate()).toEqual({ status: 'conflict', files: ['a.txt'] });
  });

  test('a file whose conflict was resolved long ago may quote the markers', async () => {
    const { item, tree } = await conflicted(api, repository());
    tree.commit('resolve', { 'a.txt': 'both\n' }).write({ 'a.txt': `${MARKER} HEAD\n=======\n>>>>>>> main\n` });
    expect((await land(item)).status).toBe('merged');
  });
});

const CONFLICT = { status: 'conflict', files: ['a.txt'] };
const example = (ours = 'theirs', label = '1a2b3c4 (Your commit)') =>
  `A conflict looks like this:\n\n~~~\n${MARKER} HEAD\n${ours}\n=======\nyours\n>>>>>>> ${label}\n~~~\n`;
const edit = (tree, name, from, to) => tree.write({ [name]: tree.read(name).replace(from, to) });
function squash(tree, onto) {
  tree.git('reset', '--soft', onto);
  tree.commit('all of the work');
}

onDefaultRoute(() => {
  describe.each(['merge', 'cherry-pick'])('the markers of a %s', (command) => {
    test.each(
      [
        ['a squash', 'a.txt', (tree) => squash(tree, 'main')],
        [
          'an amend',
          'a.txt',
          (tree) => (tree.write({ b: '' }).git('add', 'b'), tree.git('commit', '--amend', '-m', 'x')),
        ],
        ['a rename', 'b.txt', (tree) => (tree.git('mv', 'a.txt', 'b.txt'), tree.commit('rename'))],
        ['other line endings', 'a.txt', (tree) => edit(tree, 'a.txt', /\n/g, '\r\n').commit('reformat')],
        ['an edit to one side', 'a.txt', (tree) => squash(edit(tree, 'a.txt', 'item side', 'edited'), 'main')],
        ['the loss of all but one', 'a.txt', (tree) => edit(tree, 'a.txt', /^[<=].*\n/gm, '').commit('half')],
        [
          'a rename and a squash',
          'b.txt',
          (tree) => (tree.git('mv', 'a.txt', 'b.txt'), squash(tree.commit('rename'), 'main')),
        ],
      ].filter(([name]) => command === 'merge' || name !== 'an edit to one side'),
    )('do not land after %s', async (_, name, rewrite) => {
      const { item, tree } = await conflicted(api, repository(), command);
      rewrite(tree.commit('careless'));
      expect(await item.integrate()).toEqual({ status: 'conflict', files: [name] });
      expect(await item.land({ strategy: 'squash' })).toEqual({ status: 'conflict', files: [name] });
      tree.commit('resolve', { [name]: `both sides\n\n${example()}` });
      expect((await item.integrate()).status).toBe('merged');
    });
  });

  test.each([
    ['gains an example', (tree) => tree.write({ 'guide.md': `# Guide\n\n${example()}\n${example('other')}` })],
    [
      'gains an example of a line that it has',
      (tree) => tree.write({ 'guide.md': `# Guide\n\n${example()}${example('# Guide')}` }),
    ],
    ['has its example edited', (tree) => edit(tree, 'guide.md', 'yours', 'mine')],
    ['is renamed', (tree) => tree.git('mv', 'guide.md', 'manual.md')],
  ])('a guide that %s lands', async (_, change) => {
    const { item, tree } = await startItem(api, repository({ 'guide.md': `# Guide\n\n${example()}` }));
    change(tree);
    await item.commit('Explain conflicts');
    expect([(await item.preview()).conflicts, (await item.integrate()).status]).toEqual([[], 'merged']);
  });

  test('a resolution may keep the examples of both sides, and add one', async () => {
    const [mine, theirs] = [
      { 1: example('mine'), 5: 'item' },
      { 5: 'root', 10: example('theirs') },
    ];
    const start = repository({ 'a.txt': text() });
    const { item, tree } = await divergedItem(api, start, { 'a.txt': text(mine) }, { 'a.txt': text(theirs) });
    expect(await item.sync()).toEqual(CONFLICT);
    edit(tree, 'a.txt', /^(item|root)$/gm, '$1, edited');
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('resolve'));
    tree.write({ 'a.txt': text({ ...mine, ...theirs, 5: example('new') }), 'guide.md': example() });
    expect((await land(item)).status).toBe('merged');
  });

  test.each([
    ['named', ({ item }) => item.commit('keep ours', ['a.txt'])],
    ['named with other work', ({ item, tree }) => (tree.write({ c: '' }), item.commit('keep ours', ['a.txt', 'c']))],
    ['changed', ({ tree }) => tree.commit('both', { 'a.txt': '\0both' })],
    ['amended', ({ tree }) => tree.write({ 'a.txt': '\0both' }).git('commit', '--all', '--amend', '--no-edit')],
  ])("an eviction's conflict without markers is open until its file is %s", async (_, settle) => {
    for (const isSquashed of [false, true]) {
      const started = await divergedItem(api, repository(), { 'a.txt': '\0item' }, { 'a.txt': '\0root' });
      const { item, tree } = started;
      await item.sync();
      await item.evict();
      await item.open();
      tree.write({ 'b.txt': 'other work\n' });
      await item.commit('other work');
      if (isSquashed) squash(tree, 'main');
      expect(await item.integrate()).toEqual(CONFLICT);
      await settle(started);
      expect((await item.integrate()).status).toBe('merged');
    }
  });

  test('a conflict that was resolved by amending its eviction lands', async () => {
    const { item, tree } = await conflictedStash(api, repository());
    await item.evict();
    await item.open();
    tree.write({ 'a.txt': 'both sides\n' }).git('commit', '--all', '--amend', '--no-edit');
    expect((await item.integrate()).status).toBe('merged');
  });

  test('what a merge driver leaves without markers is no resolution until it is named', async () => {
    const root = configure(repository({ '.gitattributes': 'a.txt merge=half\n', 'a.txt': 'a\n' }), {
      'merge.half.driver': 'echo half merged >%A; exit 1',
    });
    const { item, tree } = await divergedItem(api, root, { 'a.txt': 'item\n' }, { 'a.txt': 'root\n' });
    await item.sync();
    await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('carry on'));
    expect((await land(item, ['a.txt'])).status).toBe('merged');
  });
});

onBothRoutes(() => {
  const decode = 'for f in %O %A %B; do base64 -d <$f >$f.t; done';
  const vault = (root) =>
    configure(root, {
      'filter.vault.clean': 'base64',
      'filter.vault.smudge': 'base64 -d',
      'merge.vault.driver': `${decode}; git merge-file %A.t %O.t %B.t; s=$?; base64 <%A.t >%A; rm %O.t %A.t %B.t; exit $s`,
    });
  const lfs = (root) => (root.git('lfs', 'install', '--local'), root);

  for (const [define, filter, install] of [
    [test, 'vault', vault],
    [testWithLfs, 'lfs', lfs],
  ]) {
    define.each([
      ['an eviction', async ({ item }) => (await item.evict(), await item.open())],
      ['a squash', ({ tree }) => squash(tree.commit('careless'), 'main')],
    ])(`the markers behind the filter ${filter} pass neither a commit nor %s`, async (_, commit) => {
      const attributes = `a.txt filter=${filter} merge=${filter}\n`;
      const root = install(repository()).commit('start', { '.gitattributes': attributes, 'a.txt': 'start\n' });
      const started = await divergedItem(api, root, { 'a.txt': 'item side\n' }, { 'a.txt': 'root side\n' });
      const { item, tree } = started;
      expect(await item.sync()).toEqual(CONFLICT);
      for (const paths of [undefined, ['a.txt']])
        await expectRefusal('ERR_MERGE_IN_PROGRESS', [tree], () => item.commit('carry on', paths));
      await commit(started);
      expect([await item.land(), (await item.preview()).conflicts]).toEqual([CONFLICT, ['a.txt']]);
      tree.write({ 'a.txt': 'both sides\n' });
      expect([(await land(item)).status, root.read('a.txt')]).toEqual(['merged', 'both sides\n']);
    });
  }
});
