//! What must not reach a branch that others build on, however it came to be staged or committed.

use std::collections::BTreeSet;

use super::committed::Brought;
use crate::{
    error::{Result, error},
    fs::{RepoPath, RepoPathBuf},
    git::{BranchName, Change, Entry, Id, Mode, Repository},
    tree::own_folders,
};

pub struct Unwanted {
    /// Pointers to repositories that `.gitmodules` does not name. No clone could ever fill them.
    pub pointers: Vec<RepoPathBuf>,
    /// The folders of checkpoints that files are added to.
    pub conversations: BTreeSet<RepoPathBuf>,
}

impl Unwanted {
    /// `changes` lead to `tree`.
    pub fn among(repository: &Repository, changes: &[Change], tree: Id) -> Result<Self> {
        let is_pointer = |entry: Option<Entry>| entry.is_some_and(|entry| entry.mode == Mode::Submodule);
        let new_pointers = changes.iter().filter(|change| is_pointer(change.new) && !is_pointer(change.old));
        let mut pointers: Vec<_> = new_pointers.map(|change| change.path.clone()).collect();
        if !pointers.is_empty() {
            let declared = repository.declared_submodules(tree)?;
            pointers.retain(|path| !declared.iter().any(|declared| declared == path.as_bytes()));
        }
        let added = changes.iter().filter(|change| change.old.is_none());
        let folders = added.filter_map(|change| change.path.parents().find(|it| own_folders::is_for_checkpoints(it)));
        Ok(Self { pointers, conversations: folders.map(RepoPath::to_owned).collect() })
    }

    /// What any of the commits adds, even if a later one takes it out again.
    fn in_history(brought: &Brought<'_>) -> Result<Self> {
        let &Brought { repository, commits, tip, .. } = brought;
        let mut found = Self::among(repository, &brought.changes_of(commits)?, tip)?;
        // A submodule that has gone again was named while it was there.
        let suspects = std::mem::take(&mut found.pointers);
        for commit in commits.iter().filter(|_| !suspects.is_empty()) {
            let own = Self::among(repository, &brought.changes_of(std::slice::from_ref(commit))?, commit.id)?;
            found.pointers.extend(own.pointers.into_iter().filter(|path| suspects.contains(path)));
        }
        found.pointers.sort();
        found.pointers.dedup();
        Ok(found)
    }

    /// For a landing that takes the commits along. The net change has been checked, and is all that a single one has.
    pub fn refuse_in_history(brought: &Brought<'_>) -> Result<()> {
        if brought.commits.len() <= 1 {
            return Ok(());
        }
        Self::in_history(brought)?.refuse(brought.branch).map_err(|it| it.advising("A squash leaves it out too"))
    }

    pub fn is_empty(&self) -> bool {
        self.pointers.is_empty() && self.conversations.is_empty()
    }

    pub fn refuse(self, branch: &BranchName) -> Result<()> {
        let refusal = if !self.pointers.is_empty() {
            error!(NestedRepository, "{branch} has only a pointer to a nested repository, and none of its files")
                .with_paths(self.pointers)
        } else if !self.conversations.is_empty() {
            error!(UnsafePath, "{branch} has checkpoints, which hold conversations").with_paths(self.conversations)
        } else {
            return Ok(());
        };
        Err(refusal.advising("Rewrite the branch's commits without it"))
    }
}
