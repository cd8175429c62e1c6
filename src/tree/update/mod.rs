//! The one way to change the files of a working tree that someone may be editing. Git works trees out and converts
//! files, but never writes them into the tree.
//!
//! 1. `plan` finds the edits in the way, and by its [`OnEdit`](plan::OnEdit) refuses, carries them along, or keeps them
//!    as discarded work. It changes nothing.
//! 2. `apply` replaces the files, and then the index, all or nothing. Each old file stays among the `backups`.
//! 3. `undo` is an update back to those, after a later failure or a kill. It needs no space for the files.

pub mod apply;
pub mod backups;
mod contents;
mod lossy;
pub mod plan;
pub mod undo;
