//! Which messages the records hold.
//!
//! A deletion asks only whether the others still hold what its record did. It stops at the first records that do, and
//! reads no record that this process has read for that before: what a checkpoint holds never changes.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use bstr::ByteSlice;

use super::{
    log::{self, Span},
    mirror::is_log_name,
    record::{Record, Reference},
};
use crate::{
    checkpoint::{
        backup::Backup,
        conversation::{
            folder::{self, Folder},
            layout::Layout,
        },
        unreadable::unless_unreadable,
    },
    error::{Code, Error, IoContext, Result},
    fs::cache::Cache,
};

/// For all folders together.
const MOST_BYTES: u64 = 16 << 20;
const MOST_FOLDERS: usize = 64;
const BYTES_PER_RECORD: usize = 800;

/// What each sound record of a folder holds, by the name of its file.
type Known = Arc<Mutex<HashMap<OsString, Held>>>;

/// Spans by the names of their logs. Each log's are in order, and do not touch.
#[derive(Default)]
pub struct Held {
    pub spans: BTreeMap<String, Vec<Span>>,
    /// They come from a damaged record.
    pub is_guessed: bool,
}

impl Held {
    /// A damaged record may yet be mended, so it holds all of any log that it seems to name.
    fn of_record(file: &Path, text: &[u8]) -> Result<Self> {
        match Record::decode(file, text).map(|record| record.reference) {
            Ok(Reference { log, spans, .. }) => {
                Ok(Self { spans: log.map(|log| (log, log::merged(spans))).into_iter().collect(), is_guessed: false })
            }
            Err(Error { code: Code::CheckpointDamaged, .. }) => {
                let names = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| is_log_name(word));
                let spans = names.map(|name| (name.to_str_lossy().into_owned(), vec![Span(0, u64::MAX)])).collect();
                Ok(Self { spans, is_guessed: true })
            }
            Err(cause) => Err(cause),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        other.spans.iter().all(|(log, wanted)| {
            let Some(own) = self.spans.get(log) else { return false };
            let reaching = |span: &Span| own.get(own.partition_point(|own| own.1 < span.1));
            wanted.iter().all(|span| reaching(span).is_some_and(|own| own.0 <= span.0))
        })
    }

    fn add(&mut self, other: &Self) {
        if !self.covers(other) {
            for (log, spans) in &other.spans {
                let own = self.spans.entry(log.clone()).or_default();
                *own = log::merged([own, &spans[..]].concat());
            }
        }
    }
}

/// What one of the folder's records holds. A missing record holds nothing.
pub fn held_by(folder: &Folder, file: &Path) -> Result<Held> {
    let mut text = Vec::new();
    if let Some(file) = folder.locate(file.to_owned())? {
        let read = fs::metadata(&file).and_then(|metadata| folder::read_text(&file, &metadata, &mut text));
        read.unless_missing("read", &file)?;
    }
    Held::of_record(file, &text)
}

/// What all records hold, each read anew.
pub fn held_by_all(folder: &Folder) -> Result<Held> {
    let mut held = Held::default();
    each_record(folder, |file, text| Held::of_record(file, text).map(|record| held.add(&record)))?;
    Ok(held)
}

/// The references of all sound records.
pub fn references(folder: &Folder) -> Result<Vec<Reference>> {
    let mut references = Vec::new();
    each_record(folder, |file, text| {
        references.extend(Record::decode(file, text).map(|record| record.reference));
        Ok(())
    })?;
    Ok(references)
}

fn each_record(folder: &Folder, mut visit: impl FnMut(&Path, &[u8]) -> Result<()>) -> Result<()> {
    let mut text = Vec::new();
    for (file, metadata) in folder.checkpoint_files()?.iter().filter(|(file, _)| is_record(file)) {
        folder::read_text(file, metadata, &mut text).unless_missing("read", file)?;
        visit(file, &text)?;
    }
    Ok(())
}

fn is_record(file: &Path) -> bool {
    Layout::of_file(file) == Some(Layout::Shared)
}

/// What all records hold. `None` if that includes all of `released`.
pub fn held_unless_covering(folder: &Folder, released: &Held) -> Result<Option<Held>> {
    static KNOWN: Mutex<Cache<Known>> = Mutex::new(Cache::new(MOST_FOLDERS, MOST_BYTES));
    let cache = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let shared = cache().get(folder.path()).unwrap_or_default();
    let mut known = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let held = gather(folder, released, &mut known);
    cache().put(folder.path(), shared.clone(), (known.len() * BYTES_PER_RECORD) as u64);
    held
}

fn gather(folder: &Folder, released: &Held, known: &mut HashMap<OsString, Held>) -> Result<Option<Held>> {
    let mut held = Held::default();
    // A `git clean` that is under way may have left a record only in the backup.
    for side in [folder.path()].into_iter().chain(folder.backup()?.map(Backup::path)) {
        let listing = fs::read_dir(side).cannot("list", side);
        let listing = if side == folder.path() { Some(listing?) } else { unless_unreadable(listing)? };
        for entry in listing.into_iter().flatten() {
            let name = entry.cannot("list", side)?.file_name();
            if let Some(record) = known.get(&name) {
                held.add(record);
            } else if is_record(name.as_ref()) {
                let record = held_by(folder, &folder.path().join(&name))?;
                held.add(&record);
                // The user may put another record under a name of their own.
                if !record.is_guessed && folder::id_of(name.as_ref()).is_some() {
                    known.insert(name, record);
                }
            }
            if held.covers(released) {
                return Ok(None);
            }
        }
    }
    Ok(Some(held))
}
