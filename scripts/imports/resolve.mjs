// Follows a crate's paths to the files that define what they name.

/** @import { Mention, Module } from './parse.mjs' */
/** @typedef {{ module: Module, isItem: boolean }} Target A module, or else an item that the module defines. */
/**
 * @typedef {object} Import
 * @property {string} from
 * @property {number} line
 * @property {string} to
 * @property {string} path As the code spells it.
 * @property {boolean} usesCode False if the path only leads through the file `to`, or only passes a name on.
 */

/** @type {(module: Module) => Module} */
const rootOf = (module) => (module.parent ? rootOf(module.parent) : module);
/** @type {(module: Module) => Module[]} */
const withDescendants = (module) => [module, ...module.children.flatMap((child) => withDescendants(child.module))];

/**
 * What `name` means in `module`. `following` holds the `use` declarations on the way here, which may form a circle.
 * @type {(module: Module, name: string, following: Mention[]) => Target[]}
 */
function lookUp(module, name, following) {
  if (name === 'crate') return [{ module: rootOf(module), isItem: false }];
  if (name === 'self') return [{ module, isItem: false }];
  if (name === 'super') return module.parent ? [{ module: module.parent, isItem: false }] : [];

  const uses = module.uses.filter((use) => !following.includes(use));
  const named = uses.filter((use) => use.name === name);
  const found = [
    ...module.children.filter((child) => child.name === name).map((child) => ({ module: child.module, isItem: false })),
    ...(module.items.has(name) ? [{ module, isItem: true }] : []),
    ...named.flatMap((use) => resolve(module, use.segments, [...following, use])),
  ];
  if (found.length > 0 || named.length > 0) return found;

  const globs = uses.filter((use) => use.name === '*');
  const opened = globs.flatMap((glob) => resolve(module, glob.segments, [...following, ...globs]));
  return opened.flatMap((target) => (target.isItem ? [] : lookUp(target.module, name, [...following, ...globs])));
}

/**
 * What a path in `module` names. It is empty for a path into another crate.
 * @type {(module: Module, segments: string[], following?: Mention[]) => Target[]}
 */
function resolve(module, [first, ...rest], following = []) {
  let targets = lookUp(module, first, following);
  // A function may have the name of another crate, but only a type or a module can have a path go on.
  if (rest.length > 0 && /^[a-z]/.test(first)) targets = targets.filter((target) => !target.isItem);
  for (const name of rest) {
    const modules = targets.filter((target) => !target.isItem);
    // What follows a type, such as a variant or a method, counts as the type.
    if (modules.length === 0) break;
    targets = modules.flatMap(({ module: outer }) => {
      const found = lookUp(outer, name, following);
      const isDefinedByMacro = found.length === 0 && !outer.uses.some((use) => use.name === name);
      return isDefinedByMacro ? [{ module: outer, isItem: true }] : found;
    });
  }
  return targets;
}

/** @type {(module: Module, mention: Mention, isUsed: boolean) => Import[]} */
function importsOf(module, { segments, line }, isUsed) {
  // Each start of the path counts too, so that a re-export hides no file on the way.
  return segments.flatMap((_, index) =>
    resolve(module, segments.slice(0, index + 1)).map((target) => ({
      from: module.file,
      line,
      to: target.module.file,
      path: segments.join('::'),
      usesCode: isUsed && target.isItem && index === segments.length - 1,
    })),
  );
}

/** Every import from one file of the crate into another. @type {(crate: Module) => Import[]} */
export function importsIn(crate) {
  const all = withDescendants(crate).flatMap((module) => [
    ...module.uses.flatMap((use) => importsOf(module, use, !use.isPublic)),
    ...module.mentions.flatMap((mention) => importsOf(module, mention, true)),
  ]);
  return all.filter(({ from, to }) => from !== to);
}

/** Each place where a path starts with one of `crates`. @type {(crate: Module, crates: string[]) => { file: string, line: number }[]} */
export const mentionsOf = (crate, crates) =>
  withDescendants(crate).flatMap(({ file, uses, mentions }) =>
    [...uses, ...mentions].filter(({ segments }) => crates.includes(segments[0])).map(({ line }) => ({ file, line })),
  );
