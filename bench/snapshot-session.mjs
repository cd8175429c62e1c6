// The session that the snapshot suites store, and the way the TypeScript original stores it.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import zlib from 'node:zlib';

export const ID = 'session';
export const MB = 1_000_000;
const PAGE = 4096;

/** @type {(seed: number) => (limit: number) => number} */
function numbers(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (limit) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * limit);
  };
}

/** Phrases of made-up words, where a few words and phrases are common and most are rare, as in prose and code. */
const phrases = (() => {
  const below = numbers(0);
  const letters = 'etaoinshrdlucmfwypvbgkqjxz';
  const word = () => Array.from({ length: 2 + below(8) }, () => letters[below(1 + below(26))]).join('');
  const words = Array.from({ length: 8000 }, word);
  const phrase = () => Array.from({ length: 1 + below(6) }, () => words[Math.floor(8000 ** (below(1e6) / 1e6)) - 1]);
  return Array.from({ length: 60_000 }, () => phrase().join(' '));
})();

/**
 * Lines of a transcript. In a repetitive one, most events quote one of the recent tool outputs again.
 * @type {(seed: number, bytes: number, repetitive?: boolean) => string}
 */
function events(seed, bytes, repetitive = false) {
  const below = numbers(seed);
  const phrase = () => phrases[Math.floor(phrases.length ** (below(1e6) / 1e6)) - 1];
  const lines = [];
  const recent = [];
  for (let length = 0; length < bytes; length += lines[lines.length - 1].length) {
    const isQuote = repetitive && recent.length > 0 && below(10) < 8;
    if (!isQuote) recent.push(Array.from({ length: 5 + below(repetitive ? 400 : 120) }, phrase).join(' '));
    const content = recent[recent.length - 1 - (isQuote ? below(Math.min(recent.length, 40)) : 0)];
    const type = ['user.message', 'assistant.message', 'tool.execution_complete'][below(3)];
    lines.push(
      `${JSON.stringify({ type, id: below(2 ** 32).toString(16), at: 1.7e12 + length, data: { content } })}\n`,
    );
  }
  return lines.join('').slice(0, bytes);
}

/**
 * Four fifths transcript, a fifth database, and 100 small files.
 * @type {(stateDir: string, bytes: number, repetitive?: boolean) => void}
 */
export function makeSession(stateDir, bytes, repetitive) {
  const folder = path.join(stateDir, ID);
  fs.mkdirSync(path.join(folder, 'files'), { recursive: true });
  fs.writeFileSync(path.join(folder, 'workspace.yaml'), `id: ${ID}\n`);
  for (let file = 0; file < 100; file += 1) fs.writeFileSync(path.join(folder, `files/${file}.md`), events(file, 2000));
  fs.writeFileSync(path.join(folder, 'session.db'), 'SQLite format 3\0');
  for (let made = 0; made < bytes; made += 5 * MB) {
    fs.appendFileSync(path.join(folder, 'events.jsonl'), events(made + 100, 3.8 * MB, repetitive));
    // Pages are part text and part free space.
    const pages = Buffer.alloc(244 * PAGE);
    for (let at = 0; at < pages.length; at += PAGE) pages.write(events(made + at + 101, 3000), at + PAGE - 3000);
    fs.appendFileSync(path.join(folder, 'session.db'), pages);
  }
}

/**
 * Appends 20 KB, and rewrites three database pages and one small file.
 * @type {(stateDir: string, turn: number, repetitive?: boolean) => void}
 */
export function playTurn(stateDir, turn, repetitive) {
  const [folder, below] = [path.join(stateDir, ID), numbers(turn)];
  fs.appendFileSync(path.join(folder, 'events.jsonl'), events(-turn - 2, 20_000, repetitive));
  const database = fs.openSync(path.join(folder, 'session.db'), 'r+');
  const pages = Math.floor(fs.fstatSync(database).size / PAGE);
  for (let page = 0; page < 3; page += 1)
    fs.writeSync(database, events(below(1e9), 3000), (1 + below(pages - 1)) * PAGE);
  fs.closeSync(database);
  fs.writeFileSync(path.join(folder, `files/${below(100)}.md`), events(below(1e9), 2000));
}

/** @type {(stream: NodeJS.ReadableStream) => Promise<string>} */
async function sha256(stream) {
  const hash = createHash('sha256');
  for await (const chunk of stream) hash.update(chunk);
  return hash.digest('hex');
}

/** @type {(file: string) => Promise<string>} */
export const hashOfFile = (file) => sha256(fs.createReadStream(file, { highWaterMark: 1 << 20 }));

/** @type {(child: import('node:child_process').ChildProcess) => Promise<void>} */
export async function succeeded(child) {
  const [status] = await once(child, 'close');
  if (status !== 0) throw new Error(`${child.spawnargs.join(' ')} ended with status ${status}`);
}

/**
 * One hash of the names and contents of a session's files.
 * @type {(stateDir: string) => Promise<string>}
 */
export async function fingerprint(stateDir) {
  const [folder, hash] = [path.join(stateDir, ID), createHash('sha256')];
  for (const name of fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).toSorted()) {
    const file = path.join(folder, name);
    if (fs.statSync(file).isFile()) hash.update(name).update(await hashOfFile(file));
  }
  return hash.digest('hex');
}

/**
 * The system's tar through node:zlib at quality 4, then SHA-256. Nothing is flushed.
 * @type {(stateDir: string, archive: string) => Promise<string>}
 */
export async function packAsOriginal(stateDir, archive) {
  const tar = spawn('tar', ['-cf', '-', '-C', stateDir, ID], { stdio: ['ignore', 'pipe', 'inherit'] });
  const brotli = zlib.createBrotliCompress({ params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 4 } });
  await Promise.all([succeeded(tar), pipeline(tar.stdout, brotli, fs.createWriteStream(`${archive}.tmp`))]);
  const hash = await hashOfFile(`${archive}.tmp`);
  fs.renameSync(`${archive}.tmp`, archive);
  return hash;
}

/**
 * Has `unpack` fill a folder beside the session's, and then swaps the two.
 * @type {(stateDir: string, unpack: (into: string) => Promise<unknown>) => Promise<void>}
 */
export async function replaceSession(stateDir, unpack) {
  const into = path.join(stateDir, 'unpacking');
  fs.mkdirSync(into, { recursive: true });
  await unpack(into);
  fs.rmSync(path.join(stateDir, ID), { recursive: true, force: true });
  fs.renameSync(path.join(into, ID), path.join(stateDir, ID));
}

/** @type {(archive: string, stateDir: string) => Promise<void>} */
export async function unpackAsOriginal(archive, stateDir) {
  await hashOfFile(archive);
  await replaceSession(stateDir, (into) => {
    // With -i, tar reads to the end of its input, and so never closes the pipe early.
    const tar = spawn('tar', ['-xif', '-', '-C', into], { stdio: ['pipe', 'ignore', 'inherit'] });
    return Promise.all([
      succeeded(tar),
      pipeline(fs.createReadStream(archive), zlib.createBrotliDecompress(), tar.stdin),
    ]);
  });
}
