// What any call owes the working trees and the branches, whatever it reports.
import { ensure } from '../../engine/run.mjs';
import { minus } from '../look/tokens.mjs';
import { LIBRARY } from '../project.mjs';
import { ensureNone } from './base.mjs';
import { missingFrom } from './ledger.mjs';

const changedKeys = (a, b) => [...new Set([...a.keys(), ...b.keys()])].filter((key) => a.get(key) !== b.get(key));

function differences(a, b) {
  return [
    ...['exists', 'branch', 'head', 'unfinished'].filter((key) => a[key] !== b[key]),
    // Even a call that refuses may bring a lagging submodule up to its pointer.
    ...changedKeys(a.files, b.files).filter((file) => file !== `${LIBRARY}/version.txt`),
    ...changedKeys(a.index, b.index).map((file) => `${file} in the index`),
  ];
}

/** Only the trees and the branches that are named in `mayChange` differ. */
export function checkUnchanged(kind, before, after, mayChange) {
  for (const name of minus(Object.keys(before.trees), mayChange)) {
    const changes = differences(before.trees[name], after.trees[name]);
    ensure(changes.length === 0, kind, `${name}: ${changes.join(', ')}`);
  }
  ensureNone(minus(changedKeys(before.branches, after.branches), mayChange), kind);
}

/** What was uncommitted is still in the files, and the files have all that HEAD has gained. */
export function checkEditsStay(method, before, after, { deleted }) {
  ensureNone(
    minus(before.onDisk, before.head.tokens, after.onDisk, deleted, new Set(before.mayLeave)),
    `${method} takes an edit out of its file`,
  );
  // A conflict in a binary file leaves only one side on disk.
  if (after.conflicts.length > 0) return;
  const wasInStep = before.library !== undefined && before.library === before.index.get(LIBRARY);
  if (wasInStep && after.name !== 'root') {
    ensure(after.libraryAt === after.index.get(LIBRARY), `${method} leaves a submodule behind`, after.name);
  }
  ensureNone(minus(missingFrom(after), missingFrom(before), deleted), `${method} leaves the files behind HEAD`);
}
