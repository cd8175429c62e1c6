// An uncommitted edit that a landing carries along, when the item's own branch then cannot be moved.
import { expect, test } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { SCRAMBLING_FILTER, configure, hook, onBothRoutes, startItem, text } from './support.mjs';

const REFUSE_REWRITES = `[ "$1" = prepared ] || exit 0
while read old new ref; do
  case $ref in refs/heads/*) git merge-base --is-ancestor $old $new || exit 1 ;; esac
done`;

/**
 * Squashes an item that has an edit in a file which the base branch changes too. `onDisk` gives a text as a checkout
 * writes it, and `holdBranch` keeps the item's branch from moving.
 */
async function expectEditToOutliveSquash(root, { onDisk = String, holdBranch }) {
  root.commit('add the script', { 'run.bat': onDisk(text()) });
  const { item, tree } = await startItem(api, root);
  tree.commit('item work', { 'item.txt': 'i\n' });
  root.commit('root work', { 'run.bat': onDisk(text({ 1: 'base' })) });
  tree.write({ 'run.bat': onDisk(text({ 10: 'my edit' })) });
  const tip = root.git('rev-parse', 'ws/one');
  holdBranch();

  await Promise.allSettled([item.land({ strategy: 'squash' })]);
  expect(root.git('rev-parse', 'ws/one')).toBe(tip);
  const aloneOrMerged = [text({ 10: 'my edit' }), text({ 1: 'base', 10: 'my edit' })];
  expect(tree.read('run.bat')).toBeOneOf(aloneOrMerged.map(onDisk));
}

onBothRoutes(() => {
  test("a carried edit keeps its CRLF when a hook refuses to move the item's branch after a squash", async () => {
    const root = repository({ '.gitattributes': '*.bat text eol=crlf\n' });
    await expectEditToOutliveSquash(root, {
      onDisk: (lines) => lines.replaceAll('\n', '\r\n'),
      holdBranch: () => hook(root, 'reference-transaction', REFUSE_REWRITES),
    });
  });

  test.each(['sha1', 'sha256'])(
    "a carried edit is not left as its filter stores it when another program holds the item's branch (%s)",
    async (format) => {
      const root = scratch();
      root.git('init', '--quiet', '--initial-branch=main', `--object-format=${format}`);
      configure(repository({ '.gitattributes': '*.bat filter=scramble\n' }, root), SCRAMBLING_FILTER);
      await expectEditToOutliveSquash(root, { holdBranch: () => root.write({ '.git/refs/heads/ws/one.lock': '' }) });
    },
  );
});
