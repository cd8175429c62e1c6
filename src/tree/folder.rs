//! What is at a worktree's place.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::own_folders;
use crate::{
    call::Call,
    error::{Error, IoContext, Result, error},
    fs::{RepoPath, paths},
    git::{Layout, Registration, Repository, failure},
};

pub enum FolderState {
    /// No folder, or an empty one.
    Missing(Option<Registration>),
    Live(Box<Repository>, Registration),
    /// Something is there that is not a linked worktree of this repository.
    Foreign(Error),
}

pub fn state(root: &Repository, folder: &Path) -> Result<FolderState> {
    if is_vacant(folder)? {
        return Ok(FolderState::Missing(Registration::find(&root.layout, folder)?));
    }
    let tree = match Repository::at(folder, &root.call) {
        Ok(Some(tree)) => tree,
        Ok(None) => return Ok(FolderState::Foreign(not_a_worktree(folder))),
        Err(cause) if failure::is_damage(&cause) => return Ok(FolderState::Foreign(cause)),
        Err(cause) => return Err(cause),
    };
    // A copy of a worktree points to the original's registration.
    let registration = Registration::read(&tree.layout.git_dir)?.filter(|registration| registration.folder == folder);
    Ok(match registration {
        Some(registration) if tree.layout.common_dir == root.layout.common_dir => {
            FolderState::Live(Box::new(tree), registration)
        }
        _ => FolderState::Foreign(
            error!(NotAWorktree, "{} is not a linked worktree of {}", folder.display(), root.top().display())
                .advising("If either was moved, open the item or run git worktree repair"),
        ),
    })
}

/// Git locks a worktree while it fills it, and writes the index last.
pub fn is_half_made(tree: &Repository) -> Result<bool> {
    Ok(!tree.layout.index().exists() && Registration::read(&tree.layout.git_dir)?.is_some_and(|it| it.is_locked()))
}

/// This file says that a removal has begun to delete the checkout where it lies, to make room on a full disk.
pub(super) fn thinned_marker(layout: &Layout) -> PathBuf {
    layout.git_dir.join("agent-state-thinned")
}

pub(super) fn is_thinned(layout: &Layout) -> bool {
    thinned_marker(layout).exists()
}

pub fn is_vacant(folder: &Path) -> Result<bool> {
    let Some(metadata) = fs::symlink_metadata(folder).unless_missing("inspect", folder)? else { return Ok(true) };
    Ok(metadata.is_dir()
        && fs::read_dir(folder).unless_missing("list", folder)?.is_none_or(|mut entries| entries.next().is_none()))
}

pub fn not_a_worktree(folder: &Path) -> Error {
    error!(NotAWorktree, "{} is not a git worktree", folder.display())
}

pub fn root_around(folder: &Path, call: &Call) -> Result<Repository> {
    let missing = || error!(NotARepository, "{} is not inside a git repository", folder.display());
    let root = Repository::containing(folder, call)?.ok_or_else(missing)?;
    // Once git has pruned a worktree that lost its `.git`, only its place still says what it was.
    let inside = RepoPath::within(root.top(), &paths::resolved(folder)).unwrap_or_default();
    if inside.parents().any(own_folders::is_for_worktrees) {
        return Err(not_a_worktree(folder));
    }
    Ok(root)
}
