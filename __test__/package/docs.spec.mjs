// Every ```js block of the docs runs on its own, in a repository where `agent-state` resolves.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { packageRoot, repository, scratch } from '../support/index.mjs';

const read = (page) => fs.readFileSync(path.join(packageRoot, page), 'utf8');
const inDocs = fs.readdirSync(path.join(packageRoot, 'docs')).map((name) => `docs/${name}`);
const pages = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...inDocs].filter((page) => page.endsWith('.md'));

const snippets = pages.flatMap((page) =>
  Array.from(read(page).matchAll(/^( *)```js\n(.*?)^\1```$/gms), ({ 2: code, index, input }) => ({
    place: `${page}:${input.slice(0, index).split('\n').length}`,
    code,
  })),
);

test('the README has a snippet', () => {
  expect(snippets[0].place).toMatch(/^README/);
});

test.each(snippets)('the snippet at $place runs', async ({ code }) => {
  const project = scratch().write({ 'snippet.mjs': code, 'node_modules/.keep': '' });
  fs.symlinkSync(packageRoot, project.path('node_modules/agent-state'), 'junction');
  const cwd = repository(undefined, project.at('repo')).dir;
  const env = { ...process.env, HOME: project.dir, USERPROFILE: project.dir, TMPDIR: project.dir };
  const { stderr } = await promisify(execFile)(process.execPath, [project.path('snippet.mjs')], { cwd, env });
  expect(stderr).toBe('');
});

test.each(pages)('the links in %s lead to files', (page) => {
  const prose = read(page).replace(/```.*?```|`[^`\n]*`/gs, '');
  const targets = Array.from(prose.matchAll(/\]\((?!\w+:|#)([^)#]+)/g), ([, target]) => target);
  expect(targets.filter((target) => !fs.existsSync(path.join(packageRoot, path.dirname(page), target)))).toEqual([]);
});
