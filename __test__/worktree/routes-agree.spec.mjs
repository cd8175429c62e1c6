// The same random history, once in process and once through git, must give the same results and the same repository.
import fs from 'node:fs';
import { describe, expect } from 'vitest';
import { SET_UPS } from '../../scripts/repository-set-ups.mjs';
import { onFoldingDisk } from '../support/disks.mjs';
import { api, random, repository, scratch, seeds } from '../support/index.mjs';
import { editor } from './random-edits.mjs';
import { commandsBeyond, inSetUp, testIn } from './set-ups.mjs';
import { configure, expectSound, filesIn, watchingGit, withEnvironment } from './support.mjs';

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
let touches = 0;

function twin(clone, origin, settings) {
  const home = scratch();
  const root = configure(clone(origin, home.at('root')), settings);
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

/** Whether two files or folders differ only in case. Under `core.ignoreCase`, a step that meets them is git's. */
function holdTwins(dirs) {
  const files = dirs.filter((dir) => dir.has()).flatMap((dir) => Object.keys(filesIn(dir)));
  const paths = files.flatMap((file) => file.split('/').map((_, end, parts) => parts.slice(0, end + 1).join('/')));
  return new Set(paths.map((path) => path.toLowerCase())).size < new Set(paths).size;
}

/** Git before 2.44 gives another percentage for a renamed file that has no last newline. */
const withoutOldScores = (value) =>
  process.env.OLDEST_GIT && value?.unifiedDiff
    ? { ...value, unifiedDiff: value.unifiedDiff.replace(/^similarity index \d\d%$/gm, 'similarity index') }
    : value;

/** Two repositories with the same first commit, and the ways to change and to call both alike. */
async function startTwins({ seed, setUp, clone, tally }) {
  const dice = random(seed);
  const { edit, name, newFile } = editor(dice, { hasTwins: setUp === SET_UPS.macOS });
  const [origin, settings] = [repository({}), setUp === SET_UPS.plain ? dice.pick(SETTINGS) : {}];
  const [fast, plain] = [twin(clone, origin, settings), twin(clone, origin, settings)];

  async function compare(label, call) {
    const outcome = (side) => call(side).then(withoutOldScores, (error) => ({ code: error.code }));
    const { value, commands } = await watchingGit(() => outcome(fast));
    tally.steps += 1;
    if (commandsBeyond(setUp, commands).length === 0) tally.inProcess += 1;
    else if (holdTwins([fast.root, fast.tree])) tally.declinedBesideTwins += 1;
    if (!value?.code) tally.succeeded += 1;
    expect(value, label).toEqual(await withEnvironment({ AGENT_STATE_GIT: 'cli' }, () => outcome(plain)));
    for (const dir of [fast.root, fast.tree, plain.root, plain.tree])
      takeClockOut(dir, /^(open|integrate|land|sync|abortSync)/.test(label));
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
  return { dice, fast, plain, compare, change, somePaths };
}

async function playRandomHistory({ dice, fast, plain, compare, change, somePaths }) {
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

async function playRandomLandings({ dice, fast, plain, compare, change }) {
  for (let round = 0; round < 4; round += 1) {
    await compare('open', ({ item }) => item.open());
    for (let step = 0; step < 2; step += 1) {
      change('tree', 1 + dice.below(3));
      if (dice.chance(0.2)) for (const { tree } of [fast, plain]) tree.git('add', '--all');
      await compare('status', ({ item }) => item.status());
      await compare('uncommitted diff', ({ item }) => item.diff({ uncommitted: true }));
      await compare('commit', ({ item }) => item.commit(`item work ${round}.${step}`));
    }
    change('root', dice.below(4));
    await compare('root commit', ({ agents }) => agents.commitWorkingTree('root work'));
    const verify = dice.chance(0.3) ? () => {} : undefined;
    for (const where of verify ? ['root'] : ['root', 'tree']) change(where, dice.below(2));
    if (dice.chance(0.3) && (await compare('sync', ({ item }) => item.sync())).status === 'conflict') {
      await compare('status', ({ item }) => item.status());
      await compare('abortSync', ({ item }) => item.abortSync());
    }
    const [strategy, isAway] = [dice.pick(['merge', 'squash', 'rebase']), dice.chance(0.3)];
    if (isAway) for (const { root } of [fast, plain]) root.git('switch', '--quiet', '--force-create', 'human');
    const outcome = await compare(`land by ${strategy}`, ({ item }) => item.land({ strategy, verify }));
    for (const { root } of isAway ? [fast, plain] : []) {
      // `git switch` would refuse if the landing has put a file where an untracked folder is.
      root.git('symbolic-ref', 'HEAD', 'refs/heads/main');
      root.git('reset', '--quiet', '--hard');
    }
    if (outcome.status !== 'merged') await compare('remove', ({ item }) => item.remove());
  }
  expectSound(fast.root);
  expectSound(plain.root);
}

function playIn(name, setUp, quick, play = playRandomHistory) {
  describe(name, () => {
    const tally = { steps: 0, inProcess: 0, declinedBesideTwins: 0, succeeded: 0 };
    // Each set-up gets histories of its own.
    const offset = 1000 * Object.keys(SET_UPS).indexOf(name);
    for (const seed of seeds(quick).slice(0, quick * 10)) {
      testIn(setUp)(`random edits give the same on both routes (seed ${seed})`, () =>
        inSetUp(setUp, async (clone) => play(await startTwins({ seed: seed + offset, setUp, clone, tally }))),
      );
    }
    testIn(setUp)('most of those calls succeeded, and really ran in process', () => {
      if (process.env.LONG_TESTS) console.log(name, tally);
      expect(tally.succeeded).toBeGreaterThan(tally.steps * 0.75);
      const share = [SET_UPS.plain, SET_UPS.macOS].includes(setUp) ? 5 / 6 : 0.6;
      expect(tally.inProcess).toBeGreaterThan((tally.steps - tally.declinedBesideTwins) * share);
    });
  });
}

for (const [name, setUp] of Object.entries(SET_UPS)) playIn(name, setUp, setUp === SET_UPS.plain ? 8 : 1);
onFoldingDisk(() => playIn('macOS', SET_UPS.macOS, 1));

describe('landing', () => {
  for (const name of process.env.LONG_TESTS ? Object.keys(SET_UPS) : ['plain', 'dotfiles', 'SHA-256 and reftable'])
    playIn(name, SET_UPS[name], name === 'plain' ? 3 : 1, playRandomLandings);
});
