// Turns a file of parity cases into tests. The recordings come from the TypeScript originals: never record them anew.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { observe } from '../parity/harness.mjs';
import { api } from './index.mjs';

export async function parityTests(area, define = test) {
  const { default: cases } = await import(`../parity/cases/${area}.mjs`);
  const recording = new URL(`../parity/recorded/${area}.json`, import.meta.url);
  for (const testCase of cases) {
    define(testCase.name, async () => {
      const expected = 'expect' in testCase ? testCase.expect : JSON.parse(fs.readFileSync(recording))[testCase.name];
      expect(await observe(api, testCase)).toStrictEqual(expected);
    });
  }
}
