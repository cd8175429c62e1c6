//! The workspace's files in a checkpoint: capturing them, bringing them back, and freeing them.
//!
//! A capture is a commit in a private git object store. Each call here holds the store's lock from start to end, so
//! pruning never meets objects whose checkpoint is still to be written.

mod apply;
mod capture;
mod ignored;
mod objects;
mod plan;
mod prune;
mod restore;
mod scope;
mod stamps;
mod survey;
mod tree;

pub use prune::prune;
pub use restore::{Effect, Restored, restore};

use self::{
    objects::Objects,
    scope::Scope,
    survey::{Purpose, Survey},
};
use super::{Draft, Folder, Header};
use crate::{call::Call, error::Result, fault, fs::atomic::Survives, git, parallel};

pub const DEFAULT_MAX_FILE_BYTES: u64 = 20 << 20;

/// Saves a conversation together with the workspace's files.
pub fn create(folder: &Folder, draft: &Draft, max_file_bytes: u64, call: &Call) -> Result<Header> {
    draft.check_nesting()?;
    parallel::run(|| {
        let objects = Objects::lock(folder, call)?;
        let git_head = git::short_head(folder.workspace(), call);
        let survey = Survey::take(&Scope::of(folder, max_file_bytes, call)?, &objects, Purpose::Capture)?;
        let files = capture::write(&objects, &survey.tree, &survey.manifest)?;
        fault::point("checkpoint-captured");
        folder.save(draft, git_head, Some(files), Survives::Kill)
    })
}
