// Storing objects without git, and reading them when the system fails.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import { ageLooseObjects, looseFile } from './git.mjs';
import { commitIn, filesIn, onDefaultRoute } from './support.mjs';
import { FATAL } from './work.mjs';

const DAY_MS = 86_400_000;
const isRecent = (file) => Date.now() - fs.statSync(file).mtimeMs < DAY_MS;
const packsOf = (root) =>
  root
    .list('.git/objects/pack')
    .filter((name) => name.endsWith('.pack'))
    .map((name) => root.path('.git/objects/pack', name));

onDefaultRoute(() => {
  const contents = [
    ['small', 'again\n'],
    ['large', randomBytes(600_000)],
  ];

  test.each(contents)('a new %s file is stored read-only, and git finds it sound', async (_, content) => {
    needs('modes');
    const root = repository();
    await commitIn(api, root.write({ new: content }));
    expect(fs.statSync(looseFile(root, root.git('rev-parse', 'HEAD:new'))).mode & 0o222).toBe(0);
    expect(root.list('.git/objects').filter((name) => name.startsWith('tmp_'))).toEqual([]);
    expect(root.git('fsck', '--strict', '--no-dangling')).toBe('');
  });

  test.each(contents)('a %s file whose object is loose and old has that object touched', async (_, content) => {
    const root = repository({ first: content });
    const file = looseFile(root, root.git('rev-parse', 'HEAD:first'));
    ageLooseObjects(root);
    const { ino } = fs.statSync(file);
    await commitIn(api, root.write({ second: content }));
    expect([isRecent(file), fs.statSync(file).ino]).toEqual([true, ino]);
  });

  test.each(contents)('a %s file whose object is in an old pack has that pack touched', async (_, content) => {
    const root = repository({ first: content });
    root.git('repack', '-adq');
    const [pack] = packsOf(root);
    fs.utimesSync(pack, 1000, 1000);
    await commitIn(api, root.write({ second: content }));
    const isLoose = fs.existsSync(looseFile(root, root.git('rev-parse', 'HEAD:second')));
    expect([isRecent(pack), isLoose]).toEqual([true, false]);
  });

  test('an object that is borrowed from another repository is touched there', async () => {
    const lender = repository({ first: 'again\n' });
    const parent = scratch();
    parent.git('clone', '--quiet', '--shared', lender.dir, 'clone');
    const root = parent.at('clone');
    const id = root.git('rev-parse', 'HEAD:first');
    ageLooseObjects(lender);
    await commitIn(api, root.write({ second: 'again\n' }));
    expect([isRecent(looseFile(lender, id)), fs.existsSync(looseFile(root, id))]).toEqual([true, false]);
  });
});

test.each([
  ['loose object', (root) => looseFile(root, root.git('rev-parse', 'HEAD^{tree}'))],
  ['pack', (root) => root.git('repack', '-adq') || packsOf(root)[0]],
  ["pack's index", (root) => root.git('repack', '-adq') || packsOf(root)[0].replace(/pack$/, 'idx')],
])('a %s that cannot be opened for lack of descriptors is not called damaged', async (_, fileOf) => {
  const root = repository().write({ 'b.txt': 'b\n' });
  const failing = ['-P', fileOf(root), '-e', 'trace=open,openat', '-e', 'inject=open,openat:error=EMFILE'];
  const wrapper = ['strace', '-f', '-qq', '-o', '/dev/null', ...failing];
  const commit = (addon, folder) => new addon.AgentWorktree(folder).commitWorkingTree('work');
  const { error } = await inProcess(commit, root.dir, { wrapper });
  expect(error).toEqual({ code: 'EIO', message: expect.stringContaining('Too many open files') });
  expect(FATAL.filter((phrase) => error.message.toLowerCase().includes(phrase))).toEqual([]);
});

test.each([
  ['offsets', 'true'],
  ['ids', 'false'],
])('a large checkout builds its files from deltas that name their bases by %s', async (_, useOffsets) => {
  const shared = Array.from({ length: 9000 }, (__, line) => `line ${(line * 7919) % 10_007}\n`).join('');
  const content = (n) => `${shared.slice(0, n % 50 === 0 ? undefined : 2000 + n)}end of ${n}\n`;
  const files = Object.fromEntries(Array.from({ length: 300 }, (__, n) => [`d${n % 2}/e${n % 150}/${n}`, content(n)]));
  const root = repository({ ...files, empty: '', large: shared.repeat(15), 'd0/.gitattributes': 'e2/* eol=crlf\n' });
  root.git('-c', `repack.useDeltaBaseOffset=${useOffsets}`, 'repack', '-adfq');
  root.commit('loose', { 'd1/loose': 'not packed\n' });
  expect(root.git('verify-pack', '--stat-only', packsOf(root)[0])).toMatch(/chain length = 2/);
  const [ours, theirs] = [scratch().at('ours'), scratch().at('theirs')];
  await new api.IsolatedWorktree(root.dir, ours.dir, 'ws/one', 'main').create();
  root.git('worktree', 'add', '--detach', theirs.dir);
  expect(filesIn(ours)).toEqual(filesIn(theirs));
});
