//! What a squash or a rebase builds on. Commits that the base branch's upstream has are never copied, or the base branch
//! could no longer be pushed. They reach it as they are, below the copies.

use super::{plan::MergePlan, writer::Writer};
use crate::{
    error::Result,
    git::{CommitSummary, Id, ObjectKind, Prediction, Repository, stand_in_commit},
    worktree::own::base,
};

#[derive(Clone, Copy)]
pub struct Floor {
    /// `None` on a branch without commits. For a merge, this is a stand-in.
    pub commit: Option<Id>,
    /// The last pushed commit that the base branch lacks.
    pushed: Option<Id>,
    is_merge: bool,
}

impl Floor {
    /// `None` if only the item's own merges can join the base branch and its upstream.
    pub fn of(repository: &Repository, plan: &MergePlan, base_name: &str) -> Result<Option<Self>> {
        let plain = Self { commit: plan.head.commit, pushed: None, is_merge: false };
        let Some(base) = plan.head.commit else { return Ok(Some(plain)) };
        let pushed = match plan.range(repository)?.pushed(repository, base, base::upstream(repository, base_name)?)?[..]
        {
            [] => return Ok(Some(plain)),
            [pushed] => pushed,
            _ => return Ok(None),
        };
        let [fork] = repository.merge_bases(base, pushed)?[..] else { return Ok(None) };
        if fork == base {
            return Ok(Some(Self { commit: Some(pushed), pushed: Some(pushed), is_merge: false }));
        }
        let Prediction::Clean { tree } = repository.merge_trees(fork, base, pushed)? else { return Ok(None) };
        let commit = repository.store(ObjectKind::Commit, &stand_in_commit(tree, &[base, pushed], "floor"))?;
        Ok(Some(Self { commit: Some(commit), pushed: Some(pushed), is_merge: true }))
    }

    /// The commits that are to be squashed or copied onto it, each after its parents.
    pub fn above<'a>(&self, repository: &Repository, plan: &'a MergePlan) -> Result<Vec<&'a CommitSummary>> {
        Ok(plan.range(repository)?.beyond(self.pushed.into_iter().chain(plan.landed)))
    }

    /// Whether it is ahead of the base branch, and already has this commit's or tree's files.
    pub fn brings_all_of(&self, repository: &Repository, tree: Id) -> Result<bool> {
        Ok(self.pushed.is_some() && repository.changes(self.commit, tree)?.is_empty())
    }

    /// Gives the first copy's parents.
    pub fn write(&self, writer: &Writer<'_>) -> Result<Vec<Id>> {
        let Some((stand_in, pushed)) = self.commit.zip(self.pushed).filter(|_| self.is_merge) else {
            return Ok(Vec::from_iter(self.commit));
        };
        let merge = writer.repository.read_commit(stand_in)?;
        let message = format!("Merge commit '{pushed}'\n");
        Ok(vec![writer.repository.write_commit(&writer.commit(merge.tree, &merge.parents, message.as_bytes()))?])
    }
}
