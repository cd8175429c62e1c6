// Among many entries of discarded work, a call reads only those that concern it, and misses none.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, inProcess, repository, scratch } from '../support/index.mjs';
import { backdate, planItem, request, startItem } from './support.mjs';

const SHELF = '.git/discarded-work';

async function discard(root, name) {
  const { item, tree } = await startItem(api, root, name);
  tree.write({ 'a.txt': `${name}\n` });
  await item.remove();
}

async function evicted(root, name) {
  const started = await startItem(api, root, name);
  started.tree.write({ '.env': `secret of ${name}\n` });
  await started.item.evict();
  return started;
}

async function crowded(root = repository({ 'a.txt': 'a\n', '.gitignore': '.goodvibes/\n.env\n' })) {
  for (let n = 0; n < 20; n += 1) await discard(root, `n${n}`);
  return root;
}

test("evicting, opening and removing read no other item's record", async () => {
  needs('linux');
  const planned = await startItem(api, await crowded());
  const { root, tree } = planned;
  tree.write({ '.env': 'secret\n' });
  const life = async (addon, names) => {
    const item = new addon.IsolatedWorktree(names.root, names.folder, 'ws/one', 'main');
    for (const method of ['evict', 'open', 'remove']) await item[method]();
  };
  const [others, log] = [root.list(SHELF), scratch()];
  const wrapper = ['strace', '-f', '-e', 'trace=%file', '-o', log.path('calls')];
  expect(await inProcess(life, request(planned), { wrapper })).toEqual({});
  const [{ id, ignored }] = await api.listDiscarded(root.dir);
  expect([[id, ...others].filter((it) => log.read('calls').includes(it)), ignored]).toEqual([[id], ['.env']]);
});

test('ignored files come back, whenever their item was evicted', async () => {
  const root = repository({ 'a.txt': 'a\n', '.gitignore': '.goodvibes/\n.env\n' });
  const early = await evicted(root, 'early');
  const late = await evicted(await crowded(root), 'late');
  for (const { item } of [early, late]) await item.open();
  expect([early, late].map(({ tree }) => tree.read('.env'))).toEqual(['secret of early\n', 'secret of late\n']);
  expect(await api.listDiscarded(root.dir)).toHaveLength(20);
});

test("removing an evicted item ends its entry's wait", async () => {
  const root = await crowded();
  await (await evicted(root, 'one')).item.remove();
  const [{ reason }] = await api.listDiscarded(root.dir);
  const again = planItem(api, root, 'one');
  await again.item.open();
  expect([reason, again.tree.has('.env')]).toEqual(['removed', false]);
});

test.each([
  ['an earlier release has added it', () => {}],
  ['the summary is damaged', (root) => root.write({ [`${SHELF}.json`]: '{' })],
])('an entry is found although %s', async (_, spoil) => {
  const root = await crowded();
  const summary = root.read(`${SHELF}.json`);
  const { item, tree } = await evicted(root, 'one');
  spoil(root.write({ [`${SHELF}.json`]: summary }));
  await item.open();
  expect(tree.read('.env')).toBe('secret of one\n');
});

test('an entry expires with the first removal once the last sweep is an hour old', async () => {
  const root = await crowded();
  const [id] = root.list(SHELF);
  backdate(root, id, 15);
  const summary = JSON.parse(root.read(`${SHELF}.json`));
  summary.lastSweep.at.secs_since_epoch -= 3600;
  await discard(root.write({ [`${SHELF}.json`]: JSON.stringify(summary) }), 'last');
  expect([root.has(`${SHELF}/${id}`), root.list(SHELF).length]).toEqual([false, 20]);
});

test('ignored files past the budget go at once', async () => {
  const root = await crowded();
  for (const name of ['old', 'new']) {
    const { item, tree } = await startItem(api, root, name);
    fs.truncateSync(tree.write({ '.env': '' }).path('.env'), 1.5 * 2 ** 30);
    await item.remove();
  }
  const large = (await api.listDiscarded(root.dir)).filter(({ sizeBytes }) => sizeBytes > 2 ** 30);
  expect(large.map(({ branch }) => branch)).toEqual(['ws/new']);
});
