// The same random history, once in process and once through git, must give the same results and the same repository.
import fs from 'node:fs';
import { expect } from 'vitest';
import { api, random, repository, scratch, seeds } from '../support/index.mjs';
import { editor } from './random-edits.mjs';
import { configure, expectSound, filesIn, testWithNewGit, watchingGit, withEnvironment } from './support.mjs';

const SETTINGS = [
  {},
  {},
  {},
  { 'core.autocrlf': true },
  { 'core.autocrlf': 'input' },
  { 'core.fileMode': false },
  { 'merge.conflictStyle': 'diff3' },
  { 'merge.ff': false },
];
const tally = { inProcess: 0, throughGit: 0 };
let touches = 0;

function twin(settings) {
  const home = scratch();
  const root = configure(repository({}, home.at('root')), settings);
  const item = new api.IsolatedWorktree(root.dir, home.path('item'), 'ws/one', 'main');
  return { root, tree: home.at('item'), item, agents: new api.AgentWorktree(root.dir) };
}

const seen = (dir) =>
  dir.has() && {
    status: dir.git('--no-optional-locks', 'status', '--porcelain=2', '--branch', '-z', '--untracked-files=all'),
    files: filesIn(dir),
  };

/**
 * Git applies new attributes to an untouched file only if it distrusts the file's times, which depends on the clock.
 * So where attributes have changed, or have met files that were `checkedOut`, every file is touched.
 */
function takeClockOut(dir, checkedOut) {
  const files = Object.entries(dir.has() ? filesIn(dir) : {}).filter(([, content]) => !content.startsWith('-> '));
  const onDisk = files.filter(([file]) => file.endsWith('.gitattributes'));
  const attributes = dir.has() ? onDisk + dir.git('ls-files', '--stage', '*.gitattributes') : '';
  if (attributes !== (dir.attributes ?? '') || (checkedOut && attributes)) {
    for (const [file] of files) fs.utimesSync(dir.path(file), 0, (touches += 1));
  }
  dir.attributes = attributes;
}

async function playRandomHistory(seed) {
  const dice = random(seed);
  const { edit, name, newFile } = editor(dice);
  const settings = dice.pick(SETTINGS);
  const [fast, plain] = [twin(settings), twin(settings)];

  async function compare(label, call) {
    const outcome = (side) => call(side).catch((error) => ({ code: error.code }));
    const { value, commands } = await watchingGit(() => outcome(fast));
    tally[commands.length === 0 ? 'inProcess' : 'throughGit'] += 1;
    expect(value, label).toEqual(await withEnvironment({ AGENT_STATE_GIT: 'cli' }, () => outcome(plain)));
    for (const dir of [fast.root, fast.tree, plain.root, plain.tree])
      takeClockOut(dir, /^(open|integrate)/.test(label));
    expect([seen(fast.root), seen(fast.tree)], label).toEqual([seen(plain.root), seen(plain.tree)]);
    return value;
  }

  function change(where, count) {
    for (let done = 0; done < count; done += 1) {
      const files = Object.entries(filesIn(fast[where])).filter(([, content]) => !content.startsWith('-> '));
      const next = edit(files.map(([file]) => file).filter((file) => !file.includes('.git')));
      for (const side of [fast, plain]) next(side[where]);
    }
    for (const side of [fast, plain]) takeClockOut(side[where]);
  }

  function somePaths(where) {
    const known = [...Object.keys(filesIn(fast[where])), 'src', name(), name()];
    return dice.chance(0.5) ? undefined : Array.from({ length: 1 + dice.below(6) }, () => dice.pick(known));
  }

  for (const next of Array.from({ length: 12 }, newFile)) for (const side of [fast, plain]) next(side.root);
  await compare('first commit', ({ agents }) => agents.commitWorkingTree('first'));
  for (let round = 0; round < 4; round += 1) {
    await compare('open', ({ item }) => item.open());
    for (let step = 0; step < 2; step += 1) {
      change('tree', 1 + dice.below(4));
      if (dice.chance(0.2)) for (const { tree } of [fast, plain]) tree.git('add', '--all');
      await compare('isClean', ({ item }) => item.isClean());
      const paths = somePaths('tree');
      await compare(`commit ${paths}`, ({ item }) => item.commit('item work', paths));
    }
    change('root', dice.below(5));
    const paths = dice.chance(0.8) ? undefined : somePaths('root');
    await compare(`root commit ${paths}`, ({ agents }) => agents.commitWorkingTree('root work', paths));
    if (dice.chance(0.4)) await compare('evict', ({ item }) => item.evict());
    await compare('diff', ({ item }) => item.diff());
    const preview = await compare('preview', ({ item }) => item.preview());
    const outcome = await compare('integrate', ({ item }) => item.integrate());
    if (outcome.status) expect(preview.conflicts).toEqual(outcome.files ?? []);
    if (outcome.status === 'conflict' || dice.chance(0.5)) await compare('remove', ({ item }) => item.remove());
  }
  expectSound(fast.root);
  expectSound(plain.root);
}

// Older gits score a rename without a last line that has no newline.
for (const seed of seeds(8)) {
  testWithNewGit(`random edits give the same on both routes (seed ${seed})`, () => playRandomHistory(seed));
}

testWithNewGit('most of those calls really ran in process', () => {
  expect(tally.inProcess).toBeGreaterThan(tally.throughGit * 5);
});
