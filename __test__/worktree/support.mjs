// What the worktree tests share.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { observe } from '../parity/harness.mjs';
import { watching } from '../parity/support/worktree.mjs';
import { needs } from '../support/applicable.mjs';
import { faultPoints } from '../support/fault-points.mjs';
import {
  api,
  inProcess,
  packageRoot,
  rejection,
  repository,
  scratch,
  testOnLinuxWith,
  testWith,
} from '../support/index.mjs';
import { parityTests } from '../support/parity.mjs';
import { submodule } from './work.mjs';

export * from '../parity/support/worktree.mjs';
export { testWithMounts } from '../support/disks.mjs';

export const ROUTES = { 'in process': '', 'through git': 'cli' };

function onRoutes(names, define) {
  describe.each(names)('%s', (name) => {
    beforeEach(() => void vi.stubEnv('AGENT_STATE_GIT', ROUTES[name]));
    afterEach(() => void vi.unstubAllEnvs());
    return define(ROUTES[name]);
  });
}

/** Defines the same tests once for each route. It is for what can differ by route, such as a kill or a hook. */
export const onBothRoutes = (define) => onRoutes(Object.keys(ROUTES), define);

/** Defines tests that run in process. With BOTH_ROUTES or LONG_TESTS set, they run through git as well. */
export function onDefaultRoute(define) {
  const isBoth = process.env.BOTH_ROUTES || process.env.LONG_TESTS;
  onRoutes(isBoth ? Object.keys(ROUTES) : ['in process'], define);
}

const git = (...args) => spawnSync('git', args, { encoding: 'utf8' });
const [major, minor] = git('--version').stdout.match(/\d+/g).map(Number);
export const testWithLfs = testWith(git('lfs', 'version').status === 0, 'Install git-lfs to run this case');
export const hasNewGit = major > 2 || minor >= 47;
export const testWithNewGit = testWith(hasNewGit, 'This case needs git 2.47 or later');

const newestGit = process.env.NEWEST_GIT;

/** Defines a test that has the git which NEWEST_GIT names first on the PATH. It must be in `onDefaultRoute` or the like. */
export function testWithNewestGit(name, run) {
  testOnLinuxWith(newestGit, 'Set NEWEST_GIT to the executable of git 2.56 or later')(name, () => {
    vi.stubEnv('PATH', `${path.dirname(newestGit)}${path.delimiter}${process.env.PATH}`);
    return run();
  });
}

const isRoot = process.getuid?.() === 0;
export const testAsRoot = testOnLinuxWith(isRoot, 'This case needs root, to make files of two users');

/** Defines a test for each case in the form of the parity suite's, which states its own right value. */
export function cases(list) {
  for (const { name, expect: right, run } of list) {
    test(name, async () => expect(await observe(api, { run })).toStrictEqual(right));
  }
}

export const conversation = (content) => ({
  sessionId: 's',
  provider: 'p',
  model: 'm',
  messages: [{ role: 'user', content }],
  filesTouched: [],
});

export const manyFiles = (content, count = 6) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [`d${n % 3}/${n}.txt`, `${content} ${n}\n`]));

export function withSubmodule(root = repository()) {
  const lib = repository();
  submodule(root, 'add', `file://${lib.dir}`, 'lib');
  return { root: root.commit('add lib'), lib };
}

export const callItem = (addon, { root, folder, method, args }) =>
  new addon.IsolatedWorktree(root, folder, 'ws/one', 'main')[method](...args);
export const request = ({ root, tree }, method, ...args) => ({ root: root.dir, folder: tree.dir, method, args });

/** As `callItem`, but the last argument is options. They get a signal, and `verify: true` becomes a check that passes. */
export function callWithSignal(addon, { root, folder, method, args }) {
  const options = { ...args.at(-1), signal: new AbortController().signal };
  if (options.verify) options.verify = () => {};
  // JSON has turned `undefined` into null.
  const others = args.slice(0, -1).map((value) => value ?? undefined);
  return new addon.IsolatedWorktree(root, folder, 'ws/one', 'main')[method](...others, options);
}

/** The fault points that an item's call may pass, without spares or a turn. */
export const ITEM_POINTS = faultPoints({ except: ['checkpoint', 'snapshot', 'handover', 'spares', 'transfer'] });

/** Settings for the filter `scramble`, which stores a file as something else than what is on disk. */
export const SCRAMBLING_FILTER = {
  'filter.scramble.clean': 'tr a-z n-za-m',
  'filter.scramble.smudge': 'tr a-z n-za-m',
};

/** For a hook: kills the process that started the hook's git. */
export const KILL_CALLER = 'kill -9 $(cut -d" " -f4 /proc/$PPID/stat || ps -o ppid= $PPID)';

/** Integrates an item in another Node process, after the shell command `first`. Gives the signal that ended it, if any. */
export async function integrateInChild({ root, item }, first = ':') {
  const [entry, names] = [packageRoot, [root.dir, item.path, item.branch, 'main']].map((it) => JSON.stringify(it));
  const code = `new (require(${entry}).IsolatedWorktree)(...${names}).integrate().catch(() => {})`;
  const child = spawn('sh', ['-c', `${first}; CALLER=$$ exec "$0" -e "$1"`, process.execPath, code], {
    stdio: 'ignore',
  });
  return (await once(child, 'close'))[1];
}

export async function killedAt(killAt, planned, method, ...args) {
  expect(await inProcess(callItem, request(planned, method, ...args), { killAt })).toEqual({ signal: 'SIGKILL' });
  planned.root.git('fsck', '--strict');
}

/** Runs a method as a user whom permissions bind. What `planned.afterChown` writes is not that user's. */
export async function unprivileged(planned, method, ...args) {
  needs('modes');
  const [user, home] = [isRoot ? 65534 : undefined, planned.root.path('..')];
  const chown = (owner) => user && execFileSync('chown', ['-R', `${owner}:${owner}`, home]);
  chown(user);
  planned.afterChown?.();
  const outcome = await inProcess(callItem, request(planned, method, ...args), { user, env: { HOME: home } });
  chown(0);
  return outcome;
}

export async function worktreeParity(route) {
  process.env.AGENT_STATE_GIT = route;
  const plain = Object.fromEntries(['agent', 'commit', 'hazards', 'isolated', 'repo-features'].map((a) => [a, test]));
  for (const [area, define] of Object.entries({ ...plain, lfs: testWithLfs, 'new-git': testWithNewGit })) {
    describe(area, () => parityTests(`worktree-${area}`, define));
  }
}

function setVariables(entries) {
  for (const [name, value] of entries) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

/** Runs `call` with other environment variables. `undefined` unsets one. */
export async function withEnvironment(variables, call) {
  const before = Object.keys(variables).map((name) => [name, process.env[name]]);
  setVariables(Object.entries(variables));
  try {
    return await call();
  } finally {
    setVariables(before);
  }
}

/** Runs `call` with a shell script in git's place. In the script, `$REAL` is the real one. */
export function withGitAs(body, call) {
  const real = spawnSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).stdout.trim();
  const folder = scratch().write({ 'bin/git': `#!/bin/sh\nREAL=${real}\n${body}\n` }, 0o755);
  return withEnvironment({ PATH: `${folder.path('bin')}:${process.env.PATH}` }, call);
}

/** The result of `call`, and the git commands that it started. */
export async function watchingGit(call) {
  const log = scratch().path('log');
  const value = await withGitAs(`echo "$*" >>"${log}"; exec $REAL "$@"`, call);
  return { value, commands: fs.existsSync(log) ? fs.readFileSync(log, 'utf8').trim().split('\n') : [] };
}

/** Expects `call` to reject with `code`, and to leave `dirs` as they were. */
export async function expectRefusal(code, dirs, call) {
  const { error, unchanged } = await watching(dirs, async () => ({ error: await rejection(call()) }));
  expect({ code: error.code, unchanged }, error.message).toEqual({ code, unchanged: true });
  return error;
}

/** Git finds nothing wrong, and no file of ours or lock is left. */
export function expectSound(root) {
  const fsck = git('-C', root.dir, 'fsck', '--strict', '--no-dangling');
  expect([fsck.status, fsck.stdout + fsck.stderr]).toEqual([0, '']);
  const files = fs.readdirSync(root.git('rev-parse', '--path-format=absolute', '--git-common-dir'), {
    recursive: true,
  });
  expect(files.filter((name) => /agent-state(?!-checkpoints)|\.lock$/.test(name))).toEqual([]);
}

/** The lock files of git's kind, and the refs that are neither the user's nor those of listed discarded work. */
export async function locksAndStrayRefs(root) {
  const locks = fs.readdirSync(root.path('.git'), { recursive: true }).filter((name) => name.endsWith('.lock'));
  const listed = (await api.listDiscarded(root.dir)).map(({ id }) => `refs/discarded/${id}`);
  const isStray = (ref) => !/^refs\/(heads|remotes|tags)\//.test(ref) && !listed.includes(ref);
  return [...locks, ...root.lines('for-each-ref', '--format=%(refname)').filter(isStray)];
}

/** Makes an entry of discarded work that many days old. */
export function backdate(root, id, days) {
  const file = `.git/discarded-work/${id}/record.json`;
  root.write({
    [file]: JSON.stringify({ ...JSON.parse(root.read(file)), discardedAt: new Date(Date.now() - days * 86_400_000) }),
  });
}

/** Every file and link below a folder, with its content and whether it is executable. */
export function filesIn(dir, folder = '') {
  const entries = fs.readdirSync(dir.path(folder), { withFileTypes: true });
  const described = entries.flatMap((entry) => {
    const name = folder + entry.name;
    if (['.git', '.goodvibes'].includes(entry.name)) return [];
    if (entry.isDirectory()) return Object.entries(filesIn(dir, `${name}/`));
    if (entry.isSymbolicLink()) return [[name, `-> ${fs.readlinkSync(dir.path(name))}`]];
    const mark = fs.statSync(dir.path(name)).mode & 0o100 ? '*' : '';
    return [[name, mark + fs.readFileSync(dir.path(name), 'latin1')]];
  });
  return Object.fromEntries(described);
}
