//! The only code that names napi: it maps arguments and results, and keeps work off the event loop.

pub mod checkpoint;
pub mod outcome;
pub mod schedule;
pub mod snapshot;
pub mod worktree;
