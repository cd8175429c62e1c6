//! Telling a commit's amended or rebased version from another commit.

use std::collections::HashSet;

use crate::{
    error::Result,
    git::{Repository, StoredCommit},
};

impl Repository {
    /// Git keeps the author and the author's date in a rewrite. Two people's commits may share those, but not a file too.
    pub fn is_rewrite(&self, original: &StoredCommit, other: &StoredCommit) -> Result<bool> {
        if original.author != other.author {
            return Ok(false);
        }
        let paths = |commit: &StoredCommit| -> Result<HashSet<_>> {
            Ok(self
                .changes(commit.parents.first().copied(), commit.id)?
                .into_iter()
                .map(|change| change.path)
                .collect())
        };
        let (before, after) = (paths(original)?, paths(other)?);
        Ok(before.is_empty() && after.is_empty() || !before.is_disjoint(&after))
    }
}
