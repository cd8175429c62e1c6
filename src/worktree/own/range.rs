//! The commits that an item has and its base lacks, in order.

use std::collections::{HashMap, HashSet};

use crate::{
    error::Result,
    git::{CommitSummary, Id, Repository},
};

/// Each commit comes after its parents, the first parent's line first. The last is the tip.
#[derive(Default)]
pub struct Range(pub Vec<CommitSummary>);

impl Range {
    pub fn of(repository: &Repository, tip: Id, beyond: &[Id]) -> Result<Self> {
        let mut unseen: HashMap<_, _> = repository.commits(tip, beyond)?.into_iter().map(|it| (it.id, it)).collect();
        let mut path = Vec::from_iter(unseen.remove(&tip));
        let mut ordered = Vec::new();
        while let Some(commit) = path.last() {
            match commit.parents.iter().find_map(|parent| unseen.remove(parent)) {
                Some(parent) => path.push(parent),
                None => ordered.extend(path.pop()),
            }
        }
        Ok(Self(ordered))
    }

    pub fn contains(&self, commit: Id) -> bool {
        self.0.iter().any(|it| it.id == commit)
    }

    pub fn has_merges(&self) -> bool {
        self.0.iter().any(|commit| commit.parents.len() > 1)
    }

    /// The commit that the oldest was made on.
    pub fn start(&self) -> Option<Id> {
        self.0.first()?.parents.first().copied()
    }

    /// The commits that none of `others` has, in order. Those of `others` that lie outside the range do not count.
    pub fn beyond(&self, others: impl IntoIterator<Item = Id>) -> Vec<&CommitSummary> {
        let mut below: HashSet<_> = others.into_iter().collect();
        for commit in self.0.iter().rev() {
            if below.contains(&commit.id) {
                below.extend(&commit.parents);
            }
        }
        self.0.iter().filter(|commit| !below.contains(&commit.id)).collect()
    }

    /// The tip, its first parent, and so on.
    pub fn first_parents(&self) -> HashSet<Id> {
        let mut line = HashSet::from_iter(self.0.last().map(|tip| tip.id));
        for commit in self.0.iter().rev() {
            if line.contains(&commit.id) {
                line.extend(commit.parents.first());
            }
        }
        line
    }

    /// The newest of these commits that `upstream` has.
    pub fn pushed(&self, repository: &Repository, base: Id, upstream: Option<Id>) -> Result<Vec<Id>> {
        let Some((tip, upstream)) = self.0.last().zip(upstream.filter(|it| *it != base)) else { return Ok(Vec::new()) };
        if repository.count_commits(tip.id, &[base, upstream])? == self.0.len() {
            return Ok(Vec::new());
        }
        Ok(repository.merge_bases(upstream, tip.id)?.into_iter().filter(|commit| self.contains(*commit)).collect())
    }
}
