//! The one door to a working tree. It lets in one writer at a time, across threads and processes.

use std::path::Path;

use super::{
    branch::{Location, LockedBranch},
    folder::{FolderState, not_a_worktree},
    guards, leftovers,
    locked::{LockedFolder, LockedTree},
    mend, own_folders, ownership, recovery,
};
use crate::{
    error::{Code, Result},
    git::{BranchName, Repository},
};

/// What a call is about to do, which decides the guards that it must pass. The branch is the item's.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// Commit or merge in the user's own tree, on whatever it has checked out.
    Change,
    /// Commit or merge in an item's worktree.
    Work(&'a BranchName),
    /// Take the branch's work elsewhere, by a landing or with a turn.
    Export(&'a BranchName),
    /// Make a worktree where none is.
    Create,
    /// Take the worktree up, or else make it.
    Open(&'a BranchName),
    /// Bring the worktree to a saved state, even if it has left its branch.
    Restore(&'a BranchName),
    /// Remove the worktree once its work is on its branch.
    Evict(&'a BranchName),
    /// Remove the worktree with all that it holds.
    Discard(&'a BranchName),
}

/// Waits for `folder`, clears up after a killed process, and applies the guards. `root` is any working tree of the
/// repository.
pub fn lock(root: Repository, folder: &Path, intent: Intent<'_>) -> Result<LockedFolder> {
    root.require_writable_refs()?;
    let mut locked = LockedFolder::acquire(root, folder)?;
    if matches!(intent, Intent::Open(_) | Intent::Restore(_)) {
        recovery::keep_finished_checkout(&locked)?;
    }
    // Edits that stop a recovery do not stop a call that is about to set them aside.
    let sets_edits_aside = matches!(intent, Intent::Restore(_) | Intent::Discard(_));
    match recovery::recover(&locked) {
        Err(stuck) if sets_edits_aside && stuck.code == Code::Interrupted => {}
        recovered => recovered?,
    }
    locked.admit(intent)?;
    Ok(locked)
}

/// Locks the folder that guards a branch. `None` if the branch has left that working tree during the wait.
pub fn lock_branch(root: &Repository, location: &Location<'_>, intent: Intent<'_>) -> Result<Option<LockedBranch>> {
    location.confirm(lock(root.reopened(&root.call), &location.folder, intent)?)
}

impl LockedFolder {
    /// Applies the guards to the folder as it is now.
    pub fn admit(&mut self, intent: Intent<'_>) -> Result<()> {
        self.admitted = match intent {
            Intent::Create => None,
            Intent::Change => self.any_tree()?,
            Intent::Work(branch) => {
                let tree = self.any_tree()?.ok_or_else(|| not_a_worktree(&self.path))?;
                guards::require_on_branch_to_work(&tree, branch)?;
                Some(mended(tree)?)
            }
            Intent::Export(branch) => match self.open_tree()? {
                Some(tree) if tree.branch()?.as_ref() == Some(branch) => Some(mended(tree)?),
                elsewhere => elsewhere,
            },
            Intent::Open(branch) => self.linked_tree(|tree| guards::require_on_branch(tree, branch))?,
            Intent::Restore(branch) => self.linked_tree(|tree| ownership::require_own(tree, branch))?,
            Intent::Evict(branch) => {
                self.removable_tree(branch, guards::require_checked_out)?.map(mended).transpose()?
            }
            Intent::Discard(branch) => self.removable_tree(branch, |_| Ok(()))?,
        };
        Ok(())
    }

    /// The working tree whose top is the folder, or the bare repository that it is.
    fn any_tree(&self) -> Result<Option<LockedTree>> {
        let Repository { layout, call, .. } = &self.root;
        let found = match layout.git_dir == self.path {
            true => Repository::bare(&self.path, call)?,
            false => Repository::at(&self.path, call)?,
        };
        Ok(found.map(|tree| self.hold(tree)))
    }

    fn linked_tree(&self, guard: impl FnOnce(&Repository) -> Result<()>) -> Result<Option<LockedTree>> {
        let FolderState::Live(tree, _) = self.state()? else { return Ok(None) };
        let tree = self.hold(*tree);
        guard(&tree)?;
        mended(tree).map(Some)
    }

    /// `None` if the folder is gone, or holds only what a program has put back since.
    fn removable_tree(&self, branch: &BranchName, guard: fn(&Repository) -> Result<()>) -> Result<Option<LockedTree>> {
        let Self { root, path, .. } = self;
        let (tree, registration) = match self.state()? {
            FolderState::Live(tree, registration) => (Some(self.hold(*tree)), Some(registration)),
            FolderState::Missing(stale) => (None, stale),
            FolderState::Foreign(refusal) => {
                // Without the branch, only its place says that the folder was ever a worktree.
                let tip = root.branch_tip(branch)?;
                let was_worktree = tip.is_some() || own_folders::around(path).is_some();
                if !was_worktree || !leftovers::is_all_ignored(root, path, tip.or(root.head()?.commit))? {
                    return Err(refusal);
                }
                (None, self.registration()?)
            }
        };
        tree.as_deref().map_or(Ok(()), guard)?;
        registration.as_ref().map_or(Ok(()), guards::require_unlocked)?;
        tree.as_ref().map_or(Ok(()), |tree| ownership::require_own(tree, branch))?;
        guards::require_nobody_inside(root, path)?;
        Ok(tree)
    }
}

fn mended(tree: LockedTree) -> Result<LockedTree> {
    mend::restore_lost(&tree, &[]).map(|()| tree)
}
