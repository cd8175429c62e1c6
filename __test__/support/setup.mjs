// Runs before every test file.
import fs from 'node:fs';
import { isolateEnvironment } from '../parity/harness.mjs';
import { skipWhatCannotApply } from './applicable.mjs';

isolateEnvironment();
// The cases expect LF, also where git's own choice is CRLF.
if (process.platform === 'win32') {
  delete process.env.GIT_CONFIG_NOSYSTEM;
  process.env.GIT_CONFIG_SYSTEM = `${process.env.HOME}\\system`;
  fs.writeFileSync(process.env.GIT_CONFIG_SYSTEM, '[core]\neol = lf\n');
}
skipWhatCannotApply();
