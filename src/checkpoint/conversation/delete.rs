//! Deleting one checkpoint.

use super::{folder::Folder, layout::Layout, shared::logs::Logs};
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
            let _ = folder.repair();
            let logs = match (layout, if_locked) {
                (Layout::Whole, _) => None,
                (Layout::Shared, IfLocked::Wait) => Logs::lock_existing(call, folder)?,
                (Layout::Shared, IfLocked::GoOn) => Logs::try_lock_existing(folder)?,
            };
            was_there |= folder.delete_file(&file)?;
            logs.into_iter().for_each(|logs| logs.free(call));
        }
        if was_there {
            let _ = folder.make();
        }
        Ok(was_there)
    })
}
