import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['__test__/**/*.spec.mjs'],
    setupFiles: ['__test__/support/setup.mjs'],
    // The cases change the working directory, the umask and the environment, which needs a process of their own.
    pool: 'forks',
    maxWorkers: '100%',
    testTimeout: process.env.LONG_TESTS ? 1_800_000 : 180_000,
    hookTimeout: 180_000,
    server: { deps: { external: [/__test__\/parity\//] } },
  },
});
