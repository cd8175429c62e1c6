// A look that remembers listings and the index, or that asks a watch, finds what a new process finds.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { api, inProcess, random, repository, scratch, seeds, testOnLinuxWith } from '../support/index.mjs';
import { editor } from './random-edits.mjs';
import {
  callItem,
  configure,
  request,
  seed,
  startItem,
  testWithMounts,
  watchingGit,
  withSubmodule,
} from './support.mjs';

const FILES = seed({ 'src/deep/a': 'a\n', 'src/b': 'b\n', 'lib2/c': 'c\n', 'out/kept': 'k\n' });
const has = (tool) => spawnSync(tool, ['--version']).status === 0;
const testOnLinux = testOnLinuxWith(true);
const testWithPython = testOnLinuxWith(has('python3'), 'This case needs python3');
const testWithStrace = testOnLinuxWith(has('strace'), 'This case needs strace');
const listed = async (item) => (await item.status()).files.map(({ path, status }) => `${status} ${path}`);
/** Lets the clock move on from every stamp, so that the next look may rely on them. */
const settle = () => sleep(30);

/** Maps a file into another process, and gives a function that writes a z to its start. */
async function mapped(file) {
  const code = `import mmap, sys
with open(sys.argv[1], 'r+b') as file: mapped = mmap.mmap(file.fileno(), 0)
print(flush=True); input(); mapped[0] = ord('z'); print(flush=True); input()`;
  const child = spawn('python3', ['-c', code, file]);
  onTestFinished(() => void child.kill());
  await once(child.stdout, 'data');
  return async () => {
    child.stdin.write('\n');
    await once(child.stdout, 'data');
  };
}

async function watch(item) {
  const statuses = item.watch()[Symbol.asyncIterator]();
  onTestFinished(() => statuses.return());
  await statuses.next();
}

async function watchedItem(root = repository(FILES), prepare = () => {}) {
  const started = await startItem(api, root);
  await prepare(started);
  await settle();
  await watch(started.item);
  await started.item.status();
  return started;
}

describe.each([
  ['remembered', () => {}],
  ['watched', watch],
])('a %s tree', (_, begin) => {
  test.each(seeds(2))('agrees with a new process after random edits, seed %i', async (number) => {
    const choices = random(number);
    const { edit, newFile } = editor(choices);
    const started = await startItem(api, repository(FILES));
    const { item, tree, root } = started;
    const found = (isWanted) =>
      fs
        .readdirSync(tree.dir, { recursive: true, withFileTypes: true })
        .filter((entry) => isWanted(entry) && entry.name !== '.git')
        .map((entry) => `${entry.parentPath}/${entry.name}`.slice(tree.dir.length + 1).replaceAll('\\', '/'))
        .toSorted();
    const events = [
      (round) => {
        const folder = choices.pick(found((entry) => entry.isDirectory()));
        if (folder) fs.renameSync(tree.path(folder), tree.path(`moved${round}`));
      },
      () => root.write({ '.git/info/exclude': `.goodvibes/\n${choices.pick(['*.txt', 'src/', 'er', ''])}\n` }),
      () => tree.git('add', '--all', ...(choices.chance(0.5) ? ['--force'] : [])),
      () => tree.git('reset', '--quiet'),
      () => item.commit('work'),
      () => item.commit('work'),
      () => {},
    ];
    for (let count = 0; count < 12; count += 1) newFile()(tree);
    await item.commit('start');
    await begin(item);
    for (let round = 0; round < 16; round += 1) {
      await choices.pick(events)(round);
      if (choices.chance(0.5)) await item.status();
      for (let count = choices.below(4); count > 0; count -= 1) edit(found((entry) => entry.isFile()))(tree);
      if (choices.chance(0.7)) await settle();
      expect({ value: await item.status() }).toEqual(await inProcess(callItem, request(started, 'status')));
    }
  });

  test('sees each change that follows a look within the tick of the clock', async () => {
    const { item, tree } = await startItem(api, repository(FILES));
    await begin(item);
    for (let round = 0; round < 40; round += 1) {
      fs.writeFileSync(tree.path(`src/deep/${round}`), '');
      expect(await listed(item)).toEqual([`untracked src/deep/${round}`]);
      fs.unlinkSync(tree.path(`src/deep/${round}`));
    }
  });
});

test('an index that is overwritten by one of the same size and time is read again', async () => {
  const { item, tree } = await startItem(api, repository(FILES));
  const index = tree.git('rev-parse', '--path-format=absolute', '--git-path', 'index');
  const versions = ['x', 'y'].map((name) => {
    tree.git('reset', '--quiet', '--hard');
    tree.write({ [name]: '' }).git('add', name);
    return [name, fs.readFileSync(index)];
  });
  tree.remove('y');
  for (const [name, bytes] of [...versions, ...versions]) {
    fs.writeFileSync(index, bytes);
    fs.utimesSync(index, 1e9, 1e9);
    expect(await listed(item)).toEqual([`added ${name}`]);
  }
});

test('feature.manyFiles and the extensions of git keep every step in process, and git right', async () => {
  const root = configure(repository(FILES), { 'feature.manyFiles': true, 'core.untrackedCache': true });
  const { item, tree } = await startItem(api, root);
  // Git notes this token in the index, and believes that nothing has changed since.
  const hook = scratch().write({ hook: '#!/bin/sh\nprintf "token\\0"\n' }, 0o755);
  configure(root, { 'core.fsmonitor': hook.path('hook') });
  for (const dir of [root, tree, root, tree]) dir.git('status');
  expect(root.read('.git/index')).toMatch(/UNTR[^]*FSMN/);
  tree.write({ 'src/b': 'edited\n', 'lib2/new': 'n\n' });
  const { commands } = await watchingGit(async () => {
    expect(await listed(item)).toEqual(['untracked lib2/new', 'modified src/b']);
    await item.commit('work');
    await item.integrate();
  });
  expect(commands).toEqual([]);
  for (const dir of [root, tree]) {
    expect(dir.write({ 'out/later': '' }).git('status', '--porcelain')).toBe('?? out/later');
    expect(dir.git('write-tree')).toBe(tree.git('rev-parse', 'HEAD^{tree}'));
  }
  root.git('fsck', '--strict');
});

describe('a watch', () => {
  test('follows a renamed folder, and another that takes its place', async () => {
    const { item, tree } = await watchedItem();
    fs.renameSync(tree.path('src'), tree.path('moved'));
    fs.renameSync(tree.path('lib2'), tree.path('src'));
    await item.commit('move');
    await item.status();
    tree.write({ 'moved/deep/a': 'edited\n', 'src/c': 'edited\n' });
    expect(await listed(item)).toEqual(['modified moved/deep/a', 'modified src/c']);
  });

  test('enters a folder that is no longer ignored', async () => {
    const { item, tree } = await watchedItem(repository({ ...FILES, 'src/.gitignore': 'build/\n' }));
    tree.write({ 'src/deep/build/er/x': '' });
    expect(await listed(item)).toEqual([]);
    tree.write({ 'src/.gitignore': '' });
    expect(await listed(item)).toEqual(['modified src/.gitignore', 'untracked src/deep/build/er/x']);
  });

  test('sees into a submodule that is checked out later', async () => {
    const { item, tree } = await watchedItem(withSubmodule(repository(FILES)).root);
    tree.git('-c', 'protocol.file.allow=always', 'submodule', '--quiet', 'update', '--init');
    expect(await listed(item)).toEqual([]);
    tree.write({ 'lib/a.txt': 'edited\n' });
    expect(await listed(item)).toEqual(['modified lib']);
  });

  test('sees a write through a hard link, be it old or new, outside the tree or in it', async () => {
    const outside = scratch().path('link');
    const link = ({ tree }) => fs.linkSync(tree.path('src/deep/a'), outside);
    const { item, tree } = await watchedItem(repository(FILES), link);
    fs.writeFileSync(outside, 'edited\n');
    expect(await listed(item)).toEqual(['modified src/deep/a']);
    fs.linkSync(tree.path('lib2/c'), tree.path('out/link'));
    fs.writeFileSync(tree.path('out/link'), 'edited\n');
    expect(await listed(item)).toEqual(['modified lib2/c', 'untracked out/link', 'modified src/deep/a']);
    await item.commit('work');
    await item.status();
    fs.linkSync(tree.path('src/b'), `${outside}2`);
    fs.writeFileSync(`${outside}2`, 'edited\n');
    expect(await listed(item)).toEqual(['modified src/b']);
  });

  testWithPython('sees a write to a file that stays mapped', async () => {
    const { item, tree } = await watchedItem();
    const write = await mapped(tree.path('src/deep/a'));
    expect([await listed(item), await listed(item)]).toEqual([[], []]);
    await write();
    expect(await listed(item)).toEqual(['modified src/deep/a']);
  });

  for (const method of ['remove', 'evict']) {
    testWithPython(`is not believed by ${method}`, async () => {
      // No event tells of a write through a mapping that is older than the watch.
      let write;
      const map = async ({ tree }) => void (write = await mapped(tree.path('src/deep/a')));
      const { item, root } = await watchedItem(repository(FILES), map);
      await write();
      await item[method]();
      if (method === 'evict') expect(root.git('show', 'ws/one:src/deep/a')).toBe('z');
      else expect(await api.listDiscarded(root.dir)).toMatchObject([{ files: ['src/deep/a'] }]);
    });
  }

  testOnLinux('looks at everything after an overflow', async () => {
    const started = await startItem(api, configure(repository(FILES), { 'core.fsmonitor': true }));
    const work = async (addon, { root, folder }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      await item.status();
      // The writer stops this process, so that nothing reads the events meanwhile.
      const flood = `const fs = require('fs');
        process.kill(process.ppid, 'SIGSTOP');
        const most = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events'));
        for (let count = 0; count < most; count += 1) fs.closeSync(fs.openSync('src/b'));
        fs.writeFileSync('lib2/c', 'edited');
        process.kill(process.ppid, 'SIGCONT');`;
      require('node:child_process').execFileSync(process.execPath, ['-e', flood], { cwd: folder });
      return (await item.status()).files;
    };
    expect(await inProcess(work, request(started))).toEqual({ value: [{ path: 'lib2/c', status: 'modified' }] });
  });

  testWithMounts('sees what is mounted in the tree, and a write to it', async () => {
    const started = await startItem(api, configure(repository(FILES), { 'core.fsmonitor': true }));
    const work = async (addon, { root, folder, args: [outside] }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      const mount = (...words) => require('node:child_process').execFileSync('mount', words, { cwd: folder });
      const paths = async () => (await item.status()).files.map(({ path }) => path);
      const seen = [await paths()];
      mount('-t', 'tmpfs', 'none', 'lib2');
      mount('--bind', outside, 'src/deep/a');
      seen.push(await paths());
      require('node:fs').writeFileSync(outside, 'edited\n');
      return [...seen, await paths()];
    };
    const input = request(started, 'status', scratch().write({ a: 'a\n' }).path('a'));
    const { value } = await inProcess(work, input, { wrapper: ['unshare', '-rm'] });
    expect(value).toEqual([[], ['lib2/c'], ['lib2/c', 'src/deep/a']]);
  });

  for (const [limit, taken] of [
    [24, 5],
    [16, 0],
  ]) {
    testWithMounts(`with a limit of ${limit} watches takes ${taken}, and gives them back`, async () => {
      const started = await startItem(api, repository(FILES));
      const work = async (addon, { root, folder, args: [most] }) => {
        const files = require('node:fs');
        const held = () =>
          files
            .readdirSync('/proc/self/fdinfo')
            .map((name) => `/proc/self/fdinfo/${name}`)
            .flatMap((file) => (files.existsSync(file) && files.readFileSync(file, 'utf8').match(/^inotify/gm)) || []);
        const falls = async (count) => {
          while (held().length > count) await new Promise((resolve) => setTimeout(resolve, 20));
          return held().length;
        };
        files.writeFileSync('/proc/sys/user/max_inotify_watches', `${most.limit}`);
        const seen = [];
        for await (const status of new addon.IsolatedWorktree(root, folder, 'ws/one', 'main').watch()) {
          seen.push(status.files.length, await falls(most.taken));
          if (status.files.length > 0) break;
          files.writeFileSync(`${folder}/src/deep/new`, '');
        }
        return [...seen, await falls(0)];
      };
      const outcome = await inProcess(work, request(started, 'watch', { limit, taken }), {
        wrapper: ['unshare', '-r'],
      });
      expect(outcome).toEqual({ value: [0, taken, 1, taken, 0] });
    });
  }
});

for (const [what, isOn, needless] of [
  ['lists no folder', false, /getdents.*\/ws\/one\/|read\(.*\/index>/],
  ['under core.fsmonitor touches no folder', true, /\/ws\/one\/(src|lib2|out)|read\(.*\/index>/],
]) {
  testWithStrace(`a later look at an unchanged tree ${what}, and reads no index`, async () => {
    const { root, tree } = await startItem(api, repository(FILES));
    await settle();
    // No file is then as new as the index.
    execFileSync('touch', [tree.git('rev-parse', '--path-format=absolute', '--git-path', 'index')]);
    configure(root, { 'core.fsmonitor': isOn });
    await settle();
    const work = async (addon, { root: top, folder }) => {
      const item = new addon.IsolatedWorktree(top, folder, 'ws/one', 'main');
      await item.isClean();
      require('node:fs').existsSync('/second-look');
      return item.isClean();
    };
    const log = scratch().path('log');
    const wrapper = ['strace', '-fy', '-o', log, '-e', 'trace=%file,getdents64,read'];
    expect(await inProcess(work, request({ root, tree }), { wrapper })).toEqual({ value: true });
    const [first, second] = fs.readFileSync(log, 'utf8').split('/second-look');
    expect(first).toMatch(needless);
    expect(second).not.toMatch(needless);
  });
}
