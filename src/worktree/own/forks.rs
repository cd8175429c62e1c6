//! The commits that an item has taken from other branches, and what has become of them there.

use std::collections::HashSet;

use super::{base, landed::Search, range::Range};
use crate::{
    error::Result,
    git::{BranchName, Id, Repository},
    tree::{ItemRecord, Rewrites},
};

/// The last commits of `range` that are another branch's. One that its branch has dropped is the item's own from then on,
/// since only the item would bring it to the base.
pub fn of_others(repository: &Repository, branch: &BranchName, range: &Range) -> Result<Vec<Id>> {
    let mut held = Vec::new();
    for fork in ItemRecord::forks_of(&repository.layout, branch)?.into_iter().filter(|fork| range.contains(fork.commit))
    {
        let is_held = match base::tips_named(repository, &fork.from)?.first() {
            None => true,
            Some(&tip) => {
                repository.count_commits(fork.commit, &[tip])? == 0
                    || Search::new(repository, tip).has_copy(&Rewrites::read(&repository.layout)?, fork.commit)?
            }
        };
        held.extend(is_held.then_some(fork.commit));
    }
    Ok(held)
}

/// The commits of `range` that come after those of other branches.
pub fn past_others(repository: &Repository, branch: &BranchName, range: &Range) -> Result<HashSet<Id>> {
    Ok(range.beyond(of_others(repository, branch, range)?).iter().map(|commit| commit.id).collect())
}

/// Precedes the deletion of `branch`, which may be all that can tell the items on it that their forks have landed on `base`.
pub fn note_landed(repository: &Repository, branch: &BranchName, base: impl Fn() -> Result<Option<Id>>) -> Result<()> {
    let forks =
        ItemRecord::all(&repository.layout)?.into_iter().flat_map(|record| [record.synced, record.fork]).flatten();
    for fork in forks.filter(|fork| fork.from == **branch) {
        if let Some(base) = base()?
            && repository.count_commits(fork.commit, &[base])? > 0
            && Search::new(repository, base).has_landed_with_its_branch(&fork)?
        {
            Rewrites::append(&repository.layout, [(fork.commit, base)])?;
        }
    }
    Ok(())
}
