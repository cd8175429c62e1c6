// Usage: node bench/replay.mjs --repo PATH [--count N] [--days N]
//
// Replays a repository's own merges, says how many of them start no git, and compares each of those with git's result.
//
//   --repo    any repository, bare or not. The replay borrows its objects, and checks no file out but its attributes.
//   --count   how many merge commits, and how many pull requests, evenly spread over the history (default 200)
//   --days    how long each pull request has lain since its last commit when it is merged (default 90)
//
// A clone of GitHub's has the pull requests after `git fetch origin '+refs/pull/*/head:refs/pull/*/head'`.
// The exit status is 1 if a result differs from git's.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { isDeepStrictEqual, parseArgs } from 'node:util';

/** @typedef {{ name: string, base: string, tip: string }} Merge */
/** @typedef {'preview' | 'land'} Method */
/** @typedef {{ merge: Merge, method: Method, result: unknown, reason: string | undefined }} Replayed */

/** @type {Method[]} */
const METHODS = ['preview', 'land'];
const SECONDS_PER_DAY = 86_400;
/** Starts the line with which the worker ends each call's part of the log. */
const RESULT = 'result: ';
const EMPTY = { status: 'empty' };
const SETTINGS = {
  'user.name': 'Replay',
  'user.email': 'replay@example.com',
  'commit.gpgSign': 'false',
  'core.hooksPath': 'no-hooks',
  'maintenance.auto': 'false',
};

/** @type {(cwd: string, args: string[], options?: { input?: string, statuses?: number[] }) => string} */
function git(cwd, args, { input, statuses = [0] } = {}) {
  const { status, stdout, stderr, error } = spawnSync('git', ['-C', cwd, ...args], {
    input,
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  if (!statuses.includes(status ?? -1)) throw error ?? new Error(`git ${args[0]} failed: ${stderr}`);
  return stdout.replace(/\n$/, '');
}

/** @type {(text: string) => string[][]} */
const rows = (text) => text.split('\n').flatMap((line) => (line ? [line.split(' ')] : []));

/** @type {<T>(all: T[], count: number) => T[]} */
const spread = (all, count) =>
  all.length <= count ? all : Array.from({ length: count }, (_, at) => all[Math.floor((at * all.length) / count)]);

/** @type {(repo: string, count: number) => Merge[]} */
function mergeCommits(repo, count) {
  const merges = rows(git(repo, ['rev-list', '--parents', '--min-parents=2', '--max-parents=2', 'HEAD']));
  return spread(merges, count).map(([id, base, tip]) => ({ name: id.slice(0, 12), base, tip }));
}

/**
 * The pull requests that HEAD's history lacks, each with the main line as it was `days` later.
 * @type {(repo: string, count: number, days: number) => Merge[]}
 */
function pullRequests(repo, count, days) {
  const mainLine = rows(git(repo, ['rev-list', '--first-parent', '--timestamp', 'HEAD']));
  const merged = new Set(git(repo, ['rev-list', 'HEAD']).split('\n'));
  const format = '--format=%(refname) %(objectname) %(committerdate:unix)';
  const pulls = rows(git(repo, ['for-each-ref', '--sort=committerdate', format, 'refs/pull/*/head']));
  const open = pulls.filter(([, tip]) => !merged.has(tip));
  return spread(open, count).flatMap(([name, tip, time]) => {
    const base = mainLine.find(([made]) => Number(made) <= Number(time) + days * SECONDS_PER_DAY)?.[1];
    return base ? [{ name, base, tip }] : [];
  });
}

/** @type {(repo: string, scratch: string) => void} */
function borrow(repo, scratch) {
  const ask = (/** @type {string[]} */ ...args) => git(repo, ['rev-parse', '--path-format=absolute', ...args]);
  git(scratch, ['init', '--quiet', '--template=', `--object-format=${ask('--show-object-format')}`]);
  fs.writeFileSync(path.join(scratch, '.git/objects/info/alternates'), `${ask('--git-path', 'objects')}\n`);
  const shallow = ask('--git-path', 'shallow');
  if (fs.existsSync(shallow)) fs.copyFileSync(shallow, path.join(scratch, '.git/shallow'));
  for (const [key, value] of Object.entries(SETTINGS)) git(scratch, ['config', key, value]);
  const head = ask('HEAD');
  const files = git(scratch, ['ls-tree', '-r', '-z', '--name-only', head]).split('\0');
  const attributes = files.filter((file) => path.posix.basename(file) === '.gitattributes');
  git(scratch, ['update-ref', 'HEAD', head]);
  git(scratch, ['read-tree', head]);
  git(scratch, ['checkout-index', '-z', '--stdin'], { input: attributes.join('\0') });
}

/**
 * Runs in a process of its own, whose log the parent reads. Neither branch is checked out, so no file is written.
 * @type {(scratch: string, count: number) => Promise<void>}
 */
async function work(scratch, count) {
  const { IsolatedWorktree } = await import('../index.js');
  for (let at = 0; at < count; at += 1) {
    const item = new IsolatedWorktree(scratch, path.join(scratch, 'item'), `tip/${at}`, `base/${at}`);
    for (const method of METHODS) {
      const result = await item[method]().catch(({ code }) => ({ status: code }));
      fs.writeFileSync(process.stderr.fd, `${RESULT}${JSON.stringify(result)}\n`);
    }
  }
}

/** @type {(scratch: string, merges: Merge[], env?: Record<string, string>) => Replayed[]} */
function replay(scratch, merges, env) {
  const refs = merges.map(
    ({ base, tip }, at) => `update refs/heads/base/${at} ${base}\nupdate refs/heads/tip/${at} ${tip}\n`,
  );
  git(scratch, ['update-ref', '--stdin'], { input: refs.join('') });
  const logFile = path.join(scratch, '.git/replay.log');
  const output = fs.openSync(logFile, 'w');
  const { status } = spawnSync(
    process.execPath,
    [process.argv[1], '--worker', scratch, '--count', `${merges.length}`],
    {
      env: { ...process.env, ...env, AGENT_STATE_LOG: '1' },
      stdio: ['ignore', 'inherit', output],
    },
  );
  fs.closeSync(output);
  const log = fs.readFileSync(logFile, 'utf8');
  if (status !== 0) throw new Error(`The replay failed: ${log.slice(-2000)}`);
  const calls = [...log.matchAll(new RegExp(`([^]*?)^${RESULT}(.*)$`, 'gm'))];
  return calls.map(([, lines, result], at) => ({
    merge: merges[Math.floor(at / METHODS.length)],
    method: METHODS[at % METHODS.length],
    result: comparable(scratch, JSON.parse(result)),
    reason: (/runs through git, for (.*)/.exec(lines) ?? /running (git .*)/.exec(lines))?.[1],
  }));
}

/** @type {(scratch: string, result: { hash?: string }) => unknown} */
const comparable = (scratch, result) =>
  result.hash ? { status: 'merged', tree: git(scratch, ['rev-parse', `${result.hash}^{tree}`]) } : result;

/** @type {(scratch: string, merge: Merge) => Record<Method, unknown>} */
function resultsOfGit(scratch, { base, tip }) {
  const command = ['merge-tree', '--write-tree', '-z', '--name-only', '--no-messages', base, tip];
  const [tree, ...conflicts] = git(scratch, command, { statuses: [0, 1] })
    .split('\0')
    .slice(0, -1);
  const counts = git(scratch, ['diff', '--numstat', '-z', `${base}...${tip}`]);
  const number = (/** @type {string} */ digits) => (digits === '-' ? null : Number(digits));
  // A rename has its old name and its new name in records of their own.
  const records = counts.replaceAll('\0', '//').matchAll(/(\S+)\t(\S+)\t(?:\/\/.*?\/\/)?(.*?)\/\//gs);
  const files = [...records].map(([, added, removed, file]) => ({
    path: file,
    added: number(added),
    removed: number(removed),
  }));
  const isEmpty = tree === git(scratch, ['rev-parse', `${base}^{tree}`]);
  const clean = isEmpty ? EMPTY : { status: 'merged', tree };
  return {
    preview: { files, conflicts },
    land: conflicts.length > 0 ? { status: 'conflict', files: conflicts } : clean,
  };
}

/**
 * A call leaves out the commits that have landed under other ids, and refuses some that git would merge. So where it
 * differs from a plain merge, the same call with every step sent to git has the last word.
 * @type {(scratch: string, calls: Replayed[]) => { unlikePlain: Replayed[], wrong: Replayed[] }}
 */
function compare(scratch, calls) {
  const mergesOf = (/** @type {Replayed[]} */ some) => [...new Set(some.map(({ merge }) => merge))];
  const plain = new Map(mergesOf(calls).map((merge) => [merge, resultsOfGit(scratch, merge)]));
  const unlikePlain = calls.filter(
    ({ merge, method, result }) => !isDeepStrictEqual(result, plain.get(merge)?.[method]),
  );
  const throughGit = replay(scratch, mergesOf(unlikePlain), { AGENT_STATE_GIT: 'cli' });
  const isConfirmed = (/** @type {Replayed} */ call) =>
    throughGit.some((other) => isDeepStrictEqual({ ...other, reason: undefined }, call));
  return { unlikePlain, wrong: unlikePlain.filter((call) => !isConfirmed(call)) };
}

/** @type {(title: string, scratch: string, candidates: Merge[]) => void} */
function report(title, scratch, candidates) {
  // Git does not merge unrelated histories, and a fast-forward is no merge.
  const diverged = candidates.filter(
    ({ base, tip }) => !['', base, tip].includes(git(scratch, ['merge-base', base, tip], { statuses: [0, 1] })),
  );
  const all = replay(scratch, diverged);
  const landed = new Set(all.filter(({ result }) => isDeepStrictEqual(result, EMPTY)).map(({ merge }) => merge));
  const calls = all.filter(({ merge }) => !landed.has(merge));
  const total = diverged.length - landed.size;
  console.log(`${title}: ${total}, besides ${landed.size} that had landed already, as by a squash`);
  if (total === 0) return;
  const inProcess = calls.filter(({ reason }) => !reason);
  const { unlikePlain, wrong } = compare(scratch, inProcess);
  for (const method of METHODS) {
    const count = (/** @type {Replayed[]} */ some) => some.filter((call) => call.method === method).length;
    const [stayed, unlike] = [count(inProcess), count(unlikePlain)];
    console.log(
      `  ${method}(): ${stayed} in process (${((100 * stayed) / total).toFixed(1)}%). ` +
        `${stayed - unlike} equal plain git, ${unlike - count(wrong)} only the call through git, ${count(wrong)} neither.`,
    );
  }
  const declined = new Set(calls.flatMap(({ merge, reason }) => (reason ? `${merge.name}: ${reason}` : [])));
  for (const line of declined) console.log(`    through git: ${line}`);
  for (const { merge, method } of wrong) console.log(`    DIFFERS: ${method}() of ${merge.tip} into ${merge.base}`);
  if (wrong.length > 0) process.exitCode = 1;
}

const { values } = parseArgs({
  options: {
    repo: { type: 'string' },
    count: { type: 'string', default: '200' },
    days: { type: 'string', default: '90' },
    worker: { type: 'string' },
  },
});
const [count, days] = [Number(values.count), Number(values.days)];
if (values.worker) {
  await work(values.worker, count);
} else if (!values.repo || !Number.isInteger(count) || count < 1 || !(days >= 0)) {
  console.error('Usage: node bench/replay.mjs --repo PATH [--count N] [--days N]');
  process.exitCode = 2;
} else {
  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'replay-')));
  try {
    borrow(values.repo, scratch);
    report('Merge commits', scratch, mergeCommits(values.repo, count));
    report(`Pull requests after ${days} days`, scratch, pullRequests(values.repo, count, days));
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}
