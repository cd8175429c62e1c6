// Corners of git in which the random tests have found a route wrong.
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { onBothRoutes, planItem, withEnvironment } from './support.mjs';

async function itemIn(files) {
  const root = repository(files);
  const { item, tree } = planItem(api, root);
  await item.create();
  return { root, item, tree };
}

onBothRoutes(() => {
  test.each([{ TZ: 'nowhere' }, { GIT_COMMITTER_NAME: 'Ann Jr.' }])(
    'a fast-forward works with %j',
    async (variables) => {
      const { root, item, tree } = await itemIn();
      const tip = tree.commit('work', { 'b.txt': 'b\n' }).git('rev-parse', 'HEAD');
      await withEnvironment(variables, () => item.integrate());
      expect(root.git('rev-parse', 'HEAD')).toBe(tip);
    },
  );

  test.each(['src/made/up/a.txt', 'src/a.txt/up/b.txt'])('the made-up path %s commits nothing', async (path) => {
    const { item } = await itemIn({ 'src/a.txt': 'a\n' });
    expect(await item.commit('work', [path])).toEqual({ hash: null, skippedIgnored: [] });
  });

  test('a file whose folder was deleted with it is committed as deleted', async () => {
    const { item, tree } = await itemIn({ 'src/deep/er/a.txt': 'a\n' });
    tree.remove('src/deep');
    await item.commit('work', ['src/deep/er/a.txt']);
    expect(tree.git('ls-tree', '-r', '--name-only', 'HEAD')).toBe('.gitignore');
  });

  test('an empty file that is marked as binary has no "Binary files" line', async () => {
    const { root, item, tree } = await itemIn({ '.gitattributes': '*.bin binary\n' });
    tree.commit('work', { 'x.bin': '' });
    expect((await item.diff()).unifiedDiff.trim()).toBe(root.git('diff', `main...${item.branch}`));
  });

  test('a checkout reads a byte order mark in .gitattributes as part of the first pattern', async () => {
    const { tree } = await itemIn({ '.gitattributes': '\ufeffa eol=crlf\nb eol=crlf\n', a: 'a\n', b: 'b\n' });
    expect([tree.read('a'), tree.read('b')]).toEqual(['a\n', 'b\r\n']);
  });

  test('a file outside the commit whose line endings changed stays modified', async () => {
    const { item, tree } = await itemIn({ '.gitattributes': '* text=auto\n', a: 'a\n', b: 'b\n' });
    tree.write({ a: 'a\r\n', b: 'more\n' });
    await item.commit('work', ['b']);
    expect(tree.git('status', '--porcelain').trim()).toBe('M a');
  });
});
