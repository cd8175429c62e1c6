//! The checks that keep work from being lost. Each rejects, and changes nothing.

use std::path::{Path, PathBuf};

use super::{
    folder::{self, FolderState},
    nested,
};
use crate::{
    error::{Error, Result, error, fail},
    git::{BranchName, Id, IfDamaged, Incoming, Look, Registration, Repository, Unfinished, failure},
};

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

pub fn require_checked_out(tree: &Repository) -> Result<()> {
    if folder::is_half_made(tree)? {
        fail!(
            Interrupted,
            "Git has not finished checking {} out. If it is no longer running, move your files away, run git worktree remove --force --force on the folder, and call again",
            tree.top().display()
        );
    }
    Ok(())
}

pub fn require_on_branch(tree: &Repository, branch: &str) -> Result<()> {
    match tree.branch()? {
        Some(current) if *current == *branch => Ok(()),
        Some(current) => fail!(WrongBranch, "{} is on the branch {current}, not on {branch}", tree.top().display()),
        None => fail!(WrongBranch, "{} has a detached HEAD, and is not on the branch {branch}", tree.top().display()),
    }
}

/// A rebase detaches HEAD, and its conflicts are what a caller that wants to commit needs to hear of.
pub fn require_on_branch_to_work(tree: &Repository, branch: &str) -> Result<()> {
    let Err(elsewhere) = require_on_branch(tree, branch) else { return Ok(()) };
    let unmerged = tree.status(Look::Conflicts)?.unmerged();
    Err(if unmerged.is_empty() { elsewhere } else { elsewhere.caused_by(failure::unmerged(unmerged)) })
}

pub fn require_nothing_unfinished(tree: &Repository) -> Result<()> {
    tree.unfinished()?.map_or(Ok(()), |unfinished| Err(in_the_middle(tree, unfinished)))
}

/// As under git, the rule is that of the branch that is merged into, and it looks at the last commit.
pub fn require_signature(tree: &Repository, Incoming { head, tip, .. }: Incoming<'_>) -> Result<()> {
    let is_required = tree.config()?.merge_options(head.branch.as_deref()).verifies_signatures();
    if is_required { tree.verify_signature(tip) } else { Ok(()) }
}

/// Says "unmerged" while there are conflicts, as git does.
pub fn in_the_middle(tree: &Repository, Unfinished { command, .. }: Unfinished) -> Error {
    let unmerged = tree.status(Look::Conflicts).unwrap_or_default().unmerged();
    let files = if unmerged.is_empty() { "" } else { ", with unmerged files" };
    error!(MergeInProgress, "{} is in the middle of a {command}{files}", tree.top().display())
        .with_paths(unmerged)
        .advising("Conclude or abort it first")
}

/// The registration of a deleted folder may be all that still refers to the commits made on its detached HEAD.
pub fn require_forgettable(root: &Repository, registration: &Registration, branch: &BranchName) -> Result<()> {
    require_unlocked(registration)?;
    let head = root.registered(registration).head()?;
    if let (None, Some(commit)) = (head.branch, head.commit)
        && root.count_commits(commit, root.branch_tip(branch)?.as_slice())? > 0
    {
        fail!(
            WrongBranch,
            "{} is gone, but its detached HEAD {commit} has commits that {branch} lacks. Put them on a branch, then run git worktree prune",
            registration.folder.display()
        );
    }
    nested::require_submodules_pushed(root, registration)
}

/// The root or other worktrees can lie inside a folder, and the caller has not asked to remove those.
pub fn require_nobody_inside(root: &Repository, folder: &Path) -> Result<()> {
    if root.top().starts_with(folder) || root.layout.common_dir.starts_with(folder) {
        fail!(InvalidArgument, "{} holds the root itself, so it cannot be removed", folder.display());
    }
    let is_inner = |other: &Registration| other.folder != folder && other.folder.starts_with(folder);
    for inner in Registration::all(&root.layout)?.into_iter().filter(is_inner) {
        require_unlocked(&inner)?;
        let tree = match folder::state(root, &inner.folder)? {
            FolderState::Live(tree, _) => tree,
            FolderState::Foreign(cause) => return Err(cause),
            FolderState::Missing(_) => continue,
        };
        if !tree.is_clean()? {
            return Err(uncommitted_work(&tree));
        }
        let head = tree.head()?;
        let unmerged =
            head.commit.map(|commit| root.count_commits(commit, lasting_head(root, None)?.as_slice())).transpose()?;
        if head.branch.is_some() || unmerged.is_some_and(|count| count > 0) {
            let (outer, inner) = (folder.display(), tree.top().display());
            fail!(
                NestedRepository,
                "{outer} holds the worktree {inner}, which has a branch or commits of its own. Remove that one first"
            );
        }
    }
    Ok(())
}

/// The root's commit, unless it would be lost with the branch `doomed`. A user who wants to look at an item's work must
/// detach HEAD there, and switches away again.
pub fn lasting_head(root: &Repository, doomed: Option<&BranchName>) -> Result<Option<Id>> {
    let head = root.head()?;
    match head.commit {
        Some(commit) if head.branch.is_none() && !root.is_under_a_ref(commit, doomed)? => Ok(None),
        lasting => Ok(lasting),
    }
}

pub fn uncommitted_work(tree: &Repository) -> Error {
    error!(UncommittedWork, "{} has uncommitted changes, so it was kept", tree.top().display())
}

/// The working tree, other than `except`, that has `branch` checked out.
pub fn holder_of(root: &Repository, branch: &BranchName, except: &Path) -> Result<Option<PathBuf>> {
    // A neighbour that is being removed has no HEAD to read.
    let is_holder = |other: &Registration| -> Result<bool> {
        let current = root.registered(other).branch();
        let current = if other.git_dir.join("HEAD").exists() { current.if_damaged(None)? } else { None };
        Ok(current.as_ref() == Some(branch) || other.will_return_to(branch))
    };
    let main = Registration { git_dir: root.layout.common_dir.clone(), folder: root.layout.main_top() };
    let is_bare = |tree: &Repository| tree.config().map(|config| config.is_true("core.bare"));
    if is_holder(&main)? && !is_bare(root)? && !is_bare(&root.registered(&main))? {
        return Ok(Some(main.folder));
    }
    for other in Registration::all(&root.layout)?.into_iter().filter(|other| other.folder != except) {
        if is_holder(&other)? {
            return Ok(Some(other.folder));
        }
    }
    root.call.check().map(|()| None)
}
