//! Keeps a coding agent's work safe: git worktrees, conversation checkpoints and session snapshots.
//!
//! Imports run one way: `node` → `handover` → `worktree`, `checkpoint`, `snapshot` → `git` → `fs` → `call` → `error`.

pub mod call;
pub mod checkpoint;
pub mod error;
mod fault;
pub mod fs;
pub mod git;
pub mod handover;
pub mod node;
mod number;
mod parallel;
pub mod snapshot;
mod timestamp;
pub mod tree;
pub mod worktree;
