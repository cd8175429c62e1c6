// The options that every call takes, its progress, and the log.
import { spawnSync } from 'node:child_process';
import { getEventListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { api, packageRoot, rejection, repository } from '../support/index.mjs';
import { divergedItem, expectRefusal, hook, onDefaultRoute, planItem } from './support.mjs';

const MANY = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`d${n % 9}/${n}`, `${n}`]));

test('every call takes a signal, starts nothing under one that is aborted, and lets go of it', async () => {
  const { item, root, tree } = await divergedItem(api, repository());
  const agents = new api.AgentWorktree(root.write({ 'b.txt': '' }).dir);
  const calls = [
    ...[
      'create',
      'open',
      'currentHead',
      'isClean',
      'branchHasCommits',
      'diff',
      'preview',
      'integrate',
      'status',
      'sync',
      'abortSync',
      'land',
      'evict',
      'remove',
    ].map((name) => (options) => item[name](options)),
    ...['create', 'merge', 'cleanup'].map((name) => (options) => agents[name]('one', options)),
    ...[api.listWorktrees, api.listDiscarded, api.pruneDiscarded, api.diskUsage].map(
      (call) => (options) => call(root.dir, options),
    ),
    (options) => item.commit('work', undefined, options),
    (options) => item.recover('id', options),
    (options) => agents.commitWorkingTree('work', undefined, options),
    (options) => agents.currentHead(options),
  ];
  const signal = AbortSignal.abort('enough');
  for (const call of calls) {
    expect(await expectRefusal('ABORT_ERR', [root, tree], () => call({ signal }))).toMatchObject({
      name: 'AbortError',
      cause: 'enough',
    });
    for (const wrong of [{ signal: 'soon' }, { onProgress: true }])
      expect((await rejection(call(wrong))).code).toBe('ERR_INVALID_ARGUMENT');
  }
  const unused = new AbortController().signal;
  await item.isClean({ signal: unused });
  expect(getEventListeners(unused, 'abort')).toEqual([]);
});

onDefaultRoute((route) => {
  test("each phase of an item's life counts up, and ends complete before the call settles", async () => {
    const { item, tree } = planItem(api, repository(MANY));
    const phasesOf = async (call) => {
      const [reports, last] = [[], new Map()];
      await call({ onProgress: (report) => reports.push(report) });
      for (const { phase, done, total } of reports) {
        expect(done).toBeGreaterThanOrEqual(last.get(phase)?.done ?? 0);
        last.set(phase, { done, total });
      }
      const count = reports.length;
      await sleep(60);
      expect([reports.length, [...last.values()].filter(({ done, total }) => done !== total)]).toEqual([count, []]);
      return Object.fromEntries([...last].map(([phase, { done }]) => [phase, done]));
    };
    expect(await phasesOf((options) => item.create(options))).toEqual({ checkout: route ? 1 : 201 });
    tree.write({ a: 'a', b: 'b' });
    expect(await phasesOf((options) => item.commit('work', [], options))).toEqual({ stage: 1, commit: 1 });
    expect(await phasesOf((options) => item.integrate(options))).toEqual({ merge: 2 });
    expect(await phasesOf((options) => item.remove(options))).toEqual({ status: 1, remove: 1 });
  });
});

test('a listener that throws does not stop the call', async () => {
  const { item } = planItem(api, repository());
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const onProgress = vi.fn(() => JSON.parse(''));
  expect([await item.open({ onProgress }), onProgress.mock.calls.length, warn.mock.calls.length]).toEqual([
    'created',
    1,
    1,
  ]);
  warn.mockRestore();
});

test('the log has each call, route, command and wait, and neither content nor secret', () => {
  const root = hook(repository(), 'pre-commit', 'cat b.txt; exit 1').write({
    'b.txt': 'SECRET content',
    '.git/index.lock': '',
  });
  const program = `const agents = new (require(${JSON.stringify(packageRoot)}).AgentWorktree)('.');
    const commit = () => agents.commitWorkingTree('SECRET message').catch(() => {});
    commit().then(() => fs.rmSync('.git/index.lock', { force: true })).then(commit)
      .then(() => child_process.execSync('git config hook.https://me:SECRET@127.0.0.1/a.event true'))
      .then(() => agents.currentHead());`;
  const run = (AGENT_STATE_LOG) =>
    spawnSync(process.execPath, ['--eval', program], {
      cwd: root.dir,
      encoding: 'utf8',
      env: { ...process.env, AGENT_STATE_LOG, GIT_TOKEN: 'SECRET' },
    });
  const { stdout, stderr } = run('1');
  for (const line of [
    /id=1 method=AgentWorktree.commitWorkingTree.* waiting for the lock \S+index.lock/,
    /id=1 .* failed with ERR_LOCKED after [\d.]+ ms/,
    /id=2 .* stage runs in process/,
    /id=2 .* running git -C \S+ hook run .* pre-commit/,
    /id=3 .* head runs through git, for the setting hook.<url>.event/,
    /id=3 .* finished in [\d.]+ ms/,
  ])
    expect(stderr).toMatch(line);
  expect([stdout, stderr.includes('SECRET'), run('').stderr, run('0').stderr]).toEqual(['', false, '', '']);
});
