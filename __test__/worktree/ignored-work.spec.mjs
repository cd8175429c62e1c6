// A removal keeps every file unless it is known to be safe to drop, and an evicted item gets all of it back.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, repository, scratch } from '../support/index.mjs';
import {
  backdate,
  configure,
  conversation,
  expectSound,
  filesIn,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startAgent,
  startItem,
  status,
  testWithLfs,
  withGitAs,
  withEnvironment,
  withSubmodule,
} from './support.mjs';
import { identify, land, lost, submodule } from './work.mjs';

const IGNORED = ['.goodvibes/', '.env', '*.local.md', '*.db*', 'tmp/', 'node_modules/', 'target/', '.venv/', '*.pyc'];
const project = () => repository({ '.gitignore': `${IGNORED.join('\n')}\n`, 'a.txt': 'a\n', 'src/b.txt': 'b\n' });
const CACHES = {
  'node_modules/x/index.js': 'made by a tool',
  'src/node_modules/y.js': 'made by a tool',
  'src/b.pyc': 'made by a tool',
  'target/CACHEDIR.TAG': '',
  'target/debug/app': 'made by a tool',
  '.venv/pyvenv.cfg': '',
  '.venv/bin/python': 'made by a tool',
};
const NOTES = { '.env': 'TOKEN=shown once\n', 'src/plan.local.md': 'the plan\n', 'tmp/deep/draft': 'a draft\n' };

const listed = (root) => api.listDiscarded(root.dir);
const summaries = async (root) => (await listed(root)).map(({ reason, files, ignored }) => [reason, files, ignored]);
const everyFile = (dir) =>
  fs.readdirSync(dir.dir, { recursive: true }).filter((it) => fs.lstatSync(dir.path(it)).isFile());

onDefaultRoute(() => {
  describe.each([
    ['remove', startItem, ({ item }) => item.remove()],
    ['cleanup', startAgent, ({ agents }) => agents.cleanup('one')],
    ['merge', startAgent, ({ agents }) => agents.merge('one')],
  ])('%s', (_, start, remove) => {
    test('keeps the ignored files, and recover brings them back without the caches', async () => {
      const started = await start(api, project());
      const { root, tree } = started;
      const before = filesIn(tree.write(NOTES));
      tree.write({ ...CACHES, 'tmp/node_modules/z.js': 'made by a tool' });
      await remove(started);
      const [entry] = await listed(root);
      expect([entry, lost(root, 'made by a tool')]).toEqual([
        expect.objectContaining({
          reason: 'removed',
          files: [],
          ignored: ['.env', 'src/plan.local.md', 'tmp/deep'],
          sizeBytes: Object.values(NOTES).join('').length,
        }),
        ['made by a tool'],
      ]);
      const again = planItem(api, root, 'again');
      await again.item.recover(entry.id);
      expect([filesIn(again.tree), await listed(root)]).toEqual([before, []]);
      expectSound(root);
    });

    test('leaves nothing of an item that has only caches', async () => {
      const started = await start(api, project());
      fs.mkdirSync(started.tree.write(CACHES).path('tmp/empty'), { recursive: true });
      await remove(started);
      expect(started.root.has('.git/discarded-work')).toBe(false);
    });
  });

  test('an ignored file that the agent reported as its work outlives the landing', async () => {
    const { root, item, tree } = await startItem(api, project());
    tree.write({ 'feature.txt': 'feature\n', 'plan.local.md': 'the plan\n' });
    await land(item, ['feature.txt', 'plan.local.md']);
    expect([tree.has(), await summaries(root)]).toEqual([false, [['removed', [], ['plan.local.md']]]]);
  });

  test.each(['copyIgnored', 'linkIgnored'])(
    'what %s brought is dropped while it equals the original',
    async (option) => {
      const { root, item } = planItem(api, project().write(NOTES));
      await item.open({ [option]: ['/.env', '/tmp/'] });
      await item.remove();
      expect([await listed(root), root.read('.env')]).toEqual([[], NOTES['.env']]);
    },
  );

  test('a folder or a database that has changed in part is kept whole', async () => {
    const copied = { '.env': 'e', 'tmp/same': 'same', 'tmp/other': 'old', 'app.db': 'pages', 'app.db-wal': 'old' };
    const { root, item, tree } = await startItem(api, project().write(copied));
    tree.write({ ...copied, 'tmp/other': 'new', 'app.db-wal': 'new' });
    await item.remove();
    expect(await summaries(root)).toEqual([['removed', [], ['app.db', 'app.db-wal', 'tmp']]]);
  });

  test('a folder with tracked files is no cache, whatever it is called or holds', async () => {
    const root = project().commit('vendor', { 'src/pyvenv.cfg': '', '.next/page.js': '' });
    const { item, tree } = await startItem(api, root);
    tree.write({ 'src/.env': 'one', '.next/.env': 'two' });
    await item.remove();
    expect(await summaries(root)).toEqual([['removed', [], ['.next/.env', 'src/.env']]]);
  });

  test('a bare repository, and a clean clone with ignored notes, are kept whole', async () => {
    const { root, item, tree } = await startItem(api, project());
    const draft = repository({ 'draft.txt': 'pushed only here\n' });
    tree.git('clone', '--quiet', '--bare', '--no-local', draft.dir, 'tmp/backup.git');
    tree.git('clone', '--quiet', root.dir, 'tmp/noted');
    tree.git('clone', '--quiet', root.dir, 'tmp/plain');
    tree.write({ 'tmp/noted/.env': 'in a clone', 'tmp/plain/node_modules/x': '' });
    await item.remove();
    expect([await summaries(root), lost(root, 'pushed only here', 'in a clone')]).toEqual([
      [['removed', ['tmp/backup.git', 'tmp/noted'], []]],
      [],
    ]);
  });

  test('what a program has put where the worktree was is kept too', async () => {
    const { root, item, tree } = await startItem(api, project());
    tree.remove().write({ ...NOTES, 'node_modules/x': '' });
    await item.remove();
    expect([tree.has(), lost(root, ...Object.values(NOTES))]).toEqual([false, []]);
  });

  describe('an evicted item', () => {
    test('gets its ignored files back, and its own .env rather than the copy of the root', async () => {
      const { root, item, tree } = planItem(api, project().write({ '.env': 'KEY=from the root\n' }));
      await item.open({ copyIgnored: ['/.env'] });
      const before = filesIn(tree.write({ ...NOTES, 'dev.db': 'rows' }));
      await item.evict();
      expect(await summaries(root)).toEqual([['evicted', [], ['.env', 'dev.db', 'src/plan.local.md', 'tmp']]]);
      await item.open({ copyIgnored: ['/.env'] });
      expect([filesIn(tree), await listed(root)]).toEqual([before, []]);
    });

    test('gets its unchanged copies again, without being asked', async () => {
      const { item, tree } = planItem(api, project().write(NOTES));
      await item.open({ copyIgnored: ['/.env'] });
      await item.evict();
      await item.open();
      expect([tree.read('.env'), tree.has('tmp')]).toEqual([NOTES['.env'], false]);
    });

    test.each([false, true])('gets its checkpoints back (shareMessages %s)', async (shareMessages) => {
      const { item, tree } = await startItem(api, repository());
      const { id } = await new api.CheckpointStore(tree.dir, { shareMessages }).create(conversation('hello'));
      await item.evict();
      await item.open();
      expect(api.loadCheckpoint(tree.dir, id).messages[0].content).toBe('hello');
    });

    test("gets a submodule's ignored files back, in a submodule that works", async () => {
      const { root, item, tree } = await startItem(api, withSubmodule().root);
      submodule(tree, 'update', '--init');
      const lib = tree.at('lib');
      fs.appendFileSync(lib.git('rev-parse', '--path-format=absolute', '--git-path', 'info/exclude'), '.env\n');
      lib.write({ '.env': 'in the submodule' });
      await item.evict();
      await item.open();
      expect([lib.read('.env'), status(lib), status(tree), await listed(root)]).toEqual([
        'in the submodule',
        [],
        [],
        [],
      ]);
    });

    test('keeps its files for as long as its branch exists, and for 14 days more', async () => {
      const { root, item, tree } = await startItem(api, project());
      tree.write(NOTES);
      await item.evict();
      const [{ id }] = await listed(root);
      const removeAnotherAfter = async (days) => {
        backdate(root, id, days);
        await (await startItem(api, root, 'two')).item.remove();
        return (await listed(root)).map(({ reason }) => reason);
      };
      expect([await removeAnotherAfter(400), await api.pruneDiscarded(root.dir, { olderThanMs: 0 })]).toEqual([
        ['evicted'],
        [],
      ]);
      root.git('branch', '--delete', 'ws/one');
      expect([await removeAnotherAfter(400), await removeAnotherAfter(13), await removeAnotherAfter(15)]).toEqual([
        ['removed'],
        ['removed'],
        [],
      ]);
    });

    test.each([
      [true, [['removed', [], ['.env']]]],
      [false, []],
    ])('that is removed with keepDiscarded %s leaves %j', async (keepDiscarded, left) => {
      const { root, item, tree } = await startItem(api, project());
      tree.write({ '.env': 'mine' });
      await item.evict();
      backdate(root, (await listed(root))[0].id, 20);
      await item.remove({ keepDiscarded });
      expect(await summaries(root)).toEqual(left);
    });

    test('loses neither version of a file that a program has written again meanwhile', async () => {
      const { root, item, tree } = await startItem(api, project());
      tree.write({ 'dev.db': 'the rows' });
      await item.evict();
      tree.write({ 'dev.db': 'started anew' });
      await item.open();
      expect([tree.read('dev.db'), lost(root, 'started anew'), (await listed(root)).length]).toEqual([
        'the rows',
        [],
        1,
      ]);
    });

    test('does not write an ignored file over one that its branch has come to track', async () => {
      const { root, item, tree } = await startItem(api, project());
      tree.write({ '.env': 'a secret', 'dev.db': 'rows' });
      await item.evict();
      root.write({ '.env': 'an example' }).git('add', '--force', '.env');
      root.commit('track it').git('branch', '--force', 'ws/one');
      await item.open();
      expect([tree.read('.env'), tree.read('dev.db'), lost(root, 'a secret')]).toEqual(['an example', 'rows', []]);
    });
  });

  test('past the budget the oldest large ignored files go, but no edit, small file or evicted item', async () => {
    needs('posix');
    const root = project();
    const putAway = async (name, method) => {
      const { item, tree } = await startItem(api, root, name);
      tree.write({ '.env': name, 'tmp/large': '', ...(name === 'old' && { 'a.txt': 'an edit' }) });
      fs.truncateSync(tree.path('tmp/large'), 900 << 20);
      await item[method]();
    };
    await putAway('waiting', 'evict');
    for (const name of ['old', 'middle', 'new']) await putAway(name, 'remove');
    expect(await summaries(root)).toEqual([
      ['removed', [], ['.env', 'tmp']],
      ['removed', [], ['.env', 'tmp']],
      ['removed', ['a.txt'], ['.env']],
      ['evicted', [], ['.env', 'tmp']],
    ]);
    expect(everyFile(root.at('.git/discarded-work')).filter((it) => it.endsWith('large'))).toHaveLength(3);
  });

  test('the work of a worktree in a private folder stays private', async () => {
    needs('modes');
    const root = project();
    const folder = path.join(fs.mkdtempSync(root.path('../private-')), 'item');
    const item = new api.IsolatedWorktree(root.dir, folder, 'ws/one', 'main');
    await item.open();
    fs.writeFileSync(`${folder}/customers.csv`, 'names');
    await item.remove();
    const [{ id }] = await listed(root);
    expect(fs.statSync(root.path('.git/discarded-work', id)).mode & 0o077).toBe(0);
  });

  test('work that merge put on a detached root is there once the user has switched back', async () => {
    const { root, agents, tree } = await startAgent(api, repository());
    tree.commit('agent work', { 'feature.txt': 'new feature\n' });
    root.git('switch', '--detach');
    await agents.merge('one');
    root.git('switch', 'main');
    expect(lost(root, 'new feature')).toEqual([]);
  });

  test.each(['merge', 'squash'])('an attempt that was reverted outlives a %s that says "empty"', async (strategy) => {
    const { root, item, tree } = await startItem(api, repository());
    tree.commit('try a cache', { 'cache.js': 'a first attempt\n' }).git('revert', '--no-edit', 'HEAD');
    root.commit('root work', { 'root.txt': 'r\n' });
    const { status: outcome } = await item.land({ strategy });
    await item.remove();
    expect([outcome, lost(root, 'a first attempt')]).toEqual(['empty', []]);
  });

  test('an item that was squashed elsewhere leaves nothing', async () => {
    const { root, item, tree } = await startItem(api, repository());
    tree.commit('one', { 'b.txt': 'b\n' }).commit('two', { 'c.txt': 'c\n' });
    root.commit('both', { 'b.txt': 'b\n', 'c.txt': 'c\n' });
    const { status: outcome } = await item.land();
    await item.remove();
    expect([outcome, await listed(root)]).toEqual(['empty', []]);
  });

  describe.each([
    ['by its path', (tree) => ({ folder: tree.dir })],
    ['from within', (tree) => ({ folder: '.', cwd: tree.dir })],
    ['from within a folder of it', (tree) => ({ folder: '.', cwd: tree.path('src') })],
  ])('a program that writes into the worktree %s during a removal', (_, where) => {
    test('loses no file', async () => {
      const { root, item, tree } = await startItem(api, project());
      const [log, { folder, cwd }] = [scratch(), where(tree)];
      const writer = `const [folder, log] = process.argv.slice(1);
        for (let n = 0; n < 2000; n += 1) {
          try { fs.writeFileSync(folder + '/part-' + n, ''); } catch { break; }
          fs.appendFileSync(log, 'part-' + n + '\\n');
          if (n === 20) fs.writeSync(1, 'writing');
        }`;
      const child = spawn(process.execPath, ['--eval', writer, folder, log.path('written')], { cwd });
      const ended = once(child, 'exit');
      await once(child.stdout, 'data');
      // Windows refuses to rename a folder that is in use.
      await item.remove().catch((error) => expect(process.platform, error.message).toBe('win32'));
      await ended;
      const found = new Set(everyFile(root).map((it) => path.basename(it)));
      expect(
        log
          .read('written')
          .trim()
          .split('\n')
          .filter((name) => !found.has(name)),
      ).toEqual([]);
    });
  });
});

test.each(['remove', 'evict'])('what is written just after %s has looked is kept, and comes back', async (method) => {
  const { root, item, tree } = await startItem(api, project());
  // The settings in the worktree's own git folder are read after the look at the files.
  const looked = scratch().path('looked');
  const write = `[ -e '${looked}' ] && cd '${tree.dir}' 2>/dev/null && echo late | tee a.txt new.txt >.env`;
  const git = `case "$*" in *--untracked-files=all*) touch '${looked}';; *"/.git/worktrees/one config "*) (${write});; esac`;
  const remove = () => withGitAs(`${git}; exec $REAL "$@"`, () => item[method]());
  await withEnvironment({ AGENT_STATE_GIT: 'cli' }, remove);
  const [entry] = await listed(root);
  expect([entry.files, entry.ignored]).toEqual([['a.txt', 'new.txt'], ['.env']]);
  await (method === 'evict' ? item.open() : item.recover(entry.id));
  expect([status(tree), tree.read('.env'), await listed(root)]).toEqual([[' M a.txt', '?? new.txt'], 'late\n', []]);
  expectSound(root);
});

/** An item in a clone, since only a repository with a remote prunes. */
function withLfs() {
  const origin = repository({ '.gitattributes': '*.bin filter=lfs -text\n', '.gitignore': '.env\n' });
  origin.git('clone', '--quiet', `file://${origin.dir}`, '../clone');
  const root = identify(origin.at('../clone'));
  root.git('lfs', 'install', '--local');
  return startItem(api, root);
}

onBothRoutes(() => {
  test('what a filter strips from a committed file is back after an eviction, and is no edit', async () => {
    const root = repository({ '.gitattributes': '*.nb filter=strip\n', 'a.nb': 'code\n', 'b.nb': 'code\n' });
    configure(root, { 'filter.strip.clean': 'grep -v ^output', 'filter.strip.smudge': 'cat' });
    const { item, tree } = await startItem(api, root);
    tree.commit('run it', { 'a.nb': 'more code\noutput: 42\n' });
    await item.evict();
    expect(await summaries(root)).toEqual([['evicted', ['a.nb'], []]]);
    await item.open();
    expect([tree.read('a.nb'), await item.isClean()]).toEqual(['more code\noutput: 42\n', true]);
  });

  for (const evicts of [false, true]) {
    testWithLfs(`a Git LFS file of a removed item outlives git lfs prune (evicted first: ${evicts})`, async () => {
      const { root, item, tree } = await withLfs();
      tree.commit('item work', { 'model.bin': 'the only copy\0' }).write({ '.env': 'e' });
      if (evicts) await item.evict();
      await item.remove();
      root.git('lfs', 'prune');
      expect(everyFile(root.at('.git/lfs/objects'))).toEqual([]);
      await item.recover((await listed(root))[0].id);
      expect([tree.read('model.bin'), tree.read('.env')]).toEqual(['the only copy\0', 'e']);
    });
  }

  testWithLfs("so does one of the item's branch that a commit which was left behind builds on", async () => {
    const { root, item, tree } = await withLfs();
    tree.commit('item work', { 'model.bin': 'the only copy\0' }).git('switch', '--detach');
    tree.commit('left behind').git('switch', 'ws/one');
    await item.evict();
    root.git('branch', '--delete', '--force', 'ws/one');
    root.git('lfs', 'prune');
    await item.recover((await listed(root))[0].id);
    expect(tree.read('model.bin')).toBe('the only copy\0');
  });
});
