//! What an item holds, and what its agent is doing right now. Nothing here takes a lock, or writes to the repository.

use std::fs;

use super::item::IsolatedWorktree;
use crate::{
    error::{Code, Result},
    fs::{RepoPathBuf, stamp::Stamp},
    git::{Diff, FileStatus, Head, Id, IfDamaged, OnDisk, PathClass, PathStatus, Repository, Unfinished},
    tree::{
        folder::{self, not_a_worktree},
        look,
    },
};

#[derive(Clone, Default, PartialEq)]
pub struct ItemStatus {
    /// `None` without a worktree.
    pub head: Option<Head>,
    pub ahead: usize,
    pub behind: usize,
    /// The git command's name.
    pub unfinished: Option<&'static str>,
    /// Sorted.
    pub files: Vec<UncommittedFile>,
}

#[derive(Clone, PartialEq)]
pub struct UncommittedFile {
    pub path: RepoPathBuf,
    pub status: FileStatus,
    /// `None` if nothing is there.
    pub stamp: Option<Stamp>,
}

impl IsolatedWorktree {
    pub fn head(&self) -> Result<Option<Id>> {
        self.tree().and_then(|tree| tree.head()).map(|head| head.commit).if_damaged(None)
    }

    /// By the contract, a worktree that cannot be read counts as dirty, whatever the cause.
    pub fn is_clean(&self) -> Result<bool> {
        let is_clean = || Ok(folder::is_vacant(&self.resolved_folder())? || look::status(&self.tree()?)?.is_clean());
        self.call.step("status", is_clean).or_else(|failure| match failure.code {
            Code::Aborted | Code::GitRequired | Code::LimitExceeded => Err(failure),
            _ => Ok(false),
        })
    }

    /// If nothing says where its work begins, every commit of the item's counts.
    pub fn has_commits(&self) -> Result<bool> {
        let Some((root, tip)) = self.root_and_tip()? else { return Ok(false) };
        Ok(self.own_work(&root, tip)?.is_none_or(|work| work.has_any_to_land()))
    }

    pub fn diff(&self) -> Result<Diff> {
        let diff = || {
            let Some((root, tip)) = self.root_and_tip()? else { return Ok(Diff::default()) };
            self.own_work(&root, tip)?.map_or_else(|| Ok(Diff::default()), |work| work.diff())
        };
        self.call.step("diff", diff).if_damaged(Diff::default())
    }

    /// Without a worktree, the branch has all that there is.
    pub fn diff_with_uncommitted(&self) -> Result<Diff> {
        let diff = || {
            let root = self.root()?;
            let start = |head| self.require_own_work(&root, head)?.map_or(Ok(None), |work| work.start());
            look::at(&root, &self.resolved_folder(), |tree| diff_to_files(tree, start))
        };
        self.call.step("diff", diff).if_damaged(Some(Diff::default()))?.map_or_else(|| self.diff(), Ok)
    }

    /// Without a worktree, the commits are counted on the item's branch.
    pub fn status(&self) -> Result<ItemStatus> {
        let folder = self.resolved_folder();
        let Some(root) = self.root_if_any()? else {
            return if folder::is_vacant(&folder)? { Ok(ItemStatus::default()) } else { Err(not_a_worktree(&folder)) };
        };
        self.call.step("status", || {
            let seen = look::at(&root, &folder, status_of)?.unwrap_or_default();
            let tip = match (&seen.head, &self.branch) {
                (Some(head), _) => head.commit,
                (None, Ok(branch)) => root.branch_tip(branch)?,
                (None, Err(_)) => None,
            };
            let Some(tip) = tip else { return Ok(seen) };
            Ok(match self.require_own_work(&root, tip)? {
                Some(work) => ItemStatus { ahead: work.commits()?.len(), behind: work.behind()?, ..seen },
                None => ItemStatus { ahead: root.count_commits(tip, &[])?, ..seen },
            })
        })
    }
}

fn status_of(tree: &Repository) -> Result<ItemStatus> {
    let described = |listed: PathStatus| UncommittedFile {
        status: listed.summary(),
        stamp: listed.metadata.as_ref().map(Stamp::of),
        path: listed.path,
    };
    let files = look::status(tree)?.paths.into_iter().map(described).collect();
    let unfinished = look::unfinished(tree)?.map(|unfinished| command_of(tree, unfinished));
    Ok(ItemStatus { head: Some(tree.head()?), unfinished, files, ..ItemStatus::default() })
}

fn command_of(tree: &Repository, unfinished: Unfinished) -> &'static str {
    let is_reverting =
        || fs::read(tree.layout.git_dir.join("sequencer/todo")).is_ok_and(|it| it.starts_with(b"revert"));
    match () {
        () if unfinished.is_rebase() => "rebase",
        () if unfinished.ends_with_a_commit() => unfinished.command,
        // A series has stopped between two of its commits.
        () if is_reverting() => "revert",
        () => "cherry-pick",
    }
}

/// From the `start` of HEAD's work to the files as they are.
fn diff_to_files(tree: &Repository, start: impl Fn(Id) -> Result<Option<Id>>) -> Result<Diff> {
    let status = look::status(tree)?;
    let from = tree.head()?.commit.map_or(Ok(None), start)?;
    // No commit would hold a nested repository, nor an ignored file that has just been untracked.
    let is_repository = |listed: &PathStatus| listed.disk == OnDisk::Untracked && listed.is_folder();
    let mut paths: Vec<_> = status.paths.iter().filter(|it| !is_repository(it)).map(|it| it.path.clone()).collect();
    let mut classes = if paths.is_empty() { Vec::new() } else { tree.classify(&paths)? }.into_iter();
    paths.retain(|_| matches!(classes.next(), Some(PathClass::Tracked | PathClass::Other)));
    tree.diff_files(from, &paths)
}
