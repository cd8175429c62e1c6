import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { packageRoot } from '../support/index.mjs';

test('the chat example previews, rewinds, undoes and prunes', () => {
  const output = execFileSync(process.execPath, ['examples/chat.mjs'], { cwd: packageRoot, encoding: 'utf8' });
  expect(output.trim().split('\n')).toEqual([
    'Now: 6 messages; parser.js says "rewritten, and broken"; files: notes.md, parser.js',
    'Since the checkpoint, notes.md was added: +1 -0',
    'Since the checkpoint, parser.js was modified: +1 -1',
    'A rewind would write [parser.js], delete [notes.md] and leave []',
    'Rewound: 2 messages; parser.js says "works"; files: parser.js',
    'Undone: 6 messages; parser.js says "rewritten, and broken"; files: notes.md, parser.js',
    'Pruned 3 checkpoints, and kept 2',
  ]);
});
