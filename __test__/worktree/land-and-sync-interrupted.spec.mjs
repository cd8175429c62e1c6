// land, sync and abortSync, killed or aborted at each named step, and killed at random.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { api, inProcess, random, repository, scratch, seeds, startProcess } from '../support/index.mjs';
import { HISTORY, LANDED, STRATEGIES, filesOn, readyToLand, subjects, tipOf } from './land.mjs';
import {
  KILL_CALLER,
  callItem,
  callWithSignal,
  commitIn,
  expectSound,
  filesIn,
  hook,
  killedAt,
  onBothRoutes,
  planItem,
  request,
  status,
  text,
  watching,
} from './support.mjs';

const EDITED = text({ 1: 'item', 5: 'uncommitted' });
const CARRIED = text({ 1: 'item', 5: 'uncommitted', 10: 'root' });

/** The item has an edit that must be carried along, and so has the human one. */
async function withEdits(place) {
  const planned = await readyToLand(place);
  planned.tree.write({ 'shared.txt': EDITED });
  planned.root.write({ 'mine.txt': 'edited\n' });
  return planned;
}

async function clashing() {
  const planned = await readyToLand();
  planned.root.commit('Clash', { 'two.txt': 'root\n', 'new.txt': 'n\n' });
  planned.tree.write({ 'mine.txt': 'edited\n' });
  return planned;
}

function expectLandedOnce({ root, tree, holder }, strategy) {
  expect([filesOn(root), subjects(root), status(root)]).toEqual([LANDED, HISTORY[strategy], [' M mine.txt']]);
  if (holder) expect(filesIn(holder)).toEqual({ ...LANDED, ...(holder === root && { 'mine.txt': 'edited\n' }) });
  expect([tipOf(root, 'ws/one'), tree.read('shared.txt'), status(tree)]).toEqual([
    tipOf(root),
    CARRIED,
    [' M shared.txt'],
  ]);
  expectSound(root);
}

onBothRoutes((route) => {
  /** A row for each point. A star marks those that only the in-process route has. */
  const rows = (table) =>
    table.flatMap(([points, ...rest]) =>
      points
        .split(' ')
        .filter((point) => !(route && point.startsWith('*')))
        .map((point) => [point.replace('*', ''), ...rest]),
    );

  test.each(
    rows([
      ['landing-noted checkout-noted file-checked-out:2 files-updated *ref-locked head-moved', 'squash', 'the root'],
      ['base-moved checkout-noted:2 files-updated:2 *ref-locked:2 head-moved:2', 'squash', 'the root'],
      ['file-checked-out:2 base-moved', 'rebase', 'the root'],
      ['landing-noted *ref-locked base-moved', 'squash', 'no worktree'],
      ['landing-noted checkout-noted *ref-locked head-moved base-moved checkout-noted:2', 'merge', 'the root'],
      ['head-moved', 'merge', 'another worktree'],
      ['base-moved', 'merge', 'no worktree'],
    ]),
  )('killed at %s, a %s with the base in %s lands exactly once', async (point, strategy, place) => {
    const planned = await withEdits(place);
    await killedAt(point, planned, 'land', { strategy });
    await planned.item.land({ strategy });
    expectLandedOnce(planned, strategy);
  });

  test.each(STRATEGIES)('after a kill, the next commit goes on top of what a %s landed', async (strategy) => {
    const planned = await withEdits();
    await killedAt('base-moved', planned, 'land', { strategy });
    await planned.item.commit('Third');
    expect(planned.root.git('rev-parse', 'ws/one~')).toBe(tipOf(planned.root));
    await planned.item.land({ strategy });
    expect([subjects(planned.root), planned.root.read('shared.txt')]).toEqual([
      ['Third', ...HISTORY[strategy]],
      CARRIED,
    ]);
  });

  test('after a kill, the item moves to its own merge, and to no later commit of the base branch', async () => {
    const planned = await withEdits();
    const { item, root, tree } = planned;
    await killedAt('head-moved', planned, 'land');
    const merge = tipOf(root);
    root.commit('Later', { 'later.txt': 'l\n' });
    await item.open();
    expect([tipOf(root, 'ws/one'), tree.read('shared.txt')]).toEqual([merge, CARRIED]);
  });

  test('after a kill, the item stays if someone else has merged it', async () => {
    const planned = await readyToLand();
    const { item, root } = planned;
    const before = tipOf(root, 'ws/one');
    await killedAt('landing-noted', planned, 'land');
    await commitIn(api, root.write({ 'later.txt': 'l\n' }));
    root.git('merge', '--no-edit', 'ws/one');
    await item.open();
    expect(tipOf(root, 'ws/one')).toBe(before);
    expectSound(root);
  });

  test.each(
    rows([
      ['checkout-noted *ref-locked trial-checked-out landing-noted base-moved', 'squash'],
      ['trial-checked-out base-moved', 'rebase'],
      ['head-moved:2', 'merge'],
    ]),
  )('killed at %s, a verified %s lands exactly once', async (killAt, strategy) => {
    const planned = await readyToLand();
    const { item, root, tree } = planned;
    const killed = await inProcess(callWithSignal, request(planned, 'land', { strategy, verify: true }), { killAt });
    await item.land({ strategy, verify() {} });
    expect([killed, filesIn(root), subjects(root)]).toEqual([{ signal: 'SIGKILL' }, LANDED, HISTORY[strategy]]);
    expect([tipOf(root, 'ws/one'), status(tree), status(root)]).toEqual([tipOf(root), [], []]);
    expectSound(root);
  });

  test.each(['sync-noted', 'sync-merged'])(
    'a sync that is killed at %s tells of its conflict next time',
    async (point) => {
      const planned = await clashing();
      await killedAt(point, planned, 'sync');
      await planned.item.open();
      expect(await planned.item.sync()).toEqual({ status: 'conflict', files: ['two.txt'] });
      expect(planned.tree.read('two.txt')).toContain('<<<<<<<');
      expectSound(planned.root);
    },
  );

  test("a sync whose git died before it had noted the merge is never committed as the agent's work", async () => {
    const planned = await clashing();
    await killedAt('sync-merged', planned, 'sync');
    planned.root.remove('.git/worktrees/one/MERGE_HEAD').remove('.git/worktrees/one/MERGE_MSG');
    await planned.item.commit('Mine');
    expect([planned.tree.lines('diff', '--name-only', 'HEAD~'), status(planned.tree)]).toEqual([['mine.txt'], []]);
  });

  test.each(rows([['checkout-noted file-checked-out head-moved']]))(
    'a clean sync that is killed at %s can be repeated',
    async (point) => {
      const planned = await readyToLand();
      await killedAt(point, planned, 'sync');
      await planned.item.sync();
      expect([filesIn(planned.tree), await planned.item.status()]).toMatchObject([
        LANDED,
        { ahead: 3, behind: 0, files: [] },
      ]);
      expectSound(planned.root);
    },
  );

  test.each(['discarded-ref-written', 'edits-displaced', 'files-updated'])(
    'an abortSync that is killed at %s is finished by the next call',
    async (point) => {
      const planned = await clashing();
      const { item, root, tree } = planned;
      const before = [filesIn(tree), tree.state()];
      await item.sync();
      tree.write({ 'two.txt': 'half done\n' });
      await killedAt(point, planned, 'abortSync');
      await item.open();
      const [{ id }] = await api.listDiscarded(root.dir);
      expect([filesIn(tree), tree.state()]).toEqual(before);
      expect(root.read(`.git/discarded-work/${id}/files/two.txt`)).toBe('half done\n');
      expectSound(root);
    },
  );

  test.each(seeds(2))('a worker that is killed at random lands each line once (seed %i)', async (seed) => {
    const [dice, root, log] = [random(seed), repository(), scratch().write({ log: '' })];
    const { item, tree } = planItem(api, root);
    await item.open();
    const work = async (addon, { top, folder, file, run }) => {
      const { appendFileSync } = require('node:fs');
      const own = new addon.IsolatedWorktree(top, folder, 'ws/one', 'main');
      console.log('ready');
      for (let step = run; ; step += 1) {
        await own.open();
        for (const to of [`${folder}/lines.txt`, file]) appendFileSync(to, `${run}-${step}\n`);
        await own.commit('work');
        appendFileSync(`${top}/root.txt`, 'more\n');
        await new addon.AgentWorktree(top).commitWorkingTree('root work');
        if (step % 5 === 4) await own.sync();
        const verify = step % 2 ? () => {} : undefined;
        await own.land({ strategy: ['squash', 'rebase', 'merge'][step % 3], verify }).catch((error) => {
          if (!error.message.includes('holds the merge commit')) throw error;
        });
      }
    };
    for (let run = 0; run < 8; run += 1) {
      const { child, done } = startProcess(work, { top: root.dir, folder: tree.dir, file: log.path('log'), run });
      await new Promise((resolve) => child.stdout.once('data', resolve));
      await sleep(dice.below(route ? 1500 : 200));
      child.kill('SIGKILL');
      expect(await done).toEqual({ signal: 'SIGKILL' });
    }
    await item.commit('work');
    await commitIn(api, root, undefined, 'root work');
    await item.land({ strategy: 'squash' });
    const [landed, written] = [root.read('lines.txt'), log.read('log')].map((lines) => lines.trim().split('\n'));
    expect(landed.filter((line) => written.includes(line))).toEqual(written);
    expect(root.lines('log', '--grep=root work', '--format=', '--name-only')).not.toContain('lines.txt');
    expect([status(root), status(tree), filesIn(tree)]).toEqual([[], [], filesIn(root)]);
    root.git('fsck', '--strict');
  });

  async function syncing() {
    const planned = await clashing();
    await planned.item.sync();
    planned.tree.write({ 'two.txt': 'half done\n' });
    return planned;
  }
  const SUBJECTS = { land: withEdits, 'verified land': readyToLand, sync: clashing, abortSync: syncing };
  test.each(
    rows([
      ['landing-noted checkout-noted file-checked-out:2', 'land', 'is undone'],
      ['*ref-locked head-moved base-moved checkout-noted:2', 'land', 'finishes'],
      ['checkout-noted trial-checked-out landing-noted', 'verified land', 'is undone'],
      ['base-moved', 'verified land', 'finishes'],
      ['sync-noted', 'sync', 'is undone'],
      ['sync-merged', 'sync', 'finishes'],
      ['edits-displaced files-updated', 'abortSync', 'is undone'],
      ['sync-given-up', 'abortSync', 'finishes'],
    ]),
  )('aborted at %s, a %s %s', async (abortAt, name, expected) => {
    const planned = await SUBJECTS[name]();
    const options = name.endsWith('land') ? { strategy: 'squash', verify: name === 'verified land' || undefined } : {};
    const { error, wasAborted, unchanged } = await watching([planned.root, planned.tree], () =>
      inProcess(callWithSignal, request(planned, name.split(' ').at(-1), options), { abortAt }),
    );
    const isUndone = expected === 'is undone';
    expect([wasAborted, error?.code, unchanged]).toEqual([true, isUndone ? 'ABORT_ERR' : undefined, isUndone]);
    if (name === 'land' && !isUndone) expectLandedOnce(planned, 'squash');
    expectSound(planned.root);
  });
});

// A `reference-transaction` hook sends the step to git, and sees its last moment.
test.each(STRATEGIES)('the item follows a %s that git finishes after its caller was killed', async (strategy) => {
  const planned = await withEdits();
  hook(planned.root, 'reference-transaction', `grep -q refs/heads/main || exit 0; rm "$0"; ${KILL_CALLER}; sleep 1`);
  const { child, done } = startProcess(callItem, request(planned, 'land', { strategy }));
  await new Promise((resolve) => child.on('exit', resolve));
  await planned.item.open();
  expect([await done, tipOf(planned.root, 'ws/one')]).toEqual([{ signal: 'SIGKILL' }, tipOf(planned.root)]);
  // Only a write to the root ends the root's own journal.
  await commitIn(api, planned.root, ['nothing.txt']);
  expectLandedOnce(planned, strategy);
});

test.each([
  ['land', 'base-moved', withEdits, 'land', (planned) => expectLandedOnce(planned, 'squash')],
  ['land-merge', 'base-moved', withEdits, 'land', (planned) => expectLandedOnce(planned, 'merge')],
  ['switch', 'ref-locked:2', withEdits, 'land', (planned) => expectLandedOnce(planned, 'squash')],
  ['sync', 'files-updated', clashing, 'abortSync', ({ tree }) => expect(status(tree)).toEqual([' M mine.txt'])],
])('the %s journal of format 1 is still understood', async (name, point, prepare, method, check) => {
  const stored = (file) => path.join(import.meta.dirname, `../fixtures/worktree-journal-v1/${file}.json`);
  const planned = await prepare();
  const { item, root } = planned;
  if (name === 'sync') await item.sync();
  await killedAt(point, planned, method, { strategy: name === 'land-merge' ? 'merge' : 'squash' });
  const journal = root.list('.git').find((file) => file.endsWith('.journal'));
  fs.copyFileSync(stored(name), root.path('.git', journal));
  if (name === 'sync') fs.copyFileSync(stored('item-sync'), root.path('.git/worktrees/one/item-sync.json'));
  await item.open();
  check(planned);
});
