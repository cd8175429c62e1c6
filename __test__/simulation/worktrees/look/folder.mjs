// Finds all that a folder holds, also in the repositories inside it.
import { list, readHead, readIndex, readRefs } from './git-folder.mjs';
import { read } from './objects.mjs';
import { tokensIn, union } from './tokens.mjs';

const WITHOUT_WORK = new Set([
  'objects',
  'refs',
  'reftable',
  'logs',
  'hooks',
  'info',
  'rr-cache',
  'lfs',
  'index',
  'config',
]);
// A backup in a kept git folder does not count as keeping a checkpoint.
WITHOUT_WORK.add('agent-state-checkpoints');

/**
 * Gives the plain `files` below `top`, the paths of the `nested` repositories, and the tokens that are `stored` in their
 * commits and indexes. It passes over the paths in `except`.
 */
export function readFolder({ objects, gitDir: commonDir }, top, except = []) {
  const found = { files: new Map(), nested: [], stored: new Set() };

  function readGitFolder(gitDir, hasObjects) {
    const refs = hasObjects ? readRefs(gitDir) : new Map();
    const tips = hasObjects ? [...refs.values(), readHead(gitDir, refs).id].filter(Boolean) : [];
    const staged = readIndex(gitDir, objects).flatMap((it) =>
      tokensIn(objects.text(hasObjects ? gitDir : commonDir, it)),
    );
    found.stored = union(found.stored, staged, ...tips.map((id) => objects.commit(gitDir, id).history));
  }

  function visit(prefix) {
    const entries = list(`${top}/${prefix}`);
    const has = (name) => entries.some((entry) => entry.name === name);
    const isGitFolder = has('HEAD') || has('index');
    if (isGitFolder) readGitFolder(`${top}/${prefix}`, has('objects'));
    if (prefix && (has('.git') || isGitFolder)) found.nested.push(prefix.slice(0, -1));
    for (const entry of entries) {
      const file = prefix + entry.name;
      if (except.includes(file) || (isGitFolder && WITHOUT_WORK.has(entry.name))) continue;
      if (entry.isDirectory()) visit(`${file}/`);
      else if (entry.isFile()) found.files.set(file, read(`${top}/${file}`, 'utf8'));
    }
  }

  visit('');
  return found;
}
