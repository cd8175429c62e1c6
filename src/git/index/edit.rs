//! Changing entries of the index, after their files have been written.

use super::EntryUpdate;
use crate::{
    fs::RepoPathBuf,
    git::{
        IndexLock,
        model::*,
        native::{Attempt, Native, Plan, decline},
        status::Conflict,
    },
};

/// Other paths stay as they are. As after a checkout, git forgets the conflicts that were resolved earlier.
#[derive(Clone, Default)]
pub struct IndexEdit {
    pub entries: Vec<EntryUpdate>,
    /// An unresolved conflict's path is among the entries, as a removal.
    pub conflicts: Vec<Conflict>,
    /// Some of the entries are unmerged now.
    pub ends_conflicts: bool,
    /// For `git add --intent-to-add`. Their files are on disk.
    pub intended: Vec<RepoPathBuf>,
    /// The entries that get the flag `skip-worktree`.
    pub skipped: Vec<RepoPathBuf>,
    /// A commit or a tree that the index may then equal, which saves the next commit from writing its trees.
    pub tree: Option<Id>,
}

impl IndexEdit {
    /// To the new side of each change.
    pub fn of(changes: &[Change]) -> Self {
        Self { entries: changes.iter().map(EntryUpdate::pending).collect(), ..Self::default() }
    }
}

impl Native {
    pub fn edit_index(&self, edit: &IndexEdit, _: &IndexLock) -> Attempt<Plan<'_>> {
        if !edit.conflicts.is_empty() || !edit.intended.is_empty() || !edit.skipped.is_empty() {
            decline!("an unmerged, skipped or intended file");
        }
        let mut index = self.take_index()?;
        self.settle(&mut index, |_| false)?;
        index.apply(edit.entries.iter().cloned());
        if let Some(tree) = edit.tree {
            index.learn_trees(self.objects.tree_of(tree)?)?;
        }
        Plan::to(move || self.publish(&index))
    }

    /// An index with a skipped file is declined as it is read, and so is a sparse checkout.
    pub fn skipped_among(&self, _: &[RepoPathBuf]) -> Attempt<Vec<RepoPathBuf>> {
        self.with_index(|_| Ok(Vec::new()))
    }
}
