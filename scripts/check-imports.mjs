// Fails if a Rust import runs back up the layers, if napi is used outside src/node/, or if files form a circle.
//
//   node scripts/check-imports.mjs [SOURCE FOLDER]
//
// It follows paths, and knows no types. So it does not see a call of a method that another file's `impl` defines.
import path from 'node:path';
import { readCrate } from './imports/parse.mjs';
import { importsIn, mentionsOf } from './imports/resolve.mjs';
import { root } from './project.mjs';

/** @import { Import } from './imports/resolve.mjs' */

/** Each top-level module may import only from the rows below its own. */
const LAYERS = [
  ['node'],
  ['handover'],
  ['worktree', 'checkpoint', 'snapshot'],
  ['tree'],
  ['git'],
  ['fs'],
  ['parallel'],
  ['call'],
  ['fault', 'number', 'timestamp'],
  ['error'],
];
const WITHOUT_CIRCLES = ['worktree', 'tree', 'checkpoint'];
const NAPI_CRATES = ['napi', 'napi_derive', 'napi_sys'];

/** The top-level module that a file belongs to. @param {string} file */
const topOf = (file) => file.split(/[/.]/)[0];
/** @param {string} top */
const layerOf = (top) => LAYERS.findIndex((layer) => layer.includes(top));
/** @param {Import} edge */
const describe = (edge) => `${edge.from}:${edge.line} imports ${edge.path} from ${edge.to}`;

/** The first import for each value of `keyOf`. @type {(imports: Import[], keyOf: (edge: Import) => string) => Import[]} */
const firstOfEach = (imports, keyOf) =>
  [...new Map(imports.toReversed().map((edge) => [keyOf(edge), edge])).values()].reverse();

/** @param {Import[]} imports */
function upwardImports(imports) {
  const upward = imports.filter(({ from, to }) => {
    const [own, other] = [topOf(from), topOf(to)];
    return own !== other && layerOf(other) >= 0 && layerOf(other) <= layerOf(own);
  });
  return firstOfEach(upward, ({ from, to }) => `${from} ${topOf(to)}`).map(
    (edge) => `${topOf(edge.from)} may not import ${topOf(edge.to)}: ${describe(edge)}`,
  );
}

/** The shortest chain of imports from `file` back to it. @type {(file: string, edges: Import[]) => Import[] | undefined} */
function circleThrough(file, edges) {
  /** @type {Map<string, Import[]>} */
  const ways = new Map([[file, []]]);
  // The loop also visits the entries that it adds, nearest first.
  for (const [reached, way] of ways) {
    for (const edge of edges.filter(({ from }) => from === reached)) {
      if (edge.to === file) return [...way, edge];
      if (!ways.has(edge.to)) ways.set(edge.to, [...way, edge]);
    }
  }
  return undefined;
}

/** @param {Import[]} imports */
function circles(imports) {
  const inside = imports.filter(
    ({ from, to, usesCode }) => usesCode && topOf(from) === topOf(to) && WITHOUT_CIRCLES.includes(topOf(from)),
  );
  const edges = firstOfEach(inside, ({ from, to }) => `${from} ${to}`);
  const files = [...new Set(edges.map(({ from }) => from))].sort();
  const found = files.map((file) => circleThrough(file, edges)).filter((circle) => circle !== undefined);
  // Each file of a circle finds it, so the circle is told from the file whose name comes first.
  return found.map((circle) => {
    const start = circle.findIndex((edge) => circle.every(({ from }) => edge.from <= from));
    const steps = [...circle.slice(start), ...circle.slice(0, start)];
    return ['These files form a circle:', ...steps.map(describe)].join('\n  ');
  });
}

const crate = readCrate(process.argv[2] ?? path.join(root, 'src'));
const imports = importsIn(crate);
const problems = new Set([
  ...crate.children
    .filter(({ name }) => layerOf(name) < 0)
    .map(({ name }) => `${name} has no place among the LAYERS of scripts/check-imports.mjs`),
  ...upwardImports(imports),
  ...mentionsOf(crate, NAPI_CRATES)
    .filter(({ file }) => topOf(file) !== 'node')
    .map(({ file, line }) => `Only node may use napi: ${file}:${line}`),
  ...circles(imports),
]);

for (const problem of problems) console.error(problem);
if (problems.size > 0) process.exitCode = 1;
else console.log('The imports run one way.');
