//! How a branch relates to the commit that it is merged into, and what that merge would give.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use crate::{
    error::{Error, Result, error, fail},
    fs::RepoPathBuf,
    git::{
        BranchName, Change, CommitSummary, Config, FastForward, Head, Id, Identities, Incoming, Prediction, Repository,
        StoredCommit,
    },
    tree::{Merge, Owner},
    worktree::commit::committed::Brought,
};

/// How often a merge starts again because another program was quicker to move its branch.
const MOST_ATTEMPTS: usize = 10;

/// The merge of a branch that has something to bring into `head`.
pub struct MergePlan {
    pub config: Arc<Config>,
    pub head: Head,
    pub branch: BranchName,
    pub tip: Id,
    pub bases: Vec<Id>,
    pub is_fast_forward: bool,
    /// Of a merge commit, in place of git's default.
    pub message: Option<String>,
    /// The commits that the branch brings, once they are needed.
    commits: OnceLock<Vec<CommitSummary>>,
}

pub enum MergeOutcome {
    /// `to` is the commit or tree that `changes` lead to from `head`.
    Clean { to: Id, changes: Vec<Change> },
    /// Sorted.
    Conflicts(Vec<RepoPathBuf>),
}

impl MergePlan {
    /// `None` if there is nothing to merge. It fast-forwards if it can.
    pub fn new(repository: &Repository, head: Head, branch: &BranchName, tip: Id) -> Result<Option<Self>> {
        let bases = head.commit.map(|commit| repository.merge_bases(commit, tip)).transpose()?.unwrap_or_default();
        if bases.contains(&tip) {
            return Ok(None);
        }
        let is_fast_forward = head.commit.is_none_or(|commit| bases.contains(&commit));
        let config = repository.config()?;
        Ok(Some(Self {
            config,
            head,
            branch: branch.clone(),
            tip,
            bases,
            is_fast_forward,
            message: None,
            commits: OnceLock::new(),
        }))
    }

    /// Git's settings may forbid a fast-forward, or all else.
    pub fn follow_settings(&mut self) -> Result<()> {
        let target = self.head.branch.as_deref();
        match self.config.merge_options(target).fast_forward() {
            FastForward::Only if !self.is_fast_forward => fail!(
                GitFailed,
                "{} cannot be fast-forwarded into {}, and git is set to allow nothing else (merge.ff)",
                self.branch,
                target.unwrap_or("HEAD")
            ),
            FastForward::Never => self.is_fast_forward = self.head.commit.is_none(),
            _ => {}
        }
        Ok(())
    }

    pub fn incoming(&self) -> Incoming<'_> {
        let Self { head, branch, tip, message, .. } = self;
        Incoming { head, branch, tip: *tip, is_checked_out: true, message: message.as_deref() }
    }

    /// For the working tree that has `head` checked out. `changes` lead to `to`.
    pub fn merge<'a>(&'a self, owner: Owner, to: Id, changes: &'a [Change]) -> Merge<'a> {
        Merge { incoming: self.incoming(), tree: (!self.is_fast_forward).then_some(to), changes, owner }
    }

    /// After a fast-forward, the "tree" is the branch's commit.
    pub fn predict(&self, repository: &Repository) -> Result<Prediction> {
        if self.is_fast_forward {
            return Ok(Prediction::Clean { tree: self.tip });
        }
        let is_checked_out = repository.branch()? == self.head.branch;
        repository.predict_merge(Incoming { is_checked_out, ..self.incoming() })
    }

    /// A conflict that was committed on the branch, as by an eviction, counts like one that the merge would have.
    pub fn outcome(&self, repository: &Repository, prediction: Prediction) -> Result<MergeOutcome> {
        let (from, brought) = (self.head.commit, self.brought(repository)?);
        let open = match prediction {
            Prediction::Conflicts(paths) => brought.open_conflicts(None)?.into_iter().chain(paths).collect(),
            Prediction::Clean { tree } => {
                let changes = repository.changes(from, tree)?;
                let open = brought.open_conflicts(Some((from, tree, &changes)))?;
                if open.is_empty() {
                    return Ok(MergeOutcome::Clean { to: tree, changes });
                }
                open
            }
        };
        Ok(MergeOutcome::Conflicts(open.into_iter().collect()))
    }

    pub fn brought<'a>(&'a self, repository: &'a Repository) -> Result<Brought<'a>> {
        let commits = match self.commits.get() {
            Some(known) => known,
            None => repository.commits(self.tip, &self.bases).map(|commits| self.commits.get_or_init(|| commits))?,
        };
        Ok(Brought { repository, branch: &self.branch, tip: self.tip, bases: &self.bases, commits })
    }

    /// Only a fast-forward needs none.
    pub fn require_identity(&self, repository: &Repository) -> Result<()> {
        if !self.is_fast_forward && !Identities::configured(&self.config, repository.call.environment()).are_known() {
            let top = repository.top().display();
            fail!(NoIdentity, "A merge commit needs an identity. Set user.name and user.email in {top}");
        }
        Ok(())
    }

    /// The commits that the branch brings. Each comes after its parents, the first parent's line first.
    pub fn history(&self, repository: &Repository) -> Result<Vec<StoredCommit>> {
        let ids: Vec<_> = self.brought(repository)?.commits.iter().map(|commit| commit.id).collect();
        let mut unseen: HashMap<_, _> = repository.read_commits(&ids)?.into_iter().map(|it| (it.id, it)).collect();
        let mut path = Vec::from_iter(unseen.remove(&self.tip));
        let mut ordered = Vec::new();
        while let Some(commit) = path.last() {
            match commit.parents.iter().find_map(|parent| unseen.remove(parent)) {
                Some(parent) => path.push(parent),
                None => ordered.extend(path.pop()),
            }
        }
        Ok(ordered)
    }
}

/// Repeats `attempt` while it gives `None`, which says that another program has moved `branch` under it.
pub fn until_head_stays<T>(branch: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    (0..MOST_ATTEMPTS).find_map(|_| attempt().transpose()).unwrap_or_else(|| Err(keeps_moving(branch)))
}

pub fn keeps_moving(branch: &str) -> Error {
    error!(FileChanged, "Another program kept moving {branch}, so nothing has landed. Try again")
}
