// Whatever a checkpoint holds stays text, in the Markdown and in the shell command.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { FIELDS } from './support.mjs';

const META = { id: 'ck', createdAt: '2026-05-18T10:20:30Z', sessionId: 's', messageCount: 0, filesTouchedCount: 0 };
const bullet = (fields) =>
  api
    .formatCheckpointList([{ ...META, ...fields }])
    .split('\n')
    .slice(2, -2);

test.each([
  ['*a* **b** _c_ snake_case', String.raw`\*a\* \*\*b\*\* \_c\_ snake_case`],
  ['![x](http://a) <img src=x>', String.raw`!\[x\](http://a) \<img src=x>`],
  ['R & D &amp; &#65; ~~x~~', String.raw`R & D \&amp; \&#65; \~\~x\~\~`],
  ['ends in \\', String.raw`ends in \\`],
  ['  padded\r\n\x1b[2J', String.raw`padded   \[2J`],
])('the name %j is escaped', (name, shown) => {
  expect(bullet({ name })[0]).toBe(`- **${shown}** (\`ck\`)`);
});

test('an id, a time and a gitHead from an edited file stay on their lines', () => {
  expect(bullet({ name: ' ', id: '`a\nb', createdAt: '# big\n', gitHead: 'x``y' })).toEqual([
    '- `` `a b ``',
    '  ` # big  ` · 0 messages · 0 files touched · git ```x``y```',
  ]);
});

test.each(['abc; touch x', '$(touch x)', '--force', 'abc\n```'])('the gitHead %j gives no command', (gitHead) => {
  expect(api.buildRewindGitHint({ ...FIELDS, gitHead })).not.toMatch(/git checkout|```/);
});

test('the command restores exactly the named files, whatever their names', () => {
  const names = ['*.txt', '[id].tsx', 'a?', ':!x', 'back\\slash', 'line\n```\nbreak', 'cr\r', "'$(touch x)'"];
  const bystanders = ['other.txt', 'i.tsx', 'ab', 'backslash'];
  const filled = (list, text) => Object.fromEntries(list.map((name) => [name, text]));
  const repo = repository({ ...filled([...names, ...bystanders], 'then'), '.gitignore': '.codeep/' });
  const checkpoint = api.createCheckpoint({ workspaceRoot: repo.dir, ...FIELDS, filesTouched: names });
  repo.commit('later', filled([...names, ...bystanders], 'later'));
  const script = /^(`{3,})bash\n(.*?)\n\1$/ms.exec(api.buildRewindGitHint(checkpoint))[2];
  expect(spawnSync('bash', ['-c', script], { cwd: repo.dir }).status).toBe(0);
  expect(names.map((name) => repo.read(name))).toEqual(names.map(() => 'then'));
  expect(bystanders.map((name) => repo.read(name))).toEqual(bystanders.map(() => 'later'));
  expect(repo.has('x')).toBe(false);
});
