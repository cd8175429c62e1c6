//! How a branch relates to the commit that it is merged into, and what that merge would give.

use std::sync::{Arc, OnceLock};

use crate::{
    error::{Error, Result, error, fail},
    fs::RepoPathBuf,
    git::{BranchName, Change, Config, FastForward, Head, Id, Identities, Incoming, Prediction, Repository},
    tree::{Merge, Owner, Rewrites},
    worktree::{
        commit::committed::Brought,
        own::{
            landed::{self, Search},
            range::Range,
        },
    },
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
    /// The last of the item's commits whose changes the base has under other ids.
    pub landed: Option<Id>,
    /// What is merged from then, in place of the merge base.
    ancestor: Option<Id>,
    /// The commits that the branch brings, once they are needed.
    range: OnceLock<Range>,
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
            landed: None,
            ancestor: None,
            range: OnceLock::new(),
        }))
    }

    /// For a landing. What the base has had of the item already is not merged again.
    pub fn skip_landed(&mut self, repository: &Repository) -> Result<()> {
        let Some(base) = self.head.commit else { return Ok(()) };
        let found = Search::new(repository, base).find(self.range(repository)?, Some(&self.branch))?;
        self.merge_from(repository, found.last)
    }

    /// The same for a sync, in which the item is the head.
    pub fn skip_landed_of_head(&mut self, repository: &Repository) -> Result<()> {
        let Some(item) = self.head.commit.filter(|_| !self.is_fast_forward) else { return Ok(()) };
        let found = Search::new(repository, self.tip)
            .find(&Range::of(repository, item, &self.bases)?, self.head.branch.as_ref())?;
        self.merge_from(repository, found.last)
    }

    fn merge_from(&mut self, repository: &Repository, last: Option<Id>) -> Result<()> {
        let ancestor = last.map(|last| landed::ancestor(repository, &self.bases, last)).transpose()?;
        self.landed = last;
        self.ancestor = ancestor.filter(|ancestor| !self.bases.contains(ancestor));
        Ok(())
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
        Incoming { head, branch, tip: *tip, is_checked_out: true, message: message.as_deref(), ancestor: self.ancestor }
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
        let is_checked_out = self.head.branch.is_some() && repository.branch()? == self.head.branch;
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
        let commits = &self.range(repository)?.0;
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

    pub fn range(&self, repository: &Repository) -> Result<&Range> {
        match self.range.get() {
            Some(known) => Ok(known),
            None => Range::of(repository, self.tip, &self.bases).map(|range| self.range.get_or_init(|| range)),
        }
    }

    /// Precedes the move of a branch to `copy`, which has the changes of all of the item's commits.
    pub fn note_rewrite(&self, repository: &Repository, copy: Id) -> Result<()> {
        Rewrites::append(&repository.layout, self.range(repository)?.0.iter().map(|commit| (commit.id, copy)))
    }
}

/// Repeats `attempt` while it gives `None`, which says that another program has moved `branch` under it.
pub fn until_head_stays<T>(branch: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    (0..MOST_ATTEMPTS).find_map(|_| attempt().transpose()).unwrap_or_else(|| Err(keeps_moving(branch)))
}

pub fn keeps_moving(branch: &str) -> Error {
    error!(FileChanged, "Another program kept moving {branch}, so nothing has landed. Try again")
}
