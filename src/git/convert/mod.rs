//! Turning a blob into a file and back: attributes, line endings and filters.

pub mod attributes;
pub mod content;
pub mod eol;
pub mod filter;
