// A turn with a worktree that is killed, aborted or disturbed at each of its steps.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { rejection } from '../support/index.mjs';
import { expectRefusal, expectSound, onBothRoutes, withEnvironment, withGitAs } from '../worktree/support.mjs';
import { lost } from '../worktree/work.mjs';
import { machines, picture } from './support.mjs';

/** Each fault point of a turn that must restore its worktree, and whether the turn is stored by then. */
const STEPS = {
  'worktree-unpacked': false,
  'discarded-ref-written': false,
  'file-copied': false,
  'reset-kept': false,
  'file-checked-out': false,
  'files-updated': false,
  'reset-written': false,
  'reset-moved': false,
  'turn-worktree-restored': false,
  'turn-worked': false,
  'worktree-packed': false,
  'turn-worktree-saved': false,
  'turn-committed': true,
};

/** East has stored a turn, and west has work of its own where that is to go. */
async function diverged() {
  const { east, west } = machines();
  const stored = await east.work((tree) => tree.commit('t0', { 'b.txt': 't0;' }).write({ 'notes.txt': 't0;' }));
  await west.item.create();
  west.tree.commit('local', { 'src/c.txt': 'only committed\n' }).write({ 'a.txt': 'only edited\n' });
  return { east, west, stored };
}

async function expectStoredOnce({ east, west }, isStored) {
  expect(await west.elsewhere('t1')).toEqual({ value: isStored ? 'replayed' : 'committed' });
  const { files } = await east.work();
  expect([east.session.read('log'), files['b.txt'], files['notes.txt']]).toEqual(['t1;', 't0;t1;', 't0;t1;']);
  expect(picture(west.tree)).toEqual(picture(east.tree));
  expect(lost(west.root, 'only committed', 'only edited')).toEqual([]);
  expectSound(west.root);
}

onBothRoutes((route) => {
  const points = Object.keys(STEPS).filter((name) => !route || !name.startsWith('turn-'));

  test.each(points)('a turn that is killed at %s is stored once, and loses nothing', async (killAt) => {
    const both = await diverged();
    expect(await both.west.elsewhere('t1', { killAt })).toEqual({ signal: 'SIGKILL' });
    expect(lost(both.west.root, 'only committed', 'only edited')).toEqual([]);
    await expectStoredOnce(both, STEPS[killAt]);
  });

  test('a lock that git has left stops a restore before any change', async () => {
    const { west } = await diverged();
    west.root.write({ '.git/worktrees/one/index.lock': '' });
    await expectRefusal('ERR_LOCKED', [west.root, west.tree], () => west.run());
  });

  test('a half-restored worktree is completed before anything is committed in it', async () => {
    const { west, stored } = await diverged();
    await west.elsewhere('t1', { killAt: 'file-checked-out' });
    west.tree.write({ 'late.txt': 'written after the kill\n' });
    await west.item.commit('nothing', ['invented.txt']);
    expect([picture(west.tree), lost(west.root, 'written after the kill')]).toEqual([stored, []]);
  });
});

test.each(Object.keys(STEPS))('an abort at %s leaves the worktree whole', async (abortAt) => {
  const both = await diverged();
  const { west, stored } = both;
  const before = picture(west.tree);
  const { wasAborted, error, value } = await west.elsewhere('t1', { abortAt });
  expect([wasAborted, error?.code ?? value]).toEqual([true, STEPS[abortAt] ? 'committed' : 'ABORT_ERR']);
  const steps = Object.keys(STEPS);
  const isBefore = (step) => steps.indexOf(abortAt) < steps.indexOf(step);
  if (isBefore('reset-written')) expect([picture(west.tree), await west.discarded()]).toEqual([before, []]);
  else if (isBefore('turn-worked')) expect(picture(west.tree)).toEqual(stored);
  await expectStoredOnce(both, STEPS[abortAt]);
});

test.each(['worktree-filled', 'turn-worked', 'worktree-packed'])(
  'a first turn that is killed at %s does its work once',
  async (killAt) => {
    const { east } = machines();
    expect(await east.elsewhere('t1', { killAt })).toEqual({ signal: 'SIGKILL' });
    expect(await east.elsewhere('t1')).toEqual({ value: 'committed' });
    expect([east.tree.read('b.txt'), east.tree.read('notes.txt')]).toEqual(['b\nt1;', 't1;']);
  },
);

test.each(['a.txt', 'b.txt'])('an edit to %s during the restore is not overwritten', async (name) => {
  const { west } = await diverged();
  const isKept = `ls "${west.root.dir}"/.git/discarded-work/*/files >/dev/null 2>&1`;
  const edit = `${isKept} && echo late >>"${west.tree.path(name)}"`;
  const turn = () => withGitAs(`${edit}\nexec $REAL "$@"`, () => rejection(west.run()));
  const { code, paths } = await withEnvironment({ AGENT_STATE_GIT: 'cli' }, turn);
  expect([code, paths]).toEqual(['ERR_FILE_CHANGED', [name]]);
  expect([west.tree.read(name), await west.discarded()]).toEqual([expect.stringMatching(/late\n$/), []]);
});

test('a pack that a kill has cut short is collected a day later', async () => {
  const { west, stored } = await diverged();
  await west.elsewhere('t1', { killAt: 'worktree-unpacking' });
  const torn = () => west.root.list('.git/objects/pack').filter((name) => !name.startsWith('pack-'));
  expect(torn()).toHaveLength(1);
  fs.utimesSync(west.root.path('.git/objects/pack', torn()[0]), 1000, 1000);
  expect([await west.work(), torn()]).toEqual([stored, []]);
});

test('the journal of a reset in format 1 is still understood', async () => {
  const { west, stored } = await diverged();
  await west.elsewhere('t1', { killAt: 'file-checked-out' });
  const journal = west.root.path(
    '.git',
    west.root.list('.git').find((name) => name.endsWith('.journal')),
  );
  const fixture = path.join(import.meta.dirname, '../fixtures/worktree-journal-v1/reset.json');
  fs.copyFileSync(fixture, journal);
  await west.item.open();
  expect(picture(west.tree)).toEqual(stored);
});
