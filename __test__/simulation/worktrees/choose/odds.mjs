// How likely each action is. The odds follow what the tree is like, so that a run gets somewhere.
import { hasMarkers } from '../people/edits.mjs';
import { LIBRARY } from '../project.mjs';

const ODDS = {
  root: {
    push: 30,
    write: 10,
    deleteLine: 2,
    add: 2,
    gitCommit: 8,
    commitWorkingTree: 12,
    stash: 1,
    stashPop: 1,
    switch: 3,
    squashByHand: 2,
    checkpoint: 2,
    restoreFiles: 2,
    clean: 1,
    gc: 1,
    keepSpares: 2,
    pruneDiscarded: 1,
  },
  absent: { open: 12, create: 6, recover: 6, remove: 1, status: 1 },
  evicted: { open: 16, remove: 2, integrate: 2, land: 2, evict: 1, status: 1 },
  agent: {
    write: 60,
    deleteLine: 6,
    deleteFile: 3,
    rename: 5,
    install: 2,
    add: 6,
    gitCommit: 10,
    amend: 1,
    softReset: 2,
    stash: 2,
    stashPop: 2,
    switch: 3,
    gitMerge: 4,
    gitRebase: 1,
    cherryPick: 1,
    revert: 1,
    hardReset: 1,
    untrack: 1,
    nest: 2,
    clean: 1,
    deleteFolder: 1,
  },
  orchestrator: {
    commit: 22,
    finish: 6,
    integrate: 1,
    land: 3,
    sync: 2,
    abortSync: 1,
    evict: 5,
    remove: 4,
    open: 2,
    status: 3,
    watch: 3,
    isClean: 3,
    commits: 2,
    listItems: 1,
    discardedCommits: 1,
    diskUsage: 1,
    checkpoint: 5,
    restoreFiles: 4,
  },
};
const FURTHER_ODDS = {
  conflict: { resolve: 90, abortSync: 25, giveUp: 10, carryOn: 5, commit: 30, gitCommit: 16, evict: 10 },
  ahead: { land: 40, integrate: 12, finish: 10 },
  behind: { sync: 24 },
  offBranch: { switch: 70, gitCommit: 50 },
  library: { editLibrary: 5, updateLibrary: 3 },
  agentId: { merge: 14 },
};

export const ALL_ACTIONS = [ODDS, FURTHER_ODDS].flatMap(Object.values).flatMap(Object.keys);

export function oddsIn(game, tree) {
  const { branch, agentId } = game.project.places[tree.name];
  const base = game.view.branches.get('main');
  const hasConflict = tree.unfinished || tree.conflicts.length > 0 || [...tree.files.values()].some(hasMarkers);
  const library = tree.nested.includes(LIBRARY) ? FURTHER_ODDS.library : {};
  if (tree.name === 'root') {
    return {
      ...ODDS.root,
      ...(hasConflict && { resolve: 200 }),
      ...(tree.branch !== 'main' && { switch: 20 }),
      ...(library.updateLibrary && { updateLibrary: 3 }),
    };
  }
  if (!tree.isCheckedOut) return game.view.branches.has(branch) ? ODDS.evicted : ODDS.absent;
  return {
    ...ODDS.agent,
    ...ODDS.orchestrator,
    ...library,
    ...(!base.ancestors.has(tree.head) && FURTHER_ODDS.ahead),
    ...(!tree.head.ancestors.has(base) && FURTHER_ODDS.behind),
    ...(agentId && FURTHER_ODDS.agentId),
    ...(tree.branch !== branch && FURTHER_ODDS.offBranch),
    ...(hasConflict && FURTHER_ODDS.conflict),
  };
}
