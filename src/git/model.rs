//! The values that git's verbs take and give, the same on both routes.

use std::path::Path;

/// A SHA-1 or SHA-256 object id.
pub use gix_hash::ObjectId as Id;

pub use super::drafts::Drafts;
use super::identity::Identities;
use crate::fs::confined::{self, Kind};

/// A path from the top of the working tree: bytes, with forward slashes. The top itself is empty.
pub type RepoPath = Vec<u8>;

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

/// One path that differs between two states. Never a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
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
    pub(super) marker: &'static str,
}

impl Unfinished {
    pub const MERGE: Self = Self { command: "merge", marker: "MERGE_HEAD" };
    pub(super) const ALL: [Self; 5] = [
        Self::MERGE,
        Self { command: "cherry-pick", marker: "CHERRY_PICK_HEAD" },
        Self { command: "revert", marker: "REVERT_HEAD" },
        Self { command: "rebase", marker: "rebase-merge" },
        Self { command: "rebase or am", marker: "rebase-apply" },
    ];
}

/// The part of the working tree that a commit takes.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Sorted, and none lies within another.
    paths: Vec<RepoPath>,
    except: Option<RepoPath>,
    /// Also take the edits that `assume-unchanged` and `skip-worktree` hide.
    pub with_hidden_edits: bool,
}

impl Scope {
    pub fn of(mut paths: Vec<RepoPath>) -> Self {
        paths.sort();
        paths.dedup();
        let is_listed = |folder: &[u8]| paths.binary_search_by(|path| path[..].cmp(folder)).is_ok();
        let is_outermost =
            |path: &&RepoPath| path.is_empty() || !(is_listed(b"") || confined::parents(path).any(is_listed));
        Self { paths: paths.iter().filter(is_outermost).cloned().collect(), ..Self::default() }
    }

    pub fn folder(folder: RepoPath, except: RepoPath) -> Self {
        Self { paths: vec![folder], except: Some(except), with_hidden_edits: false }
    }

    pub fn everything() -> Self {
        Self { paths: vec![RepoPath::new()], except: None, with_hidden_edits: true }
    }

    pub fn paths(&self) -> &[RepoPath] {
        &self.paths
    }

    pub fn leaves_out(&self, path: &[u8]) -> bool {
        self.except.as_ref().is_some_and(|except| confined::is_within(path, except))
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        let is_listed = |folder: &[u8]| self.paths.binary_search_by(|path| path[..].cmp(folder)).is_ok();
        !self.leaves_out(path) && (is_listed(b"") || is_listed(path) || confined::parents(path).any(is_listed))
    }

    /// Sorts staged changes into those that a commit of this scope holds, and the rest. A file that gave way to a
    /// folder goes with what the folder now holds, since no tree can have both.
    pub fn split(&self, staged: Vec<Change>) -> (Vec<Change>, Vec<Change>) {
        let added = staged.iter().filter(|change| change.new.is_some() && self.contains(&change.path));
        let folders: std::collections::HashSet<RepoPath> =
            added.flat_map(|change| confined::parents(&change.path)).map(<[u8]>::to_vec).collect();
        staged.into_iter().partition(|change| self.contains(&change.path) || folders.contains(&change.path))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Staged {
    pub tree: Id,
    /// The tree is the one that HEAD has.
    pub is_empty: bool,
    /// Changes outside the scope are staged, and stay so.
    pub is_partial: bool,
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
    pub staged: Staged,
    pub drafts: &'a Drafts,
    /// The real index has what is staged, and is not locked.
    pub is_published: bool,
}

/// A branch that is to be merged into HEAD.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub head: &'a Head,
    pub branch: &'a str,
    pub tip: Id,
}

impl Incoming<'_> {
    /// Git's default.
    pub fn message(&self) -> String {
        match self.head.branch.as_deref().unwrap_or("HEAD") {
            "main" | "master" => format!("Merge branch '{}'\n", self.branch),
            target => format!("Merge branch '{}' into {target}\n", self.branch),
        }
    }
}

pub enum Prediction {
    Clean { tree: Id },
    Conflicts(Vec<RepoPath>),
}

pub struct Merge<'a> {
    pub incoming: Incoming<'a>,
    /// The merge commit's tree. `None` for a fast-forward.
    pub tree: Option<Id>,
    /// From HEAD to the result.
    pub changes: &'a [Change],
}

pub struct NewWorktree<'a> {
    pub folder: &'a Path,
    pub branch: &'a str,
    /// The branch's commit. `None` in a repository that has none yet.
    pub tip: Option<Id>,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
    pub patch: Vec<u8>,
    /// 80 columns wide.
    pub stat: Vec<u8>,
}

#[derive(Debug)]
pub struct ChangedFile {
    /// For a rename, the new name.
    pub path: RepoPath,
    /// `None` for a binary file.
    pub lines: Option<LineCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}
