// Gives some calls a kill, an abort or a full disk. A point that the call does not pass costs nothing.
import { faultPoints } from '../../../support/fault-points.mjs';

/** The fault points that each call is likely to pass. Any other is tried too, but less often. */
const LIKELY_POINTS = {
  'open create recover': /^(branch|worktree-(reg|fill|made)|file-|discarded|submodule|spare-(tak|mov))/,
  'commit commitWorkingTree': /^(commit|ref|temporary)/,
  'integrate land merge': /^(land|base|head|checkout|files|file-checked|edits|ref|trial)/,
  'sync abortSync': /^(sync|head|checkout|files|file-checked|edits|submodule)/,
  'remove evict merge pruneDiscarded': /^(remov|folder|worktree-forg|discarded|work-|spare-(ret|prun))/,
  'checkpoint restoreFiles': /^(checkpoint|restore|messages)/,
};
/** A commit is common and passes most of its points. A landing or a sync often ends before it writes. */
const FACTORS = { commit: 0.4, commitWorkingTree: 0.3, integrate: 2, land: 2, merge: 2, sync: 2, abortSync: 3 };
const POINTS = faultPoints({ except: ['snapshot', 'handover', 'transfer'] });

export function chooseFault({ below, pick, chance }, action, { faultOdds }) {
  const patterns = Object.entries(LIKELY_POINTS).filter(([calls]) => calls.split(' ').includes(action));
  if (patterns.length === 0) return {};
  const odds = faultOdds * (FACTORS[action] ?? 1);
  if (chance(odds / 4)) return { freeBlocks: below(pick([2, 8, 24])) };
  if (!chance(odds)) return {};
  const likely = POINTS.filter((point) => patterns.some(([, pattern]) => pattern.test(point)));
  const point = pick(chance(0.8) ? likely : POINTS);
  return {
    [pick(['killAt', 'killAt', 'abortAt'])]: point,
    ...(/^file-|step/.test(point) && chance(0.3) && { visit: 2 }),
  };
}
