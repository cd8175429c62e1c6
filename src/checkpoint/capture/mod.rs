//! The workspace's files in a checkpoint: capturing them, comparing them, bringing them back, and freeing them.
//!
//! A capture is a commit in a private git object store. Each call here holds the store's lock from start to end, so
//! pruning never meets objects whose checkpoint is still to be written.

pub mod commit;
pub mod database;
mod diff;
pub mod encoding;
pub mod ignored;
pub mod intake;
pub mod inventory;
pub mod loose;
mod modes;
mod needed;
mod patch;
pub mod scope;
pub mod selection;
pub mod spellings;
pub mod stamps;
pub mod store;
pub mod survey;
pub mod tree;

use super::{
    Draft, Folder, Header,
    conversation::{document::Additions, folder::Stored, summary::Summary},
};
use crate::{
    call::Call,
    error::{Result, fail},
    fault,
    fs::atomic::Survives,
    parallel,
};
pub use diff::{ChangedFile, Diff, diff};
use intake::Contents;
use loose::Id;
pub(super) use needed::Needed;
use scope::Scope;
pub(super) use store::Objects;
use survey::Survey;

pub const DEFAULT_MAX_FILE_BYTES: u64 = 20 << 20;

/// Saves a conversation together with the workspace's files.
pub fn create(call: &Call, folder: &Folder, draft: &Draft, max_file_bytes: u64) -> Result<Header> {
    draft.conversation.check_nesting()?;
    folder.make()?;
    let objects = Objects::lock(folder, call)?;
    let scope = Scope::of(call, folder.workspace(), max_file_bytes)?;
    let survey = parallel::run(|| Survey::take(&scope, &objects, Contents::Store))?;
    let files = commit::write(&objects, &survey.tree, &survey.manifest)?;
    fault::point("checkpoint-captured");
    super::save(call, folder, draft, Additions { files: Some(files), undo_of: None }, Survives::Kill)
}

/// A checkpoint with files, and its capture.
pub(super) fn find<'a>(folder: &Folder, objects: Option<&'a Objects>, id: &str) -> Result<(&'a Objects, Summary, Id)> {
    let Some(summary) = folder.read(id)?.and_then(Stored::into_summary) else {
        fail!(CheckpointNotFound, "Checkpoint not found: {} has no checkpoint {id:?}", folder.path().display());
    };
    if summary.files.as_deref().is_none_or(|files| files.get() == "null") {
        fail!(CheckpointWithoutFiles, "The checkpoint {id} has no files: it was created without captureFiles");
    }
    match (objects, commit::named_by(&summary)) {
        (Some(objects), Some(capture)) => Ok((objects, summary, capture)),
        _ => fail!(CheckpointDamaged, "The files of the checkpoint {id} are missing from {}", folder.path().display()),
    }
}
