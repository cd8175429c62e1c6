//! Bringing a worktree to a state that a turn has saved.

pub mod keep;
pub mod plan;
pub mod state;
pub mod survey;
