// Disks that are unlike Linux's own. Inside these blocks, the temporary folder lies on one, and so does `scratch()`.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { afterAll, beforeAll, describe } from 'vitest';
import { mountExfat, mountFoldingDisk } from '../../scripts/platforms/disks.mjs';
import { foldsNames } from './applicable.mjs';
import { scratch, testOnLinuxWith, testWith } from './index.mjs';

const runs = (program, ...args) => spawnSync(program, args).status === 0;

function onDisk(title, { isAvailable, advice, mount }, define) {
  describe(title, () => {
    if (!isAvailable) return testWith(false, advice)('these cases can run');
    const before = process.env.TMPDIR;
    let disk;
    beforeAll(() => {
      disk = mount();
      process.env.TMPDIR = disk.folder;
    });
    afterAll(() => {
      if (before === undefined) delete process.env.TMPDIR;
      else process.env.TMPDIR = before;
      disk?.unmount();
    });
    return define();
  });
}

/** Defines tests on a disk that ignores case and, except on Windows, Unicode form. */
export function onFoldingDisk(define) {
  const title = 'on a disk that folds names';
  if (process.platform !== 'linux' || foldsNames()) return describe(title, define);
  const isAvailable = fs.existsSync('/dev/fuse') && runs('pkg-config', '--exists', 'fuse3', 'libutf8proc');
  const advice = 'These cases need fuse3, libfuse3-dev, libutf8proc-dev and pkg-config';
  onDisk(title, { isAvailable, advice, mount: mountFoldingDisk }, define);
}

/** Defines tests on exFAT, which has no hard links, symlinks or modes, and ignores case. */
export function onDiskWithoutLinks(define) {
  const title = 'on a disk without hard links';
  if (process.platform !== 'linux') return describe.skip(`${title} (only Linux mounts one here)`, define);
  const isAvailable = process.getuid() === 0 && runs('sh', '-c', 'hash mkfs.exfat mount.exfat-fuse');
  const advice = 'These cases need root, exfat-fuse and exfatprogs';
  onDisk(title, { isAvailable, advice, mount: mountExfat }, define);
}

const canMount = runs('unshare', '-rm', 'mount', '-t', 'tmpfs', 'none', '/mnt');
export const testWithMounts = testOnLinuxWith(canMount, 'This case needs Linux user namespaces');

/**
 * A `wrapper` for `inProcess`. That process alone finds a copy of `dir` in its place, on a disk with `freeKiB` left.
 * Deleting the file `ballast`, which is a path inside `dir`, frees plenty.
 */
export function nearlyFullDisk(dir, { ballast, freeKiB }) {
  const script = `mount -t tmpfs -o size=16m none "$0" && cp -a "$1/." "$0" && mount --bind "$0" "$1" || exit
    cat /dev/zero >"$2" 2>/dev/null
    truncate -s -${freeKiB}K "$2" && shift 2 && exec "$@"`;
  return ['unshare', '-rm', 'sh', '-c', script, scratch().dir, dir.dir, dir.path(ballast)];
}
