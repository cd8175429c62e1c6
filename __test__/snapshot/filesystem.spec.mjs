import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { packageRoot } from '../support/index.mjs';
import { calls } from './suites/calls.mjs';
import { conformance } from './suites/conformance.mjs';
import { turns } from './suites/turns.mjs';

conformance(undefined, ({ shelf }) => shelf.write({ 's1.v1.tar.br': 'other bytes' }));
turns(undefined);
calls(undefined);

test('the hand-over example runs', () => {
  const output = execFileSync(process.execPath, ['examples/hand-over.mjs'], { cwd: packageRoot, encoding: 'utf8' });
  const statuses = output.match(/(?<=: )\w+(?= \()/g).join(' ');
  expect(statuses).toBe('committed committed replayed committed committed superseded committed');
  expect(output).toMatch(/saw: plan, build, test, fix, release\)\n$/);
});
