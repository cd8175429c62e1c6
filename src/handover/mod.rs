//! What takes two features, which do not know each other.
//!
//! - `turn` stores a worktree with a session.
//! - `checkpoints` carries a worktree's checkpoints over its removal.
//! - `usage` measures the disk that both take.

pub mod checkpoints;
mod turn;
mod usage;

pub use turn::{Next, Turn};
pub use usage::{DiskUsage, disk_usage};
