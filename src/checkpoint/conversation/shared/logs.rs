//! The folder of logs: opening a log, the lock for changing any, and freeing the messages that no record names.

use std::{collections::HashMap, fs, path::PathBuf};

use bstr::ByteSlice;

use super::{
    log::{Log, Span},
    record::{Record, Reference},
};
use crate::{
    call::{Call, log},
    checkpoint::conversation::{
        folder::{self, Folder},
        layout::Layout,
    },
    error::{Code, Error, IoContext, Result, error},
    fault,
    fs::{
        atomic::{self, Survives},
        confined,
        mutex::FileMutex,
        remove,
    },
};

const FOLDER_NAME: &str = ".messages";
const STAGING_NAME: &str = "staging";

pub fn folder_of(folder: &Folder) -> PathBuf {
    folder.path().join(FOLDER_NAME)
}

/// Only names of this shape become file names, so none can lead out of the folder.
fn is_log_name(name: &[u8]) -> bool {
    name.len() == 16 && name.iter().all(u8::is_ascii_hexdigit)
}

pub fn open(folder: &Folder, name: &str) -> Result<Log> {
    let name = Some(name).filter(|name| is_log_name(name.as_bytes()));
    Log::open(&folder_of(folder).join(name.ok_or_else(|| error!(CheckpointDamaged, "A checkpoint names no log"))?))
}

/// The right to change the logs.
pub struct Logs<'a> {
    folder: &'a Folder,
    pub path: PathBuf,
    _lock: FileMutex,
}

impl<'a> Logs<'a> {
    pub fn lock(call: &Call, folder: &'a Folder) -> Result<Self> {
        let path = folder_of(folder);
        confined::make_folder(&path)?;
        Ok(Self { folder, _lock: FileMutex::acquire(call, &path.join("mutex"))?, path })
    }

    /// `None` if there are no logs.
    pub fn lock_existing(call: &Call, folder: &'a Folder) -> Result<Option<Self>> {
        Self::exist(folder)?.then(|| Self::lock(call, folder)).transpose()
    }

    /// `None` also while another call holds the lock.
    pub fn try_lock_existing(folder: &'a Folder) -> Result<Option<Self>> {
        let path = folder_of(folder);
        let lock = Self::exist(folder)?.then(|| FileMutex::try_acquire(&path.join("mutex"))).transpose()?;
        Ok(lock.flatten().map(|lock| Self { folder, path, _lock: lock }))
    }

    fn exist(folder: &Folder) -> Result<bool> {
        let path = folder_of(folder);
        Ok(folder.is_real()?
            && fs::symlink_metadata(&path).unless_missing("inspect", &path)?.is_some_and(|found| found.is_dir()))
    }

    /// Frees the messages that no record names. What cannot be freed now, as on a full disk, is freed next time.
    pub fn free(self, call: &Call) {
        if let Err(cause) = self.try_to_free(call) {
            log!(call, "not all unused messages were freed: {}", cause.code.as_str());
        }
    }

    fn try_to_free(&self, call: &Call) -> Result<()> {
        let mut needed = self.needed()?;
        // Without this, a power loss could bring back a checkpoint without its messages.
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
        // This comes last, since it needs space.
        for (name, spans) in thinned {
            match open(self.folder, &name).and_then(|log| log.compacted(spans)) {
                Ok(Some(text)) => atomic::write(&self.path.join(name), &staging, &text, Survives::PowerLoss)?,
                Ok(None) => {}
                Err(cause) => log!(call, "the log {name} stays as it is: {}", cause.code.as_str()),
            }
        }
        Ok(())
    }

    /// The spans that are needed of each log.
    /// A damaged record may yet be mended, so it keeps all of any log that it seems to name.
    fn needed(&self) -> Result<HashMap<String, Vec<Span>>> {
        let mut needed = HashMap::<_, Vec<_>>::new();
        let mut text = Vec::new();
        let is_record = |file: &PathBuf| Layout::of_file(file) == Some(Layout::Shared);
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
