//! What is at a worktree's place.

use std::{fs, path::Path};

use super::own_folders;
use crate::{
    call::Call,
    error::{Code, Error, IoContext, Result, error},
    fs::{RepoPath, paths},
    git::{Registration, Repository},
};

pub enum State {
    /// No folder, or an empty one.
    Missing(Option<Registration>),
    Live(Box<Repository>, Registration),
    /// Something is there that is not a linked worktree of this repository.
    Foreign(Error),
}

pub fn of(root: &Repository, folder: &Path) -> Result<State> {
    if is_vacant(folder)? {
        return Ok(State::Missing(Registration::find(&root.layout, folder)?));
    }
    let tree = match Repository::at(folder, &root.call) {
        Ok(Some(tree)) => tree,
        Ok(None) => return Ok(State::Foreign(not_a_worktree(folder))),
        Err(cause) => return Ok(State::Foreign(cause)),
    };
    // A copy of a worktree points to the original's registration.
    let registration = Registration::read(&tree.layout.git_dir)?.filter(|registration| registration.folder == folder);
    Ok(match registration {
        Some(registration) if tree.layout.common_dir == root.layout.common_dir => {
            State::Live(Box::new(tree), registration)
        }
        _ => State::Foreign(
            error!(NotAWorktree, "{} is not a linked worktree of {}", folder.display(), root.top().display())
                .advising("If either was moved, open the item or run git worktree repair"),
        ),
    })
}

/// Git locks a worktree while it fills it, and writes the index last.
pub fn is_half_made(tree: &Repository) -> Result<bool> {
    Ok(!tree.layout.index().exists() && Registration::read(&tree.layout.git_dir)?.is_some_and(|it| it.is_locked()))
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

/// Gives `answer` where the repository cannot be read. A failure that says nothing about the repository stays one.
pub fn if_unreadable<T>(outcome: Result<T>, answer: T) -> Result<T> {
    match outcome {
        Err(cause) if !matches!(cause.code, Code::GitRequired | Code::Aborted | Code::LimitExceeded) => Ok(answer),
        other => other,
    }
}

/// Gives `answer` after any failure but an abort.
pub fn if_unsure<T>(outcome: Result<T>, answer: T) -> Result<T> {
    outcome.or_else(|cause| if cause.code == Code::Aborted { Err(cause) } else { Ok(answer) })
}
