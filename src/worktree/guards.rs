//! The checks that keep work from being lost. Each rejects, and changes nothing.

use bstr::ByteSlice;

use super::{nested, site};
use crate::{
    error::{Result, fail},
    git::{Registration, RepoPath, Repository},
};

/// A few paths, for a message.
pub fn listed(paths: &[RepoPath]) -> String {
    const SHOWN: usize = 10;
    let names: Vec<_> = paths.iter().take(SHOWN).map(|path| path.to_str_lossy()).collect();
    let more = if paths.len() > SHOWN { format!(" and {} more", paths.len() - SHOWN) } else { String::new() };
    names.join(", ") + &more
}

pub fn require_unlocked(registration: &Registration) -> Result<()> {
    if registration.is_locked() {
        fail!(
            WorktreeLocked,
            "The worktree {} is locked. Run git worktree unlock on it first",
            registration.folder.display()
        );
    }
    Ok(())
}

pub fn require_on_branch(tree: &Repository, branch: &str) -> Result<()> {
    match tree.head()?.branch {
        Some(current) if current == branch => Ok(()),
        Some(current) => fail!(WrongBranch, "{} is on the branch {current}, not on {branch}", tree.top().display()),
        None => fail!(WrongBranch, "{} has a detached HEAD, and is not on the branch {branch}", tree.top().display()),
    }
}

pub fn require_nothing_unfinished(tree: &Repository) -> Result<()> {
    match tree.unfinished()? {
        Some(unfinished) => fail!(
            MergeInProgress,
            "{} is in the middle of a {}. Conclude or abort it first",
            tree.top().display(),
            unfinished.command
        ),
        None => Ok(()),
    }
}

pub fn require_clean(tree: &Repository) -> Result<()> {
    if !tree.is_clean()? {
        fail!(UncommittedWork, "{} has uncommitted changes, so it was kept", tree.top().display());
    }
    Ok(())
}

/// Whether the folder holds no work but the uncommitted changes that a commit on `branch` would preserve.
pub fn require_removable(tree: &Repository, registration: &Registration, branch: &str) -> Result<()> {
    require_unlocked(registration)?;
    require_on_branch(tree, branch)?;
    nested::require_no_work(tree)?;
    nested::require_submodules_pushed(tree, registration)
}

/// The registration of a deleted folder may be all that still refers to the commits made on its detached HEAD.
pub fn require_forgettable(root: &Repository, registration: &Registration, branch: &str) -> Result<()> {
    require_unlocked(registration)?;
    let head = root.registered(registration).head()?;
    if let (None, Some(commit)) = (head.branch, head.commit)
        && root.count_commits(commit, root.branch_tip(branch)?)? > 0
    {
        fail!(
            WrongBranch,
            "{} is gone, but its detached HEAD {commit} has commits that {branch} lacks. Put them on a branch, then run git worktree prune",
            registration.folder.display()
        );
    }
    nested::require_submodules_pushed(root, registration)
}

/// Other worktrees can lie inside this one, and the caller has not asked to discard their work.
pub fn require_inner_worktrees_clean(root: &Repository, outer: &Registration) -> Result<()> {
    let is_inner = |other: &Registration| other.folder != outer.folder && other.folder.starts_with(&outer.folder);
    for inner in Registration::all(&root.layout)?.into_iter().filter(is_inner) {
        require_unlocked(&inner)?;
        match site::state(root, &inner.folder)? {
            site::State::Live(tree, _) => require_clean(&tree)?,
            site::State::Foreign(cause) => return Err(cause),
            site::State::Missing(_) => {}
        }
    }
    Ok(())
}
