//! What takes two features, which do not know each other.
//!
//! - `turn` stores a worktree with a session.
//! - `checkpoints` carries a worktree's checkpoints over its removal.

pub mod checkpoints;
mod turn;

pub use turn::{Next, Turn};
