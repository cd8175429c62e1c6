//! The values that git's verbs take and give, the same on both routes.

use std::path::Path;

pub use gix_hash::ObjectId as Id;
pub use gix_object::Kind as ObjectKind;

use super::{BranchName, config::identity::Identities, index::drafts::Drafts, names, status::Conflict};
use crate::{
    error::{Result, fail},
    fs::{RepoPathBuf, confined::Kind},
};

/// A SHA-1 or SHA-256 object id.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Blob(Kind),
    Submodule,
    Tree,
}

impl Mode {
    pub fn from_bits(bits: u32) -> Self {
        match bits & 0o170_000 {
            0o040_000 => Self::Tree,
            0o120_000 => Self::Blob(Kind::Symlink),
            0o100_000 if bits & 0o100 != 0 => Self::Blob(Kind::Executable),
            0o100_000 => Self::Blob(Kind::File),
            _ => Self::Submodule,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Tree => 0o040_000,
            Self::Blob(Kind::File) => 0o100_644,
            Self::Blob(Kind::Executable) => 0o100_755,
            Self::Blob(Kind::Symlink) => 0o120_000,
            Self::Submodule => 0o160_000,
        }
    }

    pub fn is_regular_file(self) -> bool {
        matches!(self, Self::Blob(Kind::File | Kind::Executable))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub mode: Mode,
    pub id: Id,
}

impl Entry {
    /// Whether a checkout writes a file or a link for it, rather than a submodule's folder.
    pub fn is_blob(&self) -> bool {
        matches!(self.mode, Mode::Blob(_))
    }

    /// Its commit, if it is a submodule.
    pub fn pointer(self) -> Option<Id> {
        (self.mode == Mode::Submodule).then_some(self.id)
    }
}

/// One path that differs between two states. Never a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: RepoPathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), old: self.new, new: self.old }
    }
}

/// The hook that sees a merge's result, and may refuse it.
pub const MERGE_HOOK: &str = "pre-merge-commit";

/// The folders of the refs that people keep, unlike a stash's or a bisection's.
pub const LASTING_REFS: [&str; 3] = ["refs/heads/", "refs/remotes/", "refs/tags/"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// `None` when detached.
    pub branch: Option<BranchName>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<Id>,
}

/// A line of HEAD's reflog.
pub struct HeadMove {
    /// `None` where there was no commit, and where only git can read the reflog, since it does not print this.
    pub from: Option<Id>,
    pub to: Id,
    /// Such as "checkout: moving from main to fix".
    pub reason: String,
}

impl HeadMove {
    /// The branch that a switch or a rename left, or the id of the detached commit.
    pub fn origin(&self) -> Option<&str> {
        let switched = self.reason.strip_prefix("checkout: moving from ");
        switched.or(self.reason.strip_prefix("Branch: renamed refs/heads/"))?.split(' ').next()
    }

    /// The detached commit that it moved away from.
    pub fn left_behind(&self) -> Option<Id> {
        self.origin()?.parse().ok().filter(|id: &Id| id.kind() == self.to.kind())
    }
}

pub struct CommitSummary {
    pub id: Id,
    pub parents: Vec<Id>,
    pub message: Vec<u8>,
}

/// What the index and the ignore rules make of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathClass {
    /// The index has this path, or something below it.
    Tracked,
    /// It exists, is not tracked, and an ignore rule covers it.
    Ignored,
    /// It lies below a submodule's path, checked out or not.
    InSubmodule,
    Other,
}

/// A git command that stopped half-way and waits for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unfinished {
    pub command: &'static str,
    /// What it leaves in the git folder.
    pub marker: &'static str,
}

impl Unfinished {
    pub const MERGE: Self = Self { command: "merge", marker: "MERGE_HEAD" };
    /// A rebase comes first, since it runs the others.
    pub(super) const ALL: [Self; 6] = [
        Self { command: "rebase", marker: "rebase-merge" },
        Self { command: "rebase or am", marker: "rebase-apply" },
        Self::MERGE,
        Self { command: "cherry-pick", marker: "CHERRY_PICK_HEAD" },
        Self { command: "revert", marker: "REVERT_HEAD" },
        Self { command: "series of cherry-picks or reverts", marker: "sequencer" },
    ];

    /// The command that leaves this marker, if a commit concludes it.
    pub fn concluded_by_commit(marker: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.marker == marker && kind.ends_with_a_commit())
    }

    pub fn is_rebase(self) -> bool {
        self.marker.starts_with("rebase")
    }

    /// Whether `git commit` concludes it. Its marker is then a ref, to the commit that it brings in.
    pub fn ends_with_a_commit(self) -> bool {
        self.marker.ends_with("_HEAD")
    }
}

#[derive(Debug)]
pub struct Staged {
    pub tree: Id,
    /// From HEAD to the tree.
    pub changes: Vec<Change>,
    /// Changes outside the scope are staged, and stay so.
    pub is_partial: bool,
    /// Untracked repositories in the scope. They are left out, since a commit could hold only a pointer to them.
    pub repositories: Vec<RepoPathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    WithHooks,
    /// As `git commit --no-verify`.
    Skip,
}

pub struct Commit<'a> {
    pub head: &'a Head,
    pub message: &'a str,
    pub identities: &'a Identities,
    pub verify: Verify,
    pub staged: &'a Staged,
    pub drafts: &'a Drafts,
    /// The real index has what is staged, and is not locked.
    pub is_published: bool,
}

/// A commit object, to which no ref is moved.
#[derive(Clone, Copy)]
pub struct NewCommit<'a> {
    pub tree: Id,
    pub parents: &'a [Id],
    pub identities: &'a Identities,
    /// As another commit has it, in place of the identities' author: `Name <email> seconds +zone`.
    pub author: Option<&'a [u8]>,
    /// Of the message, if that comes from a commit that names one.
    pub encoding: Option<&'a str>,
    /// An option of git's, such as `-S`, that overrules `commit.gpgSign`.
    pub signing: Option<&'a str>,
    pub message: &'a [u8],
}

/// A branch that is to be merged into HEAD.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub head: &'a Head,
    pub branch: &'a BranchName,
    pub tip: Id,
    /// Whether `head` is the working tree's own. A merge into any other can only be predicted.
    pub is_checked_out: bool,
    /// In place of git's default.
    pub message: Option<&'a str>,
    /// The commit to merge from, in place of the merge base.
    pub ancestor: Option<Id>,
}

impl Incoming<'_> {
    /// The revision that the branch is merged into.
    pub fn ours(&self) -> String {
        self.head.commit.filter(|_| !self.is_checked_out).map_or_else(|| "HEAD".to_owned(), |id| id.to_string())
    }

    pub fn message(&self) -> String {
        if let Some(chosen) = self.message {
            return names::clean_message(chosen);
        }
        match self.head.branch.as_deref().unwrap_or("HEAD") {
            "main" | "master" => format!("Merge branch '{}'\n", self.branch),
            target => format!("Merge branch '{}' into {target}\n", self.branch),
        }
    }
}

pub enum Prediction {
    Clean { tree: Id },
    Conflicts(Vec<RepoPathBuf>),
}

/// A merge as git would leave it in the files, with the markers of its conflicts.
pub struct MergedTree {
    pub tree: Id,
    pub conflicts: Vec<Conflict>,
}

/// The objects of a pack.
#[derive(Clone, Copy, Default)]
pub struct PackContent<'a> {
    /// These commits, with all that they need and that `beyond` lack.
    pub tips: &'a [Id],
    pub beyond: &'a [Id],
    pub blobs: &'a [Id],
}

/// An entry of `.gitmodules`.
pub struct Submodule {
    /// Git keeps its repository under this name.
    pub name: RepoPathBuf,
    pub path: RepoPathBuf,
}

pub struct NewWorktree<'a> {
    pub folder: &'a Path,
    pub branch: &'a BranchName,
    /// The branch's commit. `None` in a repository that has none yet.
    pub tip: Option<Id>,
    pub supplier: Option<&'a dyn super::FileSupplier>,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
    pub patch: Vec<u8>,
    /// 80 columns wide.
    pub stat: Vec<u8>,
}

impl Diff {
    /// V8's longest string.
    const MOST_BYTES: usize = (1 << 29) - 24;

    pub(super) fn check_size(&self) -> Result<()> {
        let is_too_long = |text: &[u8]| text.len() > Self::MOST_BYTES;
        if is_too_long(&self.patch) || is_too_long(&self.stat) {
            fail!(LimitExceeded, "The diff passes the limit of {} bytes", Self::MOST_BYTES);
        }
        Ok(())
    }
}

#[derive(Debug)]
pub struct ChangedFile {
    /// For a rename, the new name.
    pub path: RepoPathBuf,
    /// `None` for a binary file.
    pub lines: Option<LineCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_switch_or_a_rename_says_where_head_came_from() {
        let of = |reason: &str| HeadMove { from: None, to: Id::null(gix_hash::Kind::Sha1), reason: reason.to_owned() };
        assert_eq!(of("checkout: moving from ws/one to HEAD").origin(), Some("ws/one"));
        assert_eq!(of("Branch: renamed refs/heads/ws/one to refs/heads/fix").origin(), Some("ws/one"));
        assert_eq!(of("commit: checkout: moving from a to b").origin(), None);
    }
}
