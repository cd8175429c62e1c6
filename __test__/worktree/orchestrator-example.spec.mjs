import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { packageRoot, repository } from '../support/index.mjs';
import { expectSound, status } from './support.mjs';

test('the orchestrator example verifies, squashes, resolves a conflict, lands a stacked item and resumes after a kill', () => {
  const root = repository();
  const options = { cwd: packageRoot, encoding: 'utf8' };
  const lines = execFileSync(process.execPath, ['examples/orchestrator.mjs', root.dir], options).trim().split('\n');
  const about = (name) => lines.filter((line) => line.startsWith(`${name}: `)).map((line) => line.split(': ')[1]);
  expect(about('orchestrator')).toEqual(['killed by SIGKILL, so it starts again', 'all work has landed']);
  expect(about('ada')).toEqual(['created', 'adopted', 'merged']);
  expect(about('bo')).toEqual(['created', 'adopted', 'resolving demo/team.txt', 'merged']);
  expect(about('cy')).toEqual(['created', 'adopted', 'demo/cy.json fails the check', 'merged']);
  expect([about('di'), JSON.parse(root.read('demo/ada.json'))]).toEqual([
    ['created', 'adopted', 'merged'],
    { by: 'ada and di' },
  ]);
  expect(lines).toContainEqual(
    expect.stringMatching(/^\[ada \+1 -0, 1 edited \| bo .* \| cy .* \| di \+1 -0, 0 edited\]$/),
  );

  expect(root.lines('log', '--format=%s', '-4').toSorted()).toEqual(
    ['ada', 'bo', 'cy', 'di'].map((it) => `Add the work of ${it}`),
  );
  expect([root.git('rev-list', '--count', 'main'), root.read('demo/team.txt'), status(root)]).toEqual([
    '5',
    'bo\nada\n',
    [],
  ]);
  expect([root.state().worktrees.length, JSON.parse(root.read('demo/cy.json'))]).toEqual([1, { by: 'cy' }]);
  expectSound(root);
});
