// Capturing a checkout and rewinding it, against git with an index of its own, and against jj.
import assert from 'node:assert';
import { execFile, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { CheckpointStore } from '../index.js';
import { megabytesIn } from './disk.mjs';
import { figure } from './report.mjs';
import { subjectsOf } from './subjects.mjs';
import { clone, edit, editableIn, folderOf, gitSync, settle, spreadOver } from './worktree-repositories.mjs';

export const title = 'Capturing files';
export const baseline =
  '`git add -A` and `git write-tree` on a copy of the index. The ratio is to jj where that is faster';

/** @import { Bench, Comparison, Side } from './measure.mjs' */

/**
 * One tool at work in one folder.
 * @typedef {object} Tool
 * @property {string} folder
 * @property {() => Promise<string>} capture Gives the capture's id.
 * @property {(id: string) => Promise<unknown>} rewind Captures what it replaces, too.
 * @property {(from: string, to: string) => Promise<string[]>} changed
 */

/** @type {(program: string, cwd: string, variables?: NodeJS.ProcessEnv) => (...args: string[]) => Promise<string>} */
const command =
  (program, cwd, variables) =>
  async (...args) =>
    (await promisify(execFile)(program, args, { cwd, env: { ...process.env, ...variables } })).stdout.trim();

/** @type {(folder: string) => Tool['changed']} */
const changedIn = (folder) => async (from, to) => gitSync(folder, ['diff', '--name-only', from, to]).split('\n');

/** @type {(folder: string) => Tool} */
function withStore(folder) {
  const store = new CheckpointStore(folder);
  const fields = { sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [], captureFiles: true };
  return {
    folder,
    capture: async () => (await store.create(fields)).id,
    rewind: (id) => store.restoreFiles(id),
    changed: async (from, to) => (await store.diff(from, { to })).files.map((file) => file.path),
  };
}

/** @type {(folder: string) => Tool} */
function withGit(folder) {
  const index = path.resolve(folder, gitSync(folder, ['rev-parse', '--git-path', 'index']));
  const copy = `${index}.captured`;
  const run = command('git', folder, { GIT_INDEX_FILE: copy });
  const capture = async () => {
    if (!fs.existsSync(copy)) fs.copyFileSync(index, copy);
    await run('add', '-A');
    return run('write-tree');
  };
  const rewind = async (/** @type {string} */ id) => run('read-tree', '-m', '-u', await capture(), id);
  return { folder, capture, rewind, changed: changedIn(folder) };
}

/** @type {(folder: string) => Promise<Tool>} */
async function withJj(folder) {
  const home = `${folder}-home`;
  const run = command('jj', folder, {
    HOME: home,
    XDG_CONFIG_HOME: home,
    JJ_USER: 'Bench',
    JJ_EMAIL: 'bench@example.com',
  });
  await run('git', 'init', '--colocate');
  return {
    folder,
    capture: () => run('log', '--no-graph', '--revisions', '@', '--template', 'commit_id'),
    rewind: (id) => run('restore', '--from', id),
    changed: changedIn(folder),
  };
}

/**
 * Each round has a new worktree, which neither tool has seen.
 * @type {(bench: Bench, size: string, root: string) => Promise<void>}
 */
async function compareFirst({ quick, compare, note }, size, root) {
  const [probe] = editableIn(root);
  const rounds = quick ? 2 : 5;
  const folders = Array.from({ length: rounds }, (_, round) => folderOf(root, `first-${round}`));
  for (const folder of folders) gitSync(root, ['worktree', 'add', '--quiet', '--detach', folder]);
  await settle(folders);
  const taken = () => megabytesIn(path.join(root, '.git'), ...folders.map((folder) => path.join(folder, '.codeep')));

  /** @type {Map<Tool, string>} */
  const captures = new Map();
  /** @type {(open: (folder: string) => Tool) => Side} */
  const side = (open) => {
    const tools = folders.map(open);
    return { run: async (round) => void captures.set(tools[round], await tools[round].capture()) };
  };
  const before = taken();
  await compare({
    operation: 'the first capture',
    size,
    target: 1,
    rounds,
    ours: side(withStore),
    baseline: side(withGit),
  });
  for (const folder of folders) fs.rmSync(`${gitSync(folder, ['rev-parse', '--git-path', 'index'])}.captured`);
  note(`Disk for a first capture: ${size}`, `${figure((taken() - before) / rounds)} MB`, 'under 10 MB');

  for (const folder of folders) edit(folder, [probe]);
  for (const [tool, id] of captures) assert.deepStrictEqual(await tool.changed(id, await tool.capture()), [probe]);
}

/** @type {(bench: Bench, size: string, tools: Record<string, Tool>) => Promise<void>} */
async function compareLater({ quick, compare }, size, tools) {
  const files = editableIn(tools.ours.folder);
  /**
   * Each round begins with a capture and some edits.
   * @type {(edits: number, side: (tool: Tool, captured: () => string) => Side) => Pick<Comparison, 'ours' | 'baseline' | 'others'>}
   */
  const sides = (edits, side) => {
    const { ours, baseline, ...others } = Object.fromEntries(
      Object.entries(tools).map(([name, tool]) => {
        let id = '';
        /** @param {number} round */
        const before = async (round) => {
          id = await tool.capture();
          edit(tool.folder, spreadOver(files, round, edits));
        };
        return [name, { before, ...side(tool, () => id) }];
      }),
    );
    return { ours, baseline, others };
  };
  const shared = { size, rounds: quick ? 3 : 11, mostRounds: 41, isAgainstFastest: true };
  await compare({
    operation: 'a capture after 5 changed files',
    target: 3,
    ...shared,
    ...sides(5, (tool, captured) => ({ run: tool.capture, after: (id) => tool.changed(captured(), id) })),
  });
  await compare({
    operation: 'a rewind of 35 files',
    target: 1.5,
    ...shared,
    ...sides(35, (tool, captured) => ({
      run: () => tool.rewind(captured()),
      after: (_, round) =>
        spreadOver(files, round, 35).map((name) => fs.readFileSync(path.join(tool.folder, name), 'utf8')),
    })),
  });
}

/** @param {Bench} bench */
export async function run(bench) {
  const hasJj = spawnSync('jj', ['--version']).status === 0;
  if (!hasJj) console.error('  jj is left out, since it is not on PATH');
  for (const { name, origin } of subjectsOf(bench)) {
    const home = fs.mkdtempSync(path.join(bench.scratch, 'repositories-'));
    /** @param {string} side */
    const cloned = (side) => (clone(origin, path.join(home, side)), path.join(home, side));
    await compareFirst(bench, name, cloned('first'));
    /** @type {Record<string, Tool>} */
    const tools = {
      ours: withStore(cloned('ours')),
      baseline: withGit(cloned('git')),
      ...(hasJj && { jj: await withJj(cloned('jj')) }),
    };
    await settle(Object.values(tools).map(({ folder }) => folder));
    await compareLater(bench, name, tools);
    fs.rmSync(home, { recursive: true });
  }
}
