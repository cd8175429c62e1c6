// What anyone does to files. Each step gets the folder as `dir`, and the last look at it as `tree`.
import fs from 'node:fs';
import path from 'node:path';
import { isIn } from '../project.mjs';

const MARKER = /^([<|=>])\1{6,}( |\r?$)/;
export const hasMarkers = (text) => /^<{7,} /m.test(text) && /^>{7,} /m.test(text);

/** Adds a line, with the line ending that the text has. A binary file is replaced. */
export function withLine(text, { file, at = 0, token }) {
  if (file.endsWith('.bin')) return `\0 ${token}`;
  const lines = (text ?? '').split('\n');
  return lines.toSpliced(at % lines.length, 0, `${token} is new${text?.includes('\r\n') ? '\r' : ''}`).join('\n');
}

export function withoutLine(text, { at }) {
  const lines = text.split('\n');
  return lines.filter((line, n) => n !== at % lines.length || !line.startsWith('tk-')).join('\n');
}

/** Takes the markers out, and keeps `both` sides of each conflict, or only `ours`. */
function resolved(text, keep) {
  let depth = 0;
  let isOurs = true;
  const isKept = (line) => {
    const marker = MARKER.exec(line)?.[1];
    depth += { '<': 1, '>': -1 }[marker] ?? 0;
    if (marker) isOurs = marker === '<' || depth <= 0;
    return !marker && (isOurs || keep === 'both');
  };
  return text.split('\n').filter(isKept).join('\n');
}

/** Whether a file is where this path needs a folder, or the other way round. */
const clashes = ({ files }, file) =>
  [...files.keys()].some((other) => other !== file && (isIn(other, file) || isIn(file, other)));

export const EDITS = {
  write({ dir, tree }, step) {
    if (clashes(tree, step.file)) return;
    if (!tree.files.has(step.file)) dir.remove(step.file);
    dir.write({ [step.file]: withLine(tree.files.get(step.file), step) });
  },

  deleteLine: ({ dir, tree }, step) =>
    tree.files.has(step.file) && dir.write({ [step.file]: withoutLine(dir.read(step.file), step) }),
  deleteFile: ({ dir, tree }, { file }) => tree.files.has(file) && dir.remove(file),

  rename({ dir, tree, git }, { file, to, withGit }) {
    if (![...tree.files.keys()].some((other) => isIn(file, other)) || clashes(tree, to) || dir.has(to)) return;
    fs.mkdirSync(path.dirname(dir.path(to)), { recursive: true });
    if (withGit) git('mv', '--', file, to);
    else fs.renameSync(dir.path(file), dir.path(to));
  },

  /** A cache has no token, since it may be dropped. */
  install: ({ dir }) => dir.write({ 'node_modules/left-pad/index.js': 'export {};\n' }),

  resolve({ dir, tree, git }, { keep, stages }) {
    for (const [file, text] of tree.files) if (hasMarkers(text)) dir.write({ [file]: resolved(text, keep) });
    if (stages && tree.conflicts.length > 0) git('add', '--all', '--', ...tree.conflicts);
  },
};
