// Starts the tests in another platform's Node, if this process is not that already.
import { mergeConfig } from 'vitest/config';
import base from '../../vitest.config.mjs';

process.execPath = process.env.PLATFORM_NODE ?? process.execPath;

export default mergeConfig(base, {
  test: {
    setupFiles: process.env.PLATFORM_GIT ? ['scripts/platforms/quick-git.mjs'] : [],
  },
});
