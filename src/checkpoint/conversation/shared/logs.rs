//! The folder of logs: opening a log, the lock for changing any, and freeing the messages that no record names.

use std::{fs, path::PathBuf};

use super::{
    holders::{self, Held},
    log::Log,
    mirror::{self, FOLDER_NAME, STAGING_NAME, is_log_name},
};
use crate::{
    call::{Call, log},
    checkpoint::{backup::By, conversation::folder::Folder},
    error::{IoContext, Result, error},
    fault,
    fs::{
        atomic::{self, Survives},
        confined::{self, Kind},
        mutex::FileMutex,
        remove,
    },
};

/// An empty file, which is there while messages wait to be freed.
const UNFREED_NAME: &str = "unfreed";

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
        let logs = Self::holding(folder, FileMutex::acquire(call, &Self::make_folder(folder)?.join("mutex"))?);
        logs.mend(|_| true).map(|()| logs)
    }

    /// `None` if there are no logs, or if the disk is too full to bring them back.
    pub fn lock_existing(call: &Call, folder: &'a Folder) -> Result<Option<Self>> {
        unless_full(Self::exist(folder)?.then(|| Self::lock(call, folder)).transpose())
    }

    /// As [`lock_existing`](Self::lock_existing), without a look at any log. Unless the call `waits`, it is `None` also
    /// while another call holds the lock.
    pub fn lock_to_free(call: &Call, folder: &'a Folder, waits: bool) -> Result<Option<Self>> {
        if !Self::exist(folder)? {
            return Ok(None);
        }
        let lock = || {
            let mutex = Self::make_folder(folder)?.join("mutex");
            if waits { FileMutex::acquire(call, &mutex).map(Some) } else { FileMutex::try_acquire(&mutex) }
        };
        Ok(unless_full(lock())?.map(|lock| Self::holding(folder, lock)))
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

    fn holding(folder: &'a Folder, lock: FileMutex) -> Self {
        Self { folder, path: folder_of(folder), _lock: lock }
    }

    /// Gives the folder and its backup the same logs, as far as `counts` picks them.
    fn mend(&self, counts: impl Fn(&str) -> bool) -> Result<()> {
        let Some(backup) = self.folder.backup()? else { return Ok(()) };
        mirror::mend(backup, &self.path, counts, || holders::references(self.folder))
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
    ///
    /// `released` is what a record held that has just been deleted. Only its logs are then thinned out.
    pub fn free(self, call: &Call, released: Option<&Held>) {
        let is_behind = fs::remove_file(self.path.join(UNFREED_NAME)).is_ok();
        if let Err(cause) = self.try_to_free(call, released.filter(|_| !is_behind)) {
            log!(call, "not all unused messages were freed: {}", cause.code.as_str());
            Self::note_unfreed(self.folder);
        }
    }

    /// Has the next deletion look at every log.
    pub fn note_unfreed(folder: &Folder) {
        if Self::exist(folder).unwrap_or(false) {
            let _ = confined::create(&folder_of(folder).join(UNFREED_NAME), Kind::File, b"");
        }
    }

    fn try_to_free(&self, call: &Call, released: Option<&Held>) -> Result<()> {
        let needed = match released {
            Some(released) => holders::held_unless_covering(self.folder, released)?,
            None => Some(holders::held_by_all(self.folder)?),
        };
        let Some(Held { spans: mut needed, .. }) = needed else { return Ok(()) };
        let is_affected = |log: &str| released.is_none_or(|released| released.spans.contains_key(log));
        self.mend(is_affected)?;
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
                Some(spans) if is_affected(&name) => thinned.push((name, spans)),
                None if is_log_name(name.as_bytes()) => {
                    backup.map_or(Ok(false), |backup| backup.delete(&mirror::name_of(&name)))?;
                    remove::file(&self.path.join(name))?;
                }
                _ => {}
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
}
