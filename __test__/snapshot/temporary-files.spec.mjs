// A program that goes on saving in the session folder while its turn is stored.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { tree } from '../parity/support/snapshot.mjs';
import { fleet } from './support/workers.mjs';

const [SMALL, LARGE] = ['saved', 'saved'.repeat(40_000)];

/** Puts a whole file in place in one step, so that only its coming and going is under test. */
const put = ({ session, state }, name, text) =>
  fs.renameSync(state.write({ next: text }).path('next'), session.path(name));

const replacing = (text) => (worker, count) => {
  put(worker, `z-${count + 1}.tmp`, text);
  fs.renameSync(worker.session.path(count > 0 ? `z-${count}.tmp` : 'state.json'), worker.session.path('state.json'));
};

test.each([
  ['small files that replace another', SMALL, replacing(SMALL)],
  ['large files that replace another', LARGE, replacing(LARGE)],
  [
    'folders and links',
    SMALL,
    ({ session }, count) => {
      session.write({ [`z-${count + 1}/inner/file`]: SMALL }).remove(`z-${count}`);
      fs.symlinkSync('inner', session.path(`z-${count + 1}/link`));
    },
  ],
  ['older files that are being deleted', SMALL, ({ session }, count) => session.remove(`z-old/${count}`)],
  [
    'files that each get a new name',
    SMALL,
    (worker, count) => {
      put(worker, `z-${count + 1}.tmp`, SMALL);
      if (count > 0) fs.renameSync(worker.session.path(`z-${count}.tmp`), worker.session.path(`z-${count}.done`));
    },
  ],
])('a turn is stored although %s come and go', async (_, saved, step) => {
  const { a, b, id } = fleet();
  const old = Object.fromEntries(Array.from({ length: 1000 }, (__, number) => [`z-old/${number}`, SMALL]));
  let [count, timer] = [0];
  const turn = a.store.runTurn(id, { turnKey: 't1' }, () => {
    // The bulk gives the temporary files, which are listed last, time to go before they are read.
    a.seed('seed', { ...old, bulk: randomBytes(1 << 19).toString('hex'), 'state.json': saved });
    timer = setInterval(() => step(a, count++), 1);
  });
  expect((await turn.finally(() => clearInterval(timer))).status).toBe('committed');
  await b.fetch();
  expect([b.session.read('workspace.yaml'), b.session.read('state.json')]).toEqual(['seed', saved]);
  const temporary = Object.entries(tree(b.session)).filter(([name]) => /^z-.*\.(tmp|done)$/.test(name));
  expect(temporary.filter(([, text]) => text !== saved)).toEqual([]);
});
