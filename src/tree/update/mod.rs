//! Changing the files of a working tree that someone may be editing.

pub mod overwrite;
pub mod undo;
