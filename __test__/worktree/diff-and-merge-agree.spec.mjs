// Many small branches that touch the same few files, each diffed and merged in process and then by git.
import { expect } from 'vitest';
import { api, random, repository, seeds } from '../support/index.mjs';
import { editor } from './random-edits.mjs';
import { filesIn, planItem, testWithNewGit, withEnvironment } from './support.mjs';

for (const seed of seeds(4)) {
  testWithNewGit(`diffs and merges equal git's (seed ${seed})`, async () => {
    const dice = random(seed);
    const { edit, newFile } = editor(dice);
    const root = repository({});
    const { item, tree } = planItem(api, root);
    const agents = new api.AgentWorktree(root.dir);
    const regularFiles = (dir) =>
      Object.entries(filesIn(dir)).flatMap(([file, content]) =>
        content.startsWith('-> ') || file.includes('.git') ? [] : file,
      );
    const throughGit = (call) => withEnvironment({ AGENT_STATE_GIT: 'cli' }, call);
    let merges = 0;

    for (let round = 0; round < 40; round += 1) {
      newFile()(root);
      await agents.commitWorkingTree('base');
      await item.create();
      const shared = [dice.pick(regularFiles(root)), dice.pick(regularFiles(root))];
      for (const side of [tree, root]) {
        for (let edits = 1 + dice.below(4); edits > 0; edits -= 1) {
          edit(regularFiles(side).filter((file) => shared.includes(file)))(side);
        }
      }
      await item.commit('theirs');
      const ours = await agents.commitWorkingTree('ours');

      expect(await item.diff()).toEqual(await throughGit(() => item.diff()));
      const preview = await item.preview();
      expect(preview).toEqual(await throughGit(() => item.preview()));
      if (ours.hash && preview.files.length > 0 && preview.conflicts.length === 0) {
        const expected = root.git('merge-tree', '--write-tree', 'main', 'ws/one');
        const outcome = await item.integrate().catch((error) => void expect(error.code).toBe('ERR_WOULD_OVERWRITE'));
        if (outcome?.hash) expect(root.git('rev-parse', `${outcome.hash}^{tree}`)).toBe(expected);
        merges += outcome?.hash ? 1 : 0;
      }
      await item.remove();
    }
    expect(merges).toBeGreaterThan(0);
  });
}
