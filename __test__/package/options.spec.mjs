// A mistaken argument never goes unnoticed, and a caller's own keys do no harm.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { api, packageRoot, rejection, repository, scratch } from '../support/index.mjs';
import { conversation, startItem } from '../worktree/support.mjs';

const { PLACES, checkOptions } = createRequire(import.meta.url)('../../lib/options.js');

const program = ts.createProgram([`${packageRoot}/index.d.ts`], { types: [], lib: ['lib.es2022.d.ts'], strict: true });
const checker = program.getTypeChecker();
const typeOf = (symbol) => checker.getNonNullableType(checker.getTypeOfSymbol(symbol));
const isOptional = (symbol) => (symbol.flags & ts.SymbolFlags.Optional) !== 0;

/** Each signature of index.d.ts, with its name in the table. One store stands for all four. */
function* signatures() {
  const source = program.getSourceFile(`${packageRoot}/index.d.ts`);
  for (const symbol of checker.getExportsOfModule(checker.getSymbolAtLocation(source))) {
    if (!(symbol.flags & ts.SymbolFlags.Value) || symbol.name.endsWith('Error')) continue;
    const owner = symbol.name;
    for (const signature of typeOf(symbol).getCallSignatures()) yield { name: owner, owner, signature };
    for (const signature of typeOf(symbol).getConstructSignatures()) yield { name: `new ${owner}`, owner, signature };
    if (!(symbol.flags & ts.SymbolFlags.Class) || /^(S3|Postgres|SessionBlob)/.test(owner)) continue;
    for (const method of checker.getDeclaredTypeOfSymbol(symbol).getProperties()) {
      const name = owner === 'FilesystemSessionStore' ? method.name : `${owner}.${method.name}`;
      for (const signature of typeOf(method).getCallSignatures()) yield { name, owner, method: method.name, signature };
    }
  }
}

const isOptions = (parameter) => /^(opts|options|setup|turn|input|marker|config)$/.test(parameter.name);
const DECLARED = [...signatures()].flatMap((call) =>
  call.signature.parameters.filter(isOptions).map((parameter) => {
    const place = /^(input|marker|config)$/.test(parameter.name) ? `${call.name}.${parameter.name}` : call.name;
    return { ...call, place, parameter, options: typeOf(parameter).getProperties() };
  }),
);

test('the table has just the options that index.d.ts declares', () => {
  const sorted = ({ required = [], optional = [] }) => ({
    required: required.toSorted(),
    optional: optional.toSorted(),
  });
  const names = (options) => options.map((it) => it.name);
  expect(DECLARED.length).toBeGreaterThan(45);
  for (const { place, options } of DECLARED) {
    const declared = {
      required: names(options.filter((it) => !isOptional(it))),
      optional: names(options.filter(isOptional)),
    };
    expect(sorted(PLACES[place] ?? { optional: ['signal', 'onProgress'] }), place).toEqual(sorted(declared));
  }
  const undeclared = Object.keys(PLACES).filter((place) => !DECLARED.some((it) => it.place === place));
  expect(undeclared).toEqual(['new S3SessionStore.credentials']);
});

test('every call and constructor refuses a function for its options, and each of them in upper case', async () => {
  const dir = scratch();
  const receivers = {
    AgentWorktree: new api.AgentWorktree(dir.dir),
    IsolatedWorktree: new api.IsolatedWorktree(dir.dir, 'item', 'ws/one', 'main'),
    CheckpointStore: new api.CheckpointStore(dir.dir),
    FilesystemSessionStore: new api.FilesystemSessionStore(dir.path('store'), dir.path('state')),
  };
  const before = dir.list();
  const sample = (symbol) => {
    const type = typeOf(symbol);
    if (type.flags & ts.TypeFlags.Number) return 0;
    if (type.flags & ts.TypeFlags.String) return /(Dir|Root)$/.test(symbol.name) ? dir.dir : 'word';
    if (checker.isArrayType(type)) return [];
    if (type.getCallSignatures().length > 0) return () => {};
    const required = type.getProperties().filter((it) => !isOptional(it) && !type.isUnion());
    return Object.fromEntries(required.map((it) => [it.name, sample(it)]));
  };
  for (const { name, owner, method, signature, parameter, options } of DECLARED) {
    const callWith = async (value) => {
      const args = signature.parameters.map((it) => (it === parameter ? value : sample(it)));
      if (name.startsWith('new ')) return new api[owner](...args);
      const result = method ? receivers[owner][method](...args) : api[owner](...args);
      return result?.[Symbol.asyncIterator]?.().next() ?? result;
    };
    expect((await rejection(callWith(() => {}))).code, name).toBe('ERR_INVALID_ARGUMENT');
    for (const { name: option } of options.filter(isOptional)) {
      const { message } = await rejection(callWith({ ...sample(parameter), [option.toUpperCase()]: () => {} }));
      expect(message, name).toContain(`Did you mean ${option}?`);
    }
  }
  expect(fs.readdirSync(dir.dir)).toEqual(before);
});

test.each([
  ['CheckpointStore.restoreFiles', { dry_run: true }, 'dryRun'],
  ['CheckpointStore.restoreFiles', { dyrRun: true }, 'dryRun'],
  ['CheckpointStore.restoreFiles', { dryRun: false, dryrun: true }, 'dryRun'],
  ['CheckpointStore.restoreFiles', { id: 7, path: 'a.txt' }, 'paths'],
  ['CheckpointStore.prune', { olderThan: 5 }, 'olderThanMs'],
  ['CheckpointStore.prune', { dryRun: true }, 'CheckpointStore.restoreFiles'],
  ['CheckpointStore.prune', { dry_run: true }, 'CheckpointStore.restoreFiles'],
  ['CheckpointStore.create', { shareMessages: true }, 'new CheckpointStore'],
  ['createCheckpoint', { captureFiles: true }, 'CheckpointStore.create'],
  ['IsolatedWorktree.land', { verfy() {} }, 'verify'],
  ['IsolatedWorktree.land', { strategies: 'squash' }, 'strategy'],
  ['IsolatedWorktree.integrate', { verify() {} }, 'IsolatedWorktree.land'],
  ['IsolatedWorktree.integrate', { id: 7, strategy: 'squash' }, 'IsolatedWorktree.land'],
  ['IsolatedWorktree.integrate', { message: 'Land it' }, 'IsolatedWorktree.land'],
  ['IsolatedWorktree.integrate', { abortSignal: AbortSignal.abort() }, 'signal'],
  ['IsolatedWorktree.integrate', AbortSignal.abort(), '{ signal }'],
  ['IsolatedWorktree.open', Promise.resolve({}), 'a Promise'],
  ['IsolatedWorktree.remove', false, 'boolean'],
  ['IsolatedWorktree.remove', 0, 'number'],
  ['AgentWorktree.create', { copyIgnored: ['.env'] }, 'IsolatedWorktree.create'],
  ['hydrateSnapshot', { version: 2 }, 'fork'],
  ['runTurn', { history: 5 }, 'new FilesystemSessionStore'],
  ['new S3SessionStore.config', { endpoint_url: 'http://127.0.0.1' }, 'endpoint'],
  ['new S3SessionStore.config', { sessionToken: 'word' }, 'the credentials of'],
  ['new S3SessionStore.credentials', { SessionToken: 'word' }, 'sessionToken'],
  ['new PostgresSessionStore.config', { ssl: true }, 'sslmode'],
])('%s refuses %o, and names %s', (place, options, named) => {
  expect(() => checkOptions(place, options)).toThrow(named);
});

test("a caller's own keys, an undefined value and the index from map are passed over", async () => {
  const own = { id: 7, title: 'Fix', name: 'fix', message: 'Fix it', version: 3, sessionId: 's', mode: 'fast' };
  Object.assign(own, { progress: 0.5, inProgress: true, history: [], status: 'open', dryrun: undefined });
  const { root, item, tree } = await startItem(api, repository());
  tree.write({ 'b.txt': 'b\n' });
  const task = { ...own, path: tree.dir, paths: ['b.txt'] };
  await item.commit(task.message, task.paths, task);
  expect((await item.integrate(task)).status).toBe('merged');
  const store = new api.CheckpointStore(root.dir);
  const { id } = await store.create({ ...own, ...conversation('hello'), workspaceRoot: root.dir, captureFiles: true });
  expect((await store.restoreFiles(id, own)).written).toEqual([]);
  expect(await Promise.all([id].map(store.delete, store))).toEqual([true]);
});

test('an option in the wrong argument is refused, unless the right one agrees', async () => {
  const { root, item, tree } = await startItem(api, repository());
  const home = scratch();
  const checkpoints = new api.CheckpointStore(root.dir);
  const store = new api.FilesystemSessionStore(home.path('store'), home.path('state'));
  const { signal } = new AbortController();
  for (const [call, named] of [
    [() => item.commit('Only one file', undefined, { paths: ['a.txt'] }), 'paths'],
    [() => new api.IsolatedWorktree(root.dir, tree.dir, 'ws/one', 'main', { submodules: true }).open(), 'submodules'],
    [() => checkpoints.create(conversation('hello'), { captureFiles: true }), 'captureFiles'],
    [() => checkpoints.create({ ...conversation('hello'), workspaceRoot: home.dir }), 'workspaceRoot'],
    [() => store.delete('s1', undefined, { epoch: 1 }), 'epoch'],
    [() => store.commitSnapshot('s1', { baseVersion: 0, turnKey: 't', epoch: 1 }), 'epoch'],
    [() => store.commitSnapshot('s1', { baseVersion: 0, turnKey: 't', signal }), 'signal'],
    [() => store.dehydrate('s1', { signal }), 'signal'],
    [() => store.runTurn('s1', { turnKey: 't' }, () => {}, { signal }), 'signal'],
  ]) {
    expect(await rejection(call())).toMatchObject({
      code: 'ERR_INVALID_ARGUMENT',
      message: expect.stringContaining(named),
    });
  }
  expect(await store.exists('s1', 1, { epoch: 1 })).toBe(false);
});

test.each(['create', 'commit', 'integrate', 'remove', 'evict'])(
  '%s refuses a callback after its options',
  async (method) => {
    const root = repository();
    const item = new api.IsolatedWorktree(root.dir, root.path('item'), 'ws/one', 'main');
    const before = method === 'commit' ? ['work', undefined, undefined] : [undefined];
    await expect(item[method](...before, () => {})).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
  },
);
