// Reads a Rust crate's modules, with the names that each defines and the paths that it mentions. Test code is left out.
import fs from 'node:fs';
import path from 'node:path';

/** @typedef {{ text: string, line: number }} Token */
/** @typedef {{ segments: string[], line: number }} Mention A path, as the code spells it. */
/** @typedef {Mention & { name: string, isPublic: boolean }} Use One leaf of a `use`. A glob's name is `*`. */
/**
 * @typedef {object} Module
 * @property {string} file Relative to the source folder, with forward slashes. An inline module has its parent's.
 * @property {string} folder Where the files of its child modules are.
 * @property {Module} [parent]
 * @property {{ name: string, module: Module }[]} children One name may have a module for each platform.
 * @property {Set<string>} items
 * @property {Use[]} uses
 * @property {Mention[]} mentions The paths outside its `use` declarations.
 */

const TOKEN = /\/\/.*|\/\*|[bc]?r(#*)"[^]*?"\1|[bc]?"(?:\\[^]|[^"\\])*"|b?'(?:\\.[^']*|[^'\\])'|'?\w+|::|\S/gu;
const DEFINING = ['struct', 'enum', 'union', 'trait', 'type', 'fn', 'const', 'static'];

/** The place after the end of a block comment, which may hold others. @type {(code: string, from: number) => number} */
function endOfComment(code, from) {
  let depth = 1;
  for (const { 0: mark, index } of code.slice(from).matchAll(/\/\*|\*\//g)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return from + index + mark.length;
  }
  return code.length;
}

/** The words, literals and signs of `code`, without its comments. @param {string} code */
function tokenize(code) {
  /** @type {Token[]} */
  const tokens = [];
  const pattern = new RegExp(TOKEN);
  let line = 1;
  let counted = 0;
  for (let match; (match = pattern.exec(code));) {
    line += code.slice(counted, match.index).split('\n').length - 1;
    counted = match.index;
    if (match[0] === '/*') pattern.lastIndex = endOfComment(code, pattern.lastIndex);
    else if (!match[0].startsWith('//')) tokens.push({ text: match[0], line });
  }
  return tokens;
}

/** @param {string} text */
const isWord = (text) => /^[A-Za-z_]\w*$/.test(text);
/** @param {string} text */
const nesting = (text) => Number(['(', '[', '{'].includes(text)) - Number([')', ']', '}'].includes(text));

/** A place in a list of tokens. */
class Cursor {
  at = 0;

  /** @param {Token[]} tokens */
  constructor(tokens) {
    this.tokens = tokens;
  }

  /** The text of a token near this place, or '' beyond either end. */
  peek(offset = 0) {
    return this.tokens[this.at + offset]?.text ?? '';
  }

  take() {
    return this.tokens[this.at++];
  }

  /** Passes the next token if it is `text`. @param {string} text */
  accept(text) {
    const isNext = this.peek() === text;
    if (isNext) this.at += 1;
    return isNext;
  }

  /** Passes a pair of brackets, and gives the tokens between them. */
  takeGroup() {
    const start = this.at;
    for (let depth = nesting(this.take().text); depth > 0;) depth += nesting(this.take().text);
    return this.tokens.slice(start + 1, this.at - 1);
  }

  /** Passes what an attribute applies to. A field, a variant or an arm ends at a comma, and anything else goes on. */
  skipItem() {
    let isDeclaration = false;
    while (this.peek() && !this.accept(';') && (isDeclaration || !this.accept(','))) {
      const text = this.peek();
      isDeclaration ||= [...DEFINING, 'impl', 'let'].includes(text);
      if (nesting(text) > 0) this.takeGroup();
      else this.take();
      if (text === '{') return;
    }
  }
}

/** Whether an attribute is `cfg(test)`, or a `cfg(all(…))` with `test` among its terms. @param {Token[]} attribute */
function isForTests(attribute) {
  const text = attribute.map((token) => token.text).join('');
  let terms = /^cfg\((?:all\((.*)\)|(test))\)$/.exec(text)?.slice(1).join('') ?? '';
  while (/\([^()]*\)/.test(terms)) terms = terms.replace(/\([^()]*\)/g, '');
  return terms.split(',').includes('test');
}

/** `tokens` without what is compiled only for tests. @type {(tokens: Token[]) => Token[]} */
function withoutTests(tokens) {
  const cursor = new Cursor(tokens);
  const kept = [];
  while (cursor.peek()) {
    const start = cursor.at;
    if (cursor.peek() === '#' && cursor.peek(1) === '[') {
      cursor.take();
      if (isForTests(cursor.takeGroup())) cursor.skipItem();
      else kept.push(...tokens.slice(start, cursor.at));
    } else if (nesting(cursor.peek()) > 0) {
      const inside = withoutTests(cursor.takeGroup());
      kept.push(tokens[start], ...inside, tokens[cursor.at - 1]);
    } else {
      kept.push(cursor.take());
    }
  }
  return kept;
}

/** The leaves of what follows `use`. @type {(cursor: Cursor, prefix: string[]) => Omit<Use, 'isPublic'>[]} */
function readUseTree(cursor, prefix) {
  cursor.accept('::');
  if (cursor.peek() === '{') {
    const group = new Cursor(cursor.takeGroup());
    const leaves = [];
    for (; group.peek(); group.accept(',')) leaves.push(...readUseTree(group, prefix));
    return leaves;
  }
  const { text, line } = cursor.take();
  if (text === '*') return [{ name: '*', segments: prefix, line }];
  const segments = text === 'self' && prefix.length > 0 ? prefix : [...prefix, text];
  if (cursor.accept('::')) return readUseTree(cursor, segments);
  return [{ name: cursor.accept('as') ? cursor.take().text : segments[segments.length - 1], segments, line }];
}

/** @type {(source: string, tokens: Token[], place: Pick<Module, 'file' | 'folder' | 'parent'>) => Module} */
function readModule(source, tokens, place) {
  /** @type {Module} */
  const module = { ...place, children: [], items: new Set(), uses: [], mentions: [] };
  const cursor = new Cursor(tokens);
  let depth = 0;
  while (cursor.peek()) {
    const before = cursor.peek(-1);
    const { text, line } = cursor.take();
    depth += nesting(text);
    if (text === 'pub' && cursor.peek() === '(') {
      cursor.takeGroup();
    } else if (text === 'use' && cursor.peek() !== '<') {
      const isPublic = before === 'pub' || before === ')';
      module.uses.push(...readUseTree(cursor, []).map((leaf) => ({ ...leaf, isPublic })));
    } else if (text === 'mod') {
      const name = cursor.take().text;
      const folder = path.posix.join(module.folder, name);
      const child =
        cursor.peek() === '{'
          ? readModule(source, cursor.takeGroup(), { file: module.file, folder, parent: module })
          : readFile(source, [`${folder}.rs`, `${folder}/mod.rs`], { folder, parent: module });
      module.children.push({ name, module: child });
    } else if (depth === 0 && DEFINING.includes(text) && isWord(cursor.peek()) && cursor.peek() !== 'fn') {
      module.items.add(cursor.take().text);
    } else if (text === 'macro_rules' && cursor.accept('!')) {
      module.items.add(cursor.take().text);
    } else if (isWord(text) && (before !== '.' || cursor.peek() === '::')) {
      const segments = [text];
      while (isWord(cursor.peek(1)) && cursor.accept('::')) segments.push(cursor.take().text);
      module.mentions.push({ segments, line });
    }
  }
  return module;
}

/** @type {(source: string, candidates: string[], place: Pick<Module, 'folder' | 'parent'>) => Module} */
function readFile(source, candidates, place) {
  const file = candidates.find((name) => fs.existsSync(path.join(source, name)));
  if (!file) throw new Error(`A module is declared, but ${source} has no ${candidates.join(' or ')}`);
  const tokens = withoutTests(tokenize(fs.readFileSync(path.join(source, file), 'utf8')));
  return readModule(source, tokens, { ...place, file });
}

/** The root module of the crate whose `lib.rs` is in the folder `source`. @param {string} source */
export const readCrate = (source) => readFile(source, ['lib.rs'], { folder: '' });
