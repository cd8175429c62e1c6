//! The checks that keep work from being lost. Each rejects, and changes nothing.

use std::{collections::HashSet, path::Path};

use bstr::ByteSlice;

use super::site;
use crate::{
    error::{Result, fail},
    fs::confined,
    git::{Mode, Registration, RepoPath, Repository},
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
    require_no_nested_work(tree)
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
    Ok(())
}

/// A commit holds only a pointer to a repository inside the tree, ignored or not. So none may be there, but for a
/// submodule that is clean and has pushed all of its commits.
fn require_no_nested_work(tree: &Repository) -> Result<()> {
    let tracked = tree.tracked()?.into_iter().filter(|(_, mode)| *mode == Mode::Submodule);
    let submodules: HashSet<_> = tracked.map(|(path, _)| path).collect();
    confined::walk(tree.top(), b"", |path, is_folder| {
        let full = || confined::join(tree.top(), path);
        if is_folder && submodules.contains(path) {
            return require_submodule_saved(tree, &full()).map(|()| false);
        }
        if path.ends_with(b"/.git") {
            fail!(
                NestedRepository,
                "{} is a nested repository, which no commit can preserve. Move it away first",
                full().with_file_name("").display()
            );
        }
        Ok(path != b".git")
    })
}

fn require_submodule_saved(tree: &Repository, folder: &Path) -> Result<()> {
    let is_saved = match Repository::at(folder, &tree.environment)? {
        None => site::is_vacant(folder)?,
        Some(submodule) => {
            require_no_nested_work(&submodule)?;
            submodule.is_clean()? && !submodule.has_unpushed_commits()?
        }
    };
    if !is_saved {
        fail!(NestedRepository, "The submodule {} has uncommitted or unpushed work", folder.display());
    }
    Ok(())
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
