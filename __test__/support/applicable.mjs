// Skips, with its reason, each case that cannot apply on this platform. On Linux's own disks it skips nothing.
import childProcess from 'node:child_process';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { beforeEach } from 'vitest';
import { NEEDS } from './needs.mjs';

const isWindows = process.platform === 'win32';

export function foldsNames() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-'));
  const isFound = fs.existsSync(path.join(os.tmpdir(), path.basename(folder).toUpperCase()));
  fs.rmdirSync(folder);
  return isFound;
}

/** For each thing that a case may need: why it is not to be had here, if it is not. */
const LACKS = {
  linux: process.platform !== 'linux' && "It needs Linux's /proc, strace, namespaces or limits",
  bytesAsNames: process.platform !== 'linux' && 'Only Linux has file names that are not Unicode',
  exactNames: foldsNames() && 'It needs a disk that tells all spellings apart',
  posix: isWindows && 'It needs Unix tools, signals, pipes or paths',
  modes: isWindows && 'Windows has no modes',
  unixNames: isWindows && 'Windows cannot hold its file names',
  symlinks: isWindows && 'Windows lets few users make a symlink, and Wine none',
  gitForWindows: isWindows && 'WINEPREFIX' in process.env && "Under Wine, Linux's git stands in, and it minds case",
};

let current;

/** Skips the running test, unless the platform has `thing`. */
export function needs(thing) {
  if (!Object.hasOwn(LACKS, thing)) throw new Error(`Nothing is known of ${thing}`);
  if (LACKS[thing]) current?.skip(LACKS[thing]);
}

/** Makes a test need `thing` as soon as it calls one of Node's `functions` with arguments that `apply`. */
function neededBy(thing, module, functions, apply) {
  for (const name of LACKS[thing] ? functions : []) {
    const check = (original, self, args) => (apply(...args) && needs(thing), Reflect.apply(original, self, args));
    module[name] = new Proxy(module[name], { apply: check });
  }
}

export function skipWhatCannotApply() {
  const starters = ['spawn', 'spawnSync', 'execFileSync'];
  neededBy('linux', childProcess, starters, (program) => ['strace', 'unshare'].includes(program));
  neededBy('posix', childProcess, starters, (program) => !['git', process.execPath].includes(program));
  neededBy('symlinks', fs, ['symlinkSync'], (_target, _link, type) => type !== 'junction');
  const isUnixName = (file) => /[\p{Cc}:<>"|?*]|[^.][. ]($|[\\/])/u.test(`${file}`.slice('C:'.length));
  neededBy('unixNames', fs, ['mkdirSync', 'writeFileSync'], isUnixName);
  const isScript = (text) => `${text}`.startsWith('#!/bin/sh');
  const isForUnix = (text) => /\b(kill|trap|sleep)\b|\w:\\/.test(text);
  neededBy('posix', fs, ['writeFileSync'], (_, text) => typeof text === 'string' && isScript(text) && isForUnix(text));
  const canBeRun = (file, mode) => mode === 0o755 && fs.statSync(file).isFile() && isScript(fs.readFileSync(file));
  neededBy('modes', fs, ['chmodSync'], (file, mode) => ![0o444, 0o644].includes(mode) && !canBeRun(file, mode));
  syncBuiltinESMExports();

  beforeEach((context) => {
    const { name, fullTestName, file } = (current = context).task;
    context.onTestFinished(() => void (current = undefined));
    for (const [thing, cases] of Object.entries(NEEDS)) {
      const starts = Object.entries(cases).flatMap(([part, starts]) => (file.name.includes(part) ? starts : []));
      if (starts.some((start) => name.startsWith(start) || fullTestName.startsWith(start))) needs(thing);
    }
  });
}
