//! An item's own work, as the calls that only read see it.

use std::collections::HashSet;

use super::{
    base, forks,
    landed::{self, Search},
    range::Range,
};
use crate::{
    error::Result,
    git::{BranchName, ChangedFile, CommitSummary, Diff, Id, IfDamaged, ObjectKind, Repository, stand_in_commit},
    tree::ItemRecord,
};

pub struct OwnWork<'a> {
    repository: &'a Repository,
    tip: Id,
    /// The base's commit. If the base is gone, the last of its commits that the item took in.
    base: Id,
    range: Range,
    /// The last commits of the range that the base has under other ids, or that its upstream has.
    elsewhere: Vec<Id>,
    /// The last commits of the range that the item was started on, and that go along if it lands.
    forks: Vec<Id>,
    may_have_picks: bool,
}

impl<'a> OwnWork<'a> {
    /// `base` is the commit of the base `name`. `None` if neither that nor the item's record says where its work begins.
    pub fn of(
        repository: &'a Repository,
        branch: Option<&BranchName>,
        tip: Id,
        name: &str,
        base: Option<Id>,
    ) -> Result<Option<Self>> {
        if base.is_none() && base::is_unborn(repository, name)? {
            return Ok(None);
        }
        let Some(base) = base.map_or_else(|| last_taken_in(repository, branch, tip), |base| Ok(Some(base)))? else {
            return Ok(None);
        };
        let range = Range::of(repository, tip, &[base])?;
        let forks = branch.map_or(Ok(Vec::new()), |branch| forks::of_others(repository, branch, &range))?;
        let upstream = if range.0.is_empty() { None } else { base::upstream(repository, name)? };
        let mut elsewhere = range.pushed(repository, base, upstream)?;
        let found = Search::new(repository, base).find(&range, branch)?;
        elsewhere.extend(found.last);
        Ok(Some(Self { repository, tip, base, range, elsewhere, forks, may_have_picks: found.is_overlapping }))
    }

    /// How many commits the base has that the item lacks.
    pub fn behind(&self) -> Result<usize> {
        self.repository.count_commits(self.base, &[self.tip])
    }

    /// Whether a landing would bring any commit that is not pushed.
    pub fn has_any_to_land(&self) -> bool {
        !self.range.beyond(self.elsewhere.iter().copied()).is_empty()
    }

    /// Oldest first, with the merges of its syncs.
    pub fn commits(&self) -> Result<Vec<&CommitSummary>> {
        let mut commits = self.range.beyond(self.below());
        if self.may_have_picks && !commits.is_empty() {
            let picked = Search::new(self.repository, self.base).picked(self.tip)?;
            commits.retain(|commit| !picked.contains(&commit.id));
        }
        // An item that has only merged its own landing back in has nothing to land.
        let is_only_synced = !commits.is_empty() && commits.iter().all(|commit| commit.parents.len() > 1);
        if is_only_synced && self.repository.changes(self.start()?, self.tip)?.is_empty() {
            commits.clear();
        }
        Ok(commits)
    }

    /// Newest first, without the merges that only brought other people's commits in.
    pub fn listed(&self) -> Result<Vec<Id>> {
        let commits = self.commits()?;
        let own: HashSet<_> = commits.iter().map(|commit| commit.id).collect();
        let is_sync =
            |commit: &CommitSummary| commit.parents.len() > 1 && !commit.parents[1..].iter().any(|it| own.contains(it));
        Ok(commits.into_iter().rev().filter(|commit| !is_sync(commit)).map(|commit| commit.id).collect())
    }

    /// The commit that its changes are measured from. `None` if it has nothing in common with the base.
    pub fn start(&self) -> Result<Option<Id>> {
        let mut start = self.repository.merge_bases(self.base, self.tip)?.first().copied();
        for below in self.below() {
            start = Some(landed::ancestor(self.repository, start.as_slice(), below)?);
        }
        Ok(start)
    }

    /// The commit of the item's branch that its own work was begun on.
    pub fn last_of_others(&self) -> Result<Option<Id>> {
        match self.range.0.iter().rev().find(|commit| self.below().any(|below| below == commit.id)) {
            Some(commit) => Ok(Some(commit.id)),
            None => Ok(self.repository.merge_bases(self.base, self.tip)?.first().copied()),
        }
    }

    pub fn diff(&self) -> Result<Diff> {
        let (base, tip) = self.ends()?;
        self.repository.diff(Some(base), tip)
    }

    pub fn changed_files(&self) -> Result<Vec<ChangedFile>> {
        let (base, tip) = self.ends()?;
        self.repository.changed_files(Some(base), tip)
    }

    /// Two commits between which `git diff base...tip` shows the work.
    fn ends(&self) -> Result<(Id, Id)> {
        let repository = self.repository;
        let Some(start) = self.below().next().map(|_| self.start()).transpose()?.flatten() else {
            return Ok((self.base, self.tip));
        };
        if repository.count_commits(start, &[self.tip])? == 0 {
            return Ok((start, self.tip));
        }
        // Git's diff starts at the merge base, so a stand-in for the start needs one for the tip.
        let tip = stand_in_commit(repository.read_commit(self.tip)?.tree, &[start], "tip");
        Ok((start, repository.store(ObjectKind::Commit, &tip)?))
    }

    fn below(&self) -> impl Iterator<Item = Id> {
        self.elsewhere.iter().chain(&self.forks).copied()
    }
}

/// The newest of the item's forks that `tip` has. The others may have been pruned.
fn last_taken_in(repository: &Repository, branch: Option<&BranchName>, tip: Id) -> Result<Option<Id>> {
    let Some(branch) = branch else { return Ok(None) };
    let commits: Vec<_> = ItemRecord::forks_of(&repository.layout, branch)?.iter().map(|fork| fork.commit).collect();
    let missing = repository.missing(ObjectKind::Commit, &commits)?;
    for commit in commits.iter().filter(|commit| !missing.contains(commit)) {
        if repository.count_commits(*commit, &[tip]).if_damaged(1)? == 0 {
            return Ok(Some(*commit));
        }
    }
    Ok(None)
}
