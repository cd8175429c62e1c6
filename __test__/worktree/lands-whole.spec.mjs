// Under a real orchestrator, an item lands whole or stays in plain sight.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { filesOn } from './land.mjs';
import {
  changes,
  commitIn,
  configure,
  expectRefusal,
  hook,
  onBothRoutes,
  onDefaultRoute,
  planItem,
  startItem,
  status,
  text,
} from './support.mjs';
import { land } from './work.mjs';

const namesOn = (root) => Object.keys(filesOn(root));

onBothRoutes(() => {
  test('after git mv, an item that reports only the new name does not land as a copy', async () => {
    const { item, root, tree } = await startItem(api, repository({ 'parse.js': text() }));
    tree.git('mv', 'parse.js', 'parser.js');
    tree.write({ 'parser.js': text({ 1: 'edited' }) });
    await land(item, ['parser.js']);
    expect(namesOn(root)).toEqual(['.gitignore', 'parser.js']);
  });

  test.each([
    ['git add', (tree) => tree.git('add', '--all')],
    ['a soft reset', (tree) => tree.commit('first try').git('reset', '--soft', 'HEAD~')],
  ])('what the agent staged by %s lands without being reported, but for its checkpoints', async (_, stage) => {
    const { item, root, tree } = await startItem(api, repository());
    stage(tree.write({ 'feature.js': 'f\n', 'lock.json': 'l\n', '.codeep/checkpoints/ck.json': '{}' }));
    await land(item, ['feature.js']);
    expect(changes(root)).toEqual(['A feature.js', 'A lock.json']);
  });

  test.each(['an item', "the user's tree"])(
    'a file that is untracked, ignored and reported in %s goes',
    async (where) => {
      const root = repository({ 'local.env': 'PORT=3000\n' });
      const { item, tree = root } = where === 'an item' ? await startItem(api, root) : {};
      tree.git('rm', '--cached', 'local.env');
      tree.write({ '.gitignore': '.goodvibes/\nlocal.env\n' });
      const paths = ['.gitignore', 'local.env'];
      await (item ? land(item, paths) : commitIn(api, root, paths));
      expect(namesOn(root)).toEqual(['.gitignore']);
    },
  );

  test("a reported file in a generator's new repository lands with the rest", async () => {
    const { item, root, tree } = await startItem(api, repository());
    tree.git('init', '--quiet', 'tools/cli');
    tree.write({ 'a.txt': 'edited\n', 'tools/cli/main.rs': 'fn main() {}\n' });
    expect((await item.commit('work', ['a.txt', 'tools/cli/main.rs'])).skippedIgnored).toEqual([]);
    expect([await item.isClean(), (await land(item)).status]).toEqual([true, 'merged']);
    expect(changes(root)).toEqual(['M a.txt', 'A tools/cli/main.rs']);
  });

  test.each([[['a.txt']], [undefined]])(
    'work by hand after a git am that failed lands with paths %j',
    async (paths) => {
      const root = repository().commit('an old fix', { 'a.txt': 'old fix\n' });
      const input = `${root.git('format-patch', '-1', '--stdout')}\n`;
      const { item, tree } = await startItem(api, root.commit('a rewrite', { 'a.txt': 'rewritten\n' }));
      expect(spawnSync('git', ['am'], { cwd: tree.dir, input }).status).not.toBe(0);
      tree.write({ 'a.txt': 'fixed by hand\n' });
      expect([(await land(item, paths)).status, root.read('a.txt')]).toEqual(['merged', 'fixed by hand\n']);
    },
  );
});

onDefaultRoute(() => {
  test('a file that is reported through a linked folder lands under its real name', async () => {
    const { item, root, tree } = await startItem(api, repository({ 'packages/ui/a.js': 'a\n' }));
    fs.symlinkSync('packages/ui', tree.write({ 'packages/ui/a.js': 'edited\n' }).path('ui'));
    await land(item, ['ui/a.js']);
    expect(changes(root)).toEqual(['M packages/ui/a.js']);
  });

  test.each([
    ['a hook', ({ root }) => void hook(root, 'pre-commit', 'exit 1')],
    ['a signer', ({ root }) => void configure(root, { 'commit.gpgSign': true, 'gpg.program': 'false' })],
    ['a path outside', () => scratch().write({ 'notes.md': 'n\n' }).path('notes.md')],
    ['a path that is no string', () => 7],
    ['a path in a clone', ({ tree }) => repository(undefined, tree.at('web')).path('a.txt')],
  ])('an item whose commit fails for %s stays, whole', async (_, spoil) => {
    for (const hasCommits of [false, true]) {
      const { item, root, tree } = await startItem(api, repository());
      if (hasCommits) tree.commit('first half', { 'first.js': '1\n' });
      const odd = spoil({ root, tree }) ?? 'invented.js';
      tree.write({ 'feature.js': 'new feature\n' });
      expect(await land(item, ['feature.js', odd])).toMatchObject({ status: 'rejected', kept: true });
      expect([namesOn(root), tree.read('feature.js')]).toEqual([['.gitignore', 'a.txt'], 'new feature\n']);
    }
  });

  test.each([
    ['commit() succeeds', ({ item }) => item.commit('work', ['feature.js'])],
    ['the agent commits', ({ tree }) => (tree.git('add', 'feature.js'), tree.git('commit', '--message', 'work'))],
    ['the work is taken out', ({ tree }) => tree.git('clean', '--force')],
  ])('a refused commit stops landings, also after a sync, until %s', async (_, mend) => {
    const { item, root, tree } = await startItem(api, repository());
    tree.commit('first half', { 'first.js': '1\n' }).write({ 'feature.js': 'f\n', 'scratch.txt': 's\n' });
    await rejection(item.commit(' '));
    root.commit('root work', { 'root.txt': 'r\n' });
    await item.sync();
    const refusal = await expectRefusal('ERR_UNCOMMITTED_WORK', [root, tree], () => item.land({ strategy: 'squash' }));
    expect(refusal.paths).toEqual(['feature.js', 'scratch.txt']);
    await mend({ item, tree });
    expect((await item.integrate()).status).toBe('merged');
  });

  test.each(['heads/main', 'refs/heads/main'])('the base branch may be spelled %s', async (base) => {
    const { root, tree } = planItem(api, repository());
    root.git('tag', 'main');
    const item = new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', base);
    await item.open();
    tree.commit('first', { 'first.js': '1\n' });
    root.commit('root work', { 'root.txt': 'r\n' });
    expect([(await item.sync()).status, (await item.land({ verify() {} })).status]).toEqual(['updated', 'merged']);
    tree.write({ 'second.js': '2\n' });
    expect([(await land(item)).status, root.has('second.js'), status(root)]).toEqual(['merged', true, []]);
  });

  test('a branch whose name begins with heads/ means itself', async () => {
    const { root, tree } = await startItem(api, repository());
    root.git('branch', 'heads/main');
    tree.commit('work', { 'feature.js': 'f\n' });
    const { hash } = await new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', 'heads/main').land();
    expect([root.git('rev-parse', 'refs/heads/heads/main'), root.has('feature.js')]).toEqual([hash, false]);
  });
});
