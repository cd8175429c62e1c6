//! The steps that the journal names. Each file has a step, and what the next call does if that step is killed.
//!
//! `merge`, `switch` and `sync` share a `checkout`. `follow` is the item's part of a landing.

pub mod checkout;
pub mod commit;
#[expect(clippy::disallowed_methods, reason = "its undo deletes a checkout that nobody has worked in")]
pub mod create;
pub mod follow;
pub mod merge;
#[expect(clippy::disallowed_methods, reason = "to make room is to pass the point of no return")]
pub mod remove;
#[expect(clippy::disallowed_methods, reason = "it deletes the repositories that it has kept")]
pub mod reset;
pub mod switch;
pub mod sync;
