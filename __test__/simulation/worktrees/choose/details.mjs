// The details of each action: which file, which strategy, which paths.
import { weighted } from '../../../support/random.mjs';
import { BINARY, IGNORED, NESTED, TRACKED, UNTRACKED } from '../project.mjs';

/** For each action that has any: a function that chooses its details. */
export function detailsFor(random, game, tree, { hotFile }) {
  const token = `tk-${game.time % 100_000}`;
  const { below, pick, chance } = random;
  const { branch = 'main' } = game.project.places[tree.name];
  const anyFile = () => pick(pick([TRACKED, TRACKED, TRACKED, UNTRACKED, UNTRACKED, BINARY, [hotFile], [hotFile]]));
  const textFile = () => pick([...TRACKED, ...UNTRACKED]);
  const itemBranch = () => pick(['ws/one', 'ws/two', 'agent/3']);
  const edit = () => ({ file: anyFile(), at: below(16), token });
  const setUp = () => ({ copiesEnv: chance(0.6) });
  const push = () => {
    const change = weighted(random, {
      write: 16,
      deleteLine: 2,
      deleteFile: 1,
      rename: 1,
      release: game.project.pins.size,
    });
    return { change, ...(change === 'write' ? edit() : { file: textFile(), at: below(16), to: textFile() }) };
  };
  /** An agent reports most of what it has changed, and may make a path up. */
  const reported = () => {
    if (chance(0.4)) return {};
    const unlike = (file) =>
      tree.files.get(file)?.replaceAll('\r', '') !== tree.head.files.get(file)?.replaceAll('\r', '');
    const changed = [...new Set([...tree.files.keys(), ...tree.head.files.keys()])].filter(unlike);
    const paths = changed.filter((file) => !/\.git\b|^\.library/.test(file) && chance(0.85));
    return { paths: [...paths, pick(['made/up.txt', 'made/up.txt', 'src'])] };
  };
  return {
    write: () => ({ ...edit(), ...(chance(0.15) && { file: pick(IGNORED) }) }),
    deleteLine: () => ({ file: textFile(), at: below(16) }),
    deleteFile: () => ({ file: anyFile() }),
    rename: () => ({
      ...(chance(0.2) ? { file: 'src/deep', to: 'src/moved' } : { file: textFile(), to: textFile() }),
      withGit: chance(0.5),
    }),
    untrack: () => ({ file: anyFile() }),
    resolve: () => ({ keep: pick(['both', 'both', 'ours']), stages: tree.name === 'root' || chance(0.5) }),
    add: () => ({ ...(chance(0.5) && { file: anyFile() }), ...(chance(0.15) && { onlyIntends: true }) }),
    softReset: () => ({ to: pick(['HEAD~', 'HEAD~', 'main']) }),
    stash: () => ({ untracked: chance(0.5) }),
    switch: () => ({ to: tree.branch === branch ? pick([undefined, `side-${tree.name}`]) : branch }),
    cherryPick: () => ({ branch: pick(['main', itemBranch()]) }),
    squashByHand: () => ({ branch: itemBranch() }),
    nest: () => ({ folder: pick(NESTED), token, commits: chance(0.5) }),
    editLibrary: () => ({ token, commits: chance(0.4) }),
    push,
    open: () => ({ ...setUp(), ...(chance(0.2) && { startPoint: itemBranch() }) }),
    create: setUp,
    recover: () => ({ ...setUp(), nth: below(4) }),
    keepSpares: () => ({ count: below(3) }),
    commit: reported,
    commitWorkingTree: reported,
    finish: reported,
    land: () => ({
      strategy: pick(['merge', 'squash', 'rebase']),
      ...(chance(0.35) && {
        verify: pick(['passes', 'passes', 'passes', 'throws', 'false']),
        ...(chance(0.3) && { meanwhile: { do: 'push', in: 'root', ...push() } }),
      }),
    }),
    sync: () => (chance(0.25) ? { strategy: 'rebase' } : {}),
    remove: () => (chance(0.08) ? { keepsNothing: true } : {}),
    checkpoint: () => ({ token, captureFiles: chance(0.75), shareMessages: chance(0.4) }),
    restoreFiles: () => ({ nth: pick([0, 0, 1, 2]), ...(chance(0.25) && { paths: [pick(['src', anyFile()])] }) }),
  };
}
