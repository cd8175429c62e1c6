// The work that a removal keeps, and bringing it back.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { api, inProcess, rejection, repository, scratch } from '../support/index.mjs';
import {
  backdate,
  branches,
  cases,
  conversation,
  divergedItem,
  expectRefusal,
  expectSound,
  filesIn,
  killedAt,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startAgent,
  startItem,
  status,
  testWithMounts,
  withSubmodule,
} from './support.mjs';
import { conflict, identify, lost, submodule } from './work.mjs';

const IGNORING = {
  'a.txt': 'a\n',
  'b.txt': 'b\n',
  'gone.txt': 'g\n',
  'was-file': '',
  '.gitignore': '.goodvibes/\ndeps/\nnode_modules/\n.env\n',
};

const look = (tree) => ({
  head: tree.git('rev-parse', 'HEAD'),
  status: status(tree),
  index: tree.git('ls-files', '--stage'),
  files: filesIn(tree),
});
const collectGarbage = (root) => {
  root.git('reflog', 'expire', '--expire=now', '--all');
  root.git('gc', '--quiet', '--prune=now');
};

/** An item with a commit of its own, and uncommitted work of every kind. */
async function busyItem(root = repository(IGNORING)) {
  const started = await startItem(api, root);
  const { tree } = started;
  tree.commit('item work', { 'committed.txt': 'c\n' }).write({ 'a.txt': 'only staged\n' }).git('add', 'a.txt');
  tree.remove('gone.txt').remove('was-file').write({ 'a.txt': 'edited\n', 'was-file/inside': 'i\n' });
  fs.symlinkSync('a.txt', tree.write({ 'deep/run.sh': 'true\n' }, 0o755).path('link'));
  return { ...started, before: look(tree) };
}

onDefaultRoute(() => {
  cases(
    Object.entries({ remove: startItem, cleanup: startAgent }).flatMap(([method, start]) => {
      const discard = ({ item, agents }) => (item ? item.remove() : agents.cleanup('one'));
      return [
        {
          name: `${method} keeps uncommitted work recoverable, each time that the name is used`,
          expect: { lost: [], left: false, branches: ['main'] },
          async run({ api, repo }) {
            const root = repo();
            const first = await start(api, root);
            first.tree.write({ 'a.txt': 'edited text\n', 'deep/new.txt': 'untracked text\n' });
            await discard(first);
            const second = await start(api, root);
            second.tree.write({ 'a.txt': 'second attempt\n' });
            await discard(second);
            const texts = ['edited text', 'untracked text', 'second attempt'];
            return { lost: lost(root, ...texts), left: second.tree.has(), branches: branches(root) };
          },
        },
        {
          name: `${method} keeps unmerged commits recoverable, also from a detached HEAD or without the folder`,
          expect: { lost: [], branches: ['main'] },
          async run({ api, repo }) {
            const root = repo();
            const first = await start(api, root);
            first.tree.commit('on the branch', { 'b.txt': 'branch text\n' }).git('switch', '--detach', 'main');
            first.tree.commit('off the branch', { 'c.txt': 'detached text\n' });
            await discard(first);
            const second = await start(api, root);
            second.tree.commit('before the folder went', { 'd.txt': 'folderless text\n' }).remove();
            await discard(second);
            return { lost: lost(root, 'branch text', 'detached text', 'folderless text'), branches: branches(root) };
          },
        },
        {
          name: `${method} keeps the commits that the user has detached the root to look at`,
          expect: { lost: [], branches: ['main'] },
          async run({ api, repo }) {
            const root = repo();
            const started = await start(api, root);
            const tip = started.tree.commit('item work', { 'b.txt': 'reviewed text\n' }).git('rev-parse', 'HEAD');
            root.git('switch', '--detach', tip);
            await discard(started);
            root.git('switch', 'main');
            return { lost: lost(root, 'reviewed text'), branches: branches(root) };
          },
        },
      ];
    }),
  );

  test('recover brings everything back as it was, under another name and after a git gc', async () => {
    const { item, root, tree, before } = await busyItem();
    tree.write({ 'node_modules/big.js': 'an installed file' });
    await item.remove();
    collectGarbage(root);
    const [entry, ...others] = await api.listDiscarded(root.dir);
    expect([entry, others, lost(root, 'an installed file')]).toStrictEqual([
      {
        id: expect.any(String),
        path: tree.dir,
        branch: 'ws/one',
        head: before.head,
        baseBranch: 'main',
        discardedAt: new Date(entry.discardedAt).toISOString(),
        files: ['a.txt', 'deep/run.sh', 'link', 'was-file/inside'],
        reason: 'removed',
        ignored: [],
        sizeBytes: expect.any(Number),
      },
      [],
      ['an installed file'],
    ]);
    const again = planItem(api, root, 'again');
    await again.item.recover(entry.id);
    expect([look(again.tree), again.tree.git('show', ':a.txt')]).toEqual([before, 'only staged']);
    expect([await api.listDiscarded(root.dir), root.lines('for-each-ref', 'refs/discarded')]).toEqual([[], []]);
    expectSound(root);
  });

  test('a clean, merged item leaves nothing, nor does one that is told not to', async () => {
    const root = repository(IGNORING);
    const [merged, agent] = [await divergedItem(api, root), await startAgent(api, root)];
    merged.tree.write({ 'node_modules/x': '' }).git('commit', '--amend', '--message', 'reworded');
    merged.tree.git('clone', '--quiet', root.dir, 'deps/lib');
    await merged.item.integrate();
    await merged.item.remove();
    agent.tree.commit('agent work', { 'c.txt': 'c\n' }).write({ 'draft.txt': 'a draft' });
    await agent.agents.cleanup('one', { keepDiscarded: false });
    await (await busyItem(root)).item.remove({ keepDiscarded: false });
    expect([root.has('.git/discarded-work'), root.lines('for-each-ref').length, lost(root, 'a draft')]).toEqual([
      false,
      1,
      ['a draft'],
    ]);
    expectSound(root);
  });

  test.each([
    ['a branch', 0, (root) => root.git('branch', 'other')],
    ['a later branch', 0, (root) => root.git('branch', 'other', root.git('commit-tree', '-p', '@', '-mx', '@:'))],
    ['a remote branch', 0, (root) => root.git('update-ref', 'refs/remotes/pull/1/merge', 'HEAD')],
    ['a packed tag', 0, (root) => (root.git('tag', '--message', 'one', 'v1'), root.git('pack-refs', '--all'))],
    ['a bisection', 1, (root) => root.git('update-ref', 'refs/bisect/bad', 'HEAD')],
    ['an alias of its branch', 1, (root) => root.git('symbolic-ref', 'refs/heads/alias', 'refs/heads/agent/one')],
    ['a tag of its tree', 1, (root) => root.git('tag', 'files', 'HEAD:')],
  ])('with the root detached at work that %s has too, cleanup leaves %i entries', async (_, entries, refer) => {
    const { agents, root, tree } = await startAgent(api, repository());
    root.git('switch', '--detach', tree.commit('agent work', { 'b.txt': 'b\n' }).git('rev-parse', 'HEAD'));
    refer(root);
    await agents.cleanup('one');
    expect(await api.listDiscarded(root.dir)).toHaveLength(entries);
  });

  test('open keeps what a deleted worktree left behind, though the root is detached there', async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('switch', '--detach');
    root.git('switch', '--detach', tree.commit('aside', { 'b.txt': 'text aside\n' }).git('rev-parse', 'HEAD'));
    tree.git('switch', 'ws/one');
    tree.remove();
    await item.open();
    root.git('switch', 'main');
    expect(lost(root, 'text aside')).toEqual([]);
  });

  test('commits that the head lacks stay listed after a recover', async () => {
    const { item, root, tree } = await startItem(api, repository());
    const commitOn = (start, name) => (
      tree.git('switch', ...start),
      tree.commit(name, { [name]: name }).git('rev-parse', 'HEAD')
    );
    const commits = [
      commitOn(['--detach', 'main'], 'left behind'),
      commitOn(['ws/one'], 'on the branch'),
      commitOn(['--detach', 'main'], 'detached'),
    ];
    await item.remove();
    for (const commit of commits.toReversed()) {
      collectGarbage(root);
      await item.recover((await api.listDiscarded(root.dir))[0].id);
      expect(await item.currentHead()).toBe(commit);
      await item.remove({ keepDiscarded: false });
    }
    expect(await api.listDiscarded(root.dir)).toEqual([]);
  });

  test('an open conflict comes back open', async () => {
    const { item, root, tree } = await divergedItem(api, repository(), { 'a.txt': 'item\n' }, { 'a.txt': 'root\n' });
    const before = look(conflict(tree, 'merge', 'main'));
    await item.remove();
    await item.recover((await api.listDiscarded(root.dir))[0].id);
    expect([look(tree), tree.state().merging, (await rejection(item.commit('work'))).paths]).toEqual([
      before,
      true,
      ['a.txt'],
    ]);
  });

  test('nested repositories, submodules and checkpoints come back in working order', async () => {
    const { item, root, tree } = await startItem(api, withSubmodule(repository(IGNORING)).root);
    submodule(tree, 'update', '--init');
    identify(tree.at('lib')).commit('in the submodule').write({ 'draft.txt': 'd\n' });
    for (const name of ['web', 'deps/patched']) repository({}, tree.at(name)).commit(`in ${name}`);
    const { id } = api.createCheckpoint({ workspaceRoot: tree.dir, ...conversation('hello') });
    await item.remove();
    const [entry] = await api.listDiscarded(root.dir);
    expect(entry.files).toEqual(['.codeep/checkpoints', 'deps/patched', 'lib', 'web']);
    const again = planItem(api, root, 'deeper/again');
    await again.item.recover(entry.id);
    const subjects = ['lib', 'web', 'deps/patched'].map((name) => again.tree.at(name).git('log', '-1', '--format=%s'));
    expect([
      subjects,
      again.tree.at('lib').git('status', '--short'),
      api.loadCheckpoint(again.tree.dir, id).id,
    ]).toEqual([['in the submodule', 'in web', 'in deps/patched'], '?? draft.txt', id]);
  });

  test.each([
    [
      'a commit in a submodule whose folder is gone',
      (tree) => (
        submodule(tree, 'update', '--init'),
        identify(tree.at('lib')).commit('work', { x: 'the work' }),
        tree.remove()
      ),
    ],
    ['a file in a submodule that is not checked out', (tree) => tree.write({ 'lib/x': 'the work' })],
    [
      'an edit that an index flag hides',
      (tree) => tree.write({ 'a.txt': 'the work' }).git('update-index', '--assume-unchanged', 'a.txt'),
    ],
    [
      'an edit beside a damaged index',
      (tree) => tree.write({ 'a.txt': 'the work', '../../../../.git/worktrees/one/index': 'junk' }),
    ],
    [
      'an edit beside a lost index',
      (tree) => tree.write({ 'a.txt': 'the work' }).remove('../../../../.git/worktrees/one/index'),
    ],
  ])('%s is kept', async (_, make) => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    make(tree);
    await item.remove();
    expect([tree.has(), lost(root, 'the work'), (await api.listDiscarded(root.dir)).length]).toEqual([false, [], 1]);
  });

  test('merge keeps the checkpoints, and an evicted item that is removed is one entry', async () => {
    const root = repository();
    const [agent, { item, tree }] = [await startAgent(api, root), await divergedItem(api, root)];
    for (const { dir } of [agent.tree, tree]) api.createCheckpoint({ workspaceRoot: dir, ...conversation('hello') });
    await agent.agents.merge('one');
    await item.evict();
    await item.remove();
    const entries = await api.listDiscarded(root.dir);
    expect(entries.map(({ branch, files }) => [branch, ...files])).toEqual([
      ['ws/one', '.codeep/checkpoints'],
      ['agent/one', '.codeep/checkpoints'],
    ]);
    await item.recover(entries[0].id);
    expect([tree.read('item.txt'), api.listCheckpoints(tree.dir).length]).toEqual(['i\n', 1]);
  });

  test('a refused recover changes nothing, and keeps the entry', async () => {
    const { item, root, tree } = await busyItem();
    await item.remove();
    const entries = await api.listDiscarded(root.dir);
    for (const id of ['unknown', '..', '']) await expectRefusal('ERR_INVALID_ARGUMENT', [root], () => item.recover(id));
    await item.create();
    await expectRefusal('ERR_FOLDER_OCCUPIED', [root, tree], () => item.recover(entries[0].id));
    await item.evict();
    await expectRefusal('ERR_BRANCH_EXISTS', [root], () => item.recover(entries[0].id));
    expect(await api.listDiscarded(root.dir)).toEqual(entries);
  });

  test('entries expire after 14 days, by a later removal or by pruneDiscarded', async () => {
    const root = repository();
    const ids = async () => (await api.listDiscarded(root.dir)).map(({ id }) => id);
    for (const name of 'abcd') {
      const { item, tree } = await startItem(api, root);
      tree.commit(name).write({ [name]: name });
      await item.remove();
    }
    const [d, c, b, a] = await ids();
    backdate(root, a, 14.1);
    backdate(root, b, 13.9);
    await (await startItem(api, root)).item.remove();
    expect([await ids(), await api.pruneDiscarded(root.dir)]).toEqual([[d, c, b], []]);
    backdate(root, b, 14.1);
    expect([await api.pruneDiscarded(root.dir), await api.pruneDiscarded(root.dir, { olderThanMs: Infinity })]).toEqual(
      [[b], []],
    );
    await expectRefusal('ERR_INVALID_ARGUMENT', [root], () => api.pruneDiscarded(root.dir, { olderThanMs: NaN }));
    expect(await api.pruneDiscarded(root.dir, { olderThanMs: 0 })).toEqual([d, c]);
    expect([root.has('.git/discarded-work'), root.lines('for-each-ref').length]).toEqual([false, 1]);
    expectSound(root);
  });

  describe('on a small disk of its own', () => {
    const onDisk = (work, disk, input) =>
      inProcess(
        work,
        { disk: disk.dir, ...input },
        { wrapper: ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', disk.dir] },
      );

    for (const [keepDiscarded, draft] of [
      [true, 'a draft'],
      [true, null],
      [false, 'a draft'],
    ]) {
      testWithMounts(
        `a removal frees space when none is left (keepDiscarded ${keepDiscarded}, draft ${draft})`,
        async () => {
          const work = async (addon, input) => {
            const files = require('node:fs');
            files.cpSync(input.from, input.disk, { recursive: true });
            const item = new addon.IsolatedWorktree(input.disk, `${input.disk}/.goodvibes/one`, 'ws/one', 'main');
            await item.create();
            if (input.draft) files.writeFileSync(`${item.path}/draft.txt`, input.draft);
            const free = () => files.statfsSync(input.disk).bavail * files.statfsSync(input.disk).bsize;
            files.mkdirSync(`${item.path}/node_modules`);
            files.writeFileSync(`${item.path}/node_modules/large`, Buffer.alloc(free()));
            const before = free();
            await item.remove({ keepDiscarded: input.keepDiscarded });
            const [after, [entry]] = [free(), await addon.listDiscarded(input.disk)];
            await (entry ? item.recover(entry.id) : item.create());
            return { before, isFreed: after > 4 << 20, hasDraft: files.existsSync(`${item.path}/draft.txt`) };
          };
          expect(await onDisk(work, scratch(), { from: repository(IGNORING).dir, keepDiscarded, draft })).toEqual({
            value: { before: 0, isFreed: true, hasDraft: keepDiscarded && draft !== null },
          });
        },
      );
    }

    testWithMounts('work on another disk than the repository is copied', async () => {
      const root = repository();
      const work = async (addon, { disk, top }) => {
        const item = new addon.IsolatedWorktree(top, `${disk}/one`, 'ws/one', 'main');
        await item.create();
        require('node:fs').writeFileSync(`${item.path}/draft.txt`, 'd\n');
        await item.remove();
        return require('node:fs').readdirSync(disk);
      };
      expect(await onDisk(work, scratch(), { top: root.dir })).toEqual({ value: [] });
      const { item, tree } = planItem(api, root);
      await item.recover((await api.listDiscarded(root.dir))[0].id);
      expect(status(tree)).toEqual(['?? draft.txt']);
    });
  });

  test.each([
    ['evict', ({ item }) => item.evict()],
    ['a deletion by hand', ({ tree }) => tree.remove()],
  ])('a commit that was left behind outlives %s and the next open', async (_, putAway) => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('switch', '--detach');
    tree.commit('left behind', { x: 'the work' }).git('switch', 'ws/one');
    await putAway({ item, tree });
    await item.open();
    expect([lost(root, 'the work'), (await api.listDiscarded(root.dir)).length]).toEqual([[], 1]);
  });

  test.each(['rebase', 'merge'])('the edits that a %s has stashed are kept', async (command) => {
    const { item, root, tree } = await divergedItem(
      api,
      repository(IGNORING),
      { 'a.txt': 'item' },
      { 'a.txt': 'root' },
    );
    conflict(tree.write({ 'b.txt': 'the work' }), command, '--autostash', 'main');
    await item.remove();
    collectGarbage(root);
    expect(lost(root, 'the work')).toEqual([]);
  });

  test("a submodule's commit that git submodule update has left behind is kept", async () => {
    const { item, root, tree } = await startItem(api, withSubmodule().root);
    submodule(tree, 'update', '--init');
    const commit = identify(tree.at('lib')).commit('the work').git('rev-parse', 'HEAD');
    submodule(tree, 'update');
    await item.remove();
    await item.recover((await api.listDiscarded(root.dir))[0].id);
    expect(tree.at('lib').git('log', '-1', '--format=%s', commit)).toBe('the work');
  });

  test.each([
    ['other discarded work has', {}, 'the patch'],
    ['has gone for good', { keepDiscarded: false }, null],
  ])('work comes back although it pins a commit of a submodule that %s', async (_, options, patch) => {
    const { root } = withSubmodule();
    const [first, second, again] = ['one', 'two', 'again'].map((name) => planItem(api, root, name));
    await first.item.open({ submodules: true });
    identify(first.tree.at('lib')).commit('patch', { 'patch.txt': 'the patch' });
    first.tree.commit('pin the patch');
    await second.item.open({ startPoint: 'ws/one' });
    second.tree.write({ 'notes.txt': 'the work' });
    await second.item.remove();
    const [{ id }] = await api.listDiscarded(root.dir);
    await first.item.remove(options);

    await again.item.recover(id, { submodules: true });
    expect([again.tree.read('lib/patch.txt'), status(again.tree)]).toEqual([patch, ['?? notes.txt']]);
    await again.item.commit('go on');
  });

  test('a recovered index works although the trees that it remembers were pruned', async () => {
    const { item, root, tree } = await busyItem();
    tree.git('write-tree');
    await item.remove();
    collectGarbage(root);
    await item.recover((await api.listDiscarded(root.dir))[0].id);
    await item.commit('work');
    expect(status(tree)).toEqual([]);
    expectSound(root);
  });
});

onBothRoutes(() => {
  test.each([
    'discarded-ref-written',
    'atomic-staged:2',
    'removal-noted',
    'folder-moved',
    'worktree-forgotten',
    'discarded-tidying:2',
  ])('a remove that is killed at %s loses nothing, and leaves one entry', async (point) => {
    const planned = await busyItem();
    const { item, root, tree, before } = planned;
    await killedAt(point, planned, 'remove');
    collectGarbage(root);
    expect(tree.has() || (await api.listDiscarded(root.dir)).length === 1).toBe(true);
    await item.remove();
    const entries = await api.listDiscarded(root.dir);
    await item.recover(entries[0].id);
    expect([entries.length, look(tree), root.lines('for-each-ref', 'refs/discarded')]).toEqual([1, before, []]);
    expectSound(root);
  });

  test.each(['branch-created', 'worktree-filled', 'file-copied:2', 'file-copied:5'])(
    'a recover that is killed at %s can be run again',
    async (point) => {
      const planned = await busyItem();
      await planned.item.remove();
      const [{ id }] = await api.listDiscarded(planned.root.dir);
      await killedAt(point, planned, 'recover', id);
      await planned.item.recover(id);
      expect(look(planned.tree)).toEqual(planned.before);
      expectSound(planned.root);
    },
  );

  test('a prune that is killed is finished by the next', async () => {
    const { item, root } = await busyItem();
    await item.remove();
    const prune = (addon, top) => addon.pruneDiscarded(top, { olderThanMs: 0 });
    expect(await inProcess(prune, root.dir, { killAt: 'discarded-ref-deleted' })).toEqual({ signal: 'SIGKILL' });
    expect([(await prune(api, root.dir)).length, root.has('.git/discarded-work')]).toEqual([1, false]);
    expectSound(root);
  });
});

test.each([
  [1, 'removed', {}],
  [2, 'removed', { '.env': 'KEY=1\n' }],
])('an entry of format %i is recovered, and one of a later format is left alone', async (format, reason, ignored) => {
  const { item, root, tree } = planItem(api, repository());
  const entries = root.at('.git/discarded-work');
  fs.cpSync(path.join(import.meta.dirname, `../fixtures/discarded-work-v${format}`), entries.dir, { recursive: true });
  const [{ id, ...entry }] = await api.listDiscarded(root.dir);
  expect(entry).toMatchObject({ reason, ignored: Object.keys(ignored) });
  entries.write({ 'later/record.json': entries.read(`${id}/record.json`).replace(/"format": \d/, '"format": 99') });
  expect((await rejection(item.recover('later'))).code).toBe('ERR_UNSUPPORTED_FORMAT');
  await item.recover(id);
  expect(filesIn(tree)).toEqual({ '.gitignore': '.goodvibes/\n', 'notes/draft.txt': 'd\n', ...ignored });
  expect([await api.pruneDiscarded(root.dir, { olderThanMs: 0 }), entries.list()]).toEqual([[], ['later']]);
});

test('outside a repository there is no discarded work', async () => {
  expect([await api.listDiscarded(scratch().dir), await api.pruneDiscarded(scratch().dir)]).toEqual([[], []]);
});
