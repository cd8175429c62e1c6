// What a caller that runs the protocol by hand keeps in a session folder's own files.
import { expect, test } from 'vitest';
import { api, scratch } from '../support/index.mjs';

test("the turn-commit file keeps a turn's writeback", () => {
  const { dir } = scratch();
  api.writeTurnCommitFile(dir, 'k', 'done', { files: ['a.txt'] });
  expect(api.readTurnCommitFile(dir)).toStrictEqual({ turnKey: 'k', result: 'done', writeback: { files: ['a.txt'] } });
  api.writeTurnCommitFile(dir, 'k', 'done');
  expect(api.readTurnCommitFile(dir)).toStrictEqual({ turnKey: 'k', result: 'done' });
});

test('the sentinel keeps freshChain, if it is true', () => {
  const { dir } = scratch();
  const written = (options) => (api.writeTurnSentinel(dir, 'k', options), api.readTurnSentinel(dir).freshChain);
  expect([{ freshChain: true }, { freshChain: false }, undefined].map(written)).toEqual([true, undefined, undefined]);
  expect(() => written({ freshChain: 'yes' })).toThrow('freshChain must be true or false');
});
