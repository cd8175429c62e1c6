// A disk that can be made full for one call. Mounting it needs root on Linux.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';

const ROOMY = 'size=256m';

/** Mounts the disk on the empty folder `home`, or gives null if that is not allowed. */
export function mountSmallDisk(home) {
  if (process.platform !== 'linux' || process.getuid() !== 0) return null;
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', ROOMY, 'none', home]).status !== 0) return null;
  const resize = (size) => execFileSync('mount', ['-o', `remount,${size}`, home]);
  return {
    /** Runs `work` while only so many blocks of 4 KiB are free. */
    async whileFull(freeBlocks, work) {
      const { blocks, bfree } = fs.statfsSync(home);
      resize(`nr_blocks=${blocks - bfree + freeBlocks}`);
      try {
        return await work();
      } finally {
        resize(ROOMY);
      }
    },
    unmount: () => execFileSync('umount', ['--lazy', home]),
  };
}
