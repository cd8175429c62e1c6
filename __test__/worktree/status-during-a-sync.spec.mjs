// While a sync is half done, status() shows neither the base branch's files nor our staging files as the agent's work.
import { describe, expect, test, vi } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { divergedItem, hook, manyFiles, onBothRoutes, script } from './support.mjs';

const AGENTS_OWN = [
  { path: 'mine.txt', status: 'modified' },
  { path: 'notes.txt', status: 'untracked' },
];

/** The agent has two uncommitted files, and the base branch has edited, added and deleted many others. */
async function behind({ conflicts }) {
  const root = repository({ ...manyFiles('old', 200), 'a.txt': 'a\n', 'gone.txt': 'g\n', 'mine.txt': 'm\n' });
  root.write({ '.git/info/attributes': '*.bin filter=waiting\n' });
  const incoming = { ...manyFiles('new', 300), 'm.bin': 'm\n', ...(conflicts && { 'a.txt': 'root side\n' }) };
  const planned = await divergedItem(api, root, { 'a.txt': 'item side\n' }, incoming);
  root.remove('gone.txt').commit('more root work');
  planned.tree.write({ 'mine.txt': 'edited\n', 'notes.txt': 'n\n' });
  return planned;
}

/** Each holds a sync up with the shell command `wait`, at a moment when it has not finished. */
const IN_A_FILTER = (root, signals, wait) =>
  root.git('config', 'filter.waiting.smudge', script(signals, 'filter', `${wait}; cat`).path('filter'));
const BEFORE_THE_BRANCH_MOVES = (root, _, wait) =>
  hook(root, 'reference-transaction', `if [ "$1" = prepared ] && grep -q refs/heads/ws/one; then ${wait}; fi`);

onBothRoutes(() => {
  describe('status during a sync', () => {
    test.each([
      ['a clean one that waits for a filter', false, IN_A_FILTER],
      ['a clean one that waits for a hook', false, BEFORE_THE_BRANCH_MOVES],
      ['one that conflicts and waits for a filter', true, IN_A_FILTER],
    ])("shows only the agent's files in %s", async (_, conflicts, holdUp) => {
      const [{ item, root }, signals] = [await behind({ conflicts }), scratch().write({ hold: '' })];
      holdUp(
        root,
        signals,
        `touch '${signals.path('waits')}'; while [ -e '${signals.path('hold')}' ]; do sleep 0.02; done`,
      );
      const syncing = item.sync();
      await vi.waitUntil(() => signals.has('waits'), { timeout: 60_000 });
      const { files } = await item.status().finally(() => signals.remove('hold'));
      expect((await syncing).status).toBe(conflicts ? 'conflict' : 'updated');
      expect(files).toEqual(AGENTS_OWN);
    });

    test.each([false, true])(
      'shows the files from before or after it at any moment (conflicts: %s)',
      async (conflicts) => {
        const { item } = await behind({ conflicts });
        const sync = { isOver: false };
        const syncing = item.sync().finally(() => (sync.isOver = true));
        const seen = [];
        while (!sync.isOver) seen.push((await item.status()).files);
        await syncing;
        const after = (await item.status()).files;
        for (const files of seen) expect(files).toEqual(files.length === after.length ? after : AGENTS_OWN);
      },
    );
  });
});
