//! Bringing a checkpoint's files back.

mod plan;
mod rewind;
mod run;

pub(super) use run::is_undo;
pub use run::{Effect, Request, Restored, restore};
