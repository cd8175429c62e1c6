// Runs the tests on another platform's binary, and in its Node if this process is not that already.
import { mergeConfig } from 'vitest/config';
import base from '../../vitest.config.mjs';

process.execPath = process.env.PLATFORM_NODE ?? process.execPath;

export default mergeConfig(base, {
  test: {
    // Only for the tests, since vitest's own addon would obey it too.
    env: { NAPI_RS_NATIVE_LIBRARY_PATH: process.env.PLATFORM_BINARY },
    setupFiles: process.env.PLATFORM_GIT ? ['scripts/platforms/quick-git.mjs'] : [],
  },
});
