import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { packageRoot, scratch } from '../support/index.mjs';

const { NAPI_RS_NATIVE_LIBRARY_PATH: binaryUnderTest, ...usersEnvironment } = process.env;
const binary = path.basename(binaryUnderTest);
const platform = binary.split('.')[1];
const { napi } = JSON.parse(fs.readFileSync(path.join(packageRoot, 'package.json')));

/** The error from loading a copy of the package that lacks the binary, but has `files`. */
function loadingError(files, prelude = '', flags = []) {
  const copy = scratch().write(files);
  for (const name of ['index.js', 'binding.js', 'lib']) {
    fs.cpSync(path.join(packageRoot, name), copy.path(name), { recursive: true });
  }
  const source = `${prelude}; try { require('./index.js') } catch ({ code, message }) { console.log(code, message) }`;
  return spawnSync(process.execPath, [...flags, '--eval', source], {
    cwd: copy.dir,
    env: usersEnvironment,
    encoding: 'utf8',
  }).stdout;
}

test('without a binary, the error names the platform and says how to build one', () => {
  const error = loadingError({});
  expect(error).toContain(`ERR_NO_BINARY agent-state has no binary for ${platform}.`);
  expect(error).toContain(`If ${napi.packageName}-${platform} exists`);
  expect(error).toContain('docs/platforms.md#bundlers');
  expect(error).toContain('To build from source');
});

test('so it does on a platform that the loader has never heard of', () => {
  const pretend = `Object.defineProperties(process, { platform: { value: 'plan9' }, arch: { value: 'mips' } })`;
  expect(loadingError({}, pretend)).toContain('has no binary for plan9-mips.');
});

test("a binary that does not load is reported with the system's reason", () => {
  expect(loadingError({ [binary]: 'not a library' })).toMatch(new RegExp(`cannot load its binary for ${platform}: .+`));
});

test('where Node may load no addon, the error names the flag to change', () => {
  const files = { [binary]: fs.readFileSync(binaryUnderTest) };
  const model = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  expect(loadingError(files, '', [model, '--allow-fs-read=*'])).toMatch(/^ERR_NO_BINARY .* with --allow-addons\.$/m);
  expect(loadingError(files, '', ['--no-addons'])).toMatch(/^ERR_NO_BINARY .* without --no-addons\.$/m);
});

test('the package works through require and import, in the main thread and in worker threads', () => {
  const { status, stderr } = spawnSync(process.execPath, [path.join(packageRoot, '__test__/package/hosts.mjs')]);
  expect({ status, stderr: stderr.toString() }).toEqual({ status: 0, stderr: '' });
});
