// Where a new worktree starts, and what it gets besides its checkout.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { api, inProcess, rejection, repository, scratch } from '../support/index.mjs';
import {
  branches,
  expectRefusal,
  expectSound,
  filesIn,
  killedAt,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  status,
  testWithMounts,
  watchingGit,
  withSubmodule,
} from './support.mjs';
import { submodule } from './work.mjs';

const DEPS = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`deps/p${n % 20}/lib/${n}.js`, `${n}\n`]));
const withDeps = () => repository({ '.gitignore': '.goodvibes/\ndeps/\n.env\n' }).write({ ...DEPS, '.env': 'KEY=1\n' });
const isShared = ({ root, tree }, name) => fs.statSync(root.path(name)).ino === fs.statSync(tree.path(name)).ino;

/** The root has `lib`, and `lib/inner` in it, and the remotes of both are gone. */
function withNestedSubmodules() {
  const [{ root: lib, lib: inner }, root] = [withSubmodule(), repository()];
  submodule(root, 'add', '--name', 'the/name', `file://${lib.dir}`, 'vendor/a lib');
  submodule(root.commit('add a lib'), 'update', '--init', '--recursive');
  for (const remote of [lib, inner]) remote.remove();
  return { root, url: `file://${lib.dir}` };
}

onDefaultRoute((route) => {
  test('a new branch starts at any revision, and a branch wins over a tag of its name', async () => {
    const root = repository();
    const first = root.git('rev-parse', 'HEAD');
    root.git('tag', '--annotate', '--message=release', 'v1');
    root.git('update-ref', 'refs/remotes/origin/main', first);
    root.git('branch', 'twin');
    root.commit('second').git('tag', 'twin');
    for (const [number, startPoint] of ['v1', 'origin/main', first, 'twin', 'main~', first.slice(0, 10)].entries()) {
      const { item, tree } = planItem(api, root, `n${number}`);
      const { commands } = await watchingGit(() => item[number % 2 ? 'open' : 'create']({ startPoint }));
      expect([tree.git('rev-parse', 'HEAD'), commands.length > 0], startPoint).toEqual([first, !!route || number > 3]);
    }
  });

  test('an unknown start point rejects before anything is made, unless the branch exists', async () => {
    const { item, root, tree } = planItem(api, repository());
    for (const startPoint of ['nowhere', '', '--all', 'HEAD^{tree}', 'f'.repeat(40), 'a\0b']) {
      for (const method of ['create', 'open']) {
        await expectRefusal('ERR_INVALID_ARGUMENT', [root, tree], () => item[method]({ startPoint }));
      }
    }
    expect(root.has('.goodvibes')).toBe(false);
    await item.open();
    await item.evict();
    expect(await item.open({ startPoint: 'nowhere' })).toBe('restored');
  });

  test.each([{ startPoint: 1 }, { linkIgnored: 'deps/' }, { submodules: 'yes' }])('%j is refused', async (setup) => {
    const { code, message } = await rejection(planItem(api, repository()).item.create(setup));
    expect([code, message.split(' ')[0]]).toEqual(['ERR_INVALID_ARGUMENT', Object.keys(setup)[0]]);
  });

  test('linkIgnored shares the files, but not one that is also to be copied', async () => {
    const planned = planItem(api, withDeps());
    const { item, root, tree } = planned;
    fs.symlinkSync('p0/lib/0.js', root.path('deps/bin'));
    const expected = filesIn(root);
    await item.create({ linkIgnored: ['deps/', '.env'], copyIgnored: ['.env', '1.js'] });
    expect([filesIn(tree), status(tree)]).toEqual([expected, []]);
    expect(['deps/p0/lib/0.js', 'deps/p1/lib/1.js', '.env'].map((name) => isShared(planned, name))).toEqual([
      true,
      false,
      false,
    ]);
    await item.remove();
    expect(filesIn(root)).toMatchObject(expected);
  });

  test('of a matched folder, only what both trees ignore is linked', async () => {
    const root = repository({ '.gitignore': '.goodvibes/\n*.o\n', 'src/a.c': 'a\n' });
    root.write({ 'src/a.o': 'o', 'src/draft.c': 'd', 'src/a.c': 'edited', 'venv/.gitignore': '*', 'venv/x/y': 'y' });
    root.write({ '.gitignore': '.goodvibes/\n*.o\nsecrets/\n', 'secrets/deep/key': 'k' });
    const { item, tree } = planItem(api, root);
    await item.create({ linkIgnored: ['src/', 'venv/', 'secrets/'] });
    expect([Object.keys(filesIn(tree)).toSorted(), status(tree), tree.has('secrets')]).toEqual([
      ['.gitignore', 'src/a.c', 'src/a.o', 'venv/.gitignore', 'venv/x/y'],
      [],
      false,
    ]);
  });

  test('submodules come from the root at every depth, keep their remote, and count as pushed', async () => {
    const { root, url } = withNestedSubmodules();
    const { item, tree } = planItem(api, root);
    await item.create({ submodules: true });
    expect([filesIn(tree), status(tree), tree.at('vendor/a lib').git('remote', 'get-url', 'origin')]).toEqual([
      filesIn(root),
      [],
      url,
    ]);
    expect([await item.evict(), await api.listDiscarded(root.dir)]).toEqual([{ preservedCommit: null }, []]);
    expect([await item.open(), filesIn(tree), status(root)]).toEqual(['restored', filesIn(root), []]);
  });

  test('a submodule that the root lacks is fetched, and one that cannot be leaves nothing', async () => {
    const { root: origin, lib } = withSubmodule();
    const root = scratch().at('clone');
    origin.git('clone', '--quiet', '.', root.dir);
    const create = (addon, { top, id }) =>
      new addon.IsolatedWorktree(top, `${top}/../${id}`, id, 'main').create({ submodules: true });
    const run = (id) => inProcess(create, { top: root.dir, id }, { env: { GIT_ALLOW_PROTOCOL: 'file' } });
    expect([await Promise.all(['one', 'two'].map(run)), root.read('../two/lib/a.txt')]).toEqual([[{}, {}], 'a\n']);
    lib.remove();
    for (const id of ['one', 'two']) root.git('worktree', 'remove', '--force', `../${id}`);
    expect([(await run('three')).error.code, root.has('../three'), branches(root)]).toEqual([
      'ERR_GIT_FAILED',
      false,
      ['main', 'one', 'two'],
    ]);
  });
});

onBothRoutes(() => {
  test.each(['copyIgnored', 'linkIgnored'])('the next open finishes a killed %s, and keeps new work', async (how) => {
    const planned = planItem(api, withDeps());
    const { item, root, tree } = planned;
    await killedAt('file-copied:20', planned, 'open', { [how]: ['deps/', '.env'] });
    expect(Object.keys(filesIn(tree)).length).toBeLessThan(40);
    const work = { 'draft.txt': 'd\n', '.env': 'mine\n' };
    tree.remove('.env').write(work);
    expect([await item.open(), filesIn(tree)]).toEqual(['adopted', { ...filesIn(root), ...work }]);
    tree.remove('deps');
    expect([await item.open(), tree.has('deps')]).toEqual(['adopted', false]);
    expectSound(root);
  });

  test('the next open finishes the submodules of a killed one', async () => {
    const planned = planItem(api, withNestedSubmodules().root);
    await killedAt('submodule-cloned:2', planned, 'open', { submodules: true });
    expect([await planned.item.open(), filesIn(planned.tree)]).toEqual(['adopted', filesIn(planned.root)]);
  });
});

test('the note of format 1 is still understood', async () => {
  const planned = planItem(api, withDeps());
  await planned.item.create();
  const stored = path.join(import.meta.dirname, '../fixtures/worktree-journal-v1/item-extras.json');
  fs.copyFileSync(stored, planned.root.path('.git/worktrees/one/item-extras.json'));
  await planned.item.open();
  expect(['deps/p0/lib/0.js', '.env'].map((name) => isShared(planned, name))).toEqual([true, false]);
});

testWithMounts('on another disk, linkIgnored copies', async () => {
  const [root, disk] = [withDeps(), scratch()];
  const work = async (addon, [top, folder]) => {
    await new addon.IsolatedWorktree(top, folder, 'ws/one', 'main').create({ linkIgnored: ['deps/'] });
    return require('node:fs').readFileSync(`${folder}/deps/p7/lib/7.js`, 'utf8');
  };
  const wrapper = ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs none "$0" && exec "$@"', disk.dir];
  expect(await inProcess(work, [root.dir, disk.path('one')], { wrapper })).toEqual({ value: '7\n' });
});
