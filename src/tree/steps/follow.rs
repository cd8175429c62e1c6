//! Bringing an item to what has landed: at once, or in its next call if the landing was killed first.

use super::switch::{Edits, Move};
use crate::{
    error::{Code, Result},
    git::{Id, Repository},
    tree::{
        branch::{Location, LockedBranch},
        folder,
        journal::{Hex, Journal, Landed, Step},
        lock::WorktreeLock,
    },
    worktree::commit::Owner,
};

pub fn follow(item: &LockedBranch, landed: &Landed) -> Result<()> {
    let (from, to) = (&item.at(Some(landed.from.0)), landed.to.0);
    if from.commit == Some(to) {
        return Ok(());
    }
    let reason = &format!("land: onto {}", landed.base);
    item.advance(Move { from, to, owner: Owner::Item, edits: Edits::Carry, reason, completes: Some(landed) }).map(drop)
}

/// After a kill, the item follows if the base branch had moved. If work that was done since is in the way, it stays.
pub fn recover(lock: &WorktreeLock, noted: &Landed) -> Result<()> {
    let root = &lock.root;
    let mut found = landed_commit(root, noted)?;
    if found.is_none() {
        await_base(lock, noted)?;
        found = landed_commit(root, noted)?;
    }
    let Some(to) = found else { return Ok(()) };
    let landed = &Landed { to: Hex(to), merged_into: None, ..noted.clone() };
    lock.journal.begin(Step::Land(landed.clone()))?;
    match follow(&LockedBranch::under(lock, &landed.branch)?, landed) {
        Err(cause) if cause.code == Code::Aborted || matches!(lock.journal.pending()?, Some(Step::Switch { .. })) => {
            Err(cause)
        }
        _ => Ok(()),
    }
}

/// `None` while the base branch lacks it.
fn landed_commit(root: &Repository, Landed { base, to: Hex(to), merged_into, .. }: &Landed) -> Result<Option<Id>> {
    let Some(base) = root.branch_tip(base)? else { return Ok(None) };
    // The commit may have been pruned since, if it never landed.
    if folder::if_unsure(root.count_commits(*to, &[base]), 1)? > 0 {
        return Ok(None);
    }
    let Some(Hex(into)) = merged_into else { return Ok(Some(*to)) };
    let parents = [*into, *to];
    let since = folder::if_unsure(root.commits(base, &parents), Vec::new())?;
    Ok(since.iter().find(|commit| commit.parents == parents).map(|merge| merge.id))
}

/// A git command outlives a killed caller, and may yet move the base branch. It keeps that working tree's lock, but not
/// the item's. Taking the lock here could close a circle of waits. Watching it cannot: nobody takes a lock in these steps.
fn await_base(lock: &WorktreeLock, Landed { base, .. }: &Landed) -> Result<()> {
    let Repository { layout, call, .. } = &lock.root;
    let folder = &Location::of_base(&lock.root, base)?.folder;
    let is_moving = || {
        let step = Journal::of(layout, folder).pending();
        matches!(step, Ok(Some(Step::Merge(_) | Step::Switch { completes: None, .. })))
            && WorktreeLock::is_held(layout, folder)
    };
    call.wait_until(format_args!("the merge in {}", folder.display()), || Ok((!is_moving()).then_some(())))
}
