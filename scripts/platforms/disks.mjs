// Mounts, on Linux, the kinds of disk that other systems have.
import { execFileSync, execSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

/** @typedef {{ folder: string, unmount: () => void }} Disk */

/** @type {(mount: (place: (name: string) => string) => void) => Disk} */
function mounted(mount) {
  const top = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-disk-'));
  const folder = path.join(top, 'disk');
  fs.chmodSync(top, 0o755);
  fs.mkdirSync(folder);
  mount((name) => path.join(top, name));
  const unmount = () => {
    process.off('exit', unmount);
    execFileSync('fusermount3', ['-u', '-z', folder]);
    fs.rmSync(top, { recursive: true, force: true });
  };
  process.on('exit', unmount);
  return { folder, unmount };
}

/** Names keep their spelling, but match in any case and any Unicode form, as on macOS. */
export const mountFoldingDisk = () =>
  mounted((place) => {
    const source = fs.readFileSync(new URL('casefold.c', import.meta.url));
    const compile = 'cc -O2 -x c - -o casefold $(pkg-config --cflags --libs fuse3 libutf8proc)';
    execSync(compile, { cwd: place('.'), input: source });
    fs.mkdirSync(place('files'));
    // As root, some tests become another user.
    const options = process.getuid?.() === 0 ? 'default_permissions,allow_other' : 'default_permissions';
    execFileSync(place('casefold'), [place('files'), place('disk'), '-o', options]);
  });

/** This needs root. */
export const mountExfat = () =>
  mounted((place) => {
    execFileSync('truncate', ['--size=256M', place('image')]);
    execFileSync('mkfs.exfat', [place('image')]);
    execFileSync('mount', ['--types', 'exfat-fuse', '--options', 'loop', place('image'), place('disk')]);
  });
