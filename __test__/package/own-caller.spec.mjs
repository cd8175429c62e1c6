// A call that would wait for the call that it runs in rejects. One that merely starts there waits, and runs.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { machines } from '../handover/support.mjs';
import { api, packageRoot, rejection, repository, scratch } from '../support/index.mjs';
import { hook, onBothRoutes, startItem } from '../worktree/support.mjs';

const REFUSED = { code: 'ERR_LOCKED', message: expect.stringContaining('the call that it runs in') };

/** A shell command that runs `call` with the package, and the way to read how that ended. */
function calling(call) {
  const dir = scratch();
  const source = `const api = require(${JSON.stringify(packageRoot)});
    const report = (text) => require('node:fs').writeFileSync(${JSON.stringify(dir.path('outcome'))}, text);
    ${call}.then(() => report('ok'), (error) => report(error.code));`;
  dir.write({ 'call.cjs': source, outcome: '' });
  return { command: `"${process.execPath}" "${dir.path('call.cjs')}"`, outcome: () => dir.read('outcome') };
}
const commitIn = ({ dir }) => `new api.AgentWorktree(${JSON.stringify(dir)}).commitWorkingTree('log', ['log.md'])`;

async function itemWithWork(root = repository(), id = 'one') {
  const planned = await startItem(api, root, id);
  planned.tree.commit('work', { [`${id}.txt`]: 'work\n' });
  return planned;
}

onBothRoutes(() => {
  test('a hook cannot change the working tree that it runs in, but can change another', async () => {
    const { root, item } = await itemWithWork();
    const [own, other] = [root, repository()].map((tree) => calling(commitIn(tree.write({ 'log.md': 'merged\n' }))));
    hook(root, 'post-merge', `${own.command}\n${other.command}`);
    expect((await item.integrate()).status).toBe('merged');
    expect([own.outcome(), other.outcome()]).toEqual(['ERR_LOCKED', 'ok']);
  });

  test('nor can a filter', async () => {
    const root = repository({ '.gitattributes': '*.data filter=calls\n' });
    const { command, outcome } = calling(commitIn(root.write({ 'log.md': 'filtered\n', 'a.data': 'data\n' })));
    root.git('config', 'filter.calls.clean', `[ -e .git/called ] || { : > .git/called; ${command} < /dev/null; }; cat`);
    await new api.AgentWorktree(root.dir).commitWorkingTree('data', ['a.data']);
    expect(outcome()).toBe('ERR_LOCKED');
  });

  test("a hook's background job waits for the lock, and gets it", async () => {
    const { root, item } = await itemWithWork();
    const { command, outcome } = calling(commitIn(root.write({ 'log.md': 'merged\n' })));
    const log = scratch().write({ log: '' }).path('log');
    // The hook goes on, and keeps the lock held, until the job has begun to wait.
    const script = `(AGENT_STATE_LOG=1 ${command} > /dev/null 2> "${log}" < /dev/null &)
      until grep -q -e 'waiting for the lock' -e 'failed with' "${log}"; do sleep 0.05; done`;
    hook(root, 'post-merge', script);
    await item.integrate();
    await vi.waitUntil(outcome, { timeout: 60_000 });
    expect(outcome()).toBe('ok');
  });
});

describe('a verify', () => {
  test('that awaits another verified landing on its branch is refused, and a plain one lands', async () => {
    const first = await itemWithWork();
    const second = await itemWithWork(first.root, 'two');
    const refusal = await rejection(first.item.land({ verify: () => second.item.land({ verify() {} }) }));
    expect(refusal).toMatchObject(REFUSED);
    expect((await first.item.land({ verify: () => second.item.land() })).status).toBe('merged');
  });

  test('that only starts one has it land next', async () => {
    const first = await itemWithWork();
    const second = await itemWithWork(first.root, 'two');
    let next;
    const verify = async () => {
      next = second.item.land({ verify() {} });
      await sleep(100);
    };
    expect([(await first.item.land({ verify })).status, (await next).status]).toEqual(['merged', 'merged']);
  });
});

describe('a turn', () => {
  function session() {
    const home = scratch();
    const storeAt = (state) =>
      new api.FilesystemSessionStore(home.path('store'), home.path(state), { requiredFiles: [] });
    const store = storeAt('state');
    return {
      home,
      store,
      storeAt,
      turn: (turnKey, body = () => {}, id = 's1') => store.runTurn(id, { turnKey }, body),
    };
  }

  test.each([
    ['by returning it', (inner) => inner()],
    ['with others', (inner) => Promise.all([inner(), sleep(1)])],
    ['in a race', (inner) => Promise.race([inner(), new Promise(() => {})])],
    ['whatever its outcome', (inner) => Promise.allSettled([inner()]).then(([{ reason }]) => Promise.reject(reason))],
    ['through handlers', (inner) => inner().then(String).finally(String)],
    ['through a timer', (inner) => new Promise((done, fail) => setTimeout(() => inner().then(done, fail)))],
    [
      'some time after starting it',
      async (inner) => {
        const started = inner();
        await sleep(50);
        await started;
      },
    ],
  ])('that awaits another of its session %s is refused, and the session goes on', async (_, awaiting) => {
    const { turn } = session();
    expect(await rejection(turn('outer', () => awaiting(() => turn('inner'))))).toMatchObject(REFUSED);
    expect(await turn('next')).toMatchObject({ status: 'committed', version: 1 });
  });

  test("is refused also through another session's turn, and under another name of its folder", async () => {
    const { home, turn, storeAt } = session();
    expect(await rejection(turn('a', () => turn('b', () => turn('c'), 's2')))).toMatchObject(REFUSED);
    fs.symlinkSync(home.path('state'), home.path('link'), 'junction');
    const inner = () => storeAt('link').runTurn('s1', { turnKey: 'inner' }, () => {});
    expect(await rejection(turn('outer', inner))).toMatchObject(REFUSED);
  });

  test("is refused if it awaits another session's turn with the same worktree", async () => {
    const { east } = machines();
    expect(await rejection(east.run(() => east.run(undefined, 'inner', 's2')))).toMatchObject(REFUSED);
  });

  test('cannot hydrate or dehydrate its own folder', async () => {
    const { store, turn } = session();
    await turn('first');
    const codes = async () => [
      (await rejection(store.hydrate('s1'))).code,
      (await rejection(store.dehydrate('s1'))).code,
    ];
    expect((await turn('second', codes)).result).toEqual(['ERR_LOCKED', 'ERR_LOCKED']);
  });

  test('may await a turn of another session, and may start the next of its own', async () => {
    const { turn } = session();
    let next;
    const { result } = await turn('first', async () => {
      next = (async () => await turn('second'))();
      await sleep(100);
      return (await turn('other', undefined, 's2')).status;
    });
    expect([result, (await next).version]).toEqual(['committed', 2]);
  });
});
