// The docs' examples run, their links hold in the installed package, and the reference of errors is complete.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { packageRoot, repository, scratch } from '../support/index.mjs';

const read = (page) => fs.readFileSync(path.join(packageRoot, page), 'utf8');
const filesIn = (folder) => fs.readdirSync(path.join(packageRoot, folder)).map((name) => `${folder}/${name}`);
const pagesIn = (folder) => filesIn(folder).filter((name) => name.endsWith('.md'));
const matches = (text, pattern) => Array.from(text.matchAll(pattern), ([, match]) => match);

const guide = pagesIn('docs');
const pages = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...guide, ...pagesIn('docs/internals')];

describe('examples', () => {
  const snippets = pages.flatMap((page) =>
    Array.from(read(page).matchAll(/^( *)```js\n(.*?)^\1```$/gms), ({ 2: code, index, input }) => ({
      place: `${page}:${input.slice(0, index).split('\n').length}`,
      code,
    })),
  );

  test.each(['README.md', ...guide])('%s has one before its first section', (page) => {
    expect(read(page).split('\n## ')[0]).toMatch(/^```(js|sh)$/m);
  });

  // Each runs on its own, in a repository where `agent-state` resolves.
  test.each(snippets)('the one at $place runs, and prints what its comments say', async ({ code }) => {
    const project = scratch().write({ 'snippet.mjs': code, 'node_modules/.keep': '' });
    fs.symlinkSync(packageRoot, project.path('node_modules/agent-state'), 'junction');
    const cwd = repository(undefined, project.at('repo')).dir;
    const env = { ...process.env, HOME: project.dir, USERPROFILE: project.dir, TMPDIR: project.dir, FORCE_COLOR: '0' };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [project.path('snippet.mjs')], { cwd, env });
    expect(stderr).toBe('');
    const promised = matches(code, /^ *console\.log\(.*\); \/\/ (.*)$/gm);
    expect(stdout.split('\n').filter((line) => promised.includes(line))).toEqual(promised);
  });
});

describe('links', () => {
  // Npm adds the first two to what the manifest lists.
  const listed = ['README.md', 'LICENSE', ...JSON.parse(read('package.json')).files];
  const isShipped = (file) =>
    listed.some((entry) => `${file}/`.startsWith(`${entry}/`)) && fs.existsSync(path.join(packageRoot, file));

  const withoutBlocks = (page) => read(page).replace(/^ *```.*?^ *```$/gms, '');
  /** The file and the anchor of each relative link. */
  const linksIn = (page) =>
    matches(withoutBlocks(page).replace(/`[^`\n]*`/g, ''), /\]\((?!\w+:)([^)]+)\)/g).map((link) => {
      const [file, anchor] = link.split('#');
      return { file: file ? path.posix.join(path.posix.dirname(page), file) : page, anchor };
    });
  const anchorsIn = (page) =>
    matches(withoutBlocks(page).toLowerCase(), /^#+ (.*)$/gm).map((title) =>
      title.replace(/[^\w -]/g, '').replaceAll(' ', '-'),
    );

  test.each(pages)('those in %s lead to files and headings that the package ships', (page) => {
    const isSound = ({ file, anchor }) => isShipped(file) && (!anchor || anchorsIn(file).includes(anchor));
    expect(isShipped(page)).toBe(true);
    expect(linksIn(page).filter((link) => !isSound(link))).toEqual([]);
  });

  test.each([
    ['README.md', 'docs'],
    ['docs/internals/README.md', 'docs/internals'],
  ])('%s leads to every page of %s', (index, folder) => {
    const reached = [index, ...linksIn(index).map(({ file }) => file)];
    expect(pagesIn(folder).filter((page) => !reached.includes(page))).toEqual([]);
  });
});

describe('error codes', () => {
  const sorted = (codes) => [...new Set(codes)].sort();
  const inSource = sorted([
    ...matches(read('src/error/code.rs'), /^ +\w+ = "(\w+)",$/gm),
    ...filesIn('lib')
      .filter((file) => file.endsWith('.js'))
      .flatMap((file) => matches(read(file), /'(ERR_[A-Z_]+)'/g)),
  ]);

  test('the reference has those of the source, each with a cause, what was kept and what to do', () => {
    const rows = matches(read('docs/errors.md'), /^\|(?! Code | -)(.*)\|$/gm).map((row) => row.split('|'));
    expect(sorted(rows.flatMap(([codes]) => matches(codes, /`(\w+)`/g)))).toEqual(inSource);
    expect(rows.filter(([, ...cells]) => cells.filter((cell) => cell.trim()).length !== 3)).toEqual([]);
  });

  test('the declarations have those of the source', () => {
    expect(sorted(matches(read('index.d.ts'), /^ +(?:\||code:) '([A-Z_]+)';?$/gm))).toEqual(inSource);
  });
});
