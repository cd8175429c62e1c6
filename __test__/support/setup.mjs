// Runs before every test file.
import { isolateEnvironment } from '../parity/harness.mjs';

isolateEnvironment();
