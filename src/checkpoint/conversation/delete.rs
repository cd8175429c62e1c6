//! Deleting one checkpoint, without a look at each of the others.

use std::path::Path;

use super::{
    folder::Folder,
    layout::Layout,
    shared::{holders, logs::Logs},
};
use crate::{call::Call, error::Result};

/// What a deletion does if another call holds the lock that it needs to free shared messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfLocked {
    Wait,
    /// The event loop must not wait. The next deletion or prune then frees the messages.
    GoOn,
}

/// Says whether there was such a checkpoint.
pub fn delete(call: &Call, folder: &Folder, id: &str, if_locked: IfLocked) -> Result<bool> {
    call.step("delete", || {
        let mut was_there = false;
        for (layout, file) in folder.find(id) {
            // Deleting must work on a full disk.
            if folder.has_backup().unwrap_or(false) {
                let _ = folder.pair();
            }
            was_there |= match layout {
                Layout::Whole => folder.delete_file(&file)?,
                Layout::Shared => delete_record(call, folder, &file, if_locked)?,
            };
        }
        if was_there {
            let _ = folder.pair();
        }
        Ok(was_there)
    })
}

fn delete_record(call: &Call, folder: &Folder, file: &Path, if_locked: IfLocked) -> Result<bool> {
    let logs = Logs::lock_to_free(call, folder, if_locked == IfLocked::Wait)?;
    let held = holders::held_by(folder, file).ok().filter(|held| !held.is_guessed);
    let was_there = folder.delete_file(file)?;
    match logs {
        Some(logs) => logs.free(call, held.as_ref()),
        None => Logs::note_unfreed(folder),
    }
    Ok(was_there)
}
