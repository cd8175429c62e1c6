// The cases that need what some platform lacks, where their set-up does not show it: by need, then by a part of the
// file's name, the start of each case's name, with or without the groups around it.
export const NEEDS = {
  linux: {
    'worktree/spares': ['a spare in which a process ran', "so is one that another user's process"],
    'worktree/large-files': ['merging a 600 MB file with 1 GB of memory'],
    'worktree/unusual-set-ups': ['an item lives its whole life when the refs are on another filesystem'],
  },
  bytesAsNames: { 'snapshot/archive': ['odd times, names that are not UTF-8'] },
  exactNames: { 'checkpoint/restore': ['it rejects, with nothing changed, when an ignored file that a new one'] },
  posix: {
    'checkpoint/packs': ['the index is not taken at its word'],
    'worktree/spares': ['a folder in which a process has', 'a spare that was edited within', 'a new umask'],
    'worktree/parity': ['the identity may come from includeIf'],
    'worktree/errors': ["the system's error is the cause"],
    'snapshot/parity': ['the protocol files have fixed names'],
    'snapshot/untrusted': ['an absolute path is refused', 'a pax path is refused'],
    'checkpoint/abort-and-progress': ['ends the wait for the lock, and'],
    'checkpoint/kills-and-failing-disks': ['a file that is written to during a restore'],
  },
  modes: {
    'worktree/spares': ['a folder that the caller made'],
    'worktree/parity': ['isClean sees every kind of uncommitted change', 'a relative core.hooksPath, as husky'],
    'snapshot/untrusted': ['no device or set-id program'],
  },
  unixNames: {
    'worktree/beside-git': ['a name with .git between backslashes'],
    'checkpoint/restore': ['a restore gives the first tree back'],
  },
  gitForWindows: { 'platform/worktrees': ['through git > on a disk that folds names > the branch'] },
  symlinks: {
    'checkpoint/packs': ['the loose objects of an earlier format'],
    'checkpoint/restore': ['a capture in format version'],
    'snapshot/parity': [
      'an archive in the GNU format',
      'an archive in the pax format',
      'an archive made by bsdtar, the',
    ],
    'snapshot/untrusted': [
      'a file through a link',
      'a folder over a link',
      'a hard link through a link',
      'a later entry replaces a link',
      "links and pipes under the protocol's names",
    ],
  },
};
