// A signal stops a call wherever it is, and all is as it was.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { api, inProcess, packageRoot, rejection, repository, scratch, testOnLinuxWith } from '../support/index.mjs';
import {
  configure,
  divergedItem,
  expectSound,
  hook,
  onBothRoutes,
  planItem,
  request,
  script,
  watching,
} from './support.mjs';

const FILES = Object.fromEntries(Array.from({ length: 6 }, (_, n) => [`d${n % 3}/${n}.txt`, `old ${n}\n`]));
const edited = Object.fromEntries(Object.keys(FILES).map((name) => [name, 'new\n']));

/** Makes the call's last argument its options. */
const callWithSignal = (addon, { root, folder, method, args }) => {
  const setup = ['create', 'recover'].includes(method) ? { copyIgnored: ['.env'] } : {};
  const options = { signal: new AbortController().signal, ...setup };
  return new addon.IsolatedWorktree(root, folder, 'ws/one', 'main')[method](...args, options);
};

const dirty = async () => {
  const started = await divergedItem(api, repository(FILES));
  started.tree.write(edited);
  return started;
};
const SUBJECTS = {
  create: () => planItem(api, repository({ ...FILES, '.gitignore': '.goodvibes/\n.env\n' }).write({ '.env': 'e' })),
  commit: async () => ({ ...(await dirty()), args: ['work', []] }),
  integrate: () => divergedItem(api, repository(FILES), edited),
  evict: dirty,
  remove: dirty,
  async recover() {
    const started = await dirty();
    await started.item.remove();
    return { ...started, args: [(await api.listDiscarded(started.root.dir))[0].id] };
  },
};
/** Each fault point on a call's way, and whether an abort there still turns it back. A star marks those that only the in-process route has. */
const POINTS = {
  create: [
    'atomic-staged branch-created *worktree-registered *file-checked-out:3 worktree-filled file-copied',
    'worktree-made',
  ],
  commit: ['temporary-written atomic-staged commit-staged', '*ref-locked commit-recorded'],
  integrate: ['checkout-noted file-checked-out:3 files-updated', '*ref-locked head-moved'],
  evict: ['commit-staged', 'commit-recorded work-preserved removal-noted folder-moved worktree-forgotten'],
  remove: ['discarded-ref-written removal-noted', 'folder-moved discarded-tidying'],
  recover: ['branch-created file-copied:2', 'worktree-made discarded-ref-deleted'],
};

const isAlive = (pid) => !/^Z|^$/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout.trim());

/** A program that never ends, ignores being asked to, and has a child and an orphan. */
function hanging() {
  const pids = scratch();
  const note = (pid) => `touch ${pids.dir}/${pid}`;
  const body = `trap '' TERM; sleep 600 & ${note('$!')}; (sleep 600 & ${note('$!')}); ${note('$$')}; wait`;
  /** Aborts `call` once the program runs, and expects that to end all three. */
  async function abortDuring(call) {
    const controller = new AbortController();
    const outcome = call({ signal: controller.signal }).catch((error) => error);
    await vi.waitUntil(() => pids.list().length === 3, { timeout: 60_000 });
    controller.abort('enough');
    const settled = await outcome;
    expect(pids.list().filter(isAlive)).toEqual([]);
    return settled;
  }
  return { body, abortDuring };
}

const ABORTED = { name: 'AbortError', code: 'ABORT_ERR', cause: 'enough' };

onBothRoutes((route) => {
  const rows = Object.entries(POINTS).flatMap(([method, lists]) =>
    lists.flatMap((list, at) =>
      list
        .split(' ')
        .filter((point) => !(route && point.startsWith('*')))
        .map((point) => [method, point.replace('*', ''), at === 0 ? 'is undone' : 'finishes']),
    ),
  );

  test.each(rows)('%s, aborted at %s, %s', async (method, abortAt, expected) => {
    const { args = [], ...planned } = await SUBJECTS[method]();
    const { root, tree } = planned;
    const kept = () => [root.git('for-each-ref'), root.list('.git/discarded-work')];
    const before = kept();
    const { error, wasAborted, unchanged } = await watching([root, tree], () =>
      inProcess(callWithSignal, request(planned, method, ...args), { abortAt }),
    );
    const isUndone = expected === 'is undone';
    expect({ wasAborted, code: error?.code, unchanged }).toEqual({
      wasAborted: true,
      code: isUndone ? 'ABORT_ERR' : undefined,
      unchanged: isUndone,
    });
    if (isUndone) expect(kept()).toEqual(before);
    expectSound(root);
  });

  test.each([
    ['post-checkout', 'create'],
    ['pre-commit', 'commit'],
    ['prepare-commit-msg', 'evict'],
    ['pre-merge-commit', 'integrate'],
    ['commit-msg', 'integrate'],
  ])('an abort ends a %s hook with its children, and undoes the %s', async (name, method) => {
    const [{ item, root, tree, args = [] }, { body, abortDuring }] = [await SUBJECTS[method](), hanging()];
    hook(root, name, body);
    const { error, unchanged } = await watching([root, tree], async () => ({
      error: await abortDuring((options) => item[method](...args, options)),
    }));
    expect([error, unchanged]).toMatchObject([ABORTED, true]);
    expectSound(root);
  });

  test.each([
    ['filter', (program) => ({ 'filter.slow.clean': program })],
    ['signer', (program) => ({ 'commit.gpgSign': true, 'gpg.program': program })],
  ])('an abort ends a %s', async (_, settings) => {
    const [{ item, root, tree }, { body, abortDuring }] = [await dirty(), hanging()];
    const head = await item.currentHead();
    configure(root, settings(script(scratch(), 'slow', body).path('slow')));
    tree.write({ '.gitattributes': '*.big filter=slow\n', 'a.big': 'a' });
    expect([await abortDuring((options) => item.commit('work', [], options)), await item.currentHead()]).toMatchObject([
      ABORTED,
      head,
    ]);
    expectSound(root);
  });

  test.each([
    ['post-commit', 'commit', 'tree'],
    ['post-merge', 'integrate', 'root'],
  ])('an abort ends a %s hook, and the %s stands', async (name, method, where) => {
    const [{ args = [], ...planned }, { body, abortDuring }] = [await SUBJECTS[method](), hanging()];
    hook(planned.root, name, body);
    const { hash } = await abortDuring((options) => planned.item[method](...args, options));
    expect([hash, planned[where].state()]).toMatchObject([
      planned[where].git('rev-parse', 'HEAD'),
      { status: [], merging: false },
    ]);
    expectSound(planned.root);
  });

  test('a call that waits in the queue, or for the lock, is aborted without the one before it', async () => {
    const [{ item, root, tree }, { body, abortDuring }] = [await dirty(), hanging()];
    hook(root, 'pre-commit', `touch '${root.path('.git/started')}'\n${body}`);
    const waiters = [item, new api.IsolatedWorktree(root.dir, `${tree.dir}/../one`, 'ws/one', 'main')];
    const first = new AbortController();
    const blocked = item.commit('work', [], { signal: first.signal }).catch(({ code }) => code);
    await vi.waitUntil(() => root.has('.git/started'), { timeout: 60_000 });
    for (const waiter of waiters)
      expect((await rejection(waiter.remove({ signal: AbortSignal.timeout(50) }))).cause.name).toBe('TimeoutError');
    expect(await abortDuring(({ signal }) => (signal.addEventListener('abort', () => first.abort()), blocked))).toBe(
      'ABORT_ERR',
    );
  });
});

const hasScript = spawnSync('script', ['--version']).status === 0;

describe('on a terminal', () => {
  /** Commits, with a signer that asks on the terminal and then refuses. */
  async function signing() {
    const seen = scratch();
    const asks = `trap '' HUP; trap 'touch ${seen.path('interrupted')}; exit 1' INT; touch ${seen.path('asking')}; read answer </dev/tty; echo $answer >${seen.path('answer')}; exit 1`;
    const root = configure(repository(), {
      'commit.gpgSign': true,
      'gpg.program': script(seen, 'gpg', asks).path('gpg'),
    }).write({ 'b.txt': 'b\n' });
    seen.write({
      'commit.js': `new (require(${JSON.stringify(packageRoot)}).AgentWorktree)('.').commitWorkingTree('work', [], { signal: new AbortController().signal }).catch(() => {})`,
    });
    const terminal = spawn(
      'script',
      ['--quiet', '--command', `exec ${process.execPath} ${seen.path('commit.js')}`, '/dev/null'],
      { cwd: root.dir, stdio: ['pipe', 'ignore', 'inherit'] },
    );
    await vi.waitUntil(() => seen.has('asking'), { timeout: 60_000 });
    return { seen, type: (keys) => (terminal.stdin.write(keys), once(terminal, 'exit')) };
  }

  testOnLinuxWith(hasScript, "This case needs util-linux's script")('a signer can ask for a passphrase', async () => {
    const { seen, type } = await signing();
    await type('sesame\n');
    expect(seen.read('answer')).toBe('sesame\n');
  });

  testOnLinuxWith(hasScript, "This case needs util-linux's script")('Ctrl-C reaches the signer', async () => {
    const { seen, type } = await signing();
    await type('\x03');
    await vi.waitUntil(() => seen.has('interrupted'), { timeout: 60_000 });
    expect(seen.has('answer')).toBe(false);
  });
});
