//! Checkpoints: a conversation as one JSON file in `.codeep/checkpoints`, and optionally the workspace's files.

mod document;
pub mod files;
mod folder;
mod id;
mod listing;
pub mod markdown;
mod memo;
mod recent;
mod summary;

pub use document::{Conversation, Draft, Header};
pub use folder::Folder;

use self::{document::Additions, recent::Recent};
use crate::{call::Call, error::Result, fault, fs::atomic::Survives, git};

/// Saves a conversation.
pub fn create(call: &Call, folder: &Folder, draft: &Draft, survives: Survives) -> Result<Header> {
    draft.check_nesting()?;
    save(call, folder, draft, Additions::default(), survives)
}

fn save(call: &Call, folder: &Folder, draft: &Draft, additions: Additions, survives: Survives) -> Result<Header> {
    call.step("save", || {
        let git_head = git::short_head(folder.workspace(), call);
        let created_at = Recent::read(call, folder)?.next_time(call);
        let header = Header { id: folder.unused_id(&created_at), created_at, git_head, additions };
        let text = draft.render(&header)?;
        // The point of no return.
        call.check()?;
        folder.make()?;
        folder.write(&header.id, &text, survives)?;
        fault::point("checkpoint-written");
        Ok(header)
    })
}

/// The JSON text of a checkpoint, unchecked. `None` if it is missing or unreadable.
pub fn load(call: &Call, folder: &Folder, id: &str) -> Result<Option<Vec<u8>>> {
    call.step("load", || Ok(folder.read(id).unwrap_or_default()))
}

/// The metadata of every checkpoint, newest first, as a JSON array.
pub fn list(call: &Call, folder: &Folder) -> Result<String> {
    let entries = listing::read(call, folder)?;
    let summaries: Vec<_> = entries.iter().filter_map(listing::Entry::to_json).collect();
    Ok(format!("[{}]", summaries.join(",")))
}

/// Whether there was such a checkpoint.
pub fn delete(call: &Call, folder: &Folder, id: &str) -> Result<bool> {
    call.step("delete", || {
        let was_there = folder.delete(id)?;
        if was_there {
            // Deleting must work on a full disk.
            let _ = folder.make();
        }
        Ok(was_there)
    })
}
