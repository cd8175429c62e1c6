// Git's own files, as people write and save them. Git says what they mean.
import { expect, test } from 'vitest';
import { api, repository } from '../support/index.mjs';
import { changes, commitIn, identity, onDefaultRoute } from './support.mjs';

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
    ['[include]\npath = remote\n', 'Last'],
    ['[user]\r\nname = Last\r\n', 'Last'],
    ['[user]\nname = J\xf6rg\n', 'Jörg'],
  ])('the settings %j name %s', async (text, name) => {
    const root = withSettings(text);
    await commitIn(api, root);
    expect(identity(root)).toEqual(Array(2).fill(`${name} <test@example.com>`));
  });

  test.each(['\ufeff.env\r\n', '*.log\r\n.env\r', '.env  '])('the ignore file %j hides .env', async (text) => {
    const root = repository({ '.gitignore': text }).write({ '.env': 'KEY=1\n', 'b.txt': 'b\n' });
    await commitIn(api, root);
    expect(changes(root)).toEqual(['A b.txt']);
  });
});
