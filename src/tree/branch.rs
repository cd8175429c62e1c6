//! The right to move a branch, wherever it is checked out, or if it is nowhere.

use std::path::{Path, PathBuf};

use super::{
    discarded, folder, guards,
    locked::{LockedFolder, LockedTree},
    steps::switch::{Part, Switch},
};
use crate::{
    error::{Code, Result, error},
    git::{BranchName, Head, Id, IfDamaged, Layout, Repository, WriteVerbs},
};

pub struct LockedBranch {
    pub name: BranchName,
    /// It has a working tree only if the branch is checked out there.
    pub(super) folder: LockedFolder,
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
        let (holder, otherwise) = match Repository::at(folder, &root.call).if_damaged(None)?.filter(is_own) {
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

    /// `locked` is this location's folder. `None` if the branch has left its working tree during the wait.
    pub(super) fn confirm(&self, locked: LockedFolder) -> Result<Option<LockedBranch>> {
        let name = self.name;
        let branch = LockedBranch::under(locked, name)?;
        if branch.tree().is_some() == self.is_checked_out {
            return Ok(Some(branch));
        }
        if !self.is_checked_out || holder(&branch.folder.root, name)?.as_ref() != Some(&self.folder) {
            return Ok(None);
        }
        // Git counts it as checked out there, though that working tree is not on it.
        let Some(tree) = branch.folder.open_tree()? else {
            let folder = self.folder.display();
            let lost = error!(NotAWorktree, "{name} is checked out in {folder}, which is gone or no longer a worktree");
            return Err(lost.advising("Repair it, or run git worktree prune"));
        };
        guards::require_nothing_unfinished(&tree)?;
        guards::require_on_branch(&tree, name)?;
        Err(folder::not_a_worktree(&self.folder))
    }
}

impl LockedBranch {
    /// The branch, as far as the lock of `folder` guards it.
    pub fn under(mut folder: LockedFolder, name: &BranchName) -> Result<Self> {
        let is_own = |tree: &&LockedTree| tree.layout.common_dir == folder.root.layout.common_dir;
        if !folder.tree().filter(is_own).map_or(Ok(false), |tree| is_on(tree, name))? {
            folder.admitted = None;
        }
        Ok(Self { name: name.clone(), folder })
    }

    /// The working tree that has the branch checked out.
    pub fn tree(&self) -> Option<&LockedTree> {
        self.folder.tree()
    }

    /// That working tree, or else the root, whose files are not ours.
    pub fn repository(&self) -> &Repository {
        self.tree().map_or(&self.folder.root, |tree| tree)
    }

    pub fn tip(&self) -> Result<Option<Id>> {
        self.repository().branch_tip(&self.name)
    }

    pub fn at(&self, commit: Option<Id>) -> Head {
        Head { branch: Some(self.name.clone()), commit }
    }

    /// Precedes a move from `tip` to `base` that nobody has asked for, and that leaves commits behind.
    pub fn keep_commits(&self, tip: Id, base: Id) -> Result<()> {
        discarded::keep_commits(&self.folder.root, &self.folder.path, &self.name, tip, base)
    }

    /// By compare-and-swap: `false` if someone has moved the branch, or has checked it out.
    pub fn advance(&self, switch: Switch<'_>) -> Result<bool> {
        self.advance_for(switch, Part::OfNothing)
    }

    /// As [`advance`](Self::advance). If the branch is checked out, the merge hook sees the new files, and may refuse.
    pub fn advance_as_merge(&self, switch: Switch<'_>) -> Result<bool> {
        self.advance_for(switch, Part::OfMerge)
    }

    /// As [`advance`](Self::advance), to a commit that is to be verified.
    pub fn go_on_trial(&self, switch: Switch<'_>) -> Result<bool> {
        self.advance_for(switch, Part::ToTrial)
    }

    /// As [`advance`](Self::advance), back from there. The files come back byte for byte.
    pub fn return_from_trial(&self, switch: Switch<'_>) -> Result<bool> {
        let is_back = self.advance_for(switch, Part::FromTrial);
        self.tree().map_or(Ok(()), LockedTree::forget_trial).and(is_back)
    }

    pub(super) fn advance_for(&self, switch: Switch<'_>, part: Part<'_>) -> Result<bool> {
        if let Some(tree) = self.tree() {
            return tree.switch(switch, part);
        }
        let root = &self.folder.root;
        let from = switch.from.commit;
        if holder_besides_deleted(root, &self.name, &self.folder.path)?.is_some() {
            return Ok(false);
        }
        let Err(failure) = root.move_branch(&self.name, from, switch.to, switch.reason) else { return Ok(true) };
        match root.call.shielding(|| self.tip())? {
            now if now == Some(switch.to) => Ok(true),
            now if now != from && failure.code != Code::Aborted => Ok(false),
            _ => Err(failure),
        }
    }
}
