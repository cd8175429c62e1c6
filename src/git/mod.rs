//! Git.

pub mod ignore;
