//! Takes an item's commits and its uncommitted work to any clone of its repository.
//!
//! A [`State`] says what the worktree holds. It is [`Saved`] in a folder, with packs of the objects that the base
//! branch's upstream lacks. Restoring it keeps what differs as discarded work, and then changes the worktree in place,
//! so that its ignored files stay. What was saved is not trusted.

mod keep;
mod lfs;
mod reset;
mod restore;
mod save;
mod saved;
mod state;
mod survey;

pub use reset::Resetting;
pub(super) use reset::recover;
pub use saved::{Manifest, Saved};
pub use state::{Listing, State};

use crate::fs::RepoPathBuf;

/// Restored files that this clone ignores. Its status does not show them, but they are still the item's work.
#[derive(Default)]
pub struct Unlisted(Vec<RepoPathBuf>);
