// Seeded edits of every kind, which can be replayed in several folders alike.
import fs from 'node:fs';
import path from 'node:path';

const NAMES = ['a', 'a.txt', 'a-b', 'b.txt', 'c.log', 'dos.bat', 'x.bin', 'two words', 'é', '-n', ':y', '[id]', 'q"t'];
const FOLDERS = ['', '', 'a/', 'src/', 'src/a/', 'src/deep/er/', 'out/', 'é/', `${'long-name-'.repeat(5)}/`];
const IGNORES = [
  '*.log',
  '!c.log',
  'out/',
  '/a.txt',
  'deep/',
  '!deep/',
  '**/er/*',
  'a',
  '\\[id]',
  'two*',
  '# note',
  '*.bin ',
];
const ATTRIBUTES = [
  '* text=auto',
  '*.txt text',
  '*.bat eol=crlf',
  '*.bin binary',
  'a* -text',
  '*.txt text=auto eol=crlf',
  'b.txt -diff',
  'src/** text eol=lf',
  '* !text',
  'é -merge',
];
// Few and repeated, which is where diff algorithms part ways.
const LINES = [
  '',
  '}',
  '{',
  '  return x;',
  'function one() {',
  'function two() {',
  '  x += 1;',
  '\tif (é) {',
  '_end',
  `def ${'é'.repeat(50)}`,
];

/** With `hasTwins`, some names differ from others only in case. */
export function editor({ below, pick, chance }, { hasTwins } = {}) {
  const some = (count, make) => Array.from({ length: count }, make);
  const line = () => (chance(0.6) ? pick(LINES) : `  line ${below(1000)}`);
  const spelled = (text) => (hasTwins && chance(0.04) ? text.toUpperCase() : text);
  const name = () => spelled(pick(FOLDERS)) + spelled(pick(NAMES));
  const content = () => {
    if (chance(0.06)) return '';
    if (chance(0.08)) return `\0binary ${below(1000)}\r\n`;
    const ending = pick(['\n', '\n', '\n', '\r\n']);
    return some(1 + below(pick([5, 40, 40, 200])), line).join(ending) + pick([ending, ending, ending, '', '\r']);
  };
  const rules = (pool) =>
    (chance(0.1) ? '\ufeff' : '') + some(1 + below(3), () => pick(pool)).join(pick(['\n', '\r\n'])) + '\n';

  /** Makes room for a file, whatever is in its place or in that of its folders. */
  function clear(dir, file) {
    const parts = file.split('/');
    for (let depth = 1; depth < parts.length; depth += 1) {
      const above = dir.path(...parts.slice(0, depth));
      if (fs.lstatSync(above, { throwIfNoEntry: false })?.isDirectory() === false) fs.unlinkSync(above);
    }
    fs.mkdirSync(path.dirname(dir.remove(file).path(file)), { recursive: true });
    return dir;
  }
  const put = (file, text) => (dir) => clear(dir, file).write({ [file]: text });
  const rewrite = (file, change) => (dir) => fs.writeFileSync(dir.path(file), change(dir.read(file)));

  /** One edit to a tree that holds `files`, a list of its regular files. */
  function edit(files) {
    const [file, other, at, added] = [pick(files), name(), below(1000), some(below(4), line)];
    const spliced = (text) => {
      const lines = text.split('\n');
      return lines.toSpliced(at % lines.length, at % 3, ...added).join('\n');
    };
    const kind = file === undefined ? 0 : below(20);
    if (kind < 3) return put(other, content());
    if (kind < 11) return rewrite(file, spliced);
    return [
      rewrite(file, (text) => text.replace(/\d/, (digit) => (Number(digit) + 1) % 10)),
      rewrite(file, (text) => (text.includes('\r\n') ? text.replaceAll('\r\n', '\n') : text.replaceAll('\n', '\r\n'))),
      (dir) => dir.remove(at % 4 === 0 && file.includes('/') ? path.dirname(file) : file),
      (dir) => fs.chmodSync(dir.path(file), fs.statSync(dir.path(file)).mode ^ 0o111),
      (dir) => fs.symlinkSync(at % 2 ? 'src' : 'nowhere', clear(dir, other).path(other)),
      (dir) => {
        const text = dir.read(file);
        put(other, at % 2 ? text : spliced(text))(dir.remove(file));
      },
      put(`${file}/inner.txt`, content()),
      put(`${pick(FOLDERS)}.gitignore`, rules(IGNORES)),
      put(`${pick(FOLDERS)}.gitattributes`, rules(ATTRIBUTES)),
    ][kind - 11];
  }

  return { edit, name, newFile: () => put(name(), content()) };
}
