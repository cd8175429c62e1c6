// What a folder store holds of a session is as private as the session's folder.
import fs from 'node:fs';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { needs } from '../support/applicable.mjs';
import { inBothLayouts } from './support/workers.mjs';

const modeOf = (path) => (fs.statSync(path).mode & 0o777).toString(8);

/** The modes that the files in the store have. */
function modesIn(shelf) {
  const files = fs.readdirSync(shelf.dir, { recursive: true }).map((name) => shelf.path(name));
  return [...new Set(files.filter((path) => fs.statSync(path).isFile()).map(modeOf))];
}

function useUmask(mask) {
  const before = process.umask(mask);
  onTestFinished(() => void process.umask(before));
}

beforeEach(() => needs('modes'));

inBothLayouts((fleet) => {
  function openFleet(umask) {
    useUmask(umask);
    const world = fleet();
    world.a.seed('seed', { 'inner/token.json': 'secret' });
    return world;
  }

  test.each([
    ['nothing', 0o022, 's1', 0o755, '644'],
    ['the folder', 0o022, 's1', 0o700, '600'],
    ['the folder, but for its group,', 0o022, 's1', 0o750, '640'],
    ['a file', 0o022, 's1/inner/token.json', 0o600, '600'],
    ['an inner folder', 0o022, 's1/inner', 0o700, '600'],
    ['the state folder', 0o022, '.', 0o700, '600'],
    ["nothing of a group's store", 0o002, 's1', 0o775, '664'],
    ["a file for a group's store", 0o002, 's1/inner/token.json', 0o600, '660'],
    ["the state folder for a group's store", 0o002, '.', 0o700, '660'],
    ["the folder for a group's store", 0o002, 's1', 0o700, '600'],
  ])('if %s is private, so are its checkpoint, its commit and its fork', async (_, umask, name, mode, expected) => {
    const { a, shelf } = openFleet(umask);
    fs.chmodSync(a.state.path(name), mode);
    for (const store of [() => a.store.checkpoint('s1'), () => a.run('t1'), () => a.store.fork('s1', 's2')]) {
      await store();
      expect(modesIn(shelf)).toEqual([expected]);
    }
  });

  test('a private folder stays so when it is hydrated, set aside or started afresh', async () => {
    const { a, b } = openFleet(0o022);
    fs.chmodSync(a.session.dir, 0o700);
    await expect(a.run('t1', { meanwhile: () => Promise.reject(new Error('failed')) })).rejects.toThrow('failed');
    await a.run('t1');
    await b.run('t2');
    const folders = [...a.state.list().map((name) => a.state.path(name)), b.session.dir];
    expect(folders.map(modeOf)).toEqual(['700', '700', '700']);
  });
});
