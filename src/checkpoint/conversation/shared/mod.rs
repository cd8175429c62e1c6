//! Checkpoints that share their messages. Each has a small [`Record`], which names spans of a [`Log`] in `.messages`.
//!
//! A session goes on with the log of its newest checkpoint. Whoever appends or frees holds the logs' lock, from before
//! it looks at a log until the record is in place, so freeing never meets lines whose record is still to come.

mod log;
mod matching;
mod record;
mod save;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{document, folder};
use crate::{
    call::{Call, log},
    checkpoint::Folder,
    error::{Code, Error, IoContext, Result, error},
    fault,
    fs::{
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        remove,
    },
};
use log::{Log, Span};
pub use record::{Record, Reference};
pub use save::save;

const FOLDER_NAME: &str = ".messages";
const STAGING_NAME: &str = "staging";
/// What follows each message in a log, so that a run of lines is nearly a JSON array.
pub const SEPARATOR: &[u8] = b",\n";

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn folder_of(folder: &Folder) -> PathBuf {
    folder.path().join(FOLDER_NAME)
}

/// Only names of this shape become file names, so none can lead out of the folder.
fn is_log_name(name: &[u8]) -> bool {
    name.len() == 16 && name.iter().all(u8::is_ascii_hexdigit)
}

fn open(folder: &Folder, name: &str) -> Result<Log> {
    let name = Some(name).filter(|name| is_log_name(name.as_bytes()));
    Log::open(&folder_of(folder).join(name.ok_or_else(|| error!(CheckpointDamaged, "A checkpoint names no log"))?))
}

/// The checkpoint's whole JSON.
pub fn load(folder: &Folder, Record { reference, skeleton }: Record) -> Result<Vec<u8>> {
    let Some(name) = &reference.log else { return Ok(skeleton) };
    let log = open(folder, name)?;
    let damaged = || error!(CheckpointDamaged, "The messages in {} are damaged", log.path.display());
    let (head, tail) = document::around_messages(&skeleton).ok_or_else(damaged)?;
    let mut text = head.to_vec();
    log.read(&reference.spans, &mut text, tail.len())?;
    let lines = &text[head.len()..];
    if lines.len() as u64 != log::total(&reference.spans)
        || crc32(lines) != reference.crc32
        || !lines.ends_with(SEPARATOR)
    {
        return Err(damaged());
    }
    text.truncate(text.len() - SEPARATOR.len());
    text.extend_from_slice(tail);
    Ok(text)
}

/// The right to change the logs.
pub struct Logs<'a> {
    folder: &'a Folder,
    path: PathBuf,
    _lock: FileMutex,
}

impl<'a> Logs<'a> {
    fn lock(call: &Call, folder: &'a Folder) -> Result<Self> {
        let path = folder_of(folder);
        confined::make_folder(&path)?;
        Ok(Self { folder, _lock: FileMutex::acquire(call, &path.join("mutex"))?, path })
    }

    /// `None` if there are no logs.
    pub fn lock_existing(call: &Call, folder: &'a Folder) -> Result<Option<Self>> {
        Self::exist(folder)?.then(|| Self::lock(call, folder)).transpose()
    }

    /// `None` also while another holds the lock.
    pub fn try_lock_existing(folder: &'a Folder) -> Result<Option<Self>> {
        let path = folder_of(folder);
        let lock = Self::exist(folder)?.then(|| FileMutex::try_acquire(&path.join("mutex"))).transpose()?;
        Ok(lock.flatten().map(|lock| Self { folder, path, _lock: lock }))
    }

    fn exist(folder: &Folder) -> Result<bool> {
        Ok(folder.is_real()? && fs::symlink_metadata(folder_of(folder)).is_ok_and(|found| found.is_dir()))
    }

    /// Frees the messages that no record names. What cannot be freed now, as on a full disk, is freed next time.
    pub fn free(self, call: &Call) {
        if let Err(cause) = self.try_to_free(call) {
            log!(call, "not all unused messages were freed: {}", cause.code.as_str());
        }
    }

    fn try_to_free(&self, call: &Call) -> Result<()> {
        let mut needed = self.needed()?;
        // Or a power loss could bring back a checkpoint without its messages.
        atomic::sync_folder(self.folder.path())?;
        let staging = self.path.join(STAGING_NAME);
        remove::file(&staging)?;
        let mut thinned = Vec::new();
        for entry in fs::read_dir(&self.path).cannot("list", &self.path)? {
            let name = entry.cannot("list", &self.path)?.file_name().to_string_lossy().into_owned();
            fault::point("messages-freeing");
            match needed.remove(&name) {
                Some(spans) => thinned.push((name, spans)),
                None if is_log_name(name.as_bytes()) => remove::file(&self.path.join(name))?,
                None => {}
            }
        }
        // Last, since this needs space.
        for (name, spans) in thinned {
            match open(self.folder, &name).and_then(|log| log.compacted(spans)) {
                Ok(Some(text)) => atomic::write(&self.path.join(name), &staging, &text, Survives::PowerLoss)?,
                Ok(None) => {}
                Err(cause) => log!(call, "the log {name} stays as it is: {}", cause.code.as_str()),
            }
        }
        Ok(())
    }

    /// By log. A damaged record may yet be mended, so it keeps all of any log that it seems to name.
    fn needed(&self) -> Result<HashMap<String, Vec<Span>>> {
        let (mut needed, mut text) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (file, metadata) in self.folder.checkpoint_files()?.iter().filter(|(file, _)| is_record(file)) {
            folder::read_text(file, metadata, &mut text).unless_missing("read", file)?;
            match Record::decode(file, &text).map(|record| record.reference) {
                Ok(Reference { log, spans, .. }) => needed.entry(log.unwrap_or_default()).or_default().extend(spans),
                Err(Error { code: Code::CheckpointDamaged, .. }) => {
                    for name in text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| is_log_name(word)) {
                        needed.entry(name.to_str_lossy().into_owned()).or_default().push(Span(0, u64::MAX));
                    }
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(needed)
    }
}

pub fn is_record(file: &Path) -> bool {
    file.as_os_str().as_encoded_bytes().ends_with(folder::Layout::Shared.extension().as_bytes())
}

/// The bytes that the messages of a growing set of checkpoints take.
#[derive(Default)]
pub struct Footprint(BTreeMap<String, Vec<Span>>);

impl Footprint {
    /// Gives the bytes that this checkpoint adds.
    pub fn add(&mut self, folder: &Folder, Reference { log, spans, .. }: &Reference) -> u64 {
        let Some(name) = log else { return 0 };
        let title = if self.0.contains_key(name) { 0 } else { open(folder, name).map_or(0, |log| log.title_bytes) };
        let held = self.0.entry(name.clone()).or_default();
        let before = log::total(held);
        *held = log::merged([held, &spans[..]].concat());
        title.saturating_add(log::total(held) - before)
    }
}
