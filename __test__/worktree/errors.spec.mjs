// Errors: their facts, and the phrases of git's that callers match on.
import { expect, test } from 'vitest';
import { api, inProcess, rejection, repository } from '../support/index.mjs';
import {
  callItem,
  cases,
  commitIn,
  configure,
  divergedItem,
  expectRefusal,
  hook,
  onBothRoutes,
  planItem,
  request,
  startItem,
} from './support.mjs';
import { FATAL, land } from './work.mjs';

const objectFile = (root, name) => root.git('rev-parse', name).replace(/^../, '.git/objects/$&/');
const damage = (name, content) => (root) => {
  const file = objectFile(root, name);
  root.remove(file).write(content === undefined ? {} : { [file]: content });
};

onBothRoutes(() => {
  cases([
    {
      name: "a hook's refusal is ERR_GIT_FAILED whatever words the hook prints",
      expect: ['ERR_GIT_FAILED', 'ERR_GIT_FAILED', 'ERR_GIT_FAILED'],
      async run({ api, repo }) {
        const { root, tree, item } = await startItem(api, repo());
        tree.write({ 'a.txt': 'edited\n' });
        const codes = [];
        for (const words of [
          'test failed: expected Permission denied',
          'File too large: a.txt',
          'lint: No space left on device',
        ]) {
          hook(root, 'pre-commit', `echo '${words}' >&2; exit 1`);
          codes.push(await item.commit('work').catch((error) => error.code));
        }
        return codes;
      },
    },
  ]);

  test.each([
    ['index.lock', 'a held index', (root) => root.write({ '.git/worktrees/one/index.lock': '' })],
    ['cannot lock ref', 'a held branch', (root) => root.write({ '.git/refs/heads/ws/one.lock': '' })],
    ['cannot lock ref', 'a held HEAD', (root) => root.write({ '.git/worktrees/one/HEAD.lock': '' })],
    [
      'unable to write ref',
      'a reflog that is in the way',
      (root) => root.remove('.git/logs/refs/heads/ws/one').write({ '.git/logs/refs/heads/ws/one/x': '' }),
    ],
    ['bad object', 'a missing commit', damage('HEAD')],
    ['bad object', 'a missing tree', damage('HEAD^{tree}')],
    ['object file is empty', 'an empty commit object', damage('HEAD', '')],
    ['object file is empty', 'an empty tree object', damage('HEAD^{tree}', '')],
    ['loose object', 'a garbled commit', damage('HEAD', 'junk'.repeat(9))],
    ['corrupt', 'a garbled tree', damage('HEAD^{tree}', 'junk'.repeat(9))],
    ['corrupt', 'a garbled index', (root) => root.write({ '.git/worktrees/one/index': 'junk'.repeat(20) })],
    ['corrupt', 'an empty index', (root) => root.write({ '.git/worktrees/one/index': '' })],
    ['corrupt', 'an empty branch file', (root) => root.write({ '.git/refs/heads/ws/one': '' })],
  ])('a commit says "%s" for %s, so the caller keeps the worktree', async (phrase, _, prepare) => {
    const { item, root, tree } = await startItem(api, repository());
    prepare(root);
    tree.write({ 'b.txt': 'b\n' });
    expect(FATAL).toContain(phrase);
    expect(await land(item, ['b.txt'])).toEqual({
      status: 'failed',
      kept: true,
      said: expect.stringContaining(phrase),
    });
  });

  test('a commit says "unable to write new index" when it cannot', async () => {
    const planned = await startItem(
      api,
      repository(Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`d${n % 5}/${n}`, '']))),
    );
    planned.tree.write({ 'b.txt': 'b\n' });
    const wrapper = ['sh', '-c', 'trap "" XFSZ; ulimit -f 2; exec "$@"', 'sh'];
    const { error } = await inProcess(callItem, request(planned, 'commit', 'work'), { wrapper });
    expect(error).toEqual({ code: 'EFBIG', message: expect.stringContaining('unable to write new index') });
  });

  test.each([
    ['pre-merge-commit', async (root) => ({ ...(await divergedItem(api, root)), method: 'integrate' })],
    ['post-checkout', (root) => ({ ...planItem(api, root), method: 'create' })],
  ])("a %s hook that speaks like git is still a hook, and git's failure is the cause", async (name, start) => {
    const { item, root, method } = await start(repository());
    const words = "fatal: Unable to create 'x.lock': File exists";
    hook(root, name, `echo "${words}" >&2; exit 128`);
    const { cause } = await expectRefusal('ERR_GIT_FAILED', [root], () => item[method]());
    expect([cause.status > 0, cause.stderr]).toEqual([true, expect.stringContaining(words)]);
  });

  test("a filter's words do not decide the code", async () => {
    const root = configure(repository({ '.gitattributes': '*.x filter=x\n' }), {
      'filter.x.clean': 'echo "error: Permission denied" >&2; false',
      'filter.x.required': true,
    });
    expect((await rejection(commitIn(api, root.write({ 'a.x': 'x' })))).code).toBe('ERR_GIT_FAILED');
  });

  test('paths has all that the message only counts', async () => {
    const names = Array.from({ length: 12 }, (_, n) => `é${n + 10}`);
    const files = (text) => Object.fromEntries(names.map((name) => [name, text]));
    const { item, root } = await divergedItem(api, repository(), files('item'));
    const error = await expectRefusal('ERR_WOULD_OVERWRITE', [root.write(files('mine'))], () => item.integrate());
    expect([error.paths, error.message]).toEqual([names, expect.stringContaining('é19 and 2 more')]);
  });
});

test("the system's error is the cause", async () => {
  const { item, root } = planItem(api, repository());
  const { code, cause } = await rejection(root.write({ '.goodvibes': '' }) && item.create());
  expect([code, cause instanceof Error, cause.code, cause.errno < 0]).toEqual(['ENOTDIR', true, 'ENOTDIR', true]);
});
