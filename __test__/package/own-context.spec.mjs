// Jest runs the package's JavaScript in a context of its own, and its binary in the main one.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import vm from 'node:vm';
import { expect, test, vi } from 'vitest';
import { packageRoot, rejection, repository, scratch } from '../support/index.mjs';
import { hook, planItem } from '../worktree/support.mjs';

const globals = { process, Buffer, URL, AbortController, AbortSignal, setTimeout, clearTimeout, queueMicrotask };
const [parsingContext, modules] = [vm.createContext(globals), new Map()];

function load(file) {
  if (modules.has(file)) return modules.get(file).exports;
  const [outer, module] = [createRequire(file), { exports: {} }];
  const require = (name) => (outer.resolve(name).endsWith('.js') ? load(outer.resolve(name)) : outer(name));
  const names = ['module', 'exports', 'require', '__filename', '__dirname'];
  modules.set(file, module);
  const body = vm.compileFunction(fs.readFileSync(file, 'utf8'), names, { parsingContext, filename: file });
  body(module, module.exports, Object.assign(require, { resolve: outer.resolve }), file, path.dirname(file));
  return module.exports;
}

const api = load(path.join(packageRoot, 'index.js'));
const OwnError = vm.runInContext('Error', parsingContext);

test('an abort is an AbortError with its reason', async () => {
  const [root, tmp, controller] = [repository(), scratch(), new AbortController()];
  hook(root, 'post-checkout', `touch '${tmp.path('started')}'; exec sleep 15`);
  const failure = rejection(planItem(api, root).item.open({ signal: controller.signal }));
  await vi.waitUntil(() => tmp.has('started'), 60_000);
  controller.abort('the user left');
  expect(await failure).toBeInstanceOf(OwnError);
  expect(await failure).toMatchObject({ name: 'AbortError', code: 'ABORT_ERR', cause: 'the user left' });
});

test.each([
  ['a method', () => planItem(api, hook(repository(), 'post-checkout', 'exit 1')).item.create()],
  ['a synchronous function', () => api.writeTurnSentinel(scratch().write({ file: '' }).path('file/s1'), 't1')],
])("the error of %s, and its cause, are instances of the caller's Error", async (_, call) => {
  const error = await rejection(Promise.resolve().then(call));
  expect(error.code).toMatch(/^E[A-Z_]+$/);
  expect(error).toBeInstanceOf(OwnError);
  expect(error.cause).toBeInstanceOf(OwnError);
});

test("what a turn's body throws stays as it is", async () => {
  const tmp = scratch();
  const store = new api.FilesystemSessionStore(tmp.path('store'), tmp.path('state'));
  const error = await rejection(
    store.runTurn('s1', { turnKey: 't1' }, () => fs.promises.readFile(tmp.path('missing'))),
  );
  expect(error.code).toBe('ENOENT');
  expect(error).toBeInstanceOf(Error);
});
