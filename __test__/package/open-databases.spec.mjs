// No call harms a SQLite database that a program is using. Python's sqlite3 module plays that program.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, onTestFinished, vi } from 'vitest';
import { machines } from '../handover/support.mjs';
import { api, inProcess, repository, scratch, testOnLinuxWith } from '../support/index.mjs';
import { keepSpares } from '../worktree/spares-support.mjs';
import { conversation, onBothRoutes, planItem } from '../worktree/support.mjs';

const test = testOnLinuxWith(spawnSync('python3', ['-c', 'import sqlite3']).status === 0, 'Install python3.');

const CONNECT = 'import os, sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n';
const python = (script, ...args) => execFileSync('python3', ['-c', CONNECT + script, ...args], { encoding: 'utf8' });
const addRows = (label, count) => `
  create table if not exists notes (label, body);
  with recursive n(i) as (values (1) union all select i + 1 from n where i < ${count})
  insert into notes select '${label}', printf('%200d', i) from n;`;
const WAL = 'pragma journal_mode = wal;';
const run = (file, sql) => python('db.executescript(sys.argv[2])\ndb.close()', file, sql);
const runAndDie = (file, sql) => python('db.executescript(sys.argv[2])\nos._exit(0)', file, sql);
const ROWS = `assert db.execute('pragma integrity_check').fetchall() == [('ok',)]
print(db.execute('select label, count(*) from notes group by 1').fetchall())`;
const rows = (file) => python(ROWS, file).trim();

/** A wrapper that takes the lock of a reading connection on each file, and then becomes Node. */
const locking = (files) => [
  'python3',
  '-c',
  `import fcntl, json, os, sys
for name in json.loads(sys.argv[1]):
    fd = os.open(name, os.O_RDWR)
    os.set_inheritable(fd, True)
    fcntl.lockf(fd, fcntl.LOCK_SH, 510, 0x40000002)
os.execv(sys.argv[2], sys.argv[2:])`,
  JSON.stringify(files),
];

/** Runs each kind of call, and gives the first after which one of the process's locks is gone. */
async function everyCall(addon, { root, folder, shelf, state, fields, count }) {
  const files = require('node:fs');
  const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
  const other = new addon.IsolatedWorktree(root, `${folder}-2`, 'ws/two', 'main');
  const checkpoints = new addon.CheckpointStore(root);
  const store = new addon.FilesystemSessionStore(shelf, state, { requiredFiles: [] });
  const withHistory = new addon.FilesystemSessionStore(`${shelf}-2`, state, { requiredFiles: [], history: 1 });
  let id;
  const calls = {
    capture: async () => ({ id } = await checkpoints.create({ ...fields, captureFiles: true })),
    'diff of a checkpoint': () => checkpoints.diff(id),
    rewind: () => (files.writeFileSync(`${root}/a.txt`, 'later'), checkpoints.restoreFiles(id)),
    sha256File: () => addon.sha256File(`${root}/data`),
    copyIgnored: () => other.create({ copyIgnored: ['*.db*'] }),
    'removal of a copy': () => other.remove(),
    commitWorkingTree: () => new addon.AgentWorktree(root).commitWorkingTree('data', ['data', 'no-database']),
    archive: () => store.commitSnapshot('s1', { baseVersion: 0, turnKey: 't1' }),
    history: () => withHistory.commitSnapshot('s1', { baseVersion: 0, turnKey: 't1' }),
    status: () => item.status(),
    diff: () => item.diff({ uncommitted: true }),
    turn: () => store.runTurn('s2', { turnKey: 't1', worktree: item }, () => {}),
    commit: () => item.commit('work', ['small']),
    sync: () => item.sync(),
    evict: () => item.evict(),
  };
  for (const [name, call] of Object.entries(calls)) {
    await call();
    const locks = files.readFileSync('/proc/locks', 'utf8').match(new RegExp(`POSIX.* ${process.pid} `, 'g'));
    if (locks?.length !== count) return name;
  }
  return null;
}

onBothRoutes(() => {
  test("no call releases the caller's locks, whatever the files are named", async () => {
    const [root, home] = [repository({ 'a.txt': 'a\n', '.gitignore': '.goodvibes/\n*.db*\n' }), scratch()];
    const [tree, session] = [root.at('.goodvibes/one'), home.at('state/s1').write({ notes: '' })];
    await new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', 'main').create();
    const small = [root.path('data'), tree.path('small'), session.path('small')];
    const logged = [root.path('app.db'), tree.path('large'), tree.path('ignored.db'), session.path('large')];
    for (const file of small) run(file, addRows('then', 5));
    for (const file of logged) run(file, WAL + addRows('then', 2000));
    for (const file of logged) runAndDie(file, addRows('in the log', 5));
    root.write({ 'no-database': 'locked all the same' });
    const locked = [...small, ...logged, ...logged.map((file) => `${file}-shm`), root.path('no-database')];
    const places = { root: root.dir, folder: tree.dir, shelf: home.path('store'), state: home.path('state') };
    const input = { ...places, fields: conversation('hello'), count: locked.length };
    expect(await inProcess(everyCall, input, { wrapper: locking(locked) })).toEqual({ value: null });
  });

  test("a turn's code has a database's ignored log, and no other machine's", async () => {
    const { east, west } = machines({ files: { '.gitignore': '.goodvibes/\n*-wal\n*-shm\n' } });
    await east.run((tree) => runAndDie(tree.path('app.db'), WAL + addRows('east', 50)));
    await west.run((tree) => {
      expect(rows(tree.path('app.db'))).toBe("[('east', 50)]");
      return run(tree.path('app.db'), "update notes set label = 'west'");
    });
    expect((await east.run((tree) => rows(tree.path('app.db')))).result).toBe("[('west', 50)]");
  });
});

test('one descriptor is kept of a database that the caller has open, until the caller closes it', async () => {
  const dir = scratch();
  run(dir.path('app.db'), addRows('then', 5));
  const isOfDatabase = (number) => fs.existsSync(number) && fs.readlinkSync(number) === dir.path('app.db');
  const descriptors = () => fs.readdirSync('/proc/self/fd').filter((it) => isOfDatabase(`/proc/self/fd/${it}`)).length;
  const hash = api.sha256File(dir.path('app.db'));
  expect(descriptors()).toBe(0);
  const own = fs.openSync(dir.path('app.db'), 'r+');
  for (let times = 0; times < 3; times++) expect(api.sha256File(dir.path('app.db'))).toBe(hash);
  expect(descriptors()).toBe(2);
  fs.closeSync(own);
  await new api.CheckpointStore(dir.dir).list();
  expect(descriptors()).toBe(0);
});

test('a rewind leaves a database alone that the caller has open, also without a lock or a log', async () => {
  const dir = scratch();
  const store = new api.CheckpointStore(dir.dir);
  run(dir.path('app.db'), addRows('then', 5));
  const { id } = await store.create({ ...conversation('hello'), captureFiles: true });
  run(dir.path('app.db'), addRows('later', 5));
  const own = fs.openSync(dir.path('app.db'), 'r+');
  expect(await store.restoreFiles(id)).toMatchObject({ written: [], skipped: ['app.db'] });
  fs.closeSync(own);
  expect(await store.restoreFiles(id)).toMatchObject({ written: ['app.db'], skipped: [] });
});

for (const [mode, count] of [
  ['wal', 100],
  ['wal', 2000],
  ['delete', 100],
]) {
  test(`a session's database of ${count} rows in ${mode} mode is stored whole while a program writes it`, async () => {
    const home = scratch();
    const [writer, reader] = ['a', 'b'].map(
      (name) => new api.FilesystemSessionStore(home.path('store'), home.path(name), { requiredFiles: [] }),
    );
    // It lies between the database and its side files, and takes longer to read than the program ever pauses.
    const session = home.at('a/s1').write({ 'app.db-between': randomBytes(1 << 20).toString('hex') });
    run(session.path('app.db'), `pragma journal_mode = ${mode}; ${addRows('0', count)}`);
    const script = `import itertools, time
db.execute('pragma synchronous = off')
for n in itertools.count(1):
    db.execute('update notes set label = ?', (str(n),))
    db.commit()
    n == 1 and print(flush=True)
    time.sleep(0.005)`;
    const program = spawn('python3', ['-c', CONNECT + script, session.path('app.db')]);
    onTestFinished(() => void program.kill('SIGKILL'));
    await once(program.stdout, 'data');
    for (let baseVersion = 0; baseVersion < 2; baseVersion++) {
      // On a busy machine, even the database alone may take longer than a pause.
      const commit = () => writer.commitSnapshot('s1', { baseVersion, turnKey: `t${baseVersion}` });
      await vi.waitFor(commit, { timeout: 60_000 });
      await reader.hydrateSnapshot('s1');
      expect(rows(home.path('b/s1/app.db'))).toMatch(new RegExp(`^\\[\\('\\d+', ${count}\\)\\]$`));
    }
    expect(home.list('a')).toEqual(['s1']);
  });
}

for (const how of ['copyIgnored', 'linkIgnored']) {
  for (const [ignored, pattern] of [
    ['*.db*', '/data/dev.db'],
    ['*.db', '*.db*'],
    ['data/', '/data/'],
  ]) {
    test(`${how} of ${pattern} gives a database of its own with the log's rows, where git ignores ${ignored}`, async () => {
      const root = repository({ '.gitignore': `.goodvibes/\n${ignored}\n` }).write({ 'data/other': '' });
      run(root.path('data/dev.db'), WAL + addRows('old', 50));
      const unfinished = `pragma cache_size = 1; begin; ${addRows('never committed', 500)}`;
      runAndDie(root.path('data/dev.db'), addRows('logged', 100) + unfinished);
      const { item, tree } = planItem(api, root);
      await item.open({ [how]: [pattern] });
      expect([await item.isClean(), tree.has('data/dev.db-shm')]).toEqual([true, false]);
      expect(rows(tree.path('data/dev.db'))).toBe("[('logged', 100), ('old', 50)]");
      run(tree.path('data/dev.db'), 'delete from notes');
      expect(rows(root.path('data/dev.db'))).toBe("[('logged', 100), ('old', 50)]");
    });
  }
}

test('a database passes on to the next worktree with its log, or not at all', async () => {
  for (const ignored of ['*.db*', '*.db']) {
    const root = repository({ '.gitignore': `.goodvibes/\n${ignored}\n` });
    await keepSpares(root, { count: 1, keepIgnored: ['dev.db'] });
    const [earlier, next] = [planItem(api, root, 'earlier'), planItem(api, root, 'next')];
    await earlier.item.open();
    runAndDie(earlier.tree.path('dev.db'), WAL + addRows('logged', 100));
    await earlier.item.remove();
    await next.item.open();
    expect(next.tree.has('dev.db') && rows(next.tree.path('dev.db'))).toBe(ignored === '*.db*' && "[('logged', 100)]");
  }
});
