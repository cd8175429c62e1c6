// Reads git's objects. An id always means the same content, so each is read once, and git is started only for a pack.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { inflateSync } from 'node:zlib';
import { ensure } from '../../engine/run.mjs';
import { tokensOf, union } from './tokens.mjs';

const SUBMODULE = 0o160000;
const FOLDER = 0o40000;

/** A file's bytes, or null. The product may still be deleting the folder that it is in. */
export function read(file, encoding) {
  try {
    return fs.readFileSync(file, encoding);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes(error.code)) return null;
    throw error;
  }
}

/** The objects of all the repositories of one run. `gitDir` says in which to look for one that is not known yet. */
export class Objects {
  #bodies = new Map();
  #commits = new Map();
  committedPointers = new Set();

  /** `pins` has a text for each commit of the submodule, which stands for a pointer to that commit. */
  constructor(pins, hash) {
    this.pins = pins;
    /** Git knows this blob without having stored it. */
    this.emptyBlob = createHash(hash).update('blob 0\0').digest('hex');
    this.idBytes = this.emptyBlob.length / 2;
  }

  #body(gitDir, id) {
    if (this.#bodies.has(id)) return this.#bodies.get(id);
    const loose = read(`${gitDir}/objects/${id.slice(0, 2)}/${id.slice(2)}`);
    const whole = loose && inflateSync(loose);
    if (whole) this.#bodies.set(id, whole.subarray(whole.indexOf(0) + 1));
    else this.#readAll(gitDir);
    ensure(this.#bodies.has(id), 'an object is missing', `${id} in ${gitDir}`);
    return this.#bodies.get(id);
  }

  #readAll(gitDir) {
    const words = ['--git-dir', gitDir, '--work-tree', gitDir, 'cat-file', '--batch', '--batch-all-objects'];
    const all = execFileSync('git', words, { stdio: 'pipe', maxBuffer: Infinity });
    for (let at = 0; at < all.length;) {
      const start = all.indexOf('\n', at) + 1;
      const [id, , size] = all.toString('latin1', at, start).split(' ');
      this.#bodies.set(id, all.subarray(start, start + Number(size)));
      at = start + Number(size) + 1;
    }
  }

  pointerTo(id) {
    return this.pins.get(id) ?? `Subproject commit ${id}`;
  }

  /** What an entry of a tree or an index holds. For a Git LFS pointer, that is the content which it names. */
  text(gitDir, { mode, id }) {
    if (id === this.emptyBlob) return '';
    if (mode === SUBMODULE) return this.pointerTo(id);
    const text = this.#body(gitDir, id).toString();
    const oid = /^version https:\S+\noid sha256:(\w+)\nsize \d+\n$/.exec(text)?.[1];
    return (oid && read(`${gitDir}/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`, 'utf8')) ?? text;
  }

  *#files(gitDir, tree, prefix = '') {
    const body = this.#body(gitDir, tree);
    for (let at = 0; at < body.length;) {
      const space = body.indexOf(' ', at);
      const end = body.indexOf(0, space);
      const mode = parseInt(body.toString('latin1', at, space), 8);
      const file = prefix + body.toString('utf8', space + 1, end);
      at = end + 1 + this.idBytes;
      const id = body.toString('hex', end + 1, at);
      if (mode === SUBMODULE) this.committedPointers.add(id);
      if (mode === FOLDER) yield* this.#files(gitDir, id, `${file}/`);
      else yield [file, this.text(gitDir, { mode, id })];
    }
  }

  /** A commit's `files` and their `tokens`. Its `ancestors`, and the tokens in its `history`, include its own. */
  commit(gitDir, id) {
    if (this.#commits.has(id)) return this.#commits.get(id);
    const [header] = this.#body(gitDir, id).toString().split('\n\n');
    const parents = (header.match(/(?<=^parent )\w+/gm) ?? []).map((parent) => this.commit(gitDir, parent));
    const files = new Map(this.#files(gitDir, /^tree (\w+)/.exec(header)[1]));
    const tokens = tokensOf(files);
    const commit = { id, parents, files, tokens, history: union(tokens, ...parents.map((it) => it.history)) };
    commit.isTeammates = /^committer Teammate/m.test(header);
    commit.ancestors = union([commit], ...parents.map((it) => it.ancestors));
    this.#commits.set(id, commit);
    return commit;
  }
}
