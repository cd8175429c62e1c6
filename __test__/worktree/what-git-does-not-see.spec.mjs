// A file can hold more than its blob does: what a filter strips, and its permissions. The index can hold more than the files.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { api, rejection, repository } from '../support/index.mjs';
import {
  KILL_CALLER,
  configure,
  divergedItem,
  expectSound,
  hook,
  integrateInChild,
  killedAt,
  onBothRoutes,
  status,
  text,
} from './support.mjs';
import { lost } from './work.mjs';

const CLASH = [{ 'c.txt': 'item\n' }, { 'c.txt': 'root\n' }];
const modeOf = (dir, name) => fs.statSync(dir.path(name)).mode & 0o777;

/** The base branch has changed the first line of a notebook, whose outputs a filter keeps out of the repository. */
function withNotebook() {
  const root = repository({ '.gitattributes': '*.nb filter=strip\n', 'a.nb': text() });
  configure(root, { 'filter.strip.clean': 'grep -v ^output', 'filter.strip.smudge': 'cat' });
  return divergedItem(api, root, undefined, { 'a.nb': text({ 1: 'root' }) });
}

/** Stages a version of a file, and then overwrites the file. Gives the staged blob. */
function stageAndOverwrite(dir, name) {
  dir.write({ [name]: 'only staged\n' }).git('add', name);
  dir.write({ [name]: 'later\n' });
  return dir.git('rev-parse', `:${name}`);
}

function outlivesGc(root, blob) {
  root.git('gc', '--quiet', '--prune=now');
  return root.git('cat-file', 'blob', blob);
}

onBothRoutes(() => {
  test.each([
    ['is kept if a filter strips some of it', 'output: 42\n', 1],
    ['leaves no copy if the filter strips nothing', '', 0],
  ])('a carried edit %s', async (_, output, entries) => {
    const { item, root, tree } = await withNotebook();
    const edit = text({ 9: 'agent' }) + output;
    tree.write({ 'a.nb': edit });
    await item.land({ strategy: 'squash' });
    expect(tree.read('a.nb')).toBe(text({ 1: 'root', 9: 'agent' }));
    expect([(await api.listDiscarded(root.dir)).length, lost(root, 'output: 42').length]).toEqual([
      entries,
      1 - entries,
    ]);
    expectSound(root);
  });

  test('a carried edit stays private', async () => {
    needs('modes');
    const { item, tree } = await withNotebook();
    fs.chmodSync(tree.write({ 'a.nb': text({ 9: 'agent' }) }).path('a.nb'), 0o600);
    await item.land({ strategy: 'squash' });
    expect([tree.read('a.nb'), modeOf(tree, 'a.nb')]).toEqual([text({ 1: 'root', 9: 'agent' }), 0o600]);
  });

  test('after a check that fails, a file has its own bytes and permissions again', async () => {
    const { item, root, tree } = await withNotebook();
    const notebook = `${text()}output: 42\n`;
    fs.chmodSync(tree.write({ 'a.nb': notebook }).path('a.nb'), 0o600);
    tree.git('add', 'a.nb');
    const mode = modeOf(tree, 'a.nb');
    const verify = () => Promise.reject(new Error(tree.read('a.nb')));
    expect((await rejection(item.land({ verify }))).message).toBe(text({ 1: 'root' }));
    expect([tree.read('a.nb'), modeOf(tree, 'a.nb'), await item.isClean()]).toEqual([notebook, mode, true]);
    await item.land({ verify() {} });
    expect(root.list('.git/worktrees/one').filter((name) => name.includes('backups'))).toEqual([]);
  });

  test('an eviction keeps a version that only the index has', async () => {
    const { item, root, tree } = await divergedItem(api, repository());
    const blob = stageAndOverwrite(tree, 'a.txt');
    await item.evict();
    expect([outlivesGc(root, blob), root.git('show', 'ws/one:a.txt')]).toEqual(['only staged', 'later']);
  });

  test('abortSync() keeps a version that only the index has, and recover() stages it again', async () => {
    const { item, root, tree } = await divergedItem(api, repository(), ...CLASH);
    await item.sync();
    const blob = stageAndOverwrite(tree, 'c.txt');
    await item.abortSync();
    expect([outlivesGc(root, blob), status(tree)]).toEqual(['only staged', []]);
    const { id } = (await api.listDiscarded(root.dir)).find(({ files }) => files.length === 0);
    const again = root.at('../again');
    await new api.IsolatedWorktree(root.dir, again.dir, 'again', 'main').recover(id);
    expect(again.git('rev-parse', ':c.txt')).toBe(blob);
  });

  test('the undo after a kill keeps a version that only the index has', async () => {
    const planned = await divergedItem(api, repository(), undefined, { 'a.txt': 'root\n' });
    await killedAt('files-updated', planned, 'sync');
    planned.root.remove('.git/worktrees/one/index.lock');
    const blob = stageAndOverwrite(planned.tree, 'a.txt');
    await planned.item.open();
    expect(outlivesGc(planned.root, blob)).toBe('only staged');
  });

  test('abortSync() deletes a file again that the agent had deleted, and tells the hook', async () => {
    const { item, root, tree } = await divergedItem(api, repository(), CLASH[0], { ...CLASH[1], 'a.txt': 'root\n' });
    tree.remove('a.txt');
    await item.sync();
    hook(root, 'post-index-change', `echo "$*" >>"${root.path('.git/heard')}"`);
    await item.abortSync();
    expect([root.read('.git/heard'), status(tree)]).toEqual([expect.stringContaining('1 0'), [' D a.txt']]);
  });

  test("after a kill, a person's own merge of the same branch stays", async () => {
    const planned = await divergedItem(api, repository(), { 'a.txt': 'item\n' });
    const { item, root } = planned;
    hook(root, 'commit-msg', KILL_CALLER);
    expect(await integrateInChild(planned)).toBe('SIGKILL');
    root.remove('.git/hooks/commit-msg').git('merge', '--abort');
    root.git('merge', '--no-commit', 'ws/one');
    root.write({ 'a.txt': 'item, and mine\n' }).git('add', 'a.txt');
    expect((await rejection(item.integrate())).code).toBe('ERR_MERGE_IN_PROGRESS');
    expect([root.git('show', ':a.txt'), root.has('.git/MERGE_HEAD')]).toEqual(['item, and mine', true]);
  });
});
