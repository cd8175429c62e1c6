//! The right to move a branch, wherever it is checked out, or if it is nowhere.

use std::path::{Path, PathBuf};

use super::{
    folder, guards,
    lock::{LockedTree, WorktreeLock},
    recovery,
    steps::switch::Move,
};
use crate::{
    error::{Code, Result, error},
    git::{BranchName, GitLock, Head, Id, Layout, Repository},
};

pub struct LockedBranch {
    pub name: BranchName,
    /// The working tree that has the branch checked out. Without one, this is the root, whose files are not ours.
    pub locked: LockedTree,
    pub is_checked_out: bool,
    folder: PathBuf,
}

/// A branch, and the folder whose lock guards it.
pub struct Location<'a> {
    name: &'a BranchName,
    pub folder: PathBuf,
    is_checked_out: bool,
}

/// Stands for a branch in the name of a lock.
pub fn place_of(layout: &Layout, branch: &BranchName) -> PathBuf {
    layout.common_dir.join(branch.full_name())
}

fn is_on(tree: &Repository, branch: &BranchName) -> Result<bool> {
    Ok(tree.layout.top != tree.layout.git_dir && tree.branch()?.as_ref() == Some(branch))
}

fn holder(root: &Repository, branch: &BranchName) -> Result<Option<PathBuf>> {
    guards::holder_of(root, branch, Path::new(""))
}

/// Git still counts an item's branch as checked out once its `folder` has been deleted.
fn holder_besides_deleted(root: &Repository, branch: &BranchName, folder: &Path) -> Result<Option<PathBuf>> {
    if folder::is_vacant(folder)? { guards::holder_of(root, branch, folder) } else { holder(root, branch) }
}

impl<'a> Location<'a> {
    pub fn of_base(root: &Repository, name: &'a BranchName) -> Result<Self> {
        let holder = if is_on(root, name)? { Some(root.top().to_owned()) } else { holder(root, name)? };
        Ok(Self::new(name, holder, place_of(&root.layout, name)))
    }

    /// A branch that is nowhere gets the lock of the item's `folder`, so that nobody opens the item meanwhile.
    pub fn of_item(root: &Repository, name: &'a BranchName, folder: &Path) -> Result<Self> {
        let is_own = |tree: &Repository| tree.layout.common_dir == root.layout.common_dir;
        let (holder, otherwise) = match Repository::at(folder, &root.call).ok().flatten().filter(is_own) {
            Some(tree) if is_on(&tree, name)? => (Some(folder.to_owned()), PathBuf::new()),
            // It may even be on the base branch, and a lock cannot be taken twice.
            Some(_) => (holder(root, name)?, place_of(&root.layout, name)),
            None => (holder_besides_deleted(root, name, folder)?, folder.to_owned()),
        };
        Ok(Self::new(name, holder, otherwise))
    }

    fn new(name: &'a BranchName, holder: Option<PathBuf>, otherwise: PathBuf) -> Self {
        Self { name, is_checked_out: holder.is_some(), folder: holder.unwrap_or(otherwise) }
    }

    /// `None` if the branch has left its working tree during the wait.
    pub fn lock(&self, root: Repository) -> Result<Option<LockedBranch>> {
        let lock = WorktreeLock::acquire(root, &self.folder)?;
        recovery::recover(&lock)?;
        let branch = LockedBranch::under(&lock, self.name)?;
        if branch.is_checked_out == self.is_checked_out {
            return Ok(Some(branch));
        }
        if !self.is_checked_out || holder(&lock.root, self.name)?.as_ref() != Some(&self.folder) {
            return Ok(None);
        }
        // Git counts it as checked out there, though that working tree is not on it.
        let (name, folder) = (self.name, self.folder.display());
        let Some(tree) = lock.tree().ok().flatten() else {
            let lost = error!(NotAWorktree, "{name} is checked out in {folder}, which is gone or no longer a worktree");
            return Err(lost.advising("Repair it, or run git worktree prune"));
        };
        guards::require_nothing_unfinished(&tree)?;
        guards::require_on_branch(&tree, name)?;
        Err(folder::not_a_worktree(&self.folder))
    }
}

impl LockedBranch {
    /// As checked out in the folder of `lock`, if it is.
    pub fn under(lock: &WorktreeLock, name: &BranchName) -> Result<Self> {
        let own = lock.tree().ok().flatten().filter(|tree| tree.layout.common_dir == lock.root.layout.common_dir);
        let (tree, is_checked_out) = match own {
            Some(tree) if is_on(&tree, name)? => (tree, true),
            _ => (lock.reopen_root()?, false),
        };
        let locked = LockedTree { tree, journal: lock.journal.clone() };
        Ok(Self { name: name.clone(), locked, is_checked_out, folder: lock.folder.clone() })
    }

    pub fn repository(&self) -> &Repository {
        &self.locked.tree
    }

    pub fn tip(&self) -> Result<Option<Id>> {
        self.repository().branch_tip(&self.name)
    }

    pub fn at(&self, commit: Option<Id>) -> Head {
        Head { branch: Some(self.name.clone()), commit }
    }

    /// By compare-and-swap: `false` if someone has moved the branch, or has checked it out.
    pub fn advance(&self, step: Move<'_>) -> Result<bool> {
        let (repository, from) = (self.repository(), step.from.commit);
        if self.is_checked_out {
            return step.make(&self.locked);
        }
        if holder_besides_deleted(repository, &self.name, &self.folder)?.is_some() {
            return Ok(false);
        }
        GitLock::clear_abandoned(&repository.layout, Some(&self.name))?;
        let Err(failure) = repository.move_branch(&self.name, from, step.to, step.reason) else { return Ok(true) };
        if failure.code == Code::Aborted {
            repository.call.pass_point_of_no_return();
        }
        match self.tip()? {
            now if now == Some(step.to) => Ok(true),
            now if now != from && failure.code != Code::Aborted => Ok(false),
            _ => Err(failure),
        }
    }
}
