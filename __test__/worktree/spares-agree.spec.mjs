// The same random history, with and without spares, must give the same worktrees.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, random, repository, scratch, seeds } from '../support/index.mjs';
import { editor } from './random-edits.mjs';
import { everythingAbout, identityOf, keepSpares, spares } from './spares-support.mjs';
import { configure, filesIn, hook, withEnvironment } from './support.mjs';

const SETTINGS = [
  { 'core.autocrlf': true },
  { 'core.autocrlf': false },
  { 'core.eol': 'crlf' },
  { 'core.eol': 'lf' },
  { 'core.symlinks': false },
  { 'core.fileMode': false },
  { 'index.version': 4 },
];
const PRIVATE_ATTRIBUTES = ['', '*.txt eol=crlf\n', '* -text\n', 'a* ident\n'];
const tally = { '': 0, cli: 0 };

function twin() {
  const home = scratch();
  const root = repository({}, home.at('root'));
  hook(root, 'post-checkout', `{ echo "$@"; git ls-files; find . | sort; } >>"${home.path('hook.log')}"`);
  const item = new api.IsolatedWorktree(root.dir, home.path('item'), 'ws/one', 'main');
  return { home, root, tree: home.at('item'), item };
}

const plainFiles = (dir) =>
  Object.entries(filesIn(dir)).flatMap(([file, content]) => (content.startsWith('-> ') ? [] : [file]));

async function playRandomHistory(seed) {
  const dice = random(seed);
  const { edit, newFile } = editor(dice);
  const sides = [twin(), twin()];
  const [reusing, fresh] = sides;
  let route;
  const onEither = (call) => withEnvironment({ AGENT_STATE_GIT: (route = dice.pick(['', 'cli'])) }, call);
  const onBoth = (call) => onEither(() => Promise.all(sides.map(call)));

  function change(folders, count) {
    for (let done = 0; done < count; done += 1) {
      const next = edit(plainFiles(folders[0]).filter((file) => !file.includes('.git')));
      folders.forEach((folder) => next(folder));
    }
  }
  /** Whether git takes an untouched file in again depends on the clock, so one side commits for both. */
  function commitInRoots() {
    fresh.root.commit('root work');
    reusing.root.git('fetch', '--quiet', fresh.root.dir, 'main');
    reusing.root.git('update-ref', 'HEAD', 'FETCH_HEAD');
  }

  for (const next of Array.from({ length: 25 }, newFile)) next(fresh.root);
  commitInRoots();
  await onEither(() => keepSpares(reusing.root, { count: 1 }));
  for (let round = 0; round < 6; round += 1) {
    const [spare] = spares(reusing.root);
    if (spare && dice.chance(0.4)) change([spare], 1 + dice.below(4));
    const before = new Set(spare && plainFiles(spare).map((file) => identityOf(spare, file)));
    const startPoint = round > 0 && dice.chance(0.3) ? 'main^' : 'main';
    await onBoth(({ item }) => item.create({ startPoint }));
    expect(everythingAbout(reusing.tree)).toEqual(everythingAbout(fresh.tree));
    expect(reusing.home.read('hook.log')).toEqual(fresh.home.read('hook.log'));
    tally[route] += plainFiles(reusing.tree).filter((file) => before.has(identityOf(reusing.tree, file))).length;

    change([reusing.tree, fresh.tree], dice.below(6));
    if (dice.chance(0.5)) for (const { tree } of sides) tree.commit('item work');
    const keepDiscarded = dice.chance(0.7);
    await onBoth(({ item }) => item.remove({ keepDiscarded }));

    change([fresh.root], 1 + dice.below(5));
    commitInRoots();
    const [settings, attributes] = [dice.chance(0.4) ? dice.pick(SETTINGS) : {}, dice.pick(PRIVATE_ATTRIBUTES)];
    for (const { root } of sides) configure(root, settings);
    if (dice.chance(0.3)) for (const { root } of sides) fs.writeFileSync(root.path('.git/info/attributes'), attributes);
  }
}

for (const seed of seeds(6)) {
  test(`a worktree from a spare is as a fresh one, after random edits (seed ${seed})`, () => playRandomHistory(seed));
}

test('both routes really reused files', () => {
  expect(Math.min(tally[''], tally.cli)).toBeGreaterThan(50);
});
