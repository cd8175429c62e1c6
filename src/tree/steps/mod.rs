//! The steps that the journal names. Each file has a step, and what the next call does if that step is killed.
//!
//! `merge`, `switch` and `sync` share a `checkout`. `follow` is the item's part of a landing.

pub mod checkout;
pub mod commit;
pub mod create;
pub mod follow;
pub mod merge;
pub mod remove;
pub mod reset;
pub mod switch;
pub mod sync;
