//! The conversation in a checkpoint, and the folder that holds the checkpoints.

pub mod document;
pub mod folder;
pub mod id;
pub mod listing;
pub mod markdown;
pub mod memo;
pub mod recent;
pub mod shared;
pub mod summary;
