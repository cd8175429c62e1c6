// Calls that wait, or were killed, while a person or another call goes on working.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import {
  cases,
  commitIn,
  divergedItem,
  hook,
  integrateInChild,
  killedAt,
  onBothRoutes,
  planItem,
  script,
  seed,
  startItem,
  status,
  text,
} from './support.mjs';
import { lost } from './work.mjs';

/** Integrates in a process that is killed, with its git, once the files are merged and before the commit is made. */
async function killedMerge(started) {
  hook(started.root, 'pre-merge-commit', 'kill -9 $CALLER $PPID');
  if ((await integrateInChild(started)) !== 'SIGKILL') throw new Error('The merge was not killed');
  started.root.remove('.git/hooks/pre-merge-commit');
}

/** Whether any file below `dir`, its git folder included, holds exactly `content`. */
const holdsCopy = (dir, content) =>
  fs
    .readdirSync(dir.dir, { recursive: true })
    .some((name) => fs.lstatSync(dir.path(name)).isFile() && dir.read(name) === content);

onBothRoutes(() => {
  cases([
    {
      name: 'an edit that only shortens a merged file after a kill is not taken for a torn write',
      expect: { editKept: true },
      async run({ api, repo, attempt }) {
        const root = repo(seed({ 'a.txt': 'old\n' }));
        const started = await divergedItem(api, root, { 'a.txt': 'keep this\nand this\nbut not this\n' });
        await killedMerge(started);
        root.write({ 'a.txt': 'keep this\nand this\n' });
        await attempt(() => started.item.integrate());
        return { editKept: holdsCopy(root, 'keep this\nand this\n') };
      },
    },
    {
      name: 'a killed merge is not committed as a change of the root after the user has committed another file',
      expect: { mergedFilesInPlainCommits: [] },
      async run({ api, repo, attempt }) {
        const root = repo(seed({ 'a.txt': 'old\n', 'notes.txt': 'n\n' }));
        await killedMerge(await divergedItem(api, root, { 'a.txt': 'merged\n', 'item.txt': 'i\n' }));
        const before = root.git('rev-parse', 'HEAD');
        root.write({ 'notes.txt': 'mine\n' }).git('commit', '--quiet', '-m', 'notes', 'notes.txt');
        await attempt(() => new api.AgentWorktree(root.dir).commitWorkingTree('sweep'));
        const plain = ['log', '--first-parent', '--no-merges', '--format=', '--name-only', `${before}..`];
        return { mergedFilesInPlainCommits: root.lines(...plain, '--', 'a.txt', 'item.txt') };
      },
    },
    {
      name: "a merge does not overwrite an edit that is saved while it waits for the index's lock",
      expect: { file: 'mine\n' },
      async run({ api, repo, attempt }) {
        const { root, tree, item } = await startItem(api, repo());
        tree.commit('item work', { 'a.txt': 'merged\n' });
        root.write({ '.git/index.lock': '' });
        const merging = attempt(() => item.integrate());
        await sleep(500);
        root.write({ 'a.txt': 'mine\n' }).remove('.git/index.lock');
        await merging;
        return { file: root.read('a.txt') };
      },
    },
    {
      name: "agents' merges that wait for one repository hold up no call on another",
      expect: { other: 'answered' },
      async run({ api, tmp, repo }) {
        const [root, other] = [repo(), repo(undefined, { name: 'other' })];
        const agents = new api.AgentWorktree(root.dir);
        const ids = Array.from({ length: 70 }, (_, n) => `n${n}`);
        for (const id of ids) await agents.create(id);
        hook(root, 'pre-commit', `touch '${tmp.path('began')}'; until [ -e '${tmp.path('go')}' ]; do sleep 0.05; done`);
        root.write({ 'a.txt': 'edited\n' });
        const slowCommit = agents.commitWorkingTree('slow');
        while (!tmp.has('began')) await sleep(10);
        const merges = Promise.allSettled(ids.map((id) => agents.merge(id)));
        await sleep(500);
        const head = new api.AgentWorktree(other.dir).currentHead().then(() => 'answered');
        const seen = await Promise.race([head, sleep(4000, 'still waiting', { ref: false })]);
        tmp.write({ go: '' });
        await Promise.all([slowCommit, merges, head]);
        return { other: seen };
      },
    },
    {
      name: 'listWorktrees does not call a worktree clean and merged when its commits cannot be counted',
      expect: { looksFinished: false },
      async run({ api, repo, attempt }) {
        const { root, tree } = await startItem(api, repo());
        const lost = tree.commit('first', { 'first.txt': '1\n' }).git('rev-parse', 'HEAD');
        tree.commit('second', { 'second.txt': '2\n' });
        root.remove(`.git/objects/${lost.slice(0, 2)}/${lost.slice(2)}`);
        const { value: [listed] = [] } = await attempt(() => api.listWorktrees(root.dir));
        return { looksFinished: listed?.state === 'clean' && listed.unmergedCommits === 0 };
      },
    },
  ]);

  test('an edit after the user has aborted a killed merge is simply an edit', async () => {
    const started = await divergedItem(api, repository(), { 'a.txt': 'merged\n' });
    await killedMerge(started);
    started.root.git('reset', '--hard');
    await commitIn(api, started.root.write({ 'a.txt': 'mine\n' }));
    expect(started.root.git('show', 'HEAD:a.txt')).toBe('mine');
  });

  test('a file that was shortened or emptied after a killed create is kept', async () => {
    const planned = planItem(api, repository({ 'a.txt': 'one\ntwo\n', 'b.txt': 'b\n' }));
    await killedAt('worktree-filled', planned, 'create');
    planned.tree.write({ 'a.txt': 'one\n', 'b.txt': '' });
    expect([await planned.item.open(), status(planned.tree)]).toEqual(['adopted', [' M a.txt', ' M b.txt']]);
  });

  test('a worktree that is being made or removed is never listed as broken', async () => {
    const root = repository(Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`d${n % 9}/${n}`, ''])));
    const { item } = planItem(api, root);
    const [states, rounds] = [new Set(), { left: 10 }];
    const watch = async () => {
      while (rounds.left > 0) for (const { state } of await api.listWorktrees(root.dir)) states.add(state);
    };
    const watcher = watch();
    for (; rounds.left > 0; rounds.left -= 1) await item.create().then(() => item.remove());
    await watcher;
    expect([...states].filter((state) => state !== 'clean')).toEqual([]);
  });

  test.each(['temporary-written', 'atomic-staged'])(
    'what a kill at %s leaves in the git folder is collected by a call on any worktree',
    async (point) => {
      const planned = await startItem(api, repository());
      await killedAt(point, planned, 'commit', 'work');
      const ours = () => planned.root.list('.git').filter((name) => name.startsWith('agent-state'));
      expect(ours().length).toBeGreaterThan(1);
      await commitIn(api, planned.root);
      expect(ours()).toEqual([]);
    },
  );

  test('an agent that saves a file while a landing carries its edit along can go on committing', async () => {
    const root = repository({ 'b.txt': text(), '.gitattributes': '*.bin filter=saving\n' });
    const { item, tree } = await divergedItem(api, root, undefined, {
      'a.bin': 'x\n',
      'b.txt': text({ 1: 'root side' }),
    });
    tree.write({ 'b.txt': text({ 10: 'first edit' }) });
    // The filter only fixes the moment of the save: while the item's files are being brought up to date.
    const signals = scratch();
    const save = `echo 'second edit' >>'${tree.path('b.txt')}'`;
    script(signals, 'filter', `mkdir '${signals.path('saved')}' 2>/dev/null && ${save}; cat`);
    root.git('config', 'filter.saving.smudge', signals.path('filter'));

    await Promise.allSettled([item.land({ strategy: 'squash' })]);
    await item.commit('more work');
    expect([signals.has('saved'), lost(root, 'first edit', 'second edit', 'root side')]).toEqual([true, []]);
  });

  test('abortSync keeps an edit that is saved while it sets the earlier edits aside', async () => {
    const root = repository({ 'a.txt': 'a\n', 'b.txt': 'b\n' });
    const incoming = { 'a.txt': 'root side\n', 'b.txt': 'root side\n' };
    const { item, tree } = await divergedItem(api, root, { 'a.txt': 'item side\n' }, incoming);
    await item.sync();
    tree.write({ 'a.txt': 'both sides\n' });
    // The hook only fixes the moment of the save: when the call first writes a ref.
    const signals = scratch();
    const save = `echo 'late edit' >>'${tree.path('b.txt')}'`;
    hook(root, 'reference-transaction', `mkdir '${signals.path('saved')}' 2>/dev/null && ${save}; true`);

    await Promise.allSettled([item.abortSync()]);
    root.remove('.git/hooks/reference-transaction');
    expect([signals.has('saved'), lost(root, 'both sides', 'late edit')]).toEqual([true, []]);
  });
});

test('seventy hooks that wait hold up no call on another repository', async () => {
  const [root, signals] = [repository(), scratch()];
  const lane = await Promise.all(Array.from({ length: 70 }, (_, n) => startItem(api, root, `n${n}`)));
  execFileSync('mkfifo', [signals.path('go')]);
  const go = fs.openSync(signals.path('go'), 'r+');
  hook(root, 'pre-commit', `touch ${signals.dir}/$$; head -c1 ${signals.path('go')}`);
  const commits = Promise.all(lane.map(({ item, tree }) => tree.write({ 'b.txt': '' }) && item.commit('work')));
  try {
    await vi.waitUntil(() => signals.list().length > lane.length, { timeout: 120_000 });
    expect(await new api.AgentWorktree(repository().dir).currentHead()).toHaveLength(40);
  } finally {
    fs.writeSync(go, 'x'.repeat(lane.length));
    await commits;
    fs.closeSync(go);
  }
});
