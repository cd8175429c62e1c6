//! The one answer to "which commit is the base" and "which commits are the item's own".
//!
//! A merge base is wrong about an item once anything was squashed or rebased, or if the item began ahead of its base. Of the
//! commits that its `base` lacks, an item's own are those that
//!
//! - have not `landed` under other ids,
//! - the base's upstream lacks too, and
//! - come after its `forks`.
//!
//! `range` holds those commits, and `work` sorts them out.

pub mod base;
pub mod forks;
pub mod landed;
pub mod range;
pub mod work;
