// A capture holds the user's files, whichever repository they belong to.
import { expect, test } from 'vitest';
import { repository, scratch } from '../support/index.mjs';
import { FIELDS, NOTHING, captured, contents, inFolder, inRepository, opened, remotely } from './support.mjs';

test.each(['*\n!.gitignore\n', 'code/\n', 'code/project/*\n'])(
  'a workspace that the repository around it ignores with %j is rewound under its own rules',
  async (rules) => {
    const project = repository({ '.gitignore': rules }).at('code/project');
    const then = { '.gitignore': '*.log\n', 'a.js': 'then', 'src/b.js': 'then' };
    const { dir, store, capture } = opened(project.write({ ...then, 'run.log': 'then' }));
    const { id } = await capture();
    dir.remove('src').write({ 'a.js': 'later', 'c.js': 'later', 'run.log': 'later' });
    expect((await store.restoreFiles(id)).skipped).toEqual([]);
    expect(contents(dir)).toEqual({ ...then, 'run.log': 'later' });
  },
);

test('a folder of several repositories is rewound under the rules of each, and their history is left alone', async () => {
  const { dir, store, capture } = inFolder({ '.gitignore': '*.js\n' });
  const server = repository({ '.gitignore': 'out/\n', 'main.js': 'then' }, dir.at('server')).write({ 'out/x': 'then' });
  const client = repository({ 'main.js': 'then', 'tracked.txt': 'then' }, dir.at('client'));
  client.write({ '.git/info/exclude': '*.txt\n', 'local.txt': 'then', 'main.js': 'uncommitted' });
  const [then, made] = [contents(dir), await capture()];
  server.commit('later', { 'main.js': 'later', 'out/x': 'later' });
  client.write({ 'main.js': 'later', 'new.js': 'later', 'local.txt': 'later', 'tracked.txt': 'later' });
  const [now, gitFolder] = [contents(dir), contents(server.at('.git'))];

  const { undoId, skipped } = await store.restoreFiles(made.id);
  expect(contents(dir)).toEqual({ ...then, 'server/out/x': 'later', 'client/local.txt': 'later' });
  expect([made.files.skipped, skipped, contents(server.at('.git'))]).toEqual([[], [], gitFolder]);
  await store.restoreFiles(undoId);
  expect(contents(dir)).toEqual(now);
});

test('a submodule is captured even if a rule matches it, without its .git, and without a git executable', async () => {
  const { dir, store } = inRepository();
  const library = repository({ '.gitignore': '*.o\n', 'a.c': 'then' });
  dir.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '--quiet', library.dir, 'lib');
  dir.write({ 'lib/a.o': '', '.gitignore': 'lib/\n' });
  const withoutGit = { env: { PATH: scratch().dir } };
  const { value } = await remotely(dir, 'create', [{ ...FIELDS, captureFiles: true }], withoutGit);
  const inLibrary = captured(dir, value).filter((name) => name.startsWith('lib/'));
  expect([inLibrary, value.files.skipped]).toEqual([['lib/.gitignore', 'lib/a.c'], []]);
  dir.write({ 'lib/a.c': 'now', 'lib/b.c': 'now' });
  expect(await store.restoreFiles(value.id)).toMatchObject({ written: ['lib/a.c'], deleted: ['lib/b.c'] });
});

test('the files of a deleted repository come back', async () => {
  const { dir, store, capture } = inFolder({ a: '' });
  repository({ 'main.js': 'then' }, dir.at('lib'));
  const [then, { id }] = [contents(dir), await capture()];
  dir.remove('lib');
  await store.restoreFiles(id);
  expect([contents(dir), dir.has('lib/.git')]).toEqual([then, false]);
});

test('a linked worktree inside the workspace is left alone, and named', async () => {
  const { dir, store, capture } = inRepository();
  dir.git('worktree', 'add', '--quiet', 'agents/one');
  const made = await capture();
  dir.write({ 'agents/one/a.txt': 'work' }).git('worktree', 'add', '--quiet', 'agents/two');
  expect(made.files.skipped).toEqual(['agents/one']);
  expect(await store.restoreFiles(made.id)).toEqual({ ...NOTHING, skipped: ['agents/one', 'agents/two'] });
});

test('a repository that has come since the capture is left alone, and named', async () => {
  const { dir, store, capture } = inRepository({ 'app/main.js': 'then' });
  const { id } = await capture();
  repository({ 'main.js': 'later' }, dir.at('app'));
  repository({ a: 'theirs' }, dir.at('vendor/clone'));
  expect(await store.restoreFiles(id)).toEqual({ ...NOTHING, skipped: ['app', 'vendor/clone'] });
});

test("a nested repository's damaged index costs only the files that it would decide on", async () => {
  const { dir, capture } = inFolder({ a: '' });
  repository({ '.gitignore': '*.o\n' }, dir.at('lib')).write({ 'a.o': '', '.git/index': 'damaged' });
  const made = await capture();
  expect([captured(dir, made), made.files.skipped]).toEqual([['a', 'lib/.gitignore'], ['lib/a.o']]);
});
