//! The workspace's files in a checkpoint.
//!
//! A capture is a commit in a private git object store. Each call holds the store's lock from start to end, so pruning
//! never meets objects whose checkpoint is still to be written.
//!
//! - `create` and `diff` are the calls. `find` gets from a checkpoint to its capture.
//! - `survey` walks the workspace. `scope` says which files count, and `intake` reads each file that `stamps` cannot
//!   vouch for. `database` keeps a SQLite database with its side files. The result is a tree of `surveyed` folders,
//!   which the next capture of a `watched` workspace builds on.
//! - `store` holds the objects, and `needed` says which of them may be freed.
//! - `commit` and `tree` are the stored format. The manifest in a commit has `ignored` and `modes`, in an `encoding`.
//! - `compare` lists two captures where they differ, each as an `inventory`. `selection` and `spellings` match paths
//!   with those, and `lookup` finds a single path in a capture.

pub mod commit;
pub mod compare;
pub mod create;
pub mod database;
pub mod diff;
pub mod encoding;
pub mod find;
mod ignored;
pub mod intake;
pub mod inventory;
mod lookup;
mod modes;
pub mod needed;
pub mod scope;
pub mod selection;
pub mod spellings;
pub mod stamps;
pub mod store;
pub mod survey;
mod surveyed;
pub mod tree;
mod watched;
