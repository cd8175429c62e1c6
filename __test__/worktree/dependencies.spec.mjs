// What copyIgnored, linkIgnored and the spares bring works in the item, and leads to the item's own code.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, rejection, repository, scratch, testOnLinuxWith } from '../support/index.mjs';
import { keepSpares } from './spares-support.mjs';
import { onDefaultRoute, planItem, status, testAsRoot, withSubmodule } from './support.mjs';
import { submodule } from './work.mjs';

const testWithPython = testOnLinuxWith(spawnSync('python3', ['-c', 'import venv']).status === 0, 'Install python3.');
const ignoring = (rules, files) => repository({ '.gitignore': ['.goodvibes/', ...rules, ''].join('\n'), ...files });
const link = (dir, name, target) => fs.symlinkSync(target, dir.path(name));
const timeOf = (dir, name) => fs.statSync(dir.path(name), { bigint: true }).mtimeNs;
const modeOf = (dir, name) => fs.statSync(dir.path(name)).mode & 0o777;

function itemAt(root, tree) {
  return { item: new api.IsolatedWorktree(root.dir, tree.dir, 'ws/next', 'main'), tree };
}

/** A virtual environment with the project installed as editable, and its command `check`, as pip leaves them. */
function installEditable(dir) {
  execFileSync('python3', ['-m', 'venv', '--without-pip', '.venv'], { cwd: dir.dir });
  dir.write({ [`.venv/lib/${dir.list('.venv/lib')[0]}/site-packages/app.pth`]: `${dir.path('src')}\n` });
  dir.write({ '.venv/bin/check': `#!${dir.path('.venv/bin/python')}\nimport app\nprint(app.__file__)\n` }, 0o755);
}

/** Each runs `install` somewhere, and then opens `next`, which gets from there what `patterns` match. */
const WAYS = {
  copyIgnored: (root, next, patterns, install) => (install(root), next.item.open({ copyIgnored: patterns })),
  linkIgnored: (root, next, patterns, install) => (install(root), next.item.open({ linkIgnored: patterns })),
  async keepIgnored(root, next, patterns, install) {
    await keepSpares(root, { count: 1, keepIgnored: patterns });
    const earlier = planItem(api, root, 'earlier');
    await earlier.item.open();
    install(earlier.tree);
    await earlier.item.remove();
    await next.item.open();
  },
};

describe.each(Object.entries(WAYS))('%s', (how, bring) => {
  for (const name of ['plain', 'with a space']) {
    testWithPython(`a virtual environment runs the item's code, in a folder that is ${name}`, async () => {
      const root = ignoring(['.venv/', '__pycache__/'], { 'src/app.py': '' });
      const { item, tree } = itemAt(root, scratch().at(name));
      await bring(root, { item }, ['/.venv/'], installEditable);
      const sh = (dir, script) => execFileSync('sh', ['-c', script], { cwd: dir.dir, encoding: 'utf8' }).trim();
      expect(sh(tree, '.venv/bin/check')).toBe(tree.path('src/app.py'));
      expect(sh(tree, '. .venv/bin/activate && command -v python')).toBe(tree.path('.venv/bin/python'));
      if (how !== 'keepIgnored') expect(sh(root, '.venv/bin/check')).toBe(root.path('src/app.py'));
    });
  }

  test('a link into the tree leads into the item, and one out of it to where it did', async () => {
    const root = ignoring(['.env', 'deps/'], { 'src/a.js': '' });
    const { item, tree } = itemAt(root, scratch().at('deep/down/item'));
    let outside;
    await bring(root, { item }, ['/.env', '/deps/'], (dir) => {
      outside = dir.write({ '../app.env': 'PORT=1\n', 'deps/x': '' }).at('..');
      link(dir, '.env', '../app.env');
      link(dir, 'deps/relative', '../src');
      link(dir, 'deps/absolute', dir.path('src'));
      link(dir, 'deps/outside', outside.path('app.env'));
    });
    const places = ['.env', 'deps/outside', 'deps/relative', 'deps/absolute'].map((it) =>
      fs.realpathSync(tree.path(it)),
    );
    const [settings, sources] = [fs.realpathSync(outside.path('app.env')), tree.path('src')];
    expect(places).toEqual([settings, settings, sources, sources]);
    await item.remove();
    expect(await api.listDiscarded(root.dir)).toEqual([]);
  });

  test('a clone among the dependencies comes whole, and is a repository of its own', async () => {
    const [root, icons] = [ignoring(['/deps/']), withSubmodule().root];
    const { item, tree } = planItem(api, root);
    await bring(root, { item }, ['/deps/'], (dir) => {
      dir.git('clone', '--quiet', icons.dir, 'deps/icons');
      submodule(dir.at('deps/icons'), 'update', '--init');
    });
    const gitDirs = ['deps/icons', 'deps/icons/lib'].map((it) => tree.at(it).git('rev-parse', '--absolute-git-dir'));
    expect(gitDirs).toEqual([tree.path('deps/icons/.git'), tree.path('deps/icons/.git/modules/lib')]);
    expect([tree.read('deps/icons/lib/a.txt'), status(tree.at('deps/icons')), status(tree)]).toEqual(['a\n', [], []]);
  });

  test('what only a private folder has guarded stays closed to others', async () => {
    const root = ignoring(['.env', 'keys/'], { 'config/a.txt': '' });
    const { item, tree } = planItem(api, root);
    await bring(root, { item }, ['.env', 'keys/'], (dir) => {
      dir.write({ 'config/.env': 'KEY=1\n', 'config/keys/id': 'k\n', '.env': 'open\n' }, 0o644);
      fs.chmodSync(dir.path('config'), 0o700);
    });
    expect(['config/.env', 'config/keys', '.env'].map((name) => modeOf(tree, name))).toEqual([0o600, 0o700, 0o644]);
    if (how !== 'keepIgnored') expect(modeOf(root, 'config/.env')).toBe(0o644);
  });
});

onDefaultRoute(() => {
  describe.each(['copyIgnored', 'linkIgnored'])('%s', (how) => {
    test.each(['just now', 'in the future', 'after the spare was made'])(
      'output that was built %s is older than every source',
      async (when) => {
        const root = ignoring(['build/'], { 'main.c': 'new\n' });
        if (when.includes('spare')) await keepSpares(root, { count: 1 });
        root.write({ 'build/main': 'built from other sources\n' });
        if (when.includes('future')) fs.utimesSync(root.path('build/main'), Date.now() / 999, Date.now() / 999);
        const [{ item, tree }, before] = [planItem(api, root), timeOf(root, 'build/main')];
        await item.open({ [how]: ['/build/'] });
        expect(['build', 'build/main'].map((it) => timeOf(tree, it) < timeOf(tree, 'main.c'))).toEqual([true, true]);
        expect(timeOf(root, 'build/main')).toBe(before);
      },
    );
  });

  test('an edit that is recovered is newer than the copied output', async () => {
    const root = ignoring(['build/'], { 'main.c': 'old\n' }).write({ 'build/main': 'built from old\n' });
    const { item, tree } = planItem(api, root);
    await item.open();
    fs.utimesSync(tree.write({ 'main.c': 'edited\n' }).path('main.c'), 1000, 1000);
    await item.remove();
    await item.recover((await api.listDiscarded(root.dir))[0].id, { copyIgnored: ['/build/'] });
    expect(timeOf(tree, 'build/main')).toBeLessThan(timeOf(tree, 'main.c'));
  });

  test("a link to an ignored file that is not copied leads to the root's, but not one to unbuilt code", async () => {
    const root = ignoring(['.env', 'secrets/', 'deps/', 'dist/']);
    root.write({ 'secrets/dev.env': 'KEY=1\n', 'dist/cli.js': '', 'deps/x': '' });
    link(root, '.env', 'secrets/dev.env');
    link(root, 'deps/cli', '../dist/cli.js');
    const { item, tree } = planItem(api, root);
    await item.open({ copyIgnored: ['/.env', '/deps/'] });
    expect([tree.read('.env'), fs.readlinkSync(tree.path('deps/cli'))]).toEqual(['KEY=1\n', '../dist/cli.js']);
  });

  test("a checked-out submodule gets its own ignored files, and a clone's other worktree only its files", async () => {
    const [root, other] = [ignoring(['deps/']), repository()];
    submodule(root, 'add', repository({ '.gitignore': '.env\n' }).dir, 'lib');
    root.commit('Add lib').write({ 'lib/.env': 'KEY=1\n' });
    other.git('worktree', 'add', '--quiet', '--detach', root.path('deps/other'));
    const { item, tree } = planItem(api, root);
    await item.open({ submodules: true, copyIgnored: ['.env', '/deps/'] });
    expect([tree.read('lib/.env'), tree.list('deps/other'), status(tree)]).toEqual([
      'KEY=1\n',
      ['.gitignore', 'a.txt'],
      [],
    ]);
  });

  test('a command is not made to name a folder that the shell would expand', async () => {
    const root = ignoring(['env/']);
    root.write({ 'env/bin/activate': `HERE="${root.path('env')}"\n` });
    const { item, tree } = itemAt(root, scratch().at('$(item)'));
    const { code, message } = await rejection(item.open({ copyIgnored: ['/env/'] }));
    expect([code, message, tree.has()]).toEqual([
      'ERR_UNSAFE_PATH',
      expect.stringContaining('env/bin/activate'),
      false,
    ]);
  });

  testAsRoot('a copy that only a group may read belongs to that group', async () => {
    const root = ignoring(['.env']).write({ '.env': 'KEY=1\n' }, 0o640);
    fs.chownSync(root.path('.env'), 0, 1234);
    const { item, tree } = planItem(api, root);
    await item.open({ copyIgnored: ['/.env'] });
    expect([fs.statSync(tree.path('.env')).gid, modeOf(tree, '.env')]).toEqual([1234, 0o640]);
  });
});
