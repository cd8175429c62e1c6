// Runs before every test file.
import fs from 'node:fs';
import { isolateEnvironment } from '../parity/harness.mjs';
import { skipWhatCannotApply } from './applicable.mjs';

isolateEnvironment();
// The cases expect LF, also where git's own choice is CRLF.
if (process.platform === 'win32') fs.writeFileSync(`${process.env.HOME}/.gitconfig`, '[core]\neol = lf\n');
skipWhatCannotApply();
