//! Bringing a checkpoint's files back.
//!
//! `run` is the call. It makes a `plan`, stores the `undo` durably, and only then has `rewind` change any file.

mod plan;
mod rewind;
pub mod run;
pub mod undo;
