// A stored worktree that is forged, damaged or from another release.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { storeTree } from '../worktree/git.mjs';
import { expectRefusal, onDefaultRoute, script } from '../worktree/support.mjs';
import { SAVED, everyKind, machines, manifestOf, packsOf, picture } from './support.mjs';

/** Stores east's folder as the next version, as it is after `change`. */
async function forge(east, change) {
  const manifest = manifestOf(east);
  const saved = east.session.at(SAVED);
  const text = change(manifest, saved);
  if (saved.has('manifest.json'))
    saved.write({ 'manifest.json': typeof text === 'string' ? text : JSON.stringify(manifest) });
  await east.store.commitSnapshot('s1', { baseVersion: 1, turnKey: 'forged' });
}

const addFile = (name) => (manifest) => {
  manifest.files.push({ path: name, entry: manifest.files.find((it) => it.path === 'payload').entry });
  manifest.files.sort((a, b) => (a.path < b.path ? -1 : 1));
};

/** Makes HEAD a commit of `entries`, which both clones have. */
const withTree = (entries) => (manifest, _, roots) => {
  for (const root of roots) {
    const blob = root.git('rev-parse', 'HEAD:a.txt');
    manifest.head = root.git(
      'commit-tree',
      '-m',
      'forged',
      storeTree(root, entries(blob, storeTree(root, [['100755', 'config', blob]]))),
    );
  }
};

const [DAMAGED, UNSAFE] = ['ERR_SNAPSHOT_DAMAGED', 'ERR_UNSAFE_PATH'];

onDefaultRoute(() => {
  test.each([
    ['a path above the worktree', DAMAGED, addFile('../escaped')],
    ['an absolute path', DAMAGED, addFile('/escaped')],
    ['the .git file', UNSAFE, addFile('.git')],
    ['a hook in another spelling', UNSAFE, addFile('sub/.GIT/hooks/post-commit')],
    ['a path through a link', UNSAFE, addFile('link/escaped')],
    ['a commit with a git folder', UNSAFE, withTree((_, folder) => [['40000', '.git', folder]])],
    [
      'a commit with a link and a folder of one name',
      UNSAFE,
      withTree((blob, folder) => [
        ['120000', 'x', blob],
        ['40000', 'x', folder],
      ]),
    ],
    [
      'a marker that is a setting',
      DAMAGED,
      (it) => (it.unfinished = { marker: '../../config', commits: [it.head], message: '' }),
    ],
    ['a pack outside the folder', DAMAGED, (it) => void (it.packs[0].name = '../../escaped')],
    ['LFS content outside the folder', DAMAGED, (it) => void (it.packs[0].lfs = ['../../hooks/pre-commit'])],
    ['a missing pack', DAMAGED, (it, saved) => saved.remove(`${it.packs[0].name}.pack`)],
    [
      'a changed pack',
      DAMAGED,
      (it, saved) => saved.write({ [`${it.packs[0].name}.pack`]: Buffer.alloc(it.packs[0].size) }),
    ],
    ['too few packs', DAMAGED, (it) => (it.packs = [])],
    ['a blob for a commit', DAMAGED, (it) => void (it.head = it.files[0].entry.slice(7))],
    ['half a manifest', DAMAGED, (it) => JSON.stringify(it).slice(0, 50)],
    ['no manifest', DAMAGED, (_, saved) => saved.remove('manifest.json')],
    ['a later format', 'ERR_UNSUPPORTED_FORMAT', (it) => (it.format = 3)],
  ])('%s is refused before any change', async (_, code, change) => {
    const { east, west, home } = machines();
    await east.work((tree) => fs.symlinkSync(home.dir, tree.commit('work').write({ payload: 'p' }).path('link')));
    await forge(east, (manifest, saved) => change(manifest, saved, [east.root, west.root]));
    await west.item.create();
    await expectRefusal(code, [west.root, west.tree.write({ 'a.txt': 'mine\n' })], () => west.run());
    expect([home.has('escaped'), west.tree.has('../escaped'), await west.discarded()]).toEqual([false, false, []]);
  });

  test('a link that is in the worktree is replaced, and not written through', async () => {
    const { east, west, home } = machines();
    const left = await east.work((tree) =>
      tree.commit('work', { 'one/x': 'x' }).write({ 'two/x': 'x', 'three.txt': 'x' }),
    );
    await west.item.create();
    const outside = home.at('outside').write({ x: 'untouched' });
    for (const name of ['one', 'two']) fs.symlinkSync(outside.dir, west.tree.path(name));
    fs.symlinkSync(outside.path('x'), west.tree.path('three.txt'));
    expect([await west.work(), outside.read('x')]).toEqual([left, 'untouched']);
  });

  test('no hook runs that arrives with the files, and no setting travels', async () => {
    const { east, west, home } = machines();
    east.root.git('config', 'user.name', 'East');
    west.root.git('config', 'core.hooksPath', '.hooks');
    await east.work((tree) => {
      const hooks = ['post-checkout', 'post-index-change', 'reference-transaction'];
      for (const name of hooks) script(tree, `.hooks/${name}`, `touch "${home.path('ran')}"`);
      script(tree.commit('hooks'), '.hooks/reference-transaction', `touch "${home.path('ran')}" # uncommitted`);
    });
    const settings = west.root.read('.git/config');
    await west.run((tree) => tree.write({ 'a.txt': 'edited\n' }).has('.hooks/post-checkout'));
    expect([west.tree.list('.hooks').length, home.has('ran'), west.root.read('.git/config')]).toEqual([
      3,
      false,
      settings,
    ]);
  });

  test('a worktree in format 1 still opens', async () => {
    const { east, west } = machines();
    const left = await east.work(everyKind);
    const fixture = path.join(import.meta.dirname, '../fixtures/stored-worktree-v1');
    fs.cpSync(fixture, east.session.remove(SAVED).path(SAVED), { recursive: true });
    await forge(east, (manifest) => `\ufeff${JSON.stringify(manifest, null, 2).replaceAll('\n', '\r\n')}`);
    await west.work();
    expect([picture(west.tree), packsOf(west).length]).toEqual([left, 2]);
  });

  test('a worktree in format 2 still opens', async () => {
    const { east, west } = machines();
    await east.work(everyKind);
    const fixture = path.join(import.meta.dirname, '../fixtures/stored-worktree-v2');
    fs.cpSync(fixture, east.session.remove(SAVED).path(SAVED), { recursive: true });
    await forge(east, () => {});
    await west.work();
    expect([west.tree.read('a.txt'), west.tree.read('src/two.txt')]).toEqual(['edited since\n', '2\n']);
  });
});
