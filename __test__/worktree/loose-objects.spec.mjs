// Small loose objects are read on a path of their own.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository } from '../support/index.mjs';
import { filesIn, onDefaultRoute, planItem } from './support.mjs';

onDefaultRoute(() => {
  test('loose files on either side of 64 KiB are checked out whole', async () => {
    const sizes = [0, 1, ...Array.from({ length: 16 }, (_, less) => 65_537 - less), 200_000];
    const root = repository(Object.fromEntries(sizes.map((size) => [`file-${size}`, 'x'.repeat(size)])));
    const { item, tree } = planItem(api, root);
    await item.create();
    expect(filesIn(tree)).toEqual(filesIn(root));
  });

  test.each([
    ['is empty', () => Buffer.alloc(0)],
    ['is cut short', (bytes) => bytes.subarray(0, bytes.length >> 1)],
    ['fails its checksum', (bytes) => bytes.with(-1, bytes.at(-1) ^ 1)],
  ])('a loose object that %s is never checked out', async (_, damage) => {
    const root = repository({ 'a.txt': Array.from({ length: 200 }, (_, line) => line).join('\n') });
    const file = root.path(root.git('rev-parse', 'HEAD:a.txt').replace(/^../, '.git/objects/$&/'));
    fs.chmodSync(file, 0o644);
    fs.writeFileSync(file, damage(fs.readFileSync(file)));
    const { item } = planItem(api, root);
    expect((await rejection(item.create())).code).toBe('ERR_GIT_FAILED');
    expect([fs.existsSync(item.path), root.git('branch', '--list', item.branch)]).toEqual([false, '']);
  });
});
