// Random changes to a workspace, for the property tests.
import fs from 'node:fs';
import { contents } from './support.mjs';

const NAMES = ['a', 'b', 'a.b', 'a-b', 'with space', '日本', '-rf', '*', 'line\nbreak', '"q"', '.hidden', 'a\\b'];

/** One random change to the files below `dir`. */
export function edit(dir, dice, linkTargets = (fresh) => ['..', '.', fresh]) {
  const fresh = () => Array.from({ length: 1 + dice.below(3) }, () => dice.pick(NAMES)).join('/');
  const existing = dice.pick(Object.keys(contents(dir)).filter((name) => name !== '.gitignore')) ?? fresh();
  const name = dice.pick([fresh(), existing, existing, `${existing}/${fresh()}`, existing.split('/')[0]]);
  const found = (at) => fs.lstatSync(dir.path(at), { throwIfNoEntry: false });
  const parts = name.split('/');
  for (let end = 1; end < parts.length; end += 1) {
    const parent = parts.slice(0, end).join('/');
    if (found(parent)?.isDirectory()) continue;
    if (found(parent)) fs.unlinkSync(dir.path(parent));
    fs.mkdirSync(dir.path(parent));
  }
  const alphabet = dice.pick([
    [0, 10, 13, 97, 98, 255],
    [10, 10, 13, 32, 97, 98],
  ]);
  const bytes = (length) => Buffer.from(Array.from({ length }, () => dice.pick(alphabet)));
  const was = found(name);
  if (was?.isFile() && dice.chance(0.6)) {
    if (dice.chance(0.4)) return fs.chmodSync(dir.path(name), was.mode ^ dice.pick([0o111, 0o044, 0o020]));
    return fs.utimesSync(dir.write({ [name]: bytes(was.size) }).path(name), was.atime, was.mtime);
  }
  if (was?.isDirectory() && dice.chance(0.4)) return fs.chmodSync(dir.path(name), was.mode ^ 0o055);
  if (was?.isSymbolicLink()) fs.unlinkSync(dir.path(name));
  else if (was && dice.chance(0.3)) fs.renameSync(dir.path(name), dir.path(`moved ${dice.below(1e9)}`));
  else dir.remove(name);
  if (dice.chance(0.2)) fs.symlinkSync(dice.pick(linkTargets(fresh())), dir.path(name));
  else if (dice.chance(0.8)) dir.write({ [name]: bytes(dice.below(40)) });
}
