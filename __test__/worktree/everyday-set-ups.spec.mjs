// The set-ups that people really have keep the everyday calls in process.
import { expect } from 'vitest';
import { SET_UPS } from '../../scripts/repository-set-ups.mjs';
import { onFoldingDisk } from '../support/disks.mjs';
import { api, repository, scratch } from '../support/index.mjs';
import { commandsBeyond, inSetUp, testIn } from './set-ups.mjs';
import { conversation, expectSound, planItem, status, text, watchingGit } from './support.mjs';

async function liveAnEverydayLife(setUp, clone) {
  const origin = repository({ 'src/App.txt': text(), 'README.md': 'r\n', '.gitignore': '.goodvibes/\n.codeep/\n' });
  const root = clone(origin, scratch().at('root'));
  const [first, second] = ['one', 'two'].map((id) => planItem(api, root, id));
  const { value, commands } = await watchingGit(async () => {
    for (const { item } of [first, second]) await item.create();
    first.tree.write({ 'src/App.txt': text({ 1: 'one' }), 'new/data.bin': '\0data' });
    second.tree.write({ 'src/App.txt': text({ 10: 'ten' }) });
    const seen = { isClean: [await first.item.isClean()] };
    await first.item.commit('scoped', ['src/App.txt', 'new']);
    await second.item.commit('sweep');
    seen.isClean.push(await first.item.isClean());
    seen.files = (await first.item.diff()).files;
    seen.statuses = [(await first.item.integrate()).status, (await second.item.integrate()).status];
    await new api.AgentWorktree(root.dir).commitWorkingTree('nothing');
    for (const { item } of [first, second]) await item.remove();
    const checkpoint = await new api.CheckpointStore(root.dir).create({ ...conversation('hi'), captureFiles: true });
    return { ...seen, isCaptured: Boolean(checkpoint.files) };
  });
  expect(commandsBeyond(setUp, commands)).toEqual([]);
  expect(value).toEqual({
    isClean: [false, true],
    files: ['new/data.bin', 'src/App.txt'],
    statuses: ['merged', 'merged'],
    isCaptured: true,
  });
  expect(root.read('src/App.txt').replaceAll('\r', '')).toBe(text({ 1: 'one', 10: 'ten' }));
  expect([root.read('new/data.bin'), status(root)]).toEqual(['\0data', []]);
  expect(root.git('config', '--list')).not.toContain('branch.ws/');
  if (setUp.global?.['commit.gpgSign']) root.git('verify-commit', 'HEAD', 'HEAD^1', 'HEAD^2');
  if (setUp === SET_UPS.LFS) expect(root.git('show', 'HEAD:new/data.bin')).toContain('oid sha256:');
  expectSound(root);
}

function define(name, setUp) {
  testIn(setUp)(`${name}: everyday calls stay in process`, () =>
    inSetUp(setUp, (clone) => liveAnEverydayLife(setUp, clone)),
  );
}

for (const [name, setUp] of Object.entries(SET_UPS)) define(name, setUp);
onFoldingDisk(() => define('macOS', SET_UPS.macOS));
