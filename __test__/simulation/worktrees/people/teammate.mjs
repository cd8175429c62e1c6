// A teammate, whose commits reach the base branch as a pull brings them.
import { createHash } from 'node:crypto';
import { LIBRARY } from '../project.mjs';
import { withLine, withoutLine } from './edits.mjs';

const REF = 'refs/remotes/teammate/main';
const data = (text) => `data ${Buffer.byteLength(text)}\n${text}\n`;

/** Stores a file as Git LFS does, and gives its pointer. */
function pointerTo(dir, text) {
  const oid = createHash('sha256').update(text).digest('hex');
  dir.write({ [`.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`]: text });
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${Buffer.byteLength(text)}\n`;
}

/** The change in the words of `git fast-import`, or nothing if it does not apply. */
function describe({ dir, project }, { files }, step) {
  const { change, file, to } = step;
  const isLfs = project.setUp === 'LFS' && file?.endsWith('.bin');
  const put = (text) => `M 100644 inline ${file}\n${data(isLfs ? pointerTo(dir, text) : text)}`;
  if (change === 'write') return put(withLine(files.get(file), step));
  if (change === 'release') {
    const next = [...project.pins].find(([, text]) => text.length > files.get(LIBRARY)?.length);
    return next && `M 160000 ${next[0]} ${LIBRARY}\n`;
  }
  if (!files.has(file)) return undefined;
  if (change === 'deleteLine') return put(withoutLine(files.get(file), step));
  if (change === 'deleteFile') return `D ${file}\n`;
  return !files.has(to) && `R "${file}" "${to}"\n`;
}

export const TEAMMATE = {
  push(context, step) {
    const { git, tree, view, feedGit, time } = context;
    const base = view.branches.get('main');
    const change = describe(context, base, step);
    if (!change) return;
    const author = `committer Teammate <teammate@example.com> ${time} +0000`;
    feedGit(`commit ${REF}\n${author}\n${data("A teammate's")}from ${base.id}\n${change}`, 'fast-import', '--force');
    if (tree.branch === 'main') git('merge', '--ff-only', REF);
    else git('branch', '--force', '--no-track', 'main', REF);
  },
};
