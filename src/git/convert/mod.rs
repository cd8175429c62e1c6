//! Turning a blob into a file and back: attributes, line endings and filters.

pub mod attributes;
pub mod eol;
pub mod filter;
pub mod to_disk;
pub mod to_repository;
