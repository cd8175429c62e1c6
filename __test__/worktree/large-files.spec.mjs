// Files and diffs that are too large to hold in memory.
import fs from 'node:fs';
import { cases, integrateInChild, startItem } from './support.mjs';

// Each picks its own route.
cases([
  {
    name: 'merging a 600 MB file with 1 GB of memory does not abort the process',
    expect: { signal: null, locked: false },
    async run({ api, repo }) {
      const started = await startItem(api, repo());
      fs.truncateSync(started.tree.write({ 'data.bin': '' }).path('data.bin'), 600 << 20);
      started.tree.commit('add the data');
      const signal = await integrateInChild(started, 'ulimit -c 0; ulimit -d 1000000');
      return { signal, locked: started.root.has('.git/index.lock') };
    },
  },
  {
    name: 'a diff that is longer than the longest string gives a result, or ERR_LIMIT_EXCEEDED',
    expect: { otherCode: null },
    async run({ api, repo }) {
      const { tree, item } = await startItem(api, repo());
      const blob = tree.write({ log: `${'x'.repeat(4095)}\n`.repeat(2048) }).git('hash-object', '-w', 'log');
      const copies = Array.from({ length: 66 }, (_, n) => ['--cacheinfo', `100644,${blob},log-${n}`]);
      tree.git('update-index', '--add', ...copies.flat());
      tree.git('commit', '--quiet', '-m', '66 logs of 8 MiB');
      const code = await item.diff().then(
        () => null,
        (error) => error.code,
      );
      return { otherCode: code === 'ERR_LIMIT_EXCEEDED' ? null : code };
    },
  },
]);
