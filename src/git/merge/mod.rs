//! Merging. Neither route changes a file here: a merge is worked out as a tree, and the caller checks that out.
//!
//! `predict` works the tree out in process, with the files that `renames` has followed. `options` reads the settings for
//! a merge commit, and `state` has the files by which git knows that a merge is under way.

pub mod options;
pub mod predict;
mod renames;
pub mod state;
