// watch(): what it yields, and how it ends.
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { api, inProcess, rejection, repository } from '../support/index.mjs';
import { onBothRoutes, onDefaultRoute, planItem, request, seed, startItem } from './support.mjs';

const listed = ({ files }) => files.map(({ path, status }) => `${status} ${path}`);

function watching(item, options) {
  const statuses = item.watch(options)[Symbol.asyncIterator]();
  onTestFinished(() => statuses.return());
  const next = async () => (await statuses.next()).value;
  const until = async (isWanted) => {
    const status = await next();
    return isWanted(status) ? status : until(isWanted);
  };
  return { statuses, next, until };
}

onBothRoutes(() => {
  test('yields the status at once, and after an edit, another edit, a commit and a move of the base', async () => {
    const { item, tree, root } = await startItem(api, repository(seed({ 'src/a': 'a\n' })));
    const { next, until } = watching(item);
    expect(await next()).toStrictEqual(await item.status());
    for (const content of ['b\n', 'c\n']) {
      tree.write({ 'src/a': content });
      expect(listed(await next())).toEqual(['modified src/a']);
    }
    await item.commit('work');
    expect(await until(({ ahead, files }) => ahead === 1 && files.length === 0)).toStrictEqual(await item.status());
    root.commit('other', { other: 'o\n' });
    expect(await next()).toMatchObject({ ahead: 1, behind: 1 });
  });

  test('an abort rejects, while it waits and before it begins', async () => {
    const { item } = await startItem(api, repository(seed()));
    const controller = new AbortController();
    const { next } = watching(item, { signal: controller.signal });
    await next();
    const waiting = rejection(next());
    controller.abort('enough');
    const aborted = { name: 'AbortError', code: 'ABORT_ERR', cause: 'enough' };
    expect(await waiting).toMatchObject(aborted);
    expect(await rejection(watching(item, { signal: controller.signal }).next())).toMatchObject(aborted);
  });
});

onDefaultRoute(() => {
  test('a slow consumer gets only the newest, and an ignored file is no news', async () => {
    const { item, tree } = await startItem(api, repository({ '.gitignore': '.goodvibes/\n*.log\n' }));
    const { next } = watching(item);
    await next();
    tree.write({ first: '1' }).write({ second: '2' }).remove('first');
    expect(listed(await next())).toEqual(['untracked second']);
    tree.write({ 'a.log': 'ignored' });
    const waiting = next();
    await new Promise((resolve) => setTimeout(resolve, 400));
    tree.remove('second');
    expect(listed(await waiting)).toEqual([]);
  });

  test('follows a worktree that is made, evicted and opened again', async () => {
    const { item, tree } = planItem(api, repository(seed()));
    const { next, until } = watching(item);
    expect((await next()).head).toBeNull();
    await item.create();
    await until(({ head }) => head !== null);
    await item.evict();
    await until(({ head }) => head === null);
    await item.open();
    tree.write({ 'new/file': 'n' });
    expect(listed(await until(({ files }) => files.length > 0))).toEqual(['untracked new/file']);
  });

  test('notices rules that lie outside the worktree', async () => {
    const { item, tree, root } = await startItem(api, repository(seed()));
    const { next } = watching(item);
    tree.write({ 'deep/note': 'n' });
    expect(listed(await next())).toEqual(['untracked deep/note']);
    fs.appendFileSync(root.write({ '.git/info/keep': '' }).path('.git/info/exclude'), '\nnote\n');
    expect(listed(await next())).toEqual([]);
  });

  test('return() ends a wait that no change would', async () => {
    const { item } = await startItem(api, repository(seed()));
    const { statuses, next } = watching(item);
    await next();
    const ends = await Promise.all([statuses.next(), statuses.return()]);
    expect(ends.map(({ done }) => done)).toEqual([true, true]);
  });

  test('rejects a wrong option, and a folder that is no worktree', async () => {
    const { item, tree } = planItem(api, repository(seed()));
    expect((await rejection(watching(item, { signal: 1 }).next())).code).toBe('ERR_INVALID_ARGUMENT');
    tree.write({ file: 'f' });
    expect((await rejection(watching(item).next())).code).toBe('ERR_NOT_A_WORKTREE');
  });

  test('keeps the process alive while it waits, and no longer', async () => {
    const started = await startItem(api, repository(seed()));
    started.root.git('config', 'core.fsmonitor', 'true');
    const work = async (addon, { root, folder }) => {
      const item = new addon.IsolatedWorktree(root, folder, 'ws/one', 'main');
      // This one is abandoned.
      await item.watch()[Symbol.asyncIterator]().next();
      setTimeout(() => require('node:fs').writeFileSync(`${folder}/late`, ''), 300).unref();
      for await (const { files } of item.watch()) if (files.length > 0) return files;
    };
    expect(await inProcess(work, request(started))).toEqual({ value: [{ path: 'late', status: 'untracked' }] });
  });
});
