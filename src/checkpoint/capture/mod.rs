//! The workspace's files in a checkpoint.
//!
//! A capture is a commit in a private git object store. Each call holds the store's lock from start to end, so pruning
//! never meets objects whose checkpoint is still to be written.
//!
//! - `create` and `diff` are the calls. `find` gets from a checkpoint to its capture.
//! - `survey` walks the workspace. `scope` says which files count, and `intake` reads each file that `stamps` cannot
//!   vouch for. `database` keeps a SQLite database with its side files.
//! - `store` holds the objects, and `needed` says which of them may be freed.
//! - `commit` and `tree` are the stored format. The manifest in a commit has `ignored` and `modes`, in an `encoding`.
//! - `inventory` is a capture or a survey, path by path. `selection` and `spellings` match paths with it.

pub mod commit;
pub mod create;
pub mod database;
pub mod diff;
pub mod encoding;
pub mod find;
mod ignored;
pub mod intake;
pub mod inventory;
mod modes;
pub mod needed;
pub mod scope;
pub mod selection;
pub mod spellings;
pub mod stamps;
pub mod store;
pub mod survey;
pub mod tree;
