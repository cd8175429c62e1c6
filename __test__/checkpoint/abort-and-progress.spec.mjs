// The signal, the progress and the log of the store's calls.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { inProcess, packageRoot, rejection, startProcess } from '../support/index.mjs';
import { FIELDS, NOW, THEN, contents, edited, folderOf, inFolder, objectStoreOf } from './support.mjs';

const CAPTURE = { ...FIELDS, captureFiles: true };
const CALLS = {
  create: (store, _, options) => store.create({ ...CAPTURE, ...options }),
  load: (store, id, options) => store.load(id, options),
  list: (store, _, options) => store.list(options),
  delete: (store, id, options) => store.delete(id, options),
  restoreFiles: (store, id, options) => store.restoreFiles(id, options),
  diff: (store, id, options) => store.diff(id, options),
  prune: (store, _, options) => store.prune({ keepLast: 0, ...options }),
};

const state = async ({ dir, store }) => [contents(dir), fs.readdirSync(dir.dir), await store.list()];

test.each(Object.keys(CALLS))('%s rejects on an aborted signal, with its reason and nothing changed', async (name) => {
  const workspace = await edited();
  const before = await state(workspace);
  const error = await rejection(CALLS[name](workspace.store, workspace.id, { signal: AbortSignal.abort('why') }));
  expect([error, await state(workspace)]).toMatchObject([
    { name: 'AbortError', code: 'ABORT_ERR', cause: 'why' },
    before,
  ]);
});

test.each(Object.keys(CALLS))('%s reports its progress, and ends each phase complete', async (name) => {
  const [{ store, id }, last] = [await edited(), new Map()];
  await CALLS[name](store, id, { onProgress: (report) => last.set(report.phase, report) });
  expect(last.size).toBeGreaterThan(0);
  expect([...last.values()].filter(({ done, total }) => done !== total)).toEqual([]);
});

describe('an abort', () => {
  const aborted = ({ dir }, method, args, abortAt) =>
    inProcess(
      (api, { root, method, args }) =>
        new api.CheckpointStore(root)[method](
          ...args.with(-1, { ...args.at(-1), signal: new AbortController().signal }),
        ),
      { root: dir.dir, method, args },
      { abortAt },
    );
  const steps = (point, count) => Array.from({ length: count }, (_, index) => `${point}:${index + 1}`);

  test.each([
    ...['checkpoint-store-half-made', 'checkpoint-object-written:2', 'checkpoint-captured'].map((at) => ['create', at]),
    ...[
      'checkpoint-object-written',
      'checkpoint-written',
      'restore-undo-saved',
      ...steps('restore-step', 8),
      ...steps('restore-staged', 5),
      'file-checked-out:5',
    ].map((at) => ['restoreFiles', at]),
  ])('of %s at %s leaves everything as it was', async (method, point) => {
    const workspace = await edited();
    const before = await state(workspace);
    const outcome = await aborted(workspace, method, method === 'create' ? [CAPTURE] : [workspace.id, {}], point);
    expect(outcome).toMatchObject({ wasAborted: true, error: { code: 'ABORT_ERR' } });
    expect(await state(workspace)).toEqual(before);
    await workspace.store.restoreFiles(workspace.id);
    expect(contents(workspace.dir)).toEqual({ ...THEN, 'work.tmp': 'now' });
  });

  test.each([
    ['create', 'atomic-staged', FIELDS, 2],
    ['create', 'checkpoint-written', CAPTURE, 2],
    ['prune', 'prune-deleted', { keepLast: 0 }, 0],
    ['prune', 'checkpoint-freeing', { keepLast: 0 }, 0],
  ])('of %s at %s comes too late, and the call resolves', async (method, point, options, count) => {
    const workspace = await edited();
    expect(await aborted(workspace, method, [options], point)).toEqual({ wasAborted: true, value: expect.anything() });
    expect([contents(workspace.dir), (await workspace.store.list()).length]).toEqual([NOW, count]);
  });

  test('ends the wait for the lock, and for the calls that wait for it', async () => {
    const { dir, store, id } = await edited();
    const hold = (api, { root, fields }) => {
      require('node:fs').writeFileSync(`${root}/large`, '');
      require('node:fs').truncateSync(`${root}/large`, 2 ** 36);
      const onProgress = () => console.log('holding');
      return new api.CheckpointStore(root).create({ ...fields, maxFileBytes: Infinity, onProgress });
    };
    const { child } = startProcess(hold, { root: dir.dir, fields: CAPTURE });
    await once(child.stdout, 'data');
    child.kill('SIGSTOP');
    expect(objectStoreOf(dir).has('mutex')).toBe(true);
    const signal = AbortSignal.timeout(50);
    const waiting = ['create', 'restoreFiles', 'diff', 'prune'].map((name) =>
      rejection(CALLS[name](store, id, { signal })),
    );
    expect((await Promise.all(waiting)).map(({ code }) => code)).toEqual(Array(4).fill('ABORT_ERR'));
  });

  test('ends the reading of one very large file', async () => {
    const { dir, store } = inFolder({ large: '' });
    fs.truncateSync(dir.path('large'), 2 ** 40);
    const creating = store.create({ ...CAPTURE, maxFileBytes: Infinity, signal: AbortSignal.timeout(100) });
    await expect(creating).rejects.toMatchObject({ code: 'ABORT_ERR' });
    expect(folderOf(dir).list()).toEqual(['.files.git', '.gitignore']);
  });
});

test('the log names the synchronous functions too, and holds no conversation', () => {
  const source = `const api = require(${JSON.stringify(packageRoot)});
    const { id } = api.createCheckpoint({ ...${JSON.stringify(FIELDS)}, workspaceRoot: '.', messages: ['a secret'] });
    api.loadCheckpoint('.', id), api.listCheckpoints('.'), api.deleteCheckpoint('.', id);`;
  const options = { cwd: inFolder({ a: '' }).dir.dir, env: { ...process.env, AGENT_STATE_LOG: '1' }, encoding: 'utf8' };
  const { stderr } = spawnSync(process.execPath, ['--eval', source], options);
  const finished = Array.from(stderr.matchAll(/method=(\w+).*finished in/g), ([, method]) => method);
  expect(finished).toEqual(['createCheckpoint', 'loadCheckpoint', 'listCheckpoints', 'deleteCheckpoint']);
  expect(stderr).not.toContain('secret');
});
