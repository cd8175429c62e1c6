// A turn's code between clones that differ, and the submodules and ignored files that a restore meets.
import { expect, test } from 'vitest';
import { rejection } from '../support/index.mjs';
import { onBothRoutes, onDefaultRoute, status, withSubmodule } from '../worktree/support.mjs';
import { submodule } from '../worktree/work.mjs';
import { machines } from './support.mjs';

const fail = (machine, body) =>
  expect(
    machine.run((tree) => {
      body(tree);
      throw new Error('The body fails');
    }),
  ).rejects.toThrow('The body fails');

/** Both machines' items have `lib` checked out, whose branch has a newer commit. */
async function withLibraries() {
  const { root: origin, lib } = withSubmodule();
  const pins = [lib.git('rev-parse', 'HEAD'), lib.commit('Newer', { 'newer.txt': 'n\n' }).git('rev-parse', 'HEAD')];
  const all = machines({ origin });
  for (const { root, item } of [all.east, all.west]) {
    submodule(root, 'update', '--init');
    await item.open({ submodules: true });
  }
  return { ...all, pins };
}

const update = (tree) => void tree.at('lib').git('switch', '--quiet', 'main');
const placeOf = ({ tree }) => tree.at('lib').git('rev-parse', 'HEAD');

onBothRoutes(() => {
  test.each(['committed', 'staged', 'only checked out'])("a submodule's update that is %s travels", async (how) => {
    const { east, west, pins } = await withLibraries();
    await east.work((tree) => {
      update(tree);
      if (how === 'staged') tree.git('add', 'lib');
      if (how === 'committed') tree.commit('Update lib');
    });
    await west.work(() => west.item.commit('Everything'));
    expect([west.tree.git('rev-parse', 'HEAD:lib'), placeOf(west)]).toEqual([pins[1], pins[1]]);
  });

  test('a line that core.autocrlf has ended with CRLF is no change in a clone without it', async () => {
    const files = { 'code.txt': '1\n2\n', 'dos.txt': '1\r\n2\r\n', '.gitattributes': '*.bat eol=crlf\n*.raw -text\n' };
    const { west, machine } = machines({ files });
    const windows = machine('windows', '--config', 'core.autocrlf=true');
    const names = ['code.txt', 'new.txt', 'dos.txt', 'run.bat', 'data.raw'];
    await windows.work((tree) => tree.write(Object.fromEntries(names.map((name) => [name, '1\r\ntwo\r\n']))));
    await fail(west, () => {});
    await west.work();
    expect(names.map((name) => west.tree.read(name).includes('\r'))).toEqual([false, false, true, true, true]);
    expect(await west.discarded()).toEqual([]);
    await west.work(() => west.item.commit('Work'));
    expect(west.tree.git('diff', '--numstat', 'main', 'HEAD', 'code.txt')).toBe('1\t1\tcode.txt');
  });

  test.each([
    ['deleted', (tree) => tree.remove('.gitignore')],
    ['emptied and committed', (tree) => tree.commit('Everything', { '.gitignore': '' })],
  ])('ignored files stay when a turn that has %s .gitignore is rolled back', async (_, change) => {
    const { east } = machines();
    const ignored = { 'deps/a/index.js': 'a\n', 'build.log': 'l\n' };
    await east.work((tree) => tree.write(ignored));
    await fail(east, (tree) => change(tree.write({ 'draft.txt': 'd\n' })));
    await east.work();
    expect([
      Object.keys(ignored).map((name) => east.tree.read(name)),
      east.tree.has('draft.txt'),
      status(east.tree),
    ]).toEqual([Object.values(ignored), false, []]);
    expect((await east.discarded()).flatMap(({ files }) => files).filter((name) => name in ignored)).toEqual([]);
  });
});

onDefaultRoute(() => {
  test.each([
    ['moved', update],
    ['edited', (tree) => tree.write({ 'lib/a.txt': 'edited\n' })],
    ['removed', (tree) => tree.git('rm', '--quiet', 'lib')],
  ])('a submodule that a failed turn has %s is as it was', async (_, change) => {
    const { east, pins } = await withLibraries();
    await east.work();
    await fail(east, change);
    await east.work();
    expect([placeOf(east), east.tree.read('lib/a.txt'), status(east.tree)]).toEqual([pins[0], 'a\n', []]);
  });

  test('a submodule that one machine has removed goes on the other, and is no discarded work', async () => {
    const { east, west } = await withLibraries();
    await east.work((tree) => (tree.git('rm', '--quiet', 'lib'), tree.commit('Drop lib')));
    await west.work();
    expect([west.tree.has('lib'), await west.discarded()]).toEqual([false, []]);
  });

  test('a submodule that one machine has replaced with files gives way on the other', async () => {
    const { east, west } = await withLibraries();
    await east.work((tree) => (tree.git('rm', '--quiet', 'lib'), tree.commit('Vendor', { 'lib/a.txt': 'ours\n' })));
    await west.work();
    expect([west.tree.list('lib'), west.tree.read('lib/a.txt'), await west.discarded()]).toEqual([
      ['a.txt'],
      'ours\n',
      [],
    ]);
  });

  test('a new shallow clone is told the fetch that gets the older commit', async () => {
    const { origin, machine } = machines();
    await machine('first', '--depth=1').work((tree) => tree.commit('Work', { 'feature.txt': 'f\n' }));
    origin.commit('Later');
    const late = machine('late', '--depth=1');
    const { message } = await rejection(late.run());
    late.root.git(.../Run git (.*) there/.exec(message)[1].split(' '));
    await late.work();
    expect([late.tree.read('feature.txt'), (await late.item.land()).status]).toEqual(['f\n', 'merged']);
  });

  test('the advice to fetch does not quote the address that the base branch follows', async () => {
    const { origin, east, west } = machines();
    origin.commit('Later');
    east.root.git('pull', '--quiet');
    west.root.git('config', 'branch.main.remote', 'https://ci:a-throwaway-token@git.invalid/project.git');
    await east.work();
    const { code, message } = await rejection(west.run());
    expect([code, message.includes('a-throwaway-token')]).toEqual(['ERR_COMMIT_NOT_FOUND', false]);
    expect(message).toContain('git fetch "$(git config branch.main.remote)" main');
  });
});
