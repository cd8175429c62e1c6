// The base branch's hooks and its signature rule hold for every strategy, wherever that branch is.
import { describe, expect, test } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { LANDED, STRATEGIES, filesOn, readyToLand } from './land.mjs';
import {
  configure,
  divergedItem,
  expectRefusal,
  expectSound,
  hook,
  onDefaultRoute,
  script,
  testWithNewGit,
} from './support.mjs';

/** Settings for a stand-in of GPG, which signs anything and trusts any signature. */
function signer() {
  const body = String.raw`cat >/dev/null
    case "$*" in
    *--verify*) printf '\n[GNUPG:] GOODSIG 1234 Test\n[GNUPG:] TRUST_ULTIMATE 0 pgp\n' ;;
    *) printf '\n[GNUPG:] SIG_CREATED \n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----\n' ;;
    esac`;
  return { 'gpg.program': script(scratch(), 'gpg', body).path('gpg') };
}

onDefaultRoute(() => {
  describe.each(STRATEGIES)('%s', (strategy) => {
    describe.each(['the root', 'no worktree'])('with the base in %s', (place) => {
      const landings = (item) => [() => item.land({ strategy }), () => item.land({ strategy, verify() {} })];

      test('merge.verifySignatures keeps an unsigned commit out', async () => {
        const { item, root, tree } = await readyToLand(place);
        configure(root, { ...signer(), 'merge.verifySignatures': true });
        for (const land of landings(item))
          expect((await expectRefusal('ERR_GIT_FAILED', [root, tree], land)).message).toContain('signature');
        tree.git('commit', '--amend', '--no-edit', '--gpg-sign');
        expect((await landings(item)[1]()).status).toBe('merged');
      });

      test('pre-merge-commit sees what would land, staged on the base branch, and may refuse it', async () => {
        const { item, root, tree } = await readyToLand(place);
        const sees = 'git symbolic-ref HEAD; git diff --cached --name-only; git diff --name-only; cat two.txt';
        hook(root, 'pre-merge-commit', `{ ${sees}; } | xargs; exit 1`);
        for (const land of landings(item)) {
          const { message } = await expectRefusal('ERR_GIT_FAILED', [root, tree], land);
          expect(message).toContain('refs/heads/main d/one.txt gone.txt shared.txt two.txt 2');
        }
        configure(root, { 'branch.main.mergeOptions': '--no-verify' });
        await item.land({ strategy });
        expect(filesOn(root)).toEqual(LANDED);
        expectSound(root);
        expect(root.list('.git').filter((name) => name.endsWith('.scratch'))).toEqual([]);
      });
    });

    test("a message hook finds itself on the base branch, and not on the root's", async () => {
      const { item, root } = await readyToLand('no worktree');
      hook(root, 'prepare-commit-msg', 'git branch --show-current >"$1"');
      await item.land({ strategy });
      expect(root.git('log', '-1', '--format=%s', 'main')).toBe('main');
    });
  });

  test.each(['pre-merge-commit', 'commit-msg'])(
    "a tracked %s holds though the root's branch lacks it",
    async (name) => {
      const { item, root, tree } = await divergedItem(api, configure(repository(), { 'core.hooksPath': '.githooks' }));
      script(root, `.githooks/${name}`, 'echo not today; exit 1').commit('add the hook');
      root.git('switch', '--quiet', '--create', 'older', 'HEAD~');
      expect((await expectRefusal('ERR_GIT_FAILED', [root, tree], () => item.land())).message).toContain('not today');
    },
  );

  test("a hook that only the root's folder has, as husky leaves it, holds for a base that is nowhere", async () => {
    const { item, root, tree } = await readyToLand('no worktree');
    script(configure(root, { 'core.hooksPath': '.husky/_' }), '.husky/_/pre-merge-commit', 'echo not today; exit 1');
    expect((await expectRefusal('ERR_GIT_FAILED', [root, tree], () => item.land())).message).toContain('not today');
  });

  testWithNewGit('a hook finds itself on a base that is nowhere in a reftable too', async () => {
    const root = scratch();
    root.git('init', '--quiet', '--ref-format=reftable', '--initial-branch=main');
    configure(root, { 'user.name': 'Test', 'user.email': 'test@example.com' }).commit('seed', { 'a.txt': 'a\n' });
    const { item } = await divergedItem(api, root);
    root.git('switch', '--quiet', '--create', 'human');
    hook(root, 'pre-merge-commit', 'echo on $(git branch --show-current) $(git diff --cached --name-only); exit 1');
    expect((await expectRefusal('ERR_GIT_FAILED', [root], () => item.land())).message).toContain('on main item.txt');
  });

  test('a verify that returns false refuses, and any other value passes', async () => {
    const { item, root, tree } = await readyToLand();
    for (const verify of [() => false, async () => false])
      await expectRefusal('ERR_VERIFY_FAILED', [root, tree], () => item.land({ verify }));
    expect((await item.land({ verify: () => 0 })).status).toBe('merged');
  });
});
