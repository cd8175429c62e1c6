//! The only code that names napi: it maps arguments and results, and keeps work off the event loop.

pub mod call;
pub mod checkpoint;
pub mod discarded;
pub mod items;
pub mod landing;
mod outcome;
pub mod runtime;
pub mod schedule;
pub mod snapshot;
pub mod snapshot_files;
pub mod snapshot_history;
pub mod snapshot_stores;
pub mod snapshot_turn;
pub mod status;
pub mod worktree;
