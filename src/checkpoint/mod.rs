//! Checkpoints: a conversation as one JSON file in `.codeep/checkpoints`, and optionally the workspace's files.

mod document;
pub mod files;
mod folder;
mod id;
mod listing;
pub mod markdown;
mod summary;

pub use document::{Conversation, Draft, Header};
pub use folder::Folder;

use crate::{call::Call, error::Result, fs::atomic::Survives, git};

/// Saves a conversation.
pub fn create(folder: &Folder, draft: &Draft, survives: Survives, call: &Call) -> Result<Header> {
    draft.check_nesting()?;
    let git_head = git::short_head(folder.workspace(), call);
    folder.save(draft, git_head, None, survives)
}

/// The metadata of every checkpoint, newest first, as a JSON array.
pub fn list(folder: &Folder) -> Result<String> {
    let entries = listing::read(folder)?;
    let summaries: Vec<_> = entries.iter().filter_map(listing::Entry::to_json).collect();
    Ok(format!("[{}]", summaries.join(",")))
}
