//! Takes an item's commits and its uncommitted work to any clone of its repository.
//!
//! A [`State`] says what the worktree holds. It is [`Saved`] in a folder, with packs of the objects that the base
//! branch's upstream lacks. Restoring it keeps what differs as discarded work, and then changes the worktree in place,
//! so that its ignored files stay. What was saved is not trusted.

mod lfs;
mod restore;
mod save;
pub mod saved;

use crate::fs::RepoPathBuf;
pub use crate::tree::reset::plan::recover;
pub use crate::tree::reset::{
    plan::Resetting,
    state::{Listing, State},
};
pub use saved::{Manifest, Saved};

/// Restored files that this clone ignores. Its status does not show them, but they are still the item's work.
#[derive(Default)]
pub struct Unlisted(Vec<RepoPathBuf>);
