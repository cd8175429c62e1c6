// Archives as other programs read and write them.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import zlib from 'node:zlib';
import { tree } from '../../parity/support/snapshot.mjs';

export const fixture = (name) => fileURLToPath(new URL(`../../fixtures/snapshot/${name}`, import.meta.url));

/** A file that the TypeScript originals stored. */
export const storedArchive = (name) => fs.readFileSync(new URL(`../../parity/stored/${name}`, import.meta.url));

/** Unpacks with node:zlib and the system's tar, as a TypeScript worker does. */
export function unpackWithTar(archive, into) {
  fs.mkdirSync(into.remove().dir, { recursive: true });
  fs.writeFileSync(`${into.dir}.tar`, zlib.brotliDecompressSync(archive));
  execFileSync('tar', ['-xpf', `${into.dir}.tar`, '-C', into.dir], { stdio: 'pipe' });
  return into;
}

/** `tree`, with each entry's mode, time and number of names. */
export function exactTree(folder) {
  const describe = ([name, content]) => {
    const stat = fs.lstatSync(path.join(folder.dir, name));
    const names = stat.isFile() ? stat.nlink : '';
    return [name, `${stat.mode.toString(8)} ${Math.floor(stat.mtimeMs / 1000)} ${names} ${content}`];
  };
  return Object.fromEntries(Object.entries({ '.': null, ...tree(folder) }).map(describe));
}

/** Where an archive's index lies, and its segments, read as docs/internals/formats.md describes them. */
export function readIndex(archive) {
  const end = archive.length - 29;
  const start = end - archive.readUInt32LE(end + 16);
  const segments = [];
  for (let at = start + 33 + 24 * archive[start + 32], offset = 2; at < end; at += 36) {
    const size = archive.readUInt32LE(at + 32);
    segments.push({ key: archive.toString('hex', at, at + 16), offset, size });
    offset += size;
  }
  return { start, end, segments };
}

/** Text that compresses about as well as a real transcript. */
export function transcript({ below }, bytes) {
  const lines = [];
  for (let length = 0; length < bytes; length += lines.at(-1).length) {
    const words = Array.from({ length: 5 + below(40) }, () => (below(1 + below(3000)) * 7919).toString(36));
    lines.push(`{"type":"message","id":${below(1e9)},"text":"${words.join(' ')}"}\n`);
  }
  return lines.join('').slice(0, bytes);
}

export const database = (choices, bytes) => Buffer.from(`SQLite format 3\0${transcript(choices, bytes - 16)}`);
