//! Bringing a checkpoint's files back.
//!
//! `run` is the call. It adds the `incoming` work to the checkpoint's files, makes a `plan`, stores the `undo` durably,
//! and only then has `rewind` change any file.

mod incoming;
mod plan;
mod rewind;
pub mod run;
pub mod undo;
