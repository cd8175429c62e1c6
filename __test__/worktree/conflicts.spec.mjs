// A conflict that is open never reaches the base branch, and one that is resolved does.
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { cases, divergedItem, expectRefusal, onDefaultRoute, startItem, status, watching } from './support.mjs';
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
