//! How HEAD, the index and the files differ. There is one answer, a [`Status`], and every other question is a view of it.
//!
//! In process, `scan` finds the files that may have changed, and `compare` reads those that `stat` cannot judge.
//! In a tree that is watched, `watched` narrows the scan down to what has changed since the last.

mod compare;
pub mod nested;
pub mod scan;
pub mod spelling;
mod watched;

use std::{collections::BTreeMap, fs::Metadata, path::Path};

use super::{Repository, failure, model::*};
use crate::{
    error::Result,
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, STAGING_NAME},
    },
};

/// What a status looks at. Everything else counts as unchanged.
#[derive(Clone, Copy)]
pub enum Look<'a> {
    Everything,
    /// The same, but a watch on the tree may say what need not be looked at. Never for deciding what may be deleted.
    Watched,
    /// The whole index, and at least these tracked files.
    IndexAnd(&'a [RepoPathBuf]),
    /// The conflicts, with those that git still remembers after someone has staged them.
    Conflicts,
}

impl Look<'_> {
    pub const INDEX: Self = Self::IndexAnd(&[]);
}

#[derive(Debug, Default)]
pub struct Status {
    /// Where HEAD, the index and the disk do not all agree, sorted. An untracked repository is one path.
    pub paths: Vec<PathStatus>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Debug)]
pub struct PathStatus {
    pub path: RepoPathBuf,
    /// An unmerged path has neither of these entries, but the stages of its [`Conflict`].
    pub head: Option<Entry>,
    pub index: Option<Entry>,
    pub is_unmerged: bool,
    pub disk: OnDisk,
    /// What `lstat` says of the path, if anything is there.
    pub metadata: Option<Metadata>,
}

/// How a file differs from the index. An edit that an index flag hides from git counts too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDisk {
    Unchanged,
    Modified,
    Deleted,
    Untracked,
    /// As after `git add --intent-to-add`.
    Intended,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub path: RepoPathBuf,
    pub stages: Vec<Stage>,
    /// Someone has staged a resolution, and git only remembers the stages.
    pub is_resolved: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// 1 for the base, 2 for ours and 3 for theirs.
    pub number: u8,
    pub entry: Entry,
}

/// One word for how a path differs from HEAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileStatus {
    Conflicted,
    Added,
    Deleted,
    Modified,
    Untracked,
}

impl Repository {
    pub fn status(&self, look: Look<'_>) -> Result<Status> {
        self.read("status", |native| native.status(look), |git| git.status(look))
    }

    pub fn is_clean(&self) -> Result<bool> {
        Ok(self.status(Look::Everything)?.is_clean())
    }
}

impl Status {
    pub fn is_clean(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn get(&self, path: &RepoPath) -> Option<&PathStatus> {
        let position = self.paths.binary_search_by(|listed| (*listed.path).cmp(path)).ok()?;
        self.paths.get(position)
    }

    /// Every path that keeps the working tree from being clean.
    pub fn uncommitted(&self) -> Vec<RepoPathBuf> {
        self.paths.iter().map(|listed| listed.path.clone()).collect()
    }

    /// From HEAD to the index, without the unmerged paths.
    pub fn staged(&self) -> Vec<Change> {
        let staged = self.paths.iter().filter(|listed| listed.head != listed.index);
        staged.map(|listed| Change { path: listed.path.clone(), old: listed.head, new: listed.index }).collect()
    }

    /// The blobs that only the index may have. `None` if the index is HEAD's.
    pub fn staged_blobs(&self) -> Option<Vec<Id>> {
        let staged = self.paths.iter().filter(|listed| listed.is_staged());
        let stages = self.conflicts.iter().flat_map(|conflict| &conflict.stages).map(|stage| stage.entry);
        let entries = staged.clone().filter_map(|listed| listed.index).chain(stages);
        let blobs = entries.filter(|entry| entry.mode != Mode::Submodule).map(|entry| entry.id);
        (staged.count() > 0).then(|| blobs.collect())
    }

    /// Sorted.
    pub fn unmerged(&self) -> Vec<RepoPathBuf> {
        self.paths.iter().filter(|listed| listed.is_unmerged).map(|listed| listed.path.clone()).collect()
    }

    pub fn require_merged(&self) -> Result<()> {
        let unmerged = self.unmerged();
        if unmerged.is_empty() { Ok(()) } else { Err(failure::unmerged(unmerged)) }
    }
}

impl PathStatus {
    pub fn is_staged(&self) -> bool {
        self.is_unmerged || self.head != self.index
    }

    pub fn is_folder(&self) -> bool {
        self.metadata.as_ref().is_some_and(Metadata::is_dir)
    }

    /// Where the index and the disk differ from HEAD in two ways, the first arm counts.
    pub fn summary(&self) -> FileStatus {
        match (self.head, self.index, self.disk) {
            _ if self.is_unmerged => FileStatus::Conflicted,
            (None, Some(_), _) | (_, _, OnDisk::Intended) => FileStatus::Added,
            (Some(_), None, _) | (_, _, OnDisk::Deleted) => FileStatus::Deleted,
            (_, _, OnDisk::Untracked) => FileStatus::Untracked,
            _ => FileStatus::Modified,
        }
    }
}

impl Conflict {
    /// Ours and theirs, as far as they exist.
    pub fn sides(&self) -> Vec<Entry> {
        self.stages.iter().filter(|stage| stage.number > 1).map(|stage| stage.entry).collect()
    }
}

/// Gathers what a route finds, in any order.
#[derive(Default)]
pub struct StatusBuilder {
    paths: BTreeMap<RepoPathBuf, PathStatus>,
    conflicts: Vec<Conflict>,
}

impl StatusBuilder {
    /// `entry` is what both HEAD and the index have, unless the path is known to be staged.
    fn path(&mut self, path: RepoPathBuf, entry: Option<Entry>) -> &mut PathStatus {
        self.paths.entry(path).or_insert_with_key(|path| PathStatus {
            path: path.clone(),
            head: entry,
            index: entry,
            is_unmerged: false,
            disk: OnDisk::Unchanged,
            metadata: None,
        })
    }

    pub fn add_staged(&mut self, Change { path, old, new }: Change) {
        let listed = self.path(path, None);
        listed.head = old;
        listed.index = new;
    }

    pub fn add_file(&mut self, path: RepoPathBuf, indexed: Option<Entry>, disk: OnDisk, metadata: Option<Metadata>) {
        // The applier's half-written file is nobody's work.
        if disk == OnDisk::Untracked && path.name().as_bytes() == STAGING_NAME.as_bytes() {
            return;
        }
        let listed = self.path(path, indexed);
        listed.disk = disk;
        listed.metadata = metadata;
    }

    pub fn add_conflict(&mut self, conflict: Conflict) {
        if !conflict.is_resolved {
            self.path(conflict.path.clone(), None).is_unmerged = true;
        }
        self.conflicts.push(conflict);
    }

    pub fn finish(self, top: &Path) -> Result<Status> {
        let mut paths: Vec<_> = self.paths.into_values().collect();
        for listed in paths.iter_mut().filter(|listed| listed.metadata.is_none()) {
            listed.metadata = confined::inspect(top, &listed.path)?;
        }
        Ok(Status { paths, conflicts: self.conflicts })
    }
}
