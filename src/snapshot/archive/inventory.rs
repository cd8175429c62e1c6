//! What one reading of a session's folder found there: enough to tell later whether it has changed, or lost a file.

use std::{collections::HashSet, fs, ops::Range, path::Path, time::SystemTime};

use bstr::ByteSlice;

use super::{
    Folder, Tally,
    scan::{self, Entry, Kind},
};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{
        RepoPath, database,
        stamp::{Stamp, Time},
    },
    snapshot::{
        exclude::{self, Exclusions},
        local,
        privacy::Denied,
    },
};

/// The last digit is the format's version.
const NAMES_HEADER: &[u8] = b"agent-state names 1\0";

pub struct Inventory {
    /// Who cannot read all of it.
    pub denied: Denied,
    /// Differs once a name, a mode or a file has changed.
    pub fingerprint: String,
    /// The names in each folder, which [`Drift::since`] reads.
    pub names: Vec<u8>,
    pub bytes: u64,
    /// The number of files, links and folders, without the top.
    pub(super) count: usize,
    top: Stamp,
    /// When each file was last written.
    change_times: Vec<Time>,
}

impl Inventory {
    /// Lists the folder, and reads no file.
    pub fn take(call: &Call, folder: Folder) -> Result<Self> {
        let began = SystemTime::now();
        Ok(Self::of(&scan::list(folder, Tally::new(call, folder.root_name, folder.limits))?.0, began))
    }

    /// `entries` start with the top, and were listed after `began`.
    pub(super) fn of(entries: &[Entry], began: SystemTime) -> Self {
        let (mut denied, mut bytes, mut change_times) = (Denied::default(), 0, Vec::new());
        let mut described = Vec::with_capacity(entries.len() * 64);
        let (mut names, mut open_folders) = (NAMES_HEADER.to_vec(), Vec::<(&RepoPath, Vec<u8>)>::new());
        let present = || entries.iter().filter(|entry| !entry.is_gone());
        for entry in present() {
            let (path, stamp, mode) = (entry.inside(), entry.attributes.stamp, entry.attributes.mode);
            while let Some((_, record)) = open_folders.pop_if(|(folder, _)| *folder != path.parent()) {
                names.extend(record);
            }
            if let Some((_, record)) = open_folders.last_mut() {
                record.extend([path.name().as_bytes(), b"\0"].into_iter().flatten());
            }
            described.extend([path.as_bytes(), b"\0", &mode.to_le_bytes()].into_iter().flatten());
            if matches!(entry.kind, Kind::Folder) {
                // The top changes with each marker, and any folder's times move with lock files.
                let is_telling = !path.is_top() && stamp.is_settled(began);
                let stamp = if is_telling { spell(&stamp) } else { String::new() };
                open_folders.push((path, [b"/", stamp.as_bytes(), b"/", path.as_bytes(), b"\0"].concat()));
                denied = denied.and(Denied::by_folder(mode));
                continue;
            }
            let Stamp { modified, changed, size, .. } = stamp;
            let numbers = [modified.0, modified.1.into(), changed.0, changed.1.into(), size.cast_signed()];
            described.extend(numbers.into_iter().flat_map(i64::to_le_bytes));
            change_times.push(last_written(&stamp));
            bytes += size;
            if !matches!(entry.kind, Kind::Symlink(_) | Kind::Fifo) {
                denied = denied.and(Denied::by_file(mode));
            }
        }
        names.extend(open_folders.into_iter().rev().flat_map(|(_, record)| record));
        let fingerprint = blake3::hash(&described).to_hex()[..32].to_owned();
        let (count, top) = (present().count() - 1, entries[0].attributes.stamp);
        Self { denied, fingerprint, names, bytes, count, top, change_times }
    }

    /// Folders alone do not count.
    pub fn is_empty(&self) -> bool {
        self.change_times.is_empty()
    }

    /// False once a hydrate has put another folder at `path`.
    pub fn is_of(&self, path: &Path) -> bool {
        let identity = |stamp: Stamp| (stamp.device, stamp.inode);
        fs::metadata(path).is_ok_and(|found| identity(Stamp::of(&found)) == identity(self.top))
    }

    pub fn has_file_written(&self, during: Range<Time>) -> bool {
        self.change_times.iter().any(|time| during.contains(time))
    }
}

/// Windows has no change time.
fn last_written(stamp: &Stamp) -> Time {
    if cfg!(windows) { stamp.modified } else { stamp.changed }
}

fn spell(stamp: &Stamp) -> String {
    let (seconds, nanoseconds) = last_written(stamp);
    format!("{}-{seconds}.{nanoseconds}", stamp.inode)
}

/// How the names in a folder differ from those of an inventory.
#[derive(Clone, Copy, Default)]
pub struct Drift {
    pub has_lost: bool,
    pub has_gained: bool,
}

impl Drift {
    /// Looks at no file, and lists only the folders that have changed. `None` if `names` cannot be read.
    pub fn since(names: &[u8], top: &Path, exclude: &Exclusions) -> Result<Option<Self>> {
        let Some(records) = names.strip_prefix(NAMES_HEADER).and_then(|it| it.strip_prefix(b"/")) else {
            return Ok(None);
        };
        let mut drift = Self::default();
        for record in records.split_str("\0/") {
            let mut fields = record.split_str("\0").filter(|field| !field.is_empty());
            let Some((stamp, folder)) = fields.next().and_then(|it| it.split_once_str("/")) else { return Ok(None) };
            let Ok(folder) = RepoPath::new(folder) else { return Ok(None) };
            let full = folder.under(top);
            let look = || fs::symlink_metadata(&full).unless_missing("inspect", &full);
            if !stamp.is_empty() && look()?.is_some_and(|now| spell(&Stamp::of(&now)).as_bytes() == stamp) {
                continue;
            }
            let mut missing: HashSet<_> = fields.collect();
            for (path, is_folder) in exclude::children(top, folder)? {
                let is_known = missing.remove(path.name().as_bytes());
                drift.has_gained |= !is_known && !local::is_local_only(path.name()) && !exclude.has(&path, is_folder);
            }
            let is_lost = |name: &[u8]| {
                let path = folder.join(RepoPath::from_checked(name));
                !is_side_file(top, &path) && !exclude.covers(&path, true)
            };
            drift.has_lost |= missing.into_iter().any(is_lost);
        }
        Ok(Some(drift))
    }
}

/// SQLite deletes these as it closes a database.
pub(super) fn is_side_file(top: &Path, path: &RepoPath) -> bool {
    database::owner_of(path).is_some_and(|database| database.under(top).is_file())
}
