//! What opening and removing an item need to know of all entries, so that neither reads every record.
//!
//! A repository with many entries keeps a summary of them. It counts only while the entries' folder has the stamp that
//! it names, so an entry that comes or goes by other hands makes it void. The records stay the truth.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{record::Record, shelf};
use crate::{
    error::Result,
    fs::{
        mutex::FileMutex,
        stamp::{Stamp, Time},
    },
    git::{BranchName, Layout, Repository},
    tree::journal::note,
};

/// Up to this many records are simply read.
const FEW_ENTRIES: usize = 16;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60 * 60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    /// The times and the size of the entries' folder.
    stamp: (Time, Time, u64),
    /// The entries that may wait for a branch. One without a branch had no record to read.
    waiting: Vec<(String, Option<BranchName>)>,
    last_sweep: Option<Sweep>,
}

#[derive(Serialize, Deserialize)]
struct Sweep {
    at: SystemTime,
    /// The bytes of ignored files that may still come before the next sweep.
    room: u64,
}

fn file_of(layout: &Layout) -> PathBuf {
    shelf::folder(layout).with_extension("json")
}

fn stamp_of(layout: &Layout) -> Option<(Time, Time, u64)> {
    let Stamp { modified, changed, size, .. } = Stamp::of(&fs::metadata(shelf::folder(layout)).ok()?);
    Some((modified, changed, size))
}

/// Held while an entry's folder comes or goes, and while the summary is written.
fn lock(root: &Repository) -> Result<FileMutex> {
    FileMutex::acquire(&root.call, &file_of(&root.layout).with_extension(FileMutex::EXTENSION))
}

impl Summary {
    /// `None` if there is none that counts.
    fn read(layout: &Layout) -> Option<Self> {
        note::read(&file_of(layout)).ok()?.filter(|summary: &Self| Some(summary.stamp) == stamp_of(layout))
    }

    /// It only saves time, so a failure is none of the call's.
    fn write(&self, layout: &Layout) {
        if note::write(&file_of(layout), self).is_err() {
            let _ = note::delete(&file_of(layout));
        }
    }
}

/// The entries that wait for `branch`, newest first.
pub fn waiting_for(root: &Repository, branch: &BranchName) -> Result<Vec<(String, Record)>> {
    let mut entries = match Summary::read(&root.layout) {
        Some(Summary { waiting, .. }) => {
            let candidates = waiting.into_iter().filter(|(_, known)| known.as_ref().is_none_or(|it| it == branch));
            shelf::listable(root, shelf::records(root, candidates.map(|(id, _)| id))?)
        }
        None => renew(root, |_| None)?,
    };
    entries.retain(|(_, record)| record.is_waiting() && record.branch == *branch);
    Ok(entries)
}

/// All entries, newest first, if it is time to sweep them. `room` says how many more bytes of ignored files may come
/// before that is due again.
pub fn due_for_sweep(
    root: &Repository,
    room: impl FnOnce(&[(String, Record)]) -> u64,
) -> Result<Option<Vec<(String, Record)>>> {
    let is_recent = |sweep: Sweep| sweep.at.elapsed().is_ok_and(|since| since < BETWEEN_SWEEPS);
    if Summary::read(&root.layout).and_then(|summary| summary.last_sweep).is_some_and(is_recent) {
        return Ok(None);
    }
    renew(root, |entries| Some(Sweep { at: SystemTime::now(), room: room(entries) })).map(Some)
}

/// Reads all entries, and sums them up if there are many.
fn renew(root: &Repository, sweep: impl FnOnce(&[(String, Record)]) -> Option<Sweep>) -> Result<Vec<(String, Record)>> {
    let layout = &root.layout;
    let ids = shelf::ids(layout)?;
    let Some(_lock) = (ids.len() > FEW_ENTRIES).then(|| lock(root).ok()).flatten() else {
        return Ok(shelf::listable(root, shelf::records(root, ids)?));
    };
    let stamp = stamp_of(layout);
    let records = shelf::records(root, shelf::ids(layout)?)?;
    let waiting = records.iter().filter(|(_, record)| record.as_ref().is_none_or(Record::is_waiting));
    let waiting = waiting.map(|(id, record)| (id.clone(), record.as_ref().map(|it| it.branch.clone()))).collect();
    let entries = shelf::listable(root, records);
    if let Some(stamp) = stamp {
        Summary { stamp, waiting, last_sweep: sweep(&entries) }.write(layout);
    }
    Ok(entries)
}

/// Runs `change`, which makes the folder of the entry `id` for `record`, or without one takes that folder away.
pub fn keeping_up<T>(
    root: &Repository,
    id: &str,
    record: Option<&Record>,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let layout = &root.layout;
    // A full disk may have no room for the lock.
    let lock = lock(root).ok();
    let summary = lock.as_ref().and_then(|_| Summary::read(layout));
    let value = change()?;
    let Some((mut summary, stamp)) = summary.zip(stamp_of(layout)) else {
        let _ = note::delete(&file_of(layout));
        return Ok(value);
    };
    summary.stamp = stamp;
    summary.waiting.retain(|(known, _)| known != id);
    match record {
        Some(record) if record.is_waiting() => summary.waiting.push((id.to_owned(), Some(record.branch.clone()))),
        Some(record) => summary.count(record),
        None => {}
    }
    summary.write(layout);
    Ok(value)
}

/// Follows the end of an entry's wait, from which on its ignored files count against the budget.
pub fn stop_waiting(root: &Repository, id: &str, record: &Record) {
    let _ = keeping_up(root, id, Some(record), || Ok(()));
}

impl Summary {
    fn count(&mut self, record: &Record) {
        let sweep = self.last_sweep.take();
        self.last_sweep = sweep.and_then(|it| Some(Sweep { room: it.room.checked_sub(record.ignored_bytes())?, ..it }));
    }
}
