//! Deleting old checkpoints, and then the contents and messages that no remaining file of the folder needs.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    capture::{needed::NeededObjects, store::Store},
    conversation::{
        folder::{self, Folder},
        listing::{self, ListedFile},
        shared::{logs::Logs, usage::MessageUsage},
        summary::{self, Summary},
    },
    restore::undo::is_undo,
};
use crate::{
    call::Call,
    error::{Result, fail},
    fault,
    fs::atomic,
    parallel,
};

#[derive(Default)]
pub struct Limits {
    pub keep_last: Option<u64>,
    pub older_than: Option<Duration>,
    pub max_bytes: Option<u64>,
    /// Only this session's checkpoints are counted and deleted.
    pub session_id: Option<Vec<u16>>,
    pub keeps_named: bool,
}

/// Returns the ids of the deleted checkpoints, newest first.
pub fn prune(call: &Call, folder: &Folder, limits: &Limits) -> Result<Vec<String>> {
    if limits.keep_last.is_none() && limits.older_than.is_none() && limits.max_bytes.is_none() {
        fail!(InvalidArgument, "prune needs a limit: keepLast, olderThanMs or maxBytes");
    }
    let repaired = folder.repair();
    folder.backup()?.inspect(|backup| backup.collect_abandoned());
    // Pruning must work on a full disk, so the repair matters only if there is no folder without it.
    if !folder.is_real()? {
        return repaired.map(|()| Vec::new());
    }
    let store = Store::lock_existing(folder, call)?;
    let entries = listing::read(call, folder)?;
    let pruning = Pruning { call, folder, store: store.as_ref(), limits };
    let (mut kept, mut candidates): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| pruning.spares(entry));
    let doomed = candidates.split_off(pruning.how_many_may_stay(&kept, &candidates)?);
    kept.extend(candidates);
    let needed = pruning.needed(&kept)?;

    let logs = Logs::lock_existing(call, folder)?;
    // This is the point of no return.
    call.check()?;
    let mut deleted = Vec::new();
    for entry in doomed.into_iter().rev() {
        if folder.delete_file(&entry.file)? {
            deleted.extend(folder::id_of(&entry.file).map(str::to_owned));
        }
    }
    deleted.reverse();
    folder.collect_leftovers();
    // Without this, a power loss could bring back a checkpoint without its contents.
    atomic::sync_folder(folder.path())?;
    fault::point("prune-deleted");
    call.shielded().step("free", || {
        parallel::run(|| needed.free_the_rest())?;
        logs.into_iter().for_each(|logs| logs.free(call, None));
        Ok(())
    })?;
    let _ = folder.make();
    Ok(deleted)
}

struct Pruning<'a> {
    call: &'a Call,
    folder: &'a Folder,
    store: Option<&'a Store>,
    limits: &'a Limits,
}

impl<'a> Pruning<'a> {
    /// Whether a file is neither counted nor deleted, as a damaged file or a copy that the user named always is.
    fn spares(&self, entry: &ListedFile) -> bool {
        let Some(summary) = entry.checkpoint().filter(|_| folder::id_of(&entry.file).is_some()) else { return true };
        let session_id = || summary.session_id.as_deref().and_then(summary::units_of);
        self.limits.session_id.is_some() && self.limits.session_id != session_id()
            || self.limits.keeps_named && self.is_named_by_caller(summary)
    }

    fn is_named_by_caller(&self, summary: &Summary) -> bool {
        let has_name = summary.name.as_deref().and_then(summary::units_of).is_some_and(|name| !name.is_empty());
        has_name && !is_undo(summary, self.store)
    }

    /// How many of the newest candidates may stay.
    fn how_many_may_stay(&self, spared: &[&ListedFile], candidates: &[&ListedFile]) -> Result<usize> {
        let Limits { keep_last, older_than, max_bytes, .. } = *self.limits;
        let mut room = keep_last.map_or(candidates.len(), |most| most.min(candidates.len() as u64) as usize);
        if let Some(cutoff) =
            older_than.and_then(|age| Timestamp::try_from(std::time::SystemTime::now()).ok()?.checked_sub(age).ok())
        {
            // This counts from the old end, so that no checkpoint goes for the age of another.
            let is_young = |entry: &&ListedFile| entry.time().is_none_or(|time| time > cutoff);
            room = room.min(candidates.iter().rposition(is_young).map_or(0, |last| last + 1));
        }
        let Some(max_bytes) = max_bytes else { return Ok(room) };

        // What a spared checkpoint holds too is not counted: no deletion would free it.
        let mut contents = self.needed(spared)?;
        let mut messages = MessageUsage::default();
        let mut add_messages = |entry: &ListedFile| {
            let reference = entry.checkpoint().and_then(|summary| summary.shared.as_ref());
            reference.map_or(0, |reference| messages.add(self.folder, reference))
        };
        spared.iter().for_each(|entry| _ = add_messages(entry));
        let mut bytes: u64 = 0;
        for (count, entry) in candidates[..room].iter().enumerate() {
            let added = [entry.metadata.len(), add_messages(entry), contents.add_and_weigh(entry)?];
            bytes = added.into_iter().fold(bytes, u64::saturating_add);
            if bytes > max_bytes {
                return Ok(count);
            }
        }
        Ok(room)
    }

    fn needed(&self, entries: &[&ListedFile]) -> Result<NeededObjects<'a>> {
        let phase = self.call.phase("mark", Some(entries.len() as u64));
        let mut needed = NeededObjects::new(self.store);
        entries.iter().try_for_each(|entry| needed.add(entry).and_then(|_| phase.advance(1)))?;
        phase.finish();
        Ok(needed)
    }
}
