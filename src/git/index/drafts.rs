//! The index files that a commit works on, so that a failure leaves the real one as it was.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, IoContext, Result},
    fs::{platform, remove},
    git::{failure::UNWRITABLE_INDEX, layout::Layout},
};

/// Whoever changes the real index through these holds its lock.
#[derive(Clone)]
pub struct Drafts {
    index: PathBuf,
    /// What the index becomes once the commit stands. Absent if the index needs no change.
    pub(in crate::git) next: PathBuf,
    /// What is committed, when that is less than `next`.
    pub(in crate::git) partial: PathBuf,
    /// The paths of such a commit, when git is to pick them from the real index.
    pub(in crate::git) paths: PathBuf,
    previous: PathBuf,
    /// A folder for the files that git has converted, on their way into the working tree.
    pub(in crate::git) converted: PathBuf,
}

impl Drafts {
    pub fn of(layout: &Layout) -> Self {
        // Git's complaints about a draft then name an `index.lock`, as those about the real index do.
        let [next, partial, paths, previous, converted] =
            ["next-index", "partial-index", "paths", "previous", "filtered"]
                .map(|name| layout.git_dir.join(format!("agent-state-{name}")));
        Self { index: layout.index(), next, partial, paths, previous, converted }
    }

    /// For a program that needs the draft even where the index needs no change.
    pub(in crate::git) fn next_or_copy(&self) -> Result<&Path> {
        if !self.next.exists() {
            copy_index(&self.index, &self.next)?;
        }
        Ok(&self.next)
    }

    pub fn publish(&self) -> Result<()> {
        platform::rename(&self.next, &self.index).unless_missing("write", &self.index).map(drop).map_err(unwritable)
    }

    /// As [`publish`](Self::publish), but [`take_back`](Self::take_back) can undo it.
    pub fn publish_on_trial(&self) -> Result<()> {
        copy_index(&self.index, &self.previous)?;
        self.publish()
    }

    pub fn take_back(&self) -> Result<()> {
        let restored = platform::rename(&self.previous, &self.index).unless_missing("write", &self.index)?;
        restored.map_or_else(|| remove::file(&self.index), Ok)
    }

    /// Removes the drafts, and the locks that a killed git may have left on them.
    pub fn discard(&self) -> Result<()> {
        let locks = [&self.next, &self.partial].map(|draft| draft.with_added_extension("lock"));
        let drafts = [&self.next, &self.partial, &self.paths, &self.previous];
        drafts.into_iter().chain(&locks).try_for_each(|file| remove::file(file))
    }

    pub fn discard_converted(&self) -> Result<()> {
        remove::tree(&self.converted)
    }
}

/// With its time, by which git knows which files it must read again.
pub(in crate::git) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let Some(metadata) = fs::metadata(from).unless_missing("read", from)? else { return remove::file(to) };
    let copy = || {
        fs::copy(from, to)?;
        fs::File::options().write(true).open(to)?.set_modified(metadata.modified()?)
    };
    copy().cannot("write", to).map_err(unwritable)
}

pub(in crate::git) fn unwritable(cause: Error) -> Error {
    cause.context(UNWRITABLE_INDEX)
}
