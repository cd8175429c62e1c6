//! The workspace's files in a checkpoint: capturing them, comparing them, bringing them back, and freeing them.
//!
//! A capture is a commit in a private git object store. Each call here holds the store's lock from start to end, so
//! pruning never meets objects whose checkpoint is still to be written.

pub mod commit;
pub mod database;
mod diff;
pub mod encoding;
pub mod find;
pub mod ignored;
pub mod intake;
pub mod inventory;
mod modes;
mod needed;
pub mod scope;
pub mod selection;
pub mod spellings;
pub mod stamps;
pub mod store;
pub mod survey;
pub mod tree;

use super::{Draft, Folder, Header, conversation::document::Additions};
use crate::{call::Call, error::Result, fault, fs::atomic::Survives, parallel};
pub use diff::{ChangedFile, Diff, diff};
use intake::Contents;
pub(super) use needed::Needed;
use scope::Scope;
pub(super) use store::Store;
use survey::Survey;

pub const DEFAULT_MAX_FILE_BYTES: u64 = 20 << 20;

/// Saves a conversation together with the workspace's files.
pub fn create(call: &Call, folder: &Folder, draft: &Draft, max_file_bytes: u64) -> Result<Header> {
    draft.conversation.check_nesting()?;
    folder.make()?;
    let store = Store::lock(folder, call)?;
    let scope = Scope::of(call, folder.workspace(), max_file_bytes)?;
    let survey = parallel::run(|| Survey::take(&scope, &store, Contents::Store))?;
    let files = commit::write(&store, survey.tree, &survey.manifest)?;
    fault::point("checkpoint-captured");
    super::save(call, folder, draft, Additions { files: Some(files), undo_of: None }, Survives::Kill)
}
