//! Giving submodules their files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::copies::{Copies, git_dir_of};
use crate::{
    call::log,
    error::{Code, IoContext, Result},
    fault,
    fs::{RepoPath, mutex::FileMutex, remove},
    git::{Id, IfDamaged, ObjectKind, Registration, Repository, Submodule, names::DOT_GIT},
    tree::{
        folder,
        locked::{LockedTree, mutex_of},
    },
};

/// This empty file says that the item has asked for its submodules, and so wants those that it gains too.
fn marker_of(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-submodules")
}

pub fn wants_all(tree: &Repository) -> bool {
    marker_of(tree).exists()
}

/// What becomes of a submodule whose commit is nowhere to be had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfLost {
    Reject,
    LeaveEmpty,
}

/// At every depth. A submodule that is checked out stays as it is.
pub fn check_out(root: &Repository, tree: &LockedTree, if_lost: IfLost) -> Result<()> {
    fs::write(marker_of(tree), "").cannot("write", &marker_of(tree))?;
    match check_out_all(&Copies::only(root), tree, IfLost::Reject) {
        // Another item may be alone in having the commit, or the discarded work of one.
        Err(failure) if failure.code == Code::GitFailed => {
            check_out_all(&Copies::beside(tree)?.and_discarded(root)?, tree, if_lost)
        }
        outcome => outcome,
    }
}

/// For a call that must not go on without the submodules that the item has asked for.
pub fn check_out_if_wanted(tree: &LockedTree) -> Result<()> {
    if wants_all(tree) { check_out_all(&Copies::beside(tree)?, tree, IfLost::Reject) } else { Ok(()) }
}

fn check_out_all(copies: &Copies, tree: &Repository, if_lost: IfLost) -> Result<()> {
    let pointers = tree.pointers()?;
    if pointers.is_empty() {
        return Ok(());
    }
    for submodule in tree.named_submodules()? {
        let Some(&pointer) = pointers.get(&submodule.path) else { continue };
        check_out_one(copies, tree, &submodule, pointer, if_lost)?;
    }
    Ok(())
}

/// Whether the folder is empty, or a checkout into it was killed. Git writes the index after the files.
pub fn lacks_files(tree: &Repository, path: &RepoPath) -> Result<bool> {
    let folder = path.under(tree.top());
    let git_dir = Registration::named_by(&folder).if_damaged(None)?;
    let is_half_made = git_dir.is_some_and(|git_dir| git_dir.exists() && !git_dir.join("index").exists());
    Ok(is_half_made || folder::is_vacant(&folder)?)
}

/// With all the submodules inside it.
pub fn check_out_one(
    copies: &Copies,
    tree: &Repository,
    submodule: &Submodule,
    pointer: Id,
    if_lost: IfLost,
) -> Result<()> {
    let copies = copies.of(submodule)?;
    if lacks_files(tree, &submodule.path)? {
        let git_dir = git_dir_of(submodule).under(&tree.layout.git_dir);
        if let Some(source) = copies.first().filter(|_| !git_dir.exists()) {
            tree.clone_submodule(source, &git_dir)?;
        }
        let mut has_commit = false;
        if let Some(inner) = Repository::bare(&git_dir, &tree.call)? {
            has_commit = copies.supply(&inner, pointer)?;
            let inner = inner.reopened(&inner.call);
            keep_detached_commits(&inner, pointer)?;
            copies.share_lfs_objects(&inner)?;
        }
        fault::point("submodule-cloned");
        remove::file(&git_dir.join("index.lock"))?;
        register(tree, submodule)?;
        match tree.update_submodule(&submodule.path, has_commit) {
            Err(cause)
                if cause.code == Code::GitFailed
                    && if_lost == IfLost::LeaveEmpty
                    && lacks(tree, &git_dir, pointer)? =>
            {
                log!(tree.call, "the submodule {} stays empty, since its commit cannot be had", submodule.path);
                return remove::file(&submodule.path.join(DOT_GIT).under(tree.top()));
            }
            updated => updated?,
        }
    }
    // The settings may tell git to leave this one out.
    let inner = Repository::at(&submodule.path.under(tree.top()), &tree.call)?;
    inner.map_or(Ok(()), |inner| check_out_all(&copies, &inner, if_lost))
}

fn lacks(tree: &Repository, git_dir: &Path, commit: Id) -> Result<bool> {
    let Some(inner) = Repository::bare(git_dir, &tree.call)? else { return Ok(true) };
    Ok(!inner.missing(ObjectKind::Commit, &[commit])?.is_empty())
}

/// Gives a branch to the commits that a submodule's HEAD alone holds, before that moves to `next`.
pub fn keep_detached_commits(inner: &Repository, next: Id) -> Result<()> {
    if let Some(&head) = inner.commits_in("HEAD")?.first()
        && inner.count_commits(head, &[next]).if_damaged(1)? > 0
        && inner.has_unpushed_commits()?
    {
        inner.set_submodule_ref(&format!("refs/heads/unpushed-{head}"), head)?;
    }
    Ok(())
}

/// All worktrees share the settings, and git does not wait for their lock.
fn register(tree: &Repository, submodule: &Submodule) -> Result<()> {
    let settings = tree.layout.common_dir.join("config");
    let _turn = FileMutex::acquire(&tree.call, &mutex_of(&tree.layout, &settings))?;
    tree.init_submodule(&submodule.path)
}
