//! One work item's worktree: a folder and a branch of the caller's choice, which integrate into a base branch.

use std::path::PathBuf;

use super::own::{base, work::OwnWork};
use crate::{
    call::Call,
    error::{Error, Result, error, fail},
    fs::paths,
    git::{BranchName, Id, IfDamaged, Repository},
    tree::{
        self, Intent, LockedFolder, LockedTree,
        folder::{self, not_a_worktree},
    },
};

#[derive(Clone)]
pub struct IsolatedWorktree {
    /// Absolute, like `folder`.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// An invalid name fails only the calls that would write under it.
    pub branch: Result<BranchName>,
    /// A branch, or any other revision.
    pub base: String,
    pub call: Call,
}

impl IsolatedWorktree {
    /// Takes `refs/heads/main` for `main`, and `heads/main` too, which git prints where a tag has the same name.
    pub fn with_plain_base(self) -> Self {
        let Some(plain) = self.base.strip_prefix("refs/heads/").or(self.base.strip_prefix("heads/")) else {
            return self;
        };
        let is_a_name = || self.root()?.branch_tip(&BranchName::new(&self.base)?).map(|tip| tip.is_some());
        // A failure comes again in the call itself.
        if matches!(is_a_name(), Ok(false)) { Self { base: plain.to_owned(), ..self } } else { self }
    }

    /// The item's folder, which need not exist.
    pub(super) fn lock(&self, intent: Intent<'_>) -> Result<LockedFolder> {
        tree::lock(self.root()?, &self.resolved_folder(), intent)
    }

    /// The item's worktree, which needs no root to be worked in.
    pub(super) fn lock_tree(&self, intent: Intent<'_>) -> Result<LockedTree> {
        self.lock_worktree(intent)?.into_tree()
    }

    pub(super) fn lock_worktree(&self, intent: Intent<'_>) -> Result<LockedFolder> {
        let found = self.tree()?;
        let root = self.root_if_any()?;
        if root.as_ref().is_some_and(|root| root.layout.common_dir != found.layout.common_dir) {
            fail!(NotAWorktree, "{} belongs to another repository than {}", self.folder.display(), self.root.display());
        }
        let top = found.top().to_owned();
        // Undoing a creation that was killed takes the folder away, and git needs one to run in.
        tree::lock(root.unwrap_or(found), &top, intent)
    }

    pub(super) fn branch(&self) -> Result<&BranchName> {
        self.branch.as_ref().map_err(Clone::clone)
    }

    pub(super) fn resolved_folder(&self) -> PathBuf {
        paths::resolved(&self.folder)
    }

    pub(super) fn tree(&self) -> Result<Repository> {
        Repository::at(&self.folder, &self.call)?.ok_or_else(|| not_a_worktree(&self.folder))
    }

    pub(super) fn root(&self) -> Result<Repository> {
        folder::root_around(&self.root, &self.call)
    }

    pub(super) fn root_if_any(&self) -> Result<Option<Repository>> {
        Repository::containing(&self.root, &self.call)
    }

    /// `None` where the item can have no commits.
    pub(super) fn root_and_branch(&self) -> Result<Option<(Repository, &BranchName)>> {
        Ok(self.root_if_any()?.zip(self.branch.as_ref().ok()))
    }

    pub(super) fn base_commit(&self, root: &Repository) -> Result<Option<Id>> {
        base::commit(root, &self.base)
    }

    /// `None` while the item's branch has no commit.
    pub(super) fn root_and_tip(&self) -> Result<Option<(Repository, Id)>> {
        let Some((root, branch)) = self.root_and_branch()? else { return Ok(None) };
        Ok(root.branch_tip(branch)?.map(|tip| (root, tip)))
    }

    /// `None` if nothing says where it begins.
    pub(super) fn own_work<'a>(&self, root: &'a Repository, tip: Id) -> Result<Option<OwnWork<'a>>> {
        OwnWork::of(root, self.branch.as_ref().ok(), tip, &self.base, self.base_commit(root)?)
    }

    /// `None` only while the base branch has no commit yet, so that all of the item's are its own.
    pub(super) fn require_own_work<'a>(&self, root: &'a Repository, tip: Id) -> Result<Option<OwnWork<'a>>> {
        match self.own_work(root, tip)? {
            None if !base::is_unborn(root, &self.base)? => Err(no_base(root, &self.base, "compare with")),
            work => Ok(work),
        }
    }

    /// The commits of the base branch, of its upstream and of the root's branch, which outlive the item.
    pub(super) fn safe_commits(&self, root: &Repository) -> Result<Vec<Id>> {
        let base = BranchName::new(&self.base).ok();
        let roots = root.branch().if_damaged(None)?.filter(|branch| Some(branch) != base.as_ref());
        let mut commits = Vec::new();
        for branch in base.iter().chain(&roots) {
            commits.extend(root.branch_tip(branch).if_damaged(None)?);
        }
        commits.extend(base::upstream(root, &self.base).or_keep(None)?);
        Ok(commits)
    }
}

/// The user's own working tree.
pub fn lock_root(root: Repository) -> Result<LockedTree> {
    let top = root.top().to_owned();
    tree::lock(root, &top, Intent::Change)?.into_tree()
}

pub fn no_base(root: &Repository, base: &str, purpose: &str) -> Error {
    let missing = error!(WrongBranch, "{} has no branch {base} to {purpose}", root.top().display());
    missing.advising("If that was a branch that has landed, make the one that it landed on the item's base")
}
