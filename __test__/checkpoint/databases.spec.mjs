// A SQLite database and its side files are one unit. Python's sqlite3 module plays the program that uses it.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { scratch, testWith } from '../support/index.mjs';
import { NOTHING, captured, contents, inFolder, remotely } from './support.mjs';

const test = testWith(spawnSync('python3', ['-c', 'import sqlite3']).status === 0, 'Install python3.');

const IGNORES_SIDE_FILES = { '.gitignore': '*-wal\n*-shm\n*-journal\n' };
const WAL = 'pragma journal_mode = wal;';
const CONNECT = 'import os, sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n';
const python = (script, ...args) => execFileSync('python3', ['-c', CONNECT + script, ...args], { encoding: 'utf8' });

const addRows = (label, count) => `
  create table if not exists notes (label, body);
  with recursive n(i) as (values (1) union all select i + 1 from n where i < ${count})
  insert into notes select '${label}', printf('%200d', i) from n;`;
const run = (dir, sql) => python('db.executescript(sys.argv[2])\ndb.close()', dir.path('app.db'), sql);
/** Leaves the log or the journal behind. */
const runAndDie = (dir, sql) => python('db.executescript(sys.argv[2])\nos._exit(0)', dir.path('app.db'), sql);

/** What a program would find. It looks at a copy, since opening a database replays its log. */
function rows(dir) {
  const copy = scratch();
  for (const name of dir.list().filter((it) => it.startsWith('app.db')))
    fs.copyFileSync(dir.path(name), copy.path(name));
  const script = `assert db.execute('pragma integrity_check').fetchall() == [('ok',)]
print(db.execute('select label, count(*) from notes group by 1').fetchall())`;
  return python(script, copy.path('app.db'));
}

const UNFINISHED = `pragma cache_size = 1; begin; update notes set label = 'torn'; ${addRows('torn', 500)}`;
for (const [name, before, after] of [
  ['a newer log', (dir) => run(dir, WAL + addRows('then', 50)), (dir) => runAndDie(dir, addRows('later', 500))],
  [
    'rows that were only in the log',
    (dir) => runAndDie(dir, WAL + addRows('then', 50)),
    (dir) => run(dir, addRows('later', 50)),
  ],
  ['a hot journal', (dir) => run(dir, addRows('then', 50)), (dir) => runAndDie(dir, addRows('later', 50) + UNFINISHED)],
]) {
  test(`a database with ${name}, which git ignores, is rewound and brought back whole`, async () => {
    const { dir, store, capture } = inFolder(IGNORES_SIDE_FILES);
    before(dir);
    const [then, { id }] = [rows(dir), await capture()];
    after(dir);
    const later = rows(dir);
    const { undoId, skipped } = await store.restoreFiles(id, { paths: ['app.db'] });
    expect([rows(dir), skipped]).toEqual([then, []]);
    await store.restoreFiles(undoId);
    expect(rows(dir)).toBe(later);
  });
}

test('the log of a deleted database does not meet the restored one', async () => {
  const { dir, store, capture } = inFolder(IGNORES_SIDE_FILES);
  run(dir, WAL + addRows('then', 50));
  const [then, { id }] = [rows(dir), await capture()];
  runAndDie(dir, addRows('later', 500));
  dir.remove('app.db');
  await store.restoreFiles(id);
  expect(rows(dir)).toBe(then);
});

test('a log that is too large, now or then, has the whole database left alone and named', async () => {
  const { dir, store, capture } = inFolder({ a: '' });
  run(dir, WAL + addRows('then', 50));
  const first = await capture({ maxFileBytes: 100_000 });
  runAndDie(dir, addRows('in the log', 1000));
  const skipped = ['app.db', 'app.db-shm', 'app.db-wal'];
  expect(await store.restoreFiles(first.id)).toEqual({ ...NOTHING, skipped });
  const second = await capture({ maxFileBytes: 100_000 });
  run(dir, 'delete from notes; vacuum;');
  expect(await store.restoreFiles(second.id)).toEqual({ ...NOTHING, skipped });
});

test('the side files of an ignored database are neither captured nor deleted', async () => {
  const { dir, store, capture } = inFolder({ '.gitignore': '*.db\n' });
  const { id } = await capture();
  runAndDie(dir, WAL + addRows('in the log', 50));
  expect(captured(dir, await capture())).toEqual(['.gitignore']);
  expect(await store.restoreFiles(id)).toEqual({ ...NOTHING, skipped: ['app.db-shm', 'app.db-wal'] });
});

test("an ignored database is never opened, which would release the caller's own locks on it", async () => {
  const { dir, capture } = inFolder({ '.gitignore': 'app.db*\n' });
  runAndDie(dir, WAL + addRows('in the log', 50));
  // A read moves an access time that is older than the last change.
  const names = ['app.db', 'app.db-shm'];
  for (const name of names) fs.utimesSync(dir.path(name), 1000, 2000);
  await capture();
  expect(names.map((name) => fs.statSync(dir.path(name)).atimeMs)).toEqual([1e6, 1e6]);
});

test('a database that another program has open is left alone and named', async () => {
  const { dir, store, capture } = inFolder(IGNORES_SIDE_FILES);
  run(dir, WAL + addRows('then', 50));
  const { id } = await capture();
  const script = `${CONNECT}db.executescript(sys.argv[2])\nprint(flush=True)\nsys.stdin.read()`;
  const server = spawn('python3', ['-c', script, dir.path('app.db'), addRows('later', 50)]);
  onTestFinished(() => void server.kill('SIGKILL'));
  await once(server.stdout, 'data');
  expect(await store.restoreFiles(id)).toEqual({ ...NOTHING, skipped: ['app.db-shm', 'app.db-wal'] });
});

test('a kill at any step leaves a sound database, and a second run ends the restore', async () => {
  for (const step of [2, 3, 4, 5]) {
    const { dir, store, capture } = inFolder(IGNORES_SIDE_FILES);
    run(dir, WAL + addRows('then', 50));
    runAndDie(dir, addRows('in the log', 50));
    const [then, { id }] = [rows(dir), await capture()];
    run(dir, addRows('later', 500));
    runAndDie(dir, addRows('in a later log', 50));
    expect(await remotely(dir, 'restoreFiles', [id], { killAt: `restore-step:${step}` })).toEqual({
      signal: 'SIGKILL',
    });
    expect(rows(dir)).toContain("('then', 50)");
    await store.restoreFiles(id);
    expect(rows(dir)).toBe(then);
  }
});

test('files that are only named like side files are ordinary ones', async () => {
  const { dir, store, capture } = inFolder({ '.gitignore': '*-journal\n', travel: 'then', 'travel-journal': 'then' });
  const { id } = await capture();
  dir.write({ travel: 'now', 'travel-journal': 'now' });
  await store.restoreFiles(id);
  expect(contents(dir)).toMatchObject({ travel: 'then', 'travel-journal': 'now' });
});
