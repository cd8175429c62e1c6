// Git's own files, as people write and save them. Git says what they mean.
import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { api, repository, scratch } from '../support/index.mjs';
import { changes, commitIn, identity, onDefaultRoute, watchingGit } from './support.mjs';

function withSettings(text) {
  const root = repository().write({
    '.git/first': '[user]\nname = First\n',
    '.git/last': '[user]\nname = Last\n',
    '.git/remote': '[includeIf "hasconfig:remote.*.url:**"]\npath = last\n',
  });
  root.git('remote', 'add', 'origin', 'elsewhere');
  return root.write({ 'b.txt': 'b\n', '.git/config': Buffer.from(root.read('.git/config') + text, 'latin1') });
}

onDefaultRoute(() => {
  test.each([
    ['[include]\npath = last\n', 'Last'],
    ['[include]\npath = first\npath = last\n', 'Last'],
    ['[Include]\nPath = last\n', 'Last'],
    ['[includeif "onbranch:main"]\npath = last\n', 'Last'],
    ['[includeIf "onbranch:ma/"]\npath = last\n', 'Test'],
    ['[includeIf "gitdir:repo/"]\npath = last\n', 'Last'],
    ['[includeIf "gitdir:REPO/"]\npath = last\n', 'Test'],
    ['[includeIf "gitdir/i:REPO/"]\npath = last\n', 'Last'],
    ['[include]\npath = missing\npath = first\n[user]\nname = Between\n[include]\npath = last\n', 'Last'],
    ['[include]\npath = remote\n', 'Last'],
    ['[user]\r\nname = Last\r\n', 'Last'],
    ['[user]\nname = J\xf6rg\n', 'Jörg'],
  ])('the settings %j name %s', async (text, name) => {
    const root = withSettings(text);
    await commitIn(api, root);
    expect(identity(root)).toEqual(Array(2).fill(`${name} <test@example.com>`));
  });

  test('includeIf "gitdir:./" in a linked .gitconfig starts at the folder of the real file', async () => {
    const tmp = scratch().write({
      'disk [1]/gitconfig': '[user]\nemail = home@example.com\n[includeIf "gitdir:./work/"]\npath = ~/work.inc\n',
      'home/work.inc': '[user]\nemail = work@example.com\n',
    });
    const root = repository(undefined, tmp.at('disk [1]/work/repo'));
    root.git('config', '--unset', 'user.email');
    fs.symlinkSync('../disk [1]/gitconfig', tmp.path('home/.gitconfig'));
    vi.stubEnv('HOME', tmp.path('home'));
    await commitIn(api, root.write({ 'b.txt': 'b\n' }));
    expect([root.git('config', 'user.email'), root.git('log', '-1', '--format=%ae')]).toEqual(
      Array(2).fill('work@example.com'),
    );
  });

  test('a condition that no git has yet is left to git', async () => {
    const root = withSettings('[includeIf "weekday:monday"]\npath = last\n');
    const { commands } = await watchingGit(() => commitIn(api, root));
    expect(commands.join()).toContain('commit');
  });

  test.each(['\ufeff.env\r\n', '*.log\r\n.env\r', '.env  '])('the ignore file %j hides .env', async (text) => {
    const root = repository({ '.gitignore': text }).write({ '.env': 'KEY=1\n', 'b.txt': 'b\n' });
    await commitIn(api, root);
    expect(changes(root)).toEqual(['A b.txt']);
  });
});
