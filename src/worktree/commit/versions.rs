//! Reading the versions of a file that may hold a conflict. A filter can hide the markers from the repository.

use std::ops::RangeInclusive;

use super::markers::Text;
use crate::{
    error::Result,
    fs::RepoPath,
    git::{Entry, Id, IfDamaged, Repository, lfs},
};

/// Git merges the pointers of Git LFS as text, and the result is stored like any content. It has one of these sizes.
pub const CONFLICTED_POINTER_BYTES: RangeInclusive<u64> = 200..=1024;
/// Larger content is not fetched from Git LFS to be searched.
const MOST_LFS_BYTES: u64 = 16 << 20;

pub struct Versions<'a> {
    repository: &'a Repository,
    path: &'a RepoPath,
    is_filtered: bool,
}

impl<'a> Versions<'a> {
    pub fn of(repository: &'a Repository, path: &'a RepoPath) -> Result<Self> {
        Ok(Self { repository, path, is_filtered: !repository.filtered_among(&[path])?.is_empty() })
    }

    /// Each version as it is stored, and as its filter writes it. Anything but a text file gives nothing.
    pub fn texts(&self, entries: impl IntoIterator<Item = Entry>) -> Result<Vec<Text>> {
        let mut texts = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.mode.is_regular_file()) {
            let stored = self.repository.text(entry.id)?;
            if self.is_filtered && stored.as_deref().and_then(lfs::size_of).is_none_or(|size| size <= MOST_LFS_BYTES) {
                let written = self.repository.smudged_texts(&[(self.path, entry)]).or_keep(Vec::new())?;
                texts.extend(written.iter().flatten().map(|content| Text::new(content)));
            }
            texts.extend(stored.map(|content| Text::new(&content)));
        }
        Ok(texts)
    }

    /// The texts that these commits have at the path.
    pub fn in_commits(&self, commits: &[Id]) -> Result<Vec<Text>> {
        let entries = commits.iter().filter_map(|commit| self.repository.entry_at(*commit, self.path).transpose());
        self.texts(entries.collect::<Result<Vec<_>>>()?)
    }

    /// `None` if the version has no markers.
    pub fn marked(&self, entry: Option<Entry>) -> Result<Option<Text>> {
        Ok(self.texts(entry)?.into_iter().find(Text::has_markers))
    }
}
