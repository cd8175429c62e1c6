//! Checkpoints: a conversation saved in `.codeep/checkpoints`, and optionally the workspace's files.

pub mod capture;
pub mod conversation;
mod prune;
pub mod restore;

use crate::{
    call::Call,
    error::{Code, Result, fail},
    fault,
    fs::atomic::Survives,
    git,
};
use conversation::{
    document::Additions,
    folder::Stored,
    listing,
    recent::Recent,
    shared::{self, Logs},
};
pub use conversation::{
    document::{Conversation, Draft, Header, MOST_BYTES},
    folder::{Folder, Layout},
    shared::folder_of as messages_folder,
};
pub use prune::{Limits, prune};

/// Saves a conversation.
pub fn create(call: &Call, folder: &Folder, draft: &Draft, survives: Survives) -> Result<Header> {
    draft.conversation.check_nesting()?;
    save(call, folder, draft, Additions::default(), survives)
}

fn save(call: &Call, folder: &Folder, draft: &Draft, additions: Additions, survives: Survives) -> Result<Header> {
    call.step("save", || {
        let git_head = git::short_head(folder.workspace(), call);
        let recent = Recent::read(call, folder)?;
        let created_at = recent.next_time(call);
        let header = Header { id: folder.unused_id(&created_at), created_at, git_head, additions };
        let text = draft.render(&header)?;
        call.check()?;
        folder.make()?;
        match draft.layout {
            Layout::Whole => folder.write(&header.id, Layout::Whole, &text, survives, || Ok(()))?,
            Layout::Shared => shared::save(call, folder, &header.id, text, &recent, survives)?,
        }
        fault::point("checkpoint-written");
        Ok(header)
    })
}

/// The JSON text of a checkpoint, unchecked. `None` if it is missing or unreadable. One that shares its messages fails
/// instead if it is damaged, or if those cannot be read.
pub fn load(call: &Call, folder: &Folder, id: &str) -> Result<Option<Vec<u8>>> {
    call.step("load", || match folder.read(id) {
        Ok(Some(Stored::Whole(text))) => Ok(Some(text)),
        Ok(Some(Stored::Shared(record))) => match shared::load(folder, record) {
            // It was deleted, and its messages freed, while we read it.
            Err(_) if !folder.has(id) => Ok(None),
            loaded => loaded.map(Some),
        },
        Err(cause) if matches!(cause.code, Code::CheckpointDamaged | Code::UnsupportedFormat) => Err(cause),
        Ok(None) | Err(_) => Ok(None),
    })
}

/// The metadata of every checkpoint, newest first, as a JSON array.
pub fn list(call: &Call, folder: &Folder) -> Result<String> {
    let entries = listing::read(call, folder)?;
    let summaries: Vec<_> = entries.iter().filter_map(listing::Entry::to_json).collect();
    let json = format!("[{}]", summaries.join(","));
    if json.len() > MOST_BYTES {
        fail!(LimitExceeded, "The list of {} passes the size limit of {MOST_BYTES} bytes", folder.path().display());
    }
    Ok(json)
}

/// Whether a deletion waits for the lock that it needs to free shared messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Waits,
    /// For the event loop. If the lock is held, the next deletion or prune frees them.
    GoesOn,
}

/// Whether there was such a checkpoint.
pub fn delete(call: &Call, folder: &Folder, id: &str, patience: Patience) -> Result<bool> {
    call.step("delete", || {
        let mut was_there = false;
        for (layout, file) in folder.find(id) {
            let logs = match (layout, patience) {
                (Layout::Whole, _) => None,
                (Layout::Shared, Patience::Waits) => Logs::lock_existing(call, folder)?,
                (Layout::Shared, Patience::GoesOn) => Logs::try_lock_existing(folder)?,
            };
            was_there |= folder.delete_file(&file)?;
            logs.into_iter().for_each(|logs| logs.free(call));
        }
        if was_there {
            // Deleting must work on a full disk.
            let _ = folder.make();
        }
        Ok(was_there)
    })
}
