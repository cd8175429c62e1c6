// What another machine stored, with names that this one could not have made.
import fs from 'node:fs';
import zlib from 'node:zlib';
import { folderOf, inFolder, storeGit } from '../checkpoint/support.mjs';
import { ustar } from '../parity/support/snapshot.mjs';

/** Stores a snapshot of `s1`. Each file holds its number. */
export function snapshotOf(shelf, paths) {
  const entries = paths.map((name, number) => ustar({ [`s1/${name}`]: `${number}` }).subarray(0, -1024));
  shelf.write({ 's1.tar.gz': zlib.gzipSync(Buffer.concat([...entries, Buffer.alloc(1024)])) });
}

/** An empty workspace with a checkpoint of `paths`, which are at most one folder deep. Each file holds its number. */
export async function checkpointOf(paths) {
  const workspace = inFolder({});
  const { dir } = workspace;
  fs.mkdirSync(dir.dir);
  const made = await workspace.capture();
  const write = (kind, bytes) => storeGit(dir, ['hash-object', '-w', '--literally', '-t', kind, '--stdin'], bytes);
  const line = (mode, name, id) => Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(id, 'hex')]);
  const lines = paths.map((path, number) => {
    const [name, folder] = path.split('/').reverse();
    const file = line('100644', name, write('blob', `${number}`));
    return folder ? line('40000', folder, write('tree', file)) : file;
  });
  const commit = storeGit(dir, ['cat-file', 'commit', made.files.id])
    .replace(/[0-9a-f]{40}/, write('tree', Buffer.concat(lines)))
    .replace(/"usual":\[.*?\]/, `"usual":[${[0o644, 0o755, 0o755]}]`);
  folderOf(dir).write({ [`${made.id}.json`]: JSON.stringify({ ...made, files: { id: write('commit', commit) } }) });
  return { ...workspace, id: made.id };
}
