//! The steps that the journal names, each with its recovery.

pub mod create;
pub mod follow;
pub mod switch;
pub mod sync;
