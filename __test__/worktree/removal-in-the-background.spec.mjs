// A large folder is unlinked after its removal has resolved, and nobody has to know.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { nearlyFullDisk } from '../support/disks.mjs';
import { api, inProcess, packageRoot, repository } from '../support/index.mjs';
import {
  branches,
  expectSound,
  killedAt,
  manyFiles,
  request,
  startAgent,
  startItem,
  status,
  testAsRoot,
  testWithMounts,
  unprivileged,
} from './support.mjs';

const BIN = '.git/removed-worktrees';
const ignoring = () => repository({ 'a.txt': 'a\n', '.gitignore': 'node_modules/\n' });
const install = (tree) => tree.at('node_modules').write(manyFiles('dependency', 300));

async function largeItem(root = ignoring(), id = 'one') {
  needs('linux');
  const started = await startItem(api, root, id);
  install(started.tree);
  return started;
}

/** The files below the root that are a dependency's. One that vanishes meanwhile does not fail the search. */
const dependencies = (root) =>
  execFileSync('sh', ['-c', 'grep -rls "^dependency" . || :'], { cwd: root.dir, encoding: 'utf8' });
const untilDeleted = (root) => vi.waitUntil(() => dependencies(root) === '', { timeout: 60_000 });

test.each([
  ['remove', ({ item }) => item.remove()],
  ['remove with an edit', ({ item, tree }) => (tree.write({ 'a.txt': 'edit\n' }), item.remove())],
  ['remove that keeps nothing', ({ item }) => item.remove({ keepDiscarded: false })],
  ['evict', ({ item }) => item.evict()],
  ['cleanup', ({ agents }) => agents.cleanup('one')],
  ['merge', ({ agents }) => agents.merge('one')],
])('%s leaves nothing for git to show, and the files go by themselves', async (name, remove) => {
  needs('linux');
  const root = ignoring();
  const started = await (/cleanup|merge/.test(name) ? startAgent : startItem)(api, root);
  install(started.tree);
  await remove(started);
  expect([started.tree.has(), root.has(BIN), status(root), root.state().worktrees.length]).toEqual([
    false,
    true,
    [],
    1,
  ]);
  await untilDeleted(root);
  expectSound(root);
});

test('what does not become a part of a spare is left to the background too', async () => {
  const root = ignoring();
  await api.keepSpareWorktrees(root.dir, { count: 1 });
  await (await largeItem(root)).item.remove();
  expect(root.has(BIN)).toBe(true);
  await untilDeleted(root);
  await api.keepSpareWorktrees(root.dir, { count: 0 });
});

test('a small folder is deleted at once', async () => {
  const { item, root } = await startItem(api, ignoring());
  await item.remove();
  expect(root.has(BIN)).toBe(false);
});

test.each([
  ['ends', 'main', ''],
  ['calls process.exit()', 'main', 'process.exit()'],
  ['removes in a worker that ends', 'worker', ''],
  ['removes in a worker that it terminates', 'worker', 'worker.terminate()'],
  ['removes in a worker, and calls process.exit()', 'worker', 'process.exit()'],
])('a program that %s deletes the files first', async (_, thread, ending) => {
  const { root, tree } = await largeItem();
  const names = JSON.stringify([root.dir, tree.dir, 'ws/one', 'main']);
  const remove = `new (require(${JSON.stringify(packageRoot)}).IsolatedWorktree)(...${names}).remove()`;
  const inWorker = `${remove}.then(() => require('node:worker_threads').parentPort.postMessage(0))`;
  const program = {
    main: `${remove}.then(() => { ${ending} })`,
    worker: `const worker = new (require('node:worker_threads').Worker)(${JSON.stringify(inWorker)}, { eval: true });
      worker.on('message', () => { ${ending} })`,
  };
  execFileSync(process.execPath, ['--eval', program[thread]]);
  expect([tree.has(), dependencies(root), root.has(BIN)]).toEqual([false, '', false]);
});

test.each(['folder-moved', 'worktree-forgotten', 'trash-binned'])(
  "another item's call collects what a kill at %s has left",
  async (point) => {
    const planned = await largeItem();
    await killedAt(point, planned, 'remove');
    expect(dependencies(planned.root)).not.toBe('');
    await startItem(api, planned.root, 'two');
    await untilDeleted(planned.root);
  },
);

test.each([
  ['fs.rmSync', (root) => fs.rmSync(root.dir, { recursive: true })],
  ['fs.rm', (root) => fs.promises.rm(root.dir, { recursive: true })],
  ['rm -rf', (root) => execFileSync('rm', ['-rf', root.dir])],
])('%s deletes the repository right after', async (_, deleteAll) => {
  const { item, root } = await largeItem();
  await item.remove();
  await deleteAll(root);
  expect(root.has()).toBe(false);
});

test('pruning frees the space before it resolves', async () => {
  const { item, root } = await largeItem();
  await item.remove();
  await api.pruneDiscarded(root.dir);
  expect(dependencies(root)).toBe('');
});

testWithMounts('on a nearly full disk the removal waits', async () => {
  const planned = await largeItem();
  const removeAndLook = async (addon, { root, folder }) => {
    await new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').remove();
    return require('node:fs')
      .readdirSync(root, { recursive: true })
      .filter((name) => /removed-worktrees|trash|node_modules/.test(name));
  };
  const wrapper = nearlyFullDisk(planned.root, { ballast: '.git/ballast', freeKiB: 1024 });
  expect(await inProcess(removeAndLook, request(planned, 'remove'), { wrapper })).toEqual({ value: [] });
});

testAsRoot('files that cannot be deleted keep no program from ending, and a later removal tries again', async () => {
  const planned = await largeItem();
  const { root, tree } = planned;
  const afterChown = () => tree.write({ 'node_modules/built/out.js': 'dependency of root\n' });
  expect(await unprivileged({ ...planned, afterChown }, 'remove')).toEqual({});
  expect([dependencies(root).trim().split('\n').length, branches(root)]).toEqual([1, ['main']]);
  await (await startItem(api, root, 'two')).item.remove();
  await untilDeleted(root);
});
