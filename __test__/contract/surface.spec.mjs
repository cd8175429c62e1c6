// index.d.ts against the contract, and against what the package really exports.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { api, packageRoot } from '../support/index.mjs';

const declarations = path.join(packageRoot, 'index.d.ts');
const options = { strict: true, noEmit: true, types: [], lib: ['lib.es2022.d.ts'], module: ts.ModuleKind.Node16 };

/** The compiler's complaints, with `edit` applied to index.d.ts. */
function complaints(edit = (text) => text) {
  const host = ts.createCompilerHost(options);
  const readFile = host.readFile;
  host.readFile = (file) => (path.resolve(file) === declarations ? edit(readFile(file)) : readFile(file));
  const program = ts.createProgram([path.join(import.meta.dirname, 'stand-in.ts')], options, host);
  return ts.getPreEmitDiagnostics(program).map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
}

const checker = ts.createProgram([declarations], options);
const types = checker.getTypeChecker();
const declared = types.getExportsOfModule(types.getSymbolAtLocation(checker.getSourceFile(declarations)));
const values = declared.filter((symbol) => symbol.flags & ts.SymbolFlags.Value);
const names = values.map((symbol) => symbol.name).toSorted();

test('index.d.ts can stand in for the contract', () => {
  expect(complaints()).toEqual([]);
});

test.each([
  ['a wider result', 'readonly hash: string | null;', 'readonly hash?: string | null;'],
  ['a narrower parameter', 'merge(agentId: string', "merge(agentId: 'one'"],
  ['a missing function', 'function sha256File', 'function sha512File'],
])('the check notices %s', (_, from, to) => {
  expect(complaints((text) => text.replace(from, to))).not.toEqual([]);
});

test('require gives exactly the declared names', () => {
  expect(Object.keys(api).toSorted()).toEqual(names);
  expect(names.filter((name) => api[name] === undefined)).toEqual([]);
});

test('import gives exactly the declared names', () => {
  const source = "import * as api from './index.js'; console.log(JSON.stringify(Object.keys(api)))";
  const printed = execFileSync(process.execPath, ['--input-type=module', '--eval', source], { cwd: packageRoot });
  expect(JSON.parse(printed).filter((name) => !['default', 'module.exports'].includes(name))).toEqual(names);
});

test('every declared method exists', () => {
  const classes = values.filter((symbol) => symbol.flags & ts.SymbolFlags.Class);
  const methods = classes.flatMap((symbol) => {
    const members = types.getDeclaredTypeOfSymbol(symbol).getProperties();
    return members.filter(({ flags }) => flags & ts.SymbolFlags.Method).map(({ name }) => [symbol.name, name]);
  });
  expect(methods.length).toBeGreaterThan(60);
  expect(methods.filter(([owner, name]) => typeof api[owner].prototype[name] !== 'function')).toEqual([]);
});

test('ErrorCode lists exactly the codes that can be thrown', () => {
  const union = types.getDeclaredTypeOfSymbol(declared.find(({ name }) => name === 'ErrorCode'));
  const sources = ['src/error/code.rs', ...fs.readdirSync(path.join(packageRoot, 'lib')).map((name) => `lib/${name}`)];
  const text = sources.map((file) => fs.readFileSync(path.join(packageRoot, file), 'utf8')).join('\n');
  const thrown = new Set([...text.matchAll(/(?:= "|code: ')(E[A-Z_]+)['"]/g)].map(([, code]) => code));
  expect(union.types.map(({ value }) => value).toSorted()).toEqual([...thrown].toSorted());
});
