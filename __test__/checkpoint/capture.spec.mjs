// What a capture holds, and where.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { inProcess, repository, scratch } from '../support/index.mjs';
import * as help from './support.mjs';

const { FIELDS, captured, contents, inFolder, inRepository, opened, settle, storeGit, storedObjects } = help;

test('it holds what is tracked or not ignored, as git lists it', async () => {
  const { dir, capture } = inRepository({ 'kept.log': '', 'out/kept': '', gone: '', 'a.b': '', 'a/b': '', a0: '' });
  const excludes = scratch().write({ excludes: '*.global\n' }).path('excludes');
  dir.git('config', 'core.excludesFile', excludes);
  dir.remove('gone').write({
    '.gitignore': '\ufeff*.log\r\nout/\r\n.codeep\r\n',
    '.git/info/exclude': '*.local\n',
    'sub/.gitignore': '!wanted.log\n/here\n',
    ...Object.fromEntries(
      'new x.log out/new x.global x.local sub/wanted.log sub/here sub/deep/here'.split(' ').map((name) => [name, '']),
    ),
  });
  const listed = dir.lines('ls-files', '--cached', '--others', '--exclude-standard').filter((name) => name !== 'gone');
  expect(listed).toEqual(expect.arrayContaining(['kept.log', 'out/kept', 'sub/wanted.log']));
  expect(captured(dir, await capture()).sort()).toEqual(listed.sort());
  expect(storeGit(dir, ['fsck', '--strict', '--no-dangling'])).toBe('');
});

test('it holds raw bytes, the executable bit and links, whatever git is told', async () => {
  const { dir, store, capture } = inRepository({ '.gitattributes': '* text eol=lf ident\n', hidden: 'committed' });
  dir.git('update-index', '--assume-unchanged', 'hidden');
  dir.git('config', 'core.fileMode', 'false');
  dir
    .write({ crlf: 'a\r\n$Id: x $\r\n', binary: Buffer.of(0, 255, 13, 10), hidden: 'edited' })
    .write({ run: '' }, 0o755);
  fs.symlinkSync('nowhere', dir.path('dangling'));
  fs.symlinkSync(scratch().write({ secret: '' }).dir, dir.path('outside'));
  const [before, { id }] = [contents(dir), await capture()];
  for (const name of Object.keys(before)) dir.remove(name);
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual(before);
});

test.runIf(process.platform === 'linux')('a name need not be UTF-8', async () => {
  const { dir, store, capture } = inFolder({ a: '' });
  const file = (name) => Buffer.concat([Buffer.from(`${dir.dir}/`), Buffer.from(name, 'latin1')]);
  fs.writeFileSync(file('caf\xe9'), 'a');
  fs.writeFileSync(file('100%41\xff'), 'too large');
  const { id } = await capture({ maxFileBytes: 5 });
  fs.rmSync(file('caf\xe9'));
  fs.writeFileSync(file('100%41\xff'), 'tiny');
  expect(await store.restoreFiles(id)).toMatchObject({ written: ['caf\ufffd'], deleted: [] });
  expect(fs.readFileSync(file('caf\xe9'), 'utf8')).toBe('a');
});

test('in a subfolder it holds that folder, under the rules from above', async () => {
  const repo = repository({ 'app/web/tracked.log': '', 'app/other': '', 'app/website/x': '' });
  repo.write({ '.gitignore': '*.log\n/app/web/built\n', 'app/.gitignore': 'web/cache/\n' });
  const { dir, store, capture } = opened(repo.at('app', 'web').write({ a: '', 'x.log': '', built: '', 'cache/x': '' }));
  const made = await capture();
  expect(captured(dir, made)).toEqual(['a', 'tracked.log']);
  repo.remove('.gitignore').remove('app/.gitignore').write({ 'app/web/new': '', 'app/new': '' });
  expect(await store.restoreFiles(made.id)).toMatchObject({ written: [], deleted: ['new'] });
  expect(repo.has('app/new')).toBe(true);
});

test('it works in a linked worktree, and through a link to the workspace', async () => {
  const repo = repository({ 'a.txt': '' }).write({ '.git/info/exclude': 'local\n' });
  repo.git('worktree', 'add', '--quiet', '.goodvibes/linked');
  fs.symlinkSync(repo.path('.goodvibes/linked'), repo.path('../alias'));
  const { dir, capture } = opened(repo.at('../alias').write({ local: '', new: '' }));
  expect(captured(dir, await capture())).toEqual(['.gitignore', 'a.txt', 'new']);
});

test('outside a repository, .gitignore files still apply', async () => {
  const { dir, capture } = inFolder({ '.gitignore': '*.o', 'a.o': '', 'sub/.gitignore': '!b.o', 'sub/b.o': '' });
  expect(captured(dir, await capture())).toEqual(['.gitignore', 'sub/.gitignore', 'sub/b.o']);
});

test('it never enters .git, .codeep, .goodvibes, an ignored repository or a broken one', async () => {
  const { dir, capture } = inRepository({ '.gitignore': 'ignored/', '.codeep/tracked': '', '.goodvibes/tracked': '' });
  dir.write({ 'sub/.codeep/x': '', 'sub/.goodvibes/x': '', 'sub/a': '', 'module/.git': 'gitdir: x', 'module/a': '' });
  repository({ a: '' }, dir.at('ignored'));
  const made = await capture();
  expect([captured(dir, made), made.files.skipped]).toEqual([['.gitignore', 'sub/a'], ['module']]);
});

test('it names what it cannot hold: large files, pipes, names that git refuses, and very deep folders', async () => {
  const { dir, capture } = inFolder({ fits: '', large: '', 'git~1/x': '', [`${'d/'.repeat(140)}x`]: '' });
  fs.truncateSync(dir.path('fits'), 20 * 2 ** 20);
  fs.truncateSync(dir.path('large'), 20 * 2 ** 20 + 1);
  execFileSync('mkfifo', [dir.path('pipe')]);
  const made = await capture();
  expect(made.files.skipped).toEqual([`${'d/'.repeat(128)}d`, 'git~1', 'large', 'pipe']);
  expect(captured(dir, made)).toEqual(['fits']);
  expect(await opened(dir).store.restoreFiles(made.id)).toEqual({ ...help.NOTHING, skipped: made.files.skipped });
});

test('it names unreadable files and folders, and a restore leaves them alone', async () => {
  const { dir, store } = inFolder({ open: '', secret: 'then', 'closed/a': 'then' });
  const user = help.unprivileged(dir);
  const chmod = (mode) => ['secret', 'closed'].forEach((name) => fs.chmodSync(dir.path(name), mode));
  chmod(0);
  const capture = (api, { root, fields }) => new api.CheckpointStore(root).create({ ...fields, captureFiles: true });
  const { value } = await inProcess(capture, { root: dir.dir, fields: FIELDS }, user);
  chmod(0o700);
  expect(value.files.skipped).toEqual(['closed', 'secret']);
  expect(await store.restoreFiles(value.id)).toEqual({ ...help.NOTHING, skipped: ['closed', 'secret'] });
});

test("the user's repository is untouched, does not see the store, and cannot harm it", async () => {
  const { dir, store, capture } = inRepository({ 'a.txt': 'committed' });
  dir.write({ 'a.txt': 'stashed' }).git('stash');
  dir.write({ staged: 'only here' }).git('add', 'staged');
  const gitsOwn = () => Object.entries(contents(dir.at('.git'))).filter(([name]) => !name.startsWith('agent-state-'));
  const [files, repositoryFiles] = [contents(dir), gitsOwn()];
  const { id } = await capture();
  await opened(dir.write({ 'a.txt': 'later' })).store.restoreFiles(id);
  expect(gitsOwn()).toEqual(repositoryFiles);
  expect(dir.lines('ls-files', '--others', '--exclude-standard')).toEqual([]);

  dir.remove('.git').remove('a.txt').remove('staged');
  await store.restoreFiles(id);
  expect(contents(dir)).toEqual(files);
});

test('contents are shared between checkpoints, and private to their owner', async () => {
  const { dir, capture } = inFolder({ 'a/one': '1', 'b/two': '2' });
  const [first, second] = [await capture(), await capture()];
  expect(second.files.id).toBe(first.files.id);
  const before = storedObjects(dir).length;
  dir.write({ 'a/one': 'changed' });
  await capture();
  // The file, its folder, the top, and the capture.
  expect(storedObjects(dir).length - before).toBe(4);
  expect(fs.statSync(help.objectStoreOf(dir).path('objects')).mode & 0o077).toBe(0);
});

test.each([
  ['at once', () => {}],
  ['after its stat was trusted', settle],
])('a same-size edit with its time put back is seen %s', async (_, wait) => {
  const { dir, capture } = inFolder({ a: '' });
  for (let round = 0; round < 10; round += 1) {
    fs.utimesSync(dir.write({ a: `${round}` }).path('a'), 1000, 1000);
    await wait();
    expect(storeGit(dir, ['show', `${(await capture()).files.id}:a`])).toBe(`${round}`);
  }
});

test('a large file is captured and restored without being held in memory', async () => {
  const { dir } = inFolder({ large: 'start' });
  fs.truncateSync(dir.path('large'), 160 * 2 ** 20);
  const rewind = async (api, { root, fields }) => {
    const [store, before] = [new api.CheckpointStore(root), process.resourceUsage().maxRSS];
    const { id } = await store.create({ ...fields, captureFiles: true, maxFileBytes: Infinity });
    require('node:fs').rmSync(`${root}/large`);
    await store.restoreFiles(id);
    return (process.resourceUsage().maxRSS - before) / 1024;
  };
  const { value: megabytes } = await inProcess(rewind, { root: dir.dir, fields: FIELDS });
  expect(megabytes).toBeLessThan(80);
  expect(fs.statSync(dir.path('large')).size).toBe(160 * 2 ** 20);
});
