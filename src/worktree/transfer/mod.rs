//! Takes an item's commits and its uncommitted work to any clone of its repository.
//!
//! A [`WorkState`](crate::tree::WorkState) says what the worktree holds. `save` writes it into a [`Saved`] folder, with
//! packs of the objects that the base branch's upstream lacks, and with `lfs` contents. `restore` adds those objects
//! to a clone, and resets the worktree in place, so that its ignored files stay. What was saved is not trusted.

#[expect(clippy::disallowed_methods, reason = "it writes to the saved folder and to LFS's storage")]
mod lfs;
mod line_endings;
mod restore;
mod save;
#[expect(clippy::disallowed_methods, reason = "the saved folder is no working tree")]
mod saved;
#[expect(clippy::disallowed_methods, reason = "the note lies in the registration")]
mod turn_note;

pub use save::Unlisted;
pub use saved::{Manifest, Saved};
pub use turn_note::{TurnNote, Visitor};
