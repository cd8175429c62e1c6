//! The item's part of a landing: it follows to what has landed, at once, or in its next call after a kill.

use super::switch::{Part, Switch};
use crate::{
    call::log,
    error::{Code, Result},
    fault,
    fs::mutex::FileMutex,
    git::{Id, IfDamaged, Repository},
    tree::{
        branch::{Location, LockedBranch},
        journal::{
            guard::Journal,
            step::{Landed, Step},
        },
        locked::{LockedFolder, Owner, mutex_of},
        update::plan::OnEdit,
    },
};

impl LockedBranch {
    /// Runs `move_base` under a note in this item's journal. If that gives the commit that has landed, the item follows
    /// there. `is_rewritten` says that the item's commits land under other ids.
    pub fn land(
        &self,
        landed: Landed,
        is_rewritten: bool,
        move_base: impl FnOnce() -> Result<Option<Id>>,
    ) -> Result<Option<Id>> {
        let LockedFolder { root, journal, .. } = &self.folder;
        let guard = journal.begin(&root.call, &Step::Land(landed.clone()))?;
        fault::point("landing-noted");
        let to = match move_base() {
            Ok(Some(to)) => to,
            Ok(None) => return journal.clear().map(|()| None),
            Err(failure) => return Err(guard.roll_back(failure, || Ok(None))),
        };
        fault::point("base-moved");
        let followed = guard.commit(|| follow(self, &Landed { to, merged_into: None, ..landed }));
        // The landing stands all the same.
        if let Err(cause) = followed {
            log!(root.call, "{} stays where it was, for {}", self.name, cause.code.as_str());
            // An item that is only behind needs no second try.
            if !is_rewritten && matches!(journal.pending(), Ok(Some(Step::Land(_)))) {
                let _ = journal.clear();
            }
        }
        Ok(Some(to))
    }
}

fn follow(item: &LockedBranch, landed: &Landed) -> Result<()> {
    if landed.from == landed.to {
        return Ok(());
    }
    let switch = Switch {
        from: &item.at(Some(landed.from)),
        to: landed.to,
        owner: Owner::Item,
        on_edit: OnEdit::Carry,
        reason: &format!("land: onto {}", landed.base),
    };
    item.advance_for(switch, Part::OfLanding(landed)).map(drop)
}

/// After a kill, the item follows if the base branch had moved. If work that was done since is in the way, it stays.
pub fn recover(locked: &LockedFolder, noted: &Landed) -> Result<()> {
    let root = &locked.root;
    let mut found = landed_commit(root, noted)?;
    if found.is_none() {
        await_base(root, noted)?;
        found = landed_commit(root, noted)?;
    }
    let Some(to) = found else { return Ok(()) };
    let landed = &Landed { to, merged_into: None, ..noted.clone() };
    locked.journal.write(&Step::Land(landed.clone()))?;
    let Err(failure) = follow(&LockedBranch::under(locked.reopened()?, &landed.branch)?, landed) else { return Ok(()) };
    let is_half_done = matches!(locked.journal.pending()?, Some(Step::Switch { .. }));
    // A refusal would come again. What the machine lacks now, it may have for the next call.
    let is_passing = failure.is_disk_full() || matches!(failure.code, Code::Aborted | Code::Io);
    if is_half_done || is_passing { Err(failure) } else { Ok(()) }
}

/// `None` while the base branch lacks it.
fn landed_commit(root: &Repository, Landed { base, to, merged_into, .. }: &Landed) -> Result<Option<Id>> {
    let Some(base) = root.branch_tip(base)? else { return Ok(None) };
    // The commit may have been pruned since, if it never landed.
    if root.count_commits(*to, &[base]).if_damaged(1)? > 0 {
        return Ok(None);
    }
    let Some(into) = merged_into else { return Ok(Some(*to)) };
    let parents = [*into, *to];
    let since = root.commits(base, &parents).if_damaged(Vec::new())?;
    Ok(since.iter().find(|commit| commit.parents == parents).map(|merge| merge.id))
}

/// A git command outlives a killed caller, and may yet move the base branch. It keeps that working tree's lock, but not
/// the item's. Taking the lock here could close a circle of waits. Watching it cannot: nobody takes a lock in these steps.
fn await_base(root: &Repository, Landed { base, .. }: &Landed) -> Result<()> {
    let Repository { layout, call, .. } = root;
    let folder = &Location::of_base(root, base)?.folder;
    let is_moving = || {
        let step = Journal::of(layout, folder).pending();
        matches!(step, Ok(Some(Step::Merge(_) | Step::Switch { completes: None, .. })))
            && FileMutex::is_held(&mutex_of(layout, folder))
    };
    call.wait_until(format_args!("the merge in {}", folder.display()), || Ok((!is_moving()).then_some(())))
}
