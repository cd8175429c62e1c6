//! When discarded work goes for good: after 14 days, and its ignored files sooner if there are too many.
//!
//! What waits for an evicted item is not discarded yet. Its time begins when the item's branch goes.

use std::{cmp::Reverse, collections::BTreeMap, path::Path, time::Duration};

use super::{
    entry::{self, DiscardedEntry},
    record::Record,
    shelf, summary,
};
use crate::{
    call::{Call, log},
    error::Result,
    fs::RepoPathBuf,
    git::{BranchName, IfDamaged, Repository},
    tree::trash,
};

/// Git's own grace for unreachable objects.
pub const LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// The most that the ignored files of all entries may take.
const BUDGET_BYTES: u64 = 2 << 30;
/// Among many entries, the ignored files may pass the budget by this much before the next sweep.
const SLACK_BYTES: u64 = 64 << 20;
/// A path below this size, such as an `.env`, goes only after all larger ones.
const SMALL_BYTES: u64 = 1 << 20;

/// The ids of the entries that [`prune`] would delete.
pub fn prunable(root: &Path, age: Duration, call: &Call) -> Result<Vec<String>> {
    Repository::containing(root, call)?.map_or(Ok(Vec::new()), |root| older_than(&root, age))
}

fn older_than(root: &Repository, age: Duration) -> Result<Vec<String>> {
    let mut old = Vec::new();
    for (id, record) in shelf::all(root)? {
        old.extend((record.age() >= age && !is_awaited(root, &record)?).then_some(id));
    }
    Ok(old)
}

/// Deletes the entries of at least this age, and gives their ids.
pub fn prune(root: &Path, age: Duration, call: &Call) -> Result<Vec<String>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let old = older_than(&root, age)?;
    call.check()?;
    call.pass_point_of_no_return();
    let (phase, mut deleted) = (call.phase("prune", Some(old.len() as u64)), Vec::new());
    for id in old {
        deleted.extend(entry::delete_unless_in_use(&root, &id)?.then_some(id));
        phase.advance(1)?;
    }
    trash::empty_now(&root, &shelf::folder(&root.layout));
    phase.finish();
    Ok(deleted)
}

/// Deletes what has expired, or is past the budget. `removed` is a branch that may just have gone. What resists is left
/// for the next removal.
pub fn sweep(root: &Repository, removed: Option<&BranchName>) {
    let room = |entries: &[(String, Record)]| {
        let counted = entries.iter().filter(|(_, record)| !record.is_waiting());
        counted.fold(BUDGET_BYTES, |room, (_, record)| room.saturating_sub(record.ignored_bytes())).max(SLACK_BYTES)
    };
    let due = summary::due_for_sweep(root, room).unwrap_or_default();
    let entries = match removed {
        Some(branch) if due.is_none() => summary::waiting_for(root, branch).unwrap_or_default(),
        _ => due.unwrap_or_default(),
    };
    let mut staying = Vec::new();
    for (id, record) in entries {
        let is_old = record.age() >= LIFETIME;
        let outcome = match record.is_waiting() {
            true if is_old || Some(&record.branch) == removed => stop_waiting(root, &id, &record),
            true => Ok(()),
            false if is_old => entry::delete_unless_in_use(root, &id).map(drop),
            false => {
                staying.push((id.clone(), record));
                Ok(())
            }
        };
        if let Err(cause) = outcome {
            log!(root.call, "the expired work {id} stays, for {}", cause.code.as_str());
        }
    }
    for (id, paths) in past_the_budget(&staying, BUDGET_BYTES) {
        log!(root.call, "{} ignored paths of the discarded work {id} are past the budget, and go", paths.len());
        if let Err(cause) = drop_ignored(root, id, &paths) {
            log!(root.call, "the ignored files of {id} stay, for {}", cause.code.as_str());
        }
    }
}

fn is_awaited(root: &Repository, record: &Record) -> Result<bool> {
    Ok(record.is_waiting() && root.branch_tip(&record.branch).map(|tip| tip.is_some()).or_keep(true)?)
}

fn stop_waiting(root: &Repository, id: &str, record: &Record) -> Result<()> {
    if is_awaited(root, record)? {
        return Ok(());
    }
    DiscardedEntry::try_lock(root, id)?.map_or(Ok(()), |mut entry| entry.stop_waiting(root))
}

fn drop_ignored(root: &Repository, id: &str, paths: &[&RepoPathBuf]) -> Result<()> {
    let Some(mut entry) = DiscardedEntry::try_lock(root, id)? else { return Ok(()) };
    entry.drop_ignored(root, paths)?;
    let is_safe = |head| root.is_under_a_ref(head, None);
    if entry.record.has_only_a_head() && entry.record.head.map_or(Ok(true), is_safe)? {
        entry.withdraw(root);
    }
    Ok(())
}

/// The ignored paths that must go, by the ids of their entries. Those are given newest first, and the newest stays whole.
fn past_the_budget(entries: &[(String, Record)], budget: u64) -> BTreeMap<&str, Vec<&RepoPathBuf>> {
    let mut all = Vec::new();
    for (age, (id, record)) in entries.iter().filter(|(_, record)| !record.ignored.is_empty()).enumerate() {
        all.extend(record.ignored.iter().map(|ignored| (age, &**id, ignored)));
    }
    let mut total = all.iter().fold(0, |sum: u64, (_, _, ignored)| sum.saturating_add(ignored.bytes));
    all.retain(|(age, ..)| *age > 0);
    all.sort_by_key(|(age, _, ignored)| (ignored.bytes < SMALL_BYTES, Reverse((*age, ignored.bytes))));
    // If the newest is past the budget by itself, no small path of another can help that.
    let mut small: u64 = all.iter().map(|(_, _, it)| it.bytes).filter(|bytes| *bytes < SMALL_BYTES).sum();
    let mut doomed = BTreeMap::<_, Vec<_>>::new();
    for (_, id, ignored) in all {
        let taken = if ignored.bytes < SMALL_BYTES { &mut small } else { &mut total };
        if *taken > budget {
            *taken = taken.saturating_sub(ignored.bytes);
            doomed.entry(id).or_default().push(&ignored.path);
        }
    }
    doomed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fs::testing::path,
        tree::discarded::record::{Ignored, Reason},
    };

    #[test]
    fn the_oldest_large_paths_go_first_and_the_newest_entry_stays() {
        let entry = |id: &str, megabytes: u64| {
            let mut record = Record::new(Path::new("/w"), &BranchName::new("one").unwrap(), Reason::Removed);
            let sizes = [(".env", 10), ("dist", megabytes << 20)];
            record.ignored = sizes.map(|(name, bytes)| Ignored { path: path(name).to_owned(), bytes }).to_vec();
            (id.to_owned(), record)
        };
        let entries = [entry("new", 30), entry("middle", 10), entry("old", 10)];
        let doomed = |budget| {
            let by_entry = past_the_budget(&entries, budget).into_iter();
            Vec::from_iter(by_entry.flat_map(|(id, paths)| paths.into_iter().map(move |path| format!("{id}/{path}"))))
        };
        assert!(doomed(51 << 20).is_empty());
        assert_eq!(doomed(41 << 20), ["old/dist"]);
        assert_eq!(doomed(20 << 20), ["middle/dist", "old/dist"]);
        assert_eq!(doomed(15), ["middle/dist", "old/dist", "old/.env"]);
    }
}
