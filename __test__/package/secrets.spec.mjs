// No error, cause or line of the log quotes a secret.
import { spawnSync } from 'node:child_process';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { machines } from '../handover/support.mjs';
import { api, packageRoot, rejection, repository, scratch } from '../support/index.mjs';
import { hook, onBothRoutes } from '../worktree/support.mjs';

const SECRET = 'a-throwaway-word';
const everything = (error) => inspect(error, { depth: null, maxStringLength: null });

test('the advice to fetch does not quote the address that the base branch follows', async () => {
  const { east, west } = machines();
  west.root.git('config', 'branch.main.remote', `https://ci:${SECRET}@git.invalid/project.git`);
  east.root.git('remote', 'remove', 'origin');
  east.root.commit('not fetched yet', { 'new.txt': 'new\n' });
  await east.run();
  const error = await rejection(west.run());
  expect(error.message).toContain('git fetch "$(git config branch.main.remote)" main');
  expect(everything(error)).not.toContain(SECRET);
});

onBothRoutes(() => {
  test("a hook's words are quoted without the secrets among them", async () => {
    const root = repository().write({ 'b.txt': 'b\n' });
    const lines = [
      `unable to access 'https://${SECRET}@git.invalid/a.git/'`,
      `postgres://me:x/${SECRET}@db.invalid/agents`,
      `https://blob.invalid/a?sv=1&sig=${SECRET}`,
      `AccountName=me;AccountKey=${SECRET}`,
      `Authorization: Bearer ${SECRET}`,
    ];
    hook(root, 'pre-commit', `${lines.map((line) => `echo "${line}"`).join('\n')}\nexit 1`);
    const error = await rejection(new api.AgentWorktree(root.dir).commitWorkingTree('add b'));
    expect(error.cause.stderr).toContain("unable to access 'https://git.invalid/a.git/'");
    expect(everything(error)).not.toContain(SECRET);
  });
});

test('a connection string in the place of a folder is in no message, and not in the log', () => {
  const folder = scratch().write({ file: '' }).path(`file/AccountName=me;AccountKey=${SECRET}`);
  const source = `const store = new (require(process.argv[1]).FilesystemSessionStore)(process.argv[2], process.argv[2]);
    store.runTurn('s1', { turnKey: 'a' }, () => {}).catch(console.error);
    store.runTurn('s1', { turnKey: 'b' }, () => {}).catch(console.error);`;
  const env = { ...process.env, AGENT_STATE_LOG: '1' };
  const { stderr } = spawnSync(process.execPath, ['-e', source, packageRoot, folder], { env, encoding: 'utf8' });
  expect(stderr).toMatch(/Error: .*AccountKey=\*\*\*/);
  expect(stderr).not.toContain(SECRET);
});
