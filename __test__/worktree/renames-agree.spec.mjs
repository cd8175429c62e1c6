// Branches that rename, copy, edit and delete the same few files, each counted and merged by us and by git.
import { execFileSync, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { api, random, repository, seeds } from '../support/index.mjs';
import { configure, testWithNewGit, watchingGit } from './support.mjs';

const FOLDERS = ['', 'a/', 'a/b/', 'a/c/', 'd/', 'd/b/', 'e/'];
const NAMES = ['one', 'two', 'three', 'four.c', 'five.c'];

const lines = (name, edits = {}) => Array.from({ length: 12 }, (_, at) => `${edits[at] ?? `${name} ${at}`}\n`).join('');

/**
 * Writes the trees as commits, without a checkout, and gives the item that would land `theirs` on `ours`. Both of those
 * have merged the `forks`, if there are any.
 */
function branches(root, name, { base, forks = {}, ours, theirs }) {
  const file = ([path, content]) => {
    const mode = content.startsWith('#!') ? '100755' : '100644';
    return `M ${mode} inline ${path}\ndata ${Buffer.byteLength(content)}\n${content}\n`;
  };
  const parent = (side, at) => `${at === 0 ? 'from' : 'merge'} refs/heads/${name}/${side}\n`;
  const commit = ([side, files, parents], time) =>
    `commit refs/heads/${name}/${side}\ncommitter T <t@example.com> ${time + 1} +0000\ndata <<END\n${side}\nEND\n` +
    `${parents.map(parent).join('')}deleteall\n${Object.entries(files).map(file).join('')}\n`;
  const bases = Object.keys(forks).length > 0 ? Object.keys(forks) : ['base'];
  const commits = [
    ['base', base, []],
    ...Object.entries(forks).map(([side, files]) => [side, files, ['base']]),
    ['ours', ours, bases],
    ['theirs', theirs, bases.toReversed()],
  ];
  execFileSync('git', ['fast-import', '--quiet'], { cwd: root.dir, input: commits.map(commit).join('') });
  return new api.IsolatedWorktree(root.dir, root.path('item'), `${name}/theirs`, `${name}/ours`);
}

/** Expects git's result, and tells whether git was started for it. */
async function expectAsGit(root, name, trees) {
  const item = branches(root, name, trees);
  const [ours, theirs] = [`${name}/ours`, `${name}/theirs`];
  const merge = ['merge-tree', '--write-tree', '--name-only', '--no-messages', root.git('rev-parse', ours), theirs];
  const merged = spawnSync('git', merge, { cwd: root.dir, encoding: 'utf8' });
  const [tree, ...conflicts] = merged.stdout.trim().split('\n');
  const patch = root.git('diff', `${ours}...${theirs}`);
  const { value, commands } = await watchingGit(async () => ({
    patch: (await item.diff()).unifiedDiff.replace(/\n$/, ''),
    outcome: await item.land().catch((error) => error.code),
  }));
  const shown = JSON.stringify(trees);
  // Work that the base has already is no longer the item's own.
  if (value.outcome.status !== 'empty') expect(value.patch, shown).toBe(patch);
  if (merged.status === 0) expect(root.git('rev-parse', `${ours}^{tree}`), shown).toBe(tree);
  else if (conflicts.length === 0) expect(value.outcome, shown).toBe('ERR_MERGE_CONFLICT');
  else expect(value.outcome, shown).toEqual({ status: 'conflict', files: conflicts });
  return commands.length > 0 ? 'through git' : 'in process';
}

function randomTrees({ below, pick, chance }) {
  const path = () => pick(FOLDERS) + pick(NAMES);
  const edited = (text, count) => {
    const all = text.split('\n');
    for (let left = count; left > 0; left -= 1) all[below(all.length)] = `edit ${below(100)}`;
    return all.join('\n');
  };
  const content = () => (chance(0.05) ? '' : edited(lines(`text ${below(6)}`), pick([0, 1, 2, 4])));
  const base = Object.fromEntries(Array.from({ length: 3 + below(6) }, () => [path(), content()]));
  const contested = [pick(Object.keys(base)), pick(Object.keys(base))];
  const destinations = [path(), path()];
  const change = (files) => {
    const from = pick(chance(0.7) ? contested : Object.keys(base));
    const text = files[from];
    if (text === undefined) return;
    const to = pick([path(), pick(destinations), pick(FOLDERS) + from.split('/').at(-1)]);
    const move = (old, renamed) => {
      const moved = edited(files[old], pick([0, 0, 1, 2, 4, 7]));
      delete files[old];
      files[renamed] = moved;
    };
    const moveFolder = (folder, renamed) => {
      for (const old of Object.keys(files).filter((file) => file.startsWith(folder))) {
        move(old, renamed + old.slice(folder.length));
      }
    };
    pick([
      () => (files[from] = edited(text, 1)),
      () => (files[from] = edited(text, 1)),
      () => (files[from] = `#!\n${text}`),
      () => move(from, to),
      () => move(from, to),
      () => moveFolder(pick(FOLDERS.slice(1)), pick([...FOLDERS, 'new/'])),
      () => (files[to] = edited(text, below(3))),
      () => (files[`${pick(FOLDERS)}${pick(['', 'new/'])}added`] = content()),
      () => delete files[from],
    ])();
  };
  const side = () => {
    const files = { ...base };
    for (let left = 1 + below(4); left > 0; left -= 1) change(files);
    return files;
  };
  return { base, ours: side(), theirs: side() };
}

for (const seed of seeds(3)) {
  testWithNewGit(`random renames give git's diff and merge (seed ${seed})`, async () => {
    const [root, dice] = [repository(), random(seed)];
    const routes = [];
    for (let round = 0; round < 60; round += 1) routes.push(await expectAsGit(root, round, randomTrees(dice)));
    expect(routes.filter((route) => route === 'in process').length).toBeGreaterThan(40);
  });
}

const [text, first, last] = [lines('line'), lines('line', { 0: 'first' }), lines('line', { 11: 'last' })];
const far = lines('line', { 2: 'a', 3: 'b', 4: 'c', 5: 'd' });
const near = lines('line', { 2: 'a', 3: 'b' });
const inFolder = { 'a/old': text };

for (const [name, route, ours, theirs, { base = { old: text }, forks, settings = {} } = {}] of [
  ['an edit follows a rename', 'in process', { new: text }, { old: last }],
  ['a rename with an edit takes our edit along', 'in process', { old: first }, { new: last }],
  ['a conflict has the new name', 'in process', { new: first }, { old: lines('line', { 0: 'other' }) }],
  ['both sides rename alike', 'in process', { new: first }, { new: last }],
  ['the sides rename differently', 'in process', { new: first }, { other: last }],
  ['one side deletes what the other renames', 'in process', { new: first }, {}],
  ['an unrelated file is no rename', 'in process', { new: lines('other') }, { old: last }],
  ['an empty file is never renamed', 'in process', { new: '' }, { old: last }, { base: { old: '' } }],
  ['the most alike file wins', 'in process', { far, new: first }, { old: last }],
  ['a file of the same name beats a more alike one', 'in process', { 'a/old': near, new: first }, { old: last }],
  ['identical copies tie', 'through git', { new: text, other: text }, { old: last }],
  ['a rename meets an added file', 'through git', { new: text }, { old: last, new: 'theirs\n' }],
  ['an edit follows a renamed folder', 'in process', { 'b/old': text }, { 'a/old': last }, { base: inFolder }],
  [
    'a file is added to a renamed folder',
    'through git',
    { 'b/old': text },
    { ...inFolder, 'a/x': 'x\n' },
    { base: inFolder },
  ],
  [
    'a folder is added to a renamed folder',
    'in process',
    { 'b/old': text },
    { ...inFolder, 'a/x/y': 'y\n' },
    { base: inFolder },
  ],
  [
    'a file is added to a deleted folder',
    'in process',
    { other: 'o\n' },
    { ...inFolder, 'a/x': 'x\n' },
    { base: inFolder },
  ],
  ['a file takes the place of an edited folder', 'through git', { a: 'o\n' }, { 'a/old': last }, { base: inFolder }],
  [
    'two merge bases are merged first',
    'in process',
    { new: lines('line', { 0: 'ours', 11: 'last' }) },
    { new: lines('line', { 0: 'first', 11: 'theirs' }) },
    { forks: { left: { new: first }, right: { old: last } } },
  ],
  [
    'two merge bases conflict',
    'through git',
    { old: near },
    { old: far, x: 'x\n' },
    { forks: { left: { old: first }, right: { old: lines('line', { 0: 'other' }) } } },
  ],
  ['merge.renames is off', 'through git', { new: text }, { old: last }, { settings: { 'merge.renames': 'false' } }],
  [
    'merge.renameLimit is passed',
    'through git',
    { new: first, x: 'x\n' },
    { old: last },
    { settings: { 'merge.renameLimit': '1' } },
  ],
]) {
  testWithNewGit(`${name}: ${route}`, async () => {
    expect(await expectAsGit(configure(repository(), settings), 'case', { base, forks, ours, theirs })).toBe(route);
  });
}

for (const [setting, value, counts, startsGit] of [
  ['xfuncname', '^line', { added: 1, removed: 1 }, false],
  ['textconv', 'sed s/last/x/ <', { added: 1, removed: 1 }, false],
  ['binary', 'true', { added: null, removed: null }, true],
]) {
  testWithNewGit(`a preview counts as git does under a diff driver with ${setting}`, async () => {
    const root = configure(repository({ '.gitattributes': '*.c diff=cpp\n' }), { [`diff.cpp.${setting}`]: value });
    const item = branches(root, 'case', { base: { 'a.c': text }, ours: { 'a.c': first }, theirs: { 'a.c': last } });
    const { value: preview, commands } = await watchingGit(() => item.preview());
    expect([preview.files, commands.length > 0]).toEqual([[{ path: 'a.c', ...counts }], startsGit]);
  });
}

testWithNewGit("the replay tool compares a repository's own merges with git's", () => {
  const root = repository();
  branches(root, 'case', { base: { old: text }, ours: { new: first }, theirs: { old: last } });
  root.git('update-ref', 'refs/pull/1/head', 'case/theirs');
  root.git('switch', '--quiet', 'case/ours');
  const tool = fileURLToPath(new URL('../../bench/replay.mjs', import.meta.url));
  const printed = execFileSync(process.execPath, [tool, '--repo', root.dir], { encoding: 'utf8' });
  expect(printed).toContain('land(): 1 in process (100.0%). 1 equal plain git');
});
