import fs from 'node:fs';
import path from 'node:path';
import { defineConfig } from 'vitest/config';
import { TEST_ADDON_FOLDER, binariesIn } from './scripts/project.mjs';

/** The binary that the tests load: the last build for the tests, unless TEST_BINARY names another. */
function binary() {
  if (process.env.TEST_BINARY) return path.resolve(process.env.TEST_BINARY);
  const [name] = fs.existsSync(TEST_ADDON_FOLDER) ? binariesIn(TEST_ADDON_FOLDER) : [];
  if (!name) throw new Error('The addon has not been built for the tests. Use `npm run test:js`.');
  return path.join(TEST_ADDON_FOLDER, name);
}

export default defineConfig({
  test: {
    chaiConfig: { truncateThreshold: 200 },
    include: ['__test__/**/*.spec.mjs'],
    setupFiles: ['__test__/support/setup.mjs'],
    // Child processes inherit this. It is set only for the tests, since vitest's own addon would obey it too.
    env: { NAPI_RS_NATIVE_LIBRARY_PATH: binary() },
    // The cases change the working directory, the umask and the environment, which needs a process of their own.
    pool: 'forks',
    maxWorkers: '100%',
    testTimeout: process.env.LONG_TESTS ? 1_800_000 : 180_000,
    hookTimeout: 180_000,
    server: { deps: { external: [/__test__\/parity\//] } },
  },
});
