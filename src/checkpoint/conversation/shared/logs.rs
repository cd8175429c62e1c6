//! The folder of logs: opening a log, the lock for changing any, and freeing the messages that no record names.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{
    log::{Log, Span},
    mirror::{self, FOLDER_NAME, STAGING_NAME, is_log_name},
    record::{Record, Reference},
};
use crate::{
    call::{Call, log},
    checkpoint::{
        backup::By,
        conversation::{
            folder::{self, Folder},
            layout::Layout,
        },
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

pub fn folder_of(folder: &Folder) -> PathBuf {
    folder.path().join(FOLDER_NAME)
}

/// The path of the log that a checkpoint names, relative to the folder or to its backup.
pub fn checked_name(name: &str) -> Result<PathBuf> {
    is_log_name(name.as_bytes())
        .then(|| mirror::name_of(name))
        .ok_or_else(|| error!(CheckpointDamaged, "A checkpoint names no log"))
}

pub fn open(folder: &Folder, name: &str) -> Result<Log> {
    Log::open(&folder.path().join(checked_name(name)?))
}

/// Deleting must work on a full disk. The next deletion then frees the messages.
fn unless_full<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.is_disk_full() => Ok(None),
        other => other,
    }
}

/// The right to change the logs.
pub struct Logs<'a> {
    folder: &'a Folder,
    pub path: PathBuf,
    _lock: FileMutex,
}

impl<'a> Logs<'a> {
    /// Also gives the folder and its backup the same logs.
    pub fn lock(call: &Call, folder: &'a Folder) -> Result<Self> {
        Self::holding(folder, FileMutex::acquire(call, &Self::make_folder(folder)?.join("mutex"))?)
    }

    /// `None` if there are no logs, or if the disk is too full to bring them back.
    pub fn lock_existing(call: &Call, folder: &'a Folder) -> Result<Option<Self>> {
        unless_full(Self::exist(folder)?.then(|| Self::lock(call, folder)).transpose())
    }

    /// `None` also while another call holds the lock.
    pub fn try_lock_existing(folder: &'a Folder) -> Result<Option<Self>> {
        if !Self::exist(folder)? {
            return Ok(None);
        }
        let lock = FileMutex::try_acquire(&Self::make_folder(folder)?.join("mutex"))?;
        unless_full(lock.map(|lock| Self::holding(folder, lock)).transpose())
    }

    /// Gives the folder and its backup the same logs, for a call that needs none and so does not fail for them.
    pub fn repair(call: &Call, folder: &'a Folder) {
        if let Ok(Some(_)) = folder.backup()
            && let Err(cause) = Self::lock_existing(call, folder)
        {
            log!(call, "the logs of messages were not repaired: {}", cause.code.as_str());
        }
    }

    fn make_folder(folder: &Folder) -> Result<PathBuf> {
        let path = folder_of(folder);
        confined::make_folder(&path).map(|()| path)
    }

    fn holding(folder: &'a Folder, lock: FileMutex) -> Result<Self> {
        let logs = Self { folder, path: folder_of(folder), _lock: lock };
        let references = || {
            let mut references = Vec::new();
            logs.each_record(|file, text| {
                references.extend(Record::decode(file, text).map(|record| record.reference));
                Ok(())
            })?;
            Ok(references)
        };
        folder.backup()?.map_or(Ok(()), |backup| mirror::mend(backup, &logs.path, references))?;
        Ok(logs)
    }

    fn exist(folder: &Folder) -> Result<bool> {
        let path = folder_of(folder);
        let is_saved = || Ok(folder.backup()?.is_some_and(|backup| backup.path().join(FOLDER_NAME).is_dir()));
        match fs::symlink_metadata(&path).unless_missing("inspect", &path)? {
            _ if !folder.is_real()? => Ok(false),
            Some(found) => Ok(found.is_dir()),
            None => is_saved(),
        }
    }

    /// Has the backup's copy of a log gain what the log has just gained.
    pub fn back_up(&self, name: &str, appended: &[u8]) {
        if let Ok(Some(backup)) = self.folder.backup() {
            backup.append(&mirror::name_of(name), appended, STAGING_NAME);
        }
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
        let backup = self.folder.backup()?;
        let mut thinned = Vec::new();
        for entry in fs::read_dir(&self.path).cannot("list", &self.path)? {
            let name = entry.cannot("list", &self.path)?.file_name().to_string_lossy().into_owned();
            fault::point("messages-freeing");
            match needed.remove(&name) {
                Some(spans) => thinned.push((name, spans)),
                None if is_log_name(name.as_bytes()) => {
                    backup.map_or(Ok(false), |backup| backup.delete(&mirror::name_of(&name)))?;
                    remove::file(&self.path.join(name))?;
                }
                None => {}
            }
        }
        // This comes last, since it needs space.
        for (name, spans) in thinned {
            match open(self.folder, &name).and_then(|log| log.compacted(spans)) {
                Ok(Some(text)) => {
                    atomic::write(&self.path.join(&name), &staging, &text, Survives::PowerLoss)?;
                    backup.inspect(|backup| backup.save(&mirror::name_of(&name), By::Copy, STAGING_NAME));
                }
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
        self.each_record(|file, text| {
            match Record::decode(file, text).map(|record| record.reference) {
                Ok(Reference { log, spans, .. }) => needed.entry(log.unwrap_or_default()).or_default().extend(spans),
                Err(Error { code: Code::CheckpointDamaged, .. }) => {
                    for name in text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| is_log_name(word)) {
                        needed.entry(name.to_str_lossy().into_owned()).or_default().push(Span(0, u64::MAX));
                    }
                }
                Err(cause) => return Err(cause),
            }
            Ok(())
        })?;
        Ok(needed)
    }

    fn each_record(&self, mut visit: impl FnMut(&Path, &[u8]) -> Result<()>) -> Result<()> {
        let mut text = Vec::new();
        let is_record = |file: &PathBuf| Layout::of_file(file) == Some(Layout::Shared);
        for (file, metadata) in self.folder.checkpoint_files()?.iter().filter(|(file, _)| is_record(file)) {
            folder::read_text(file, metadata, &mut text).unless_missing("read", file)?;
            visit(file, &text)?;
        }
        Ok(())
    }
}
