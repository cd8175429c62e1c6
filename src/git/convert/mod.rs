//! Turning a blob into a file and back: attributes, line endings and filters.

pub mod attributes;
pub mod eol;
pub mod filter;
mod in_memory;
pub mod to_disk;
pub mod to_repository;
