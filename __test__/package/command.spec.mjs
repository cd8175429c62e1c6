// The `agent-state` command, through pipes and in a real terminal. `npm run check:install` runs the installed one.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { api, packageRoot, repository, scratch, testOnLinuxWith } from '../support/index.mjs';
import { opened, project } from '../worktree/stacks.mjs';
import { backdate, conversation } from '../worktree/support.mjs';

const MAIN = path.join(packageRoot, 'cli/main.js');
const ESCAPE = '\u001b';
const inTerminalTest = testOnLinuxWith(spawnSync('script', ['--version']).status === 0, 'This needs `script`');

const run = ({ dir }, ...args) => spawnSync(process.execPath, [MAIN, ...args], { cwd: dir, encoding: 'utf8' });
const json = (folder, ...args) => JSON.parse(run(folder, ...args, '--json').stdout);
const linesOf = ({ stdout }) => stdout.trimEnd().split('\n');

function inTerminal({ dir }, words, env) {
  const line = `exec '${process.execPath}' '${MAIN}' ${words}`;
  const child = spawn('script', ['--quiet', '--return', '--command', line, '/dev/null'], {
    cwd: dir,
    env: { ...process.env, TERM: 'xterm', NO_COLOR: '', ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.on('data', (text) => (screen += text));
  return {
    shows: (text) => vi.waitFor(() => expect(screen).toContain(text), { timeout: 120_000 }),
    type: (keys) => child.stdin.write(keys),
    ended: once(child, 'close').then(([status]) => ({ status, screen })),
  };
}

/** Removes an item that has a commit and a new file, and gives the entry. */
async function discard(root, id = 'one') {
  const { item, tree } = await opened(root, id);
  tree.commit('Fix the parser\n\nWith a body.', { 'parser.js': 'p\n' }).write({ 'notes.md': 'mine\n' });
  await item.remove();
  return (await api.listDiscarded(root.dir))[0];
}

const capture = (root, fields) =>
  new api.CheckpointStore(root.dir).create({ ...conversation(), captureFiles: true, ...fields });

test('list has each item with its uncommitted files, in columns that line up', async () => {
  const root = project();
  const [wide, evicted, broken] = [await opened(root, '日本'), await opened(root, 'b'), await opened(root, 'c')];
  wide.tree.commit('one').write({ 'a.txt': 'edited\n', 'new.txt': 'n\n' });
  await evicted.item.evict();
  fs.rmSync(broken.tree.path('.git'));
  const rows = linesOf(run(root, 'list')).map((line) => line.replace(/ +\S+$/, ''));
  expect(rows).toEqual([
    'BRANCH   BASE  STATE    AHEAD  UNCOMMITTED  CREATED',
    'ws/b     main  evicted      0            0  just now',
    'ws/c     main  open         0            ?  just now',
    'ws/日本  main  open         1            2  just now',
  ]);
  const items = (await api.listItems(root.dir)).map((item, index) => ({ ...item, uncommitted: [0, null, 2][index] }));
  root.write({ 'deep/file': '' });
  expect([json(scratch(), '-C', root.dir, '-C', 'deep', 'list'), json(wide.tree, 'list')]).toEqual([items, items]);
});

test('discarded lists the entries, and show has the commits and files of one', async () => {
  const root = project();
  const { id } = await discard(root);
  backdate(root, id, 3);
  expect(linesOf(run(root, 'discarded'))[1]).toBe(`${id}  ws/one  removed  3 days ago      1   5 B`);
  expect(json(root, 'discarded')).toEqual(await api.listDiscarded(root.dir));
  const { stdout } = run(root, 'show', id.slice(-8, -3));
  expect(stdout).toMatch(/ {2}\w{10} {2}.* Test {2}Fix the parser\n\nUncommitted files\n {2}notes\.md\n/);
  expect(stdout).toContain(`npx agent-state recover ${id}`);
  expect(json(root, 'show', id).commits.map(({ message }) => message)).toEqual(['Fix the parser\n\nWith a body.']);
});

describe('recover', () => {
  const recovered = (root, ...args) => {
    const tree = root.at(path.relative(root.dir, run(root, 'recover', ...args).stdout.trim()));
    return [
      path.basename(tree.dir),
      tree.git('branch', '--show-current'),
      tree.read('notes.md'),
      tree.read('parser.js'),
    ];
  };

  test('takes the old names, with the base branch', async () => {
    const root = project();
    const entry = await discard(root);
    root.git('switch', '--quiet', '--create', 'other');
    expect(recovered(root, entry.id.slice(0, 12))).toEqual(['one', 'ws/one', 'mine\n', 'p\n']);
    expect(json(root, 'list')).toMatchObject([{ path: entry.path, baseBranch: 'main', ahead: 1 }]);
  });

  test.each(['open', 'evicted'])('goes beside an item that is %s under those names', async (state) => {
    const root = project();
    const entries = [await discard(root), await discard(root)];
    const { item } = await opened(root, 'one');
    if (state === 'evicted') await item.evict();
    expect(entries.map(({ id }) => recovered(root, id))).toEqual([
      ['one-recovered', 'ws/one-recovered', 'mine\n', 'p\n'],
      ['one-recovered-2', 'ws/one-recovered-2', 'mine\n', 'p\n'],
    ]);
    expect([await item.open(), await item.branchHasCommits()]).toEqual([
      state === 'open' ? 'adopted' : 'restored',
      false,
    ]);
  });

  test('takes a folder that is named, unless something is there or is due there', async () => {
    const root = project();
    const { id } = await discard(root);
    const { item } = await opened(root, 'evicted');
    await item.evict();
    root.write({ '../taken/file': 'theirs\n' });
    expect(run(root, 'recover', id, '../taken').stderr).toContain('; name a folder that is new or empty.');
    expect(run(root, 'recover', id, item.path).stderr).toContain('is the folder of ws/evicted; name another one.');
    expect(recovered(root, id, '../again')).toEqual(['again', 'ws/one', 'mine\n', 'p\n']);
  });
});

test('rewind puts the files back from any folder of the project, and prints the command that undoes it', async () => {
  const root = repository({ 'a.txt': 'a\n', 'deep/b.txt': 'b\n' });
  const { id } = await capture(root, { name: 'before' });
  root.write({ 'a.txt': 'edited\n', 'new.txt': 'n\n' });
  const deep = root.at('deep');
  expect(linesOf(run(deep, 'checkpoints'))[1]).toMatch(new RegExp(`^${id} {2}just now .* before$`));
  expect(json(deep, 'checkpoints')).toEqual(api.listCheckpoints(root.dir));
  const plan = ['write   a.txt', 'delete  new.txt'];
  expect(linesOf(run(deep, 'rewind', id, '--dry-run'))).toEqual([...plan, 'This would change 2 files.']);
  expect(root.read('a.txt')).toBe('edited\n');

  const lines = linesOf(run(deep, 'rewind', id.slice(-8)));
  expect([lines.slice(0, 3), root.read('a.txt')]).toEqual([[...plan, 'Changed 2 files.'], 'a\n']);
  run(deep, ...lines[3].split('npx agent-state ')[1].split(' '));
  expect([root.read('a.txt'), root.read('new.txt')]).toEqual(['edited\n', 'n\n']);
});

test('usage prints what diskUsage gives, with its total', async () => {
  const root = project();
  (await opened(root, 'one')).tree.write({ large: 'x'.repeat(2_400_000) });
  expect(json(root, 'usage')).toEqual(await api.diskUsage(root.dir));
  expect(run(root, 'usage').stdout).toMatch(
    /^Items {11}2\.\d MB\nDiscarded work {5}0 B\n.*\n.*\nTotal {11}2\.\d MB\n$/,
  );
});

describe('prune', () => {
  test('frees what a killed removal had yet to unlink, which usage counts', () => {
    const root = project().write({ '.git/removed-worktrees/node_modules/a/1/files/large': 'x'.repeat(2_000_000) });
    const isTaken = () => json(root, 'usage').discarded > 1_000_000;
    expect([isTaken(), json(root, 'prune', '--yes'), isTaken()]).toEqual([true, [], false]);
  });

  test('needs --yes without a terminal, and takes only what is old enough', async () => {
    const root = project();
    const [old, young] = [await discard(root), await discard(root)];
    backdate(root, old.id, 15);
    expect(run(root, 'prune')).toMatchObject({ status: 1, stderr: expect.stringContaining('add --yes') });
    expect([json(root, 'prune', '--dry-run'), json(root, 'prune', '--yes', '--older-than', '3w')]).toEqual([
      [old.id],
      [],
    ]);
    expect(run(root, 'prune', '--yes').stdout).toBe('Deleted 1 entry (5 B).\n');
    expect(json(root, 'prune', '-y', '--older-than=0')).toEqual([young.id]);
  });

  for (const [keys, status, left] of [
    ['y\r', 0, 0],
    ['\r', 0, 1],
    ['\u0004', 0, 1],
    ['\u0003', 130, 1],
  ]) {
    inTerminalTest(
      `asks on a terminal, where ${JSON.stringify(keys)} leaves ${left} of what it has shown`,
      async () => {
        const root = project();
        const { id } = await discard(root);
        const terminal = inTerminal(root, 'prune --older-than 0s');
        await terminal.shows('Delete 1 entry (5 B) for good? [y/N]');
        const later = await discard(root, 'later');
        terminal.type(keys);
        expect((await terminal.ended).status).toBe(status);
        expect((await api.listDiscarded(root.dir)).map((entry) => entry.id)).toEqual([later.id, id].slice(0, 1 + left));
      },
    );
  }
});

inTerminalTest('colour is only for a terminal, and not under NO_COLOR', async () => {
  const root = project();
  await discard(root);
  const screens = [{}, { NO_COLOR: '1' }, { TERM: 'dumb' }].map(
    async (env) => (await inTerminal(root, 'discarded', env).ended).screen,
  );
  const printed = [...(await Promise.all(screens)), run(root, 'discarded').stdout];
  expect(printed.map((text) => [text.includes('ws/one'), text.includes(ESCAPE)])).toEqual([
    [true, true],
    [true, false],
    [true, false],
    [true, false],
  ]);
});

inTerminalTest('Ctrl-C stops a recovery half-way, which leaves the entry and no worktree', async () => {
  const root = project();
  const { id } = await discard(root);
  root.write({ '.git/hooks/post-checkout': '#!/bin/sh\necho waiting >/dev/tty\nexec sleep 600\n' });
  fs.chmodSync(root.path('.git/hooks/post-checkout'), 0o755);
  const terminal = inTerminal(root, `recover ${id}`);
  await terminal.shows('waiting');
  terminal.type('\u0003');
  expect(await terminal.ended).toMatchObject({ status: 130, screen: expect.stringContaining('Stopped') });
  expect([json(root, 'list'), json(root, 'discarded').map((entry) => entry.id)]).toEqual([[], [id]]);
});

inTerminalTest('long work shows its progress, and takes the line away again', async () => {
  const root = repository({ 'a.txt': 'a\n', '.gitattributes': 'a.txt filter=slow\n' });
  const { id } = await discard(root);
  root.git('config', 'filter.slow.smudge', 'sleep 1; cat');
  const { screen } = await inTerminal(root, `recover ${id}`).ended;
  expect(screen.replaceAll(`\r${ESCAPE}[K`, '|')).toMatch(/\|[a-z ]+: \d+ of \d+.*\|Recovered on the branch ws\/one/);
});

test('no name or message from the repository reaches the output as a control code', async () => {
  const root = project();
  const [marks, inNames] = [`${ESCAPE}]0;title\u0007\u009b2J\u202e`, '\u009b2J\u202e'];
  const { item, tree } = await opened(root, `one${inNames}`);
  const file = `file${process.platform === 'win32' ? inNames : `${marks}\n`}`;
  tree.commit(`subject${marks}`, { 'b.txt': 'b\n' }).write({ [file]: 'f\n' });
  const checkpoint = await capture(root, { name: `name${marks}`, sessionId: marks });
  const listed = [run(root, 'list'), run(root, 'list', '--json')];
  await item.remove();
  root.write({ [file]: 'f\n' });
  const [{ id }] = await api.listDiscarded(root.dir);
  expect(json(root, 'show', id).files).toEqual([file]);
  const commands = [
    ['discarded'],
    ['show', id],
    ['checkpoints'],
    ['rewind', checkpoint.id, '--dry-run'],
    ['show', marks],
  ];
  const runs = commands.flatMap((words) => [run(root, ...words), run(root, ...words, '--json')]);
  for (const { stdout, stderr } of [...listed, ...runs, run(root, 'recover', id)]) {
    expect(stdout + stderr).toContain('\\u009b2J\\u202e');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  }
});

test('an error is one sentence that says what to do, with a failing status', async () => {
  const root = project();
  const [{ id }] = [await discard(root), await discard(root)];
  const plain = await capture(root, { captureFiles: false });
  const failures = [
    [['frobnicate'], 2, 'There is no command "frobnicate"; see `npx agent-state --help`'],
    [['list', '--yes'], 2, 'list has no option --yes;'],
    [['rewind', plain.id, '--dry-run=false'], 2, '--dry-run takes no value;'],
    [['list', '-C'], 2, '-C needs a value;'],
    [['show'], 2, 'show needs an <id>;'],
    [['recover', ''], 2, 'recover needs an <id>;'],
    [['prune', id, '--yes'], 2, `prune has no use for "${id}";`],
    [['prune', '--yes', '--older-than', '14'], 2, '"14" is not an age; give a number and its unit'],
    [['list', '-C', 'a.txt'], 1, 'is not a folder;'],
    [['discarded', '-C', '..'], 1, 'is not in a git repository; run this in your project'],
    [['show', 'nothing'], 1, 'take one from `npx agent-state discarded`'],
    [['recover', id.slice(0, 3)], 1, '2 ids begin with'],
    [['recover', id, '.git/refs/heads/x'], 1, 'where git keeps its own files; use another path.'],
    [['rewind', plain.id], 1, '; choose one that was made with captureFiles.'],
  ];
  for (const [words, status, text] of failures) {
    const outcome = run(root, ...words);
    expect(outcome).toMatchObject({ status, stdout: '', stderr: expect.stringContaining(text) });
    expect(outcome.stderr).toMatch(/^agent-state: [^\n]+; [^\n]+\.\n$/);
  }
  expect(json(root, 'discarded')).toHaveLength(2);
});

test('the help names each command, and works without a binary', () => {
  const env = { ...process.env, NAPI_RS_NATIVE_LIBRARY_PATH: scratch().path('none.node') };
  const [help, list] = ['--help', 'list'].map((word) =>
    spawnSync(process.execPath, [MAIN, word], { env, encoding: 'utf8' }),
  );
  const names = [...help.stdout.matchAll(/^ {2}([a-z]+)/gm)].map(([, name]) => name);
  expect(names).toEqual(['list', 'discarded', 'show', 'recover', 'checkpoints', 'rewind', 'usage', 'prune']);
  expect(list.stderr).toMatch(/^agent-state: [^\n]+; install agent-state again[^\n]+\n$/);
});
