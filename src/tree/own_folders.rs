//! The folders that this package keeps inside the user's working tree.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, platform},
    git::ignore,
};

/// Where agents' bookkeeping and worktrees live, inside the caller's folder.
pub const BOOKKEEPING: &RepoPath = RepoPath::from_checked(b".goodvibes");
pub const WORKTREES: &RepoPath = RepoPath::from_checked(b".goodvibes/.worktrees");
const CHECKPOINTS: &RepoPath = RepoPath::from_checked(b".codeep/checkpoints");

fn ends_with(path: &RepoPath, last_two: &RepoPath) -> bool {
    path.name() == last_two.name() && path.parent().name() == last_two.parent()
}

pub fn is_for_worktrees(folder: &RepoPath) -> bool {
    ends_with(folder, WORKTREES)
}

pub fn is_for_checkpoints(folder: &RepoPath) -> bool {
    ends_with(folder, CHECKPOINTS)
}

/// The folder for worktrees that `worktree` lies in, if it lies in one.
pub fn around(worktree: &Path) -> Option<&Path> {
    let last_two = platform::from_bytes(WORKTREES);
    worktree.ancestors().skip(1).find(|above| above.ends_with(&last_two))
}

pub fn ignore_around(worktree: &Path) -> Result<()> {
    around(worktree).map_or(Ok(()), ignore)
}

/// Has git ignore a folder, unless someone has given it rules of its own.
pub fn ignore(folder: &Path) -> Result<()> {
    let file = folder.join(ignore::FILE_NAME);
    // A kill can leave the file empty.
    if fs::symlink_metadata(&file).is_ok_and(|found| found.len() > 0 || !found.is_file()) {
        return Ok(());
    }
    let mut options = File::options();
    let opened = platform::without_following(options.write(true).create(true).truncate(false)).open(&file);
    let Some(mut rules) = opened.unless_missing("write", &file)? else { return Ok(()) };
    // An empty file would not ignore itself, so the next `git add -A` would commit it.
    rules.write_all(b"*\n").inspect_err(|_| drop(fs::remove_file(&file))).cannot("write", &file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn only_the_folder_itself_is_ours_and_at_any_depth() {
        let names =
            [".codeep/checkpoints", "pkg/.codeep/checkpoints", ".codeep", "checkpoints", "x.codeep/checkpoints"];
        assert_eq!(names.map(|name| is_for_checkpoints(path(name))), [true, true, false, false, false]);
    }
}
