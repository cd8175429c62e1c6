//! The note that says which step is under way in a working tree. It outlives a killed process.
//!
//! `step` has what a journal can say, `guard` its life, and `note` the file format, which other notes share.

pub mod guard;
pub mod note;
pub mod step;
