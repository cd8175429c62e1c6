// Fails if Rust code opens a file past `src/fs/user_file.rs`, which could release the caller's locks on a database.
// It also fails if it flushes one past `src/fs/platform.rs`, which a shared disk on macOS could refuse.
// Clippy cannot hold these rules, since most modules are excused from its one list of disallowed methods.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const SOURCES = fileURLToPath(new URL('../src', import.meta.url));
const OPENS = /\bFile::open\(|\.read\(true\)|\bfs::(read|read_to_string|copy)\(|\bplatform::(open|read)\(|reflink_copy/;
const FLUSHES = /\.sync_(all|data)\(/;
const TESTS = /(^|\/)(tests?|testing|exploration)(\.rs|\/)/;

/** What starts with one of these opens only files of our own, of git's or of the system's. */
const EXCUSED = [
  ...['backup', 'conversation/'].map((name) => `checkpoint/${name}`),
  ...['atomic', 'in_use', 'platform', 'special', 'user_file'].map((name) => `fs/${name}`),
  ...['checkout/', 'config/', 'history/', 'index/', 'merge/', 'native/', 'refs/'].map((name) => `git/${name}`),
  ...['commit', 'layout', 'lock', 'temporary', 'twins'].map((name) => `git/${name}`),
  ...['cli/convert', 'cli/hooks', 'cli/index', 'convert/attributes', 'status/nested'].map((name) => `git/${name}`),
  ...['loose', 'pack_file', 'packed', 'small'].map((name) => `git/objects/${name}`),
  'parallel/',
  ...['archive/index', 'archive/unpack', 'history/format', 'local', 'machine'].map((name) => `snapshot/${name}`),
  'snapshot/store/',
  ...['discarded/record', 'journal/', 'ownership', 'refused_commit', 'rewrites', 'trash/'].map(
    (name) => `tree/${name}`,
  ),
  ...['spares/', 'status', 'transfer/turn_note'].map((name) => `worktree/${name}`),
];

const names = fs.readdirSync(SOURCES, { recursive: true, encoding: 'utf8' }).map((it) => it.replaceAll(path.sep, '/'));
for (const name of names.filter((it) => it.endsWith('.rs') && !TESTS.test(it))) {
  const isExcused = EXCUSED.some((start) => name.startsWith(start));
  const [code] = fs
    .readFileSync(path.join(SOURCES, name), 'utf8')
    .split(/^#\[cfg\(.*\btest\b.*\n(?:#.*\n)*mod \w+ \{/m);
  for (const [index, line] of code.split('\n').entries()) {
    if (line.trimStart().startsWith('//')) continue;
    /** @param {string} fault */
    const report = (fault) => {
      console.error(`src/${name}:${index + 1} ${fault}`);
      process.exitCode = 1;
    };
    if (OPENS.test(line) && !isExcused) report('opens a file. Use fs::user_file, or fs::confined::read.');
    if (FLUSHES.test(line) && name !== 'fs/platform.rs') report('flushes a file. Use fs::platform::flush.');
  }
}
