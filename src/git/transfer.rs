//! The values of the verbs that take a working tree's state to another repository.

use super::{BranchName, model::*};
use crate::fs::RepoPathBuf;

/// The objects of a pack.
#[derive(Clone, Copy, Default)]
pub struct PackContent<'a> {
    /// These commits, with all that they need and that `beyond` lack.
    pub tips: &'a [Id],
    pub beyond: &'a [Id],
    pub blobs: &'a [Id],
}

/// How the index differs from HEAD.
#[derive(Default)]
pub struct IndexChanges {
    /// Without the paths that are unmerged.
    pub staged: Vec<Change>,
    pub sides: Vec<Side>,
    /// As after `git add --intent-to-add`.
    pub intended: Vec<RepoPathBuf>,
}

/// One side of a conflict.
pub struct Side {
    pub path: RepoPathBuf,
    /// 1 for the base, 2 for ours and 3 for theirs.
    pub stage: u8,
    pub entry: Entry,
    /// Someone has staged a resolution, and git only remembers the side.
    pub is_resolved: bool,
}

/// What HEAD and the index are to be. Whatever git was in the middle of is forgotten.
pub struct Reset<'a> {
    pub branch: &'a BranchName,
    pub commit: Option<Id>,
    /// `None` takes the path out of the index, or leaves it to its `sides`. Other paths stay as they are.
    pub entries: &'a [(RepoPathBuf, Option<Entry>)],
    pub sides: &'a [Side],
    /// Their files are on disk.
    pub intended: &'a [RepoPathBuf],
    /// What the next commit concludes, the commits that this brings in, and its message.
    pub unfinished: Option<(Unfinished, &'a [Id], &'a str)>,
}

impl Reset<'_> {
    pub(super) const REASON: &'static str = "reset: moving to the state of a session";
}

impl Unfinished {
    /// The one that leaves this marker, if a commit concludes it.
    pub fn concluded_by_commit(marker: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.marker == marker && kind.ends_with_a_commit())
    }
}
