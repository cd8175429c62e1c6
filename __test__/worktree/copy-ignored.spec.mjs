// copyIgnored brings the root's ignored files into a new worktree.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { api, rejection, repository, scratch } from '../support/index.mjs';
import { branches, filesIn, onDefaultRoute, planItem, startItem } from './support.mjs';

onDefaultRoute(() => {
  test('copyIgnored copies the ignored files that match, with their modes, and nothing else', async () => {
    const root = repository({ '.gitignore': '.goodvibes/\n.env*\ncerts/\n*.log\nvendor/\n', 'pkg/a.txt': 'a\n' });
    root.write({ '.env.sample': 'committed\n' }).git('add', '--force', '.env.sample');
    root
      .commit('sample')
      .write({ '.env.sample': 'edited\n', 'untracked.key': 'u\n', 'x.log': 'l\n', '.env.prod': 'p\n' });
    root.write({ '.env': 'KEY=1\n', 'pkg/.env': 'KEY=2\n' }, 0o600).write({ 'certs/deep/make.sh': 'true\n' }, 0o755);
    fs.symlinkSync('.env', root.path('.env.local'));
    repository({ '.env': 'nested\n' }, root.at('vendor/lib'));
    (await startItem(api, root, 'neighbour')).tree.write({ '.env': 'theirs\n' });

    const { item, tree } = planItem(api, root);
    await item.create({ copyIgnored: ['.env*', '!.env.prod', 'certs/', '*.key'] });
    expect(filesIn(tree)).toEqual({
      '.gitignore': root.read('.gitignore'),
      'pkg/a.txt': 'a\n',
      '.env.sample': 'committed\n',
      '.env': 'KEY=1\n',
      'pkg/.env': 'KEY=2\n',
      '.env.local': '-> .env',
      'certs/deep/make.sh': '*true\n',
    });
    const { mode, nlink } = fs.statSync(tree.path('.env'));
    expect([mode & 0o777, nlink, tree.has('.goodvibes'), await item.isClean()]).toEqual([0o600, 1, false, true]);
  });

  test('copyIgnored brings nothing that the worktree would commit, and keeps a private folder private', async () => {
    const root = repository({ '.gitignore': '.goodvibes/\nkeys/\n' });
    root.write({ '.gitignore': '.goodvibes/\nkeys/\n.env\n', '.env': 'KEY=1\n', 'keys/id': 'k\n' });
    fs.chmodSync(root.path('keys'), 0o700);
    (await startItem(api, root, 'lost')).tree.remove('.git').write({ 'keys/theirs': 't\n' });
    const { item, tree } = planItem(api, root);
    await item.create({ copyIgnored: ['.env', 'keys/'] });
    expect([tree.list(), fs.statSync(tree.path('keys')).mode & 0o777]).toEqual([['.git', '.gitignore', 'keys'], 0o700]);
  });

  test('open copies into a new or restored folder, and leaves an adopted one alone', async () => {
    const { item, tree } = planItem(
      api,
      repository({ '.gitignore': '.goodvibes/\n.env\n' }).write({ '.env': 'root\n' }),
    );
    const open = async () => [await item.open({ copyIgnored: ['.env'] }), tree.read('.env')];
    expect(await open()).toEqual(['created', 'root\n']);
    tree.write({ '.env': 'mine\n' });
    expect(await open()).toEqual(['adopted', 'mine\n']);
    tree.remove();
    expect(await open()).toEqual(['restored', 'root\n']);
  });

  test('copyIgnored never writes through a link in the checkout', async () => {
    const [root, outside] = [repository({ '.gitignore': '.goodvibes/\n.env\n' }), scratch()];
    fs.symlinkSync(outside.dir, root.path('config'));
    root.commit('link').remove('config').write({ 'config/.env': 'KEY=1\n' });
    const { item, tree } = planItem(api, root);
    expect((await rejection(item.create({ copyIgnored: ['.env'] }))).code).toBe('ERR_UNSAFE_PATH');
    expect([outside.list(), tree.has(), branches(root)]).toEqual([[], false, ['main']]);
  });
});
