//! Finding the capture of a checkpoint.

use super::{commit, store::Store};
use crate::{
    call::Call,
    checkpoint::conversation::{folder::Folder, shared::logs::Logs, summary::Summary},
    error::{Error, Result, error, fail},
    git::Id,
};

/// A checkpoint with files, and the locked store that holds them.
pub struct Found {
    pub store: Store,
    pub summary: Summary,
    pub capture: Id,
}

/// Waits for the store, and then reads the checkpoint. Whatever the folder has lost is brought back.
pub fn lock(call: &Call, folder: &Folder, id: &str) -> Result<Found> {
    if !folder.may_have(id) {
        return found_in(None, folder, id);
    }
    folder.repair()?;
    Logs::repair(call, folder);
    found_in(Store::lock_existing(folder, call)?, folder, id)
}

/// As [`lock`], for a call that writes nothing.
pub fn lock_to_read(call: &Call, folder: &Folder, id: &str) -> Result<Found> {
    found_in(Store::lock_to_read(folder, call)?, folder, id)
}

fn found_in(store: Option<Store>, folder: &Folder, id: &str) -> Result<Found> {
    let summary = summary_with_files(folder, id)?;
    let (store, capture) = store.zip(commit::named_by(&summary)).ok_or_else(|| missing_files(folder, id))?;
    Ok(Found { store, summary, capture })
}

/// The capture of another checkpoint, for a caller that holds the store's lock.
pub fn capture_of(folder: &Folder, id: &str) -> Result<Id> {
    commit::named_by(&summary_with_files(folder, id)?).ok_or_else(|| missing_files(folder, id))
}

fn summary_with_files(folder: &Folder, id: &str) -> Result<Summary> {
    let Some(summary) = folder.read(id)?.and_then(Summary::of_stored) else {
        fail!(CheckpointNotFound, "Checkpoint not found: {} has no checkpoint {id:?}", folder.path().display());
    };
    if summary.files.as_deref().is_none_or(|files| files.get() == "null") {
        fail!(CheckpointWithoutFiles, "The checkpoint {id} has no files: it was created without captureFiles");
    }
    Ok(summary)
}

fn missing_files(folder: &Folder, id: &str) -> Error {
    error!(CheckpointDamaged, "The files of the checkpoint {id} are missing from {}", folder.path().display())
}
