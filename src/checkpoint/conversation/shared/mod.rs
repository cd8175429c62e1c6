//! Checkpoints that share their messages. Each has a small `record`, which names spans of a `log` in `.messages`.
//!
//! - `save` splits a checkpoint into `lines`, finds them in a log by `matching`, and appends the rest.
//! - `load` puts a checkpoint together again.
//! - `logs` has the folder of logs, with its lock, and frees the lines that no record names. `holders` says which
//!   those are.
//! - `mirror` keeps the logs in the backup too.
//! - `usage` counts the bytes that checkpoints hold there.
//!
//! A session goes on with the log of its newest checkpoint. Whoever appends or frees holds the logs' lock, from before
//! it looks at a log until the record is in place, so freeing never meets lines whose record is still to come.

pub mod holders;
mod lines;
pub mod load;
mod log;
pub mod logs;
mod matching;
mod mirror;
pub mod record;
pub mod save;
pub mod usage;
