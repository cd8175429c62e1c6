// The list of items, an item's commits and committed files, and what a squash says of them.
import { expect, test } from 'vitest';
import { api, rejection, scratch } from '../support/index.mjs';
import { opened, project } from './stacks.mjs';
import {
  configure,
  expectRefusal,
  onBothRoutes,
  onDefaultRoute,
  startAgent,
  text,
  withEnvironment,
} from './support.mjs';

const states = async (root) =>
  (await api.listItems(root.dir)).map(({ branch, state, ahead }) => [branch, state, ahead]);

onBothRoutes(() => {
  test('listItems has each item whose branch exists, with all that it takes to open it again', async () => {
    const root = project();
    const [open, evicted, missing, removed] = await Promise.all(
      ['a', 'b', 'c', 'd', 'e'].map((id) => opened(root, id)),
    );
    await opened(root, 'upper', { base: 'ws/a' });
    await startAgent(api, root);
    open.tree.commit('one').commit('two');
    evicted.tree.write({ 'draft.txt': 'd\n' });
    await evicted.item.evict();
    missing.tree.remove();
    await removed.item.remove();
    root.git('worktree', 'remove', removed.tree.path('../e'));
    root.git('branch', '--delete', 'ws/e');
    expect(await states(root)).toEqual([
      ['agent/one', 'open', 0],
      ['ws/a', 'open', 2],
      ['ws/b', 'evicted', 1],
      ['ws/c', 'missing', 0],
      ['ws/upper', 'open', 0],
    ]);

    const items = await api.listItems(open.tree.dir);
    expect(items[4]).toMatchObject({
      path: open.tree.path('../upper'),
      baseBranch: 'ws/a',
      createdAt: new Date(items[4].createdAt).toISOString(),
    });
    for (const { path, branch, baseBranch } of items)
      await new api.IsolatedWorktree(root.dir, path, branch, baseBranch).open();
    expect(await api.listItems(root.dir)).toEqual(items.map((item) => ({ ...item, state: 'open' })));
  });

  test('commits gives the own ones, newest first, also after an eviction', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    const author = {
      GIT_AUTHOR_NAME: 'Zoë',
      GIT_AUTHOR_EMAIL: 'zoe@example.com',
      GIT_AUTHOR_DATE: '2026-03-04T05:06:07+02:00',
    };
    const id = await withEnvironment(author, () =>
      tree.commit('First\n\nThe body.', { 'b.txt': 'b\n' }).git('rev-parse', 'HEAD'),
    );
    root.commit('teammate', { 'c.txt': 'c\n' });
    await item.sync();
    tree.commit('Second');
    await item.evict();
    expect(await item.commits()).toEqual([
      expect.objectContaining({ message: 'Second' }),
      {
        id,
        message: 'First\n\nThe body.',
        author: { name: 'Zoë', email: 'zoe@example.com' },
        date: '2026-03-04T03:06:07.000Z',
      },
    ]);
  });

  test('readFile gives both sides of the diff, byte for byte, and null for what is no file', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    const bytes = Buffer.from([0, 255, 13, 10]);
    tree.commit('work', { 'a.txt': 'mine\n', 'deep/*.bin': bytes }).write({ 'a.txt': 'uncommitted\n' });
    root.commit('teammate', { 'a.txt': 'theirs\n' });
    const read = (name, at) => item.readFile(name, { at }).then((found) => found && Buffer.from(found));
    expect(await Promise.all([read('a.txt'), read(tree.path('a.txt'), 'base'), read('./deep/*.bin', 'head')])).toEqual([
      Buffer.from('mine\n'),
      Buffer.from(text()),
      bytes,
    ]);
    expect(await Promise.all([read('deep/*.bin', 'base'), read('deep'), read('.'), read('a.txt/x')])).toEqual([
      null,
      null,
      null,
      null,
    ]);
    for (const call of [read('../a.txt'), read('a.txt', 'main')].map(rejection))
      expect((await call).code).toBe('ERR_INVALID_ARGUMENT');
  });
});

onDefaultRoute(() => {
  test('an item that git made is listed once it has been opened, and is null ahead without its base', async () => {
    const root = project();
    root.git('branch', 'release');
    root.git('worktree', 'add', '--quiet', '-b', 'old', '../old');
    root.at('../old').commit('work');
    expect([await states(root), await api.listItems(scratch().dir)]).toEqual([[], []]);
    await new api.IsolatedWorktree(root.dir, '../old', 'old', 'release').open();
    expect(await states(root)).toEqual([['old', 'open', 1]]);
    root.git('branch', '--delete', 'release');
    expect(await states(root)).toEqual([['old', 'open', null]]);
  });

  test('the calls obey a signal', async () => {
    const root = project();
    const { item } = await opened(root, 'one');
    const signal = AbortSignal.abort();
    const calls = [api.listItems(root.dir, { signal }), item.commits({ signal }), item.readFile('a.txt', { signal })];
    expect((await Promise.all(calls.map(rejection))).map(({ name }) => name)).toEqual(Array(3).fill('AbortError'));
  });

  test.each([
    ['Add the parser', (item) => item.commit('Add the parser')],
    ["Squash branch 'ws/one'", (item) => item.evict()],
  ])('the squash of an item that was evicted has the subject "%s"', async (subject, finish) => {
    const root = configure(project(), { 'user.name': 'Agent' });
    const { item, tree } = await opened(root, 'one');
    tree.write({ 'lexer.js': 'draft\n' });
    await item.evict();
    await item.open();
    tree.write({ 'parser.js': 'done\n' });
    await finish(item);
    await item.land({ strategy: 'squash' });
    expect([root.git('log', '-1', '--format=%an: %B').trim(), root.has('lexer.js'), root.has('parser.js')]).toEqual([
      `Agent: ${subject}`,
      true,
      true,
    ]);
  });

  test('the report that a check wrote blocks no later one, unless someone has written to it since', async () => {
    const root = project();
    const { item, tree } = await opened(root, 'one');
    let runs = 0;
    const verify = () => {
      tree.write({ 'junit.xml': `run ${++runs}\n` });
      if (runs === 1) throw new Error('A flaky test failed');
    };
    tree.commit('first', { 'one.txt': '1\n' });
    expect((await rejection(item.land({ verify }))).message).toBe('A flaky test failed');
    await item.land({ verify });
    tree.commit('second', { 'two.txt': '2\n' }).git('rm', '--quiet', '--cached', 'junit.xml');
    tree.git('commit', '--quiet', '--amend', '--no-edit');
    await item.land({ verify });
    expect([runs, root.has('two.txt'), root.has('junit.xml')]).toEqual([3, true, false]);
    tree.write({ 'junit.xml': 'now it is a fixture\n' });
    await expectRefusal('ERR_UNCOMMITTED_WORK', [root, tree], () => item.land({ verify }));
  });
});
