//! Keeps a coding agent's work safe: git worktrees, conversation checkpoints and session snapshots.
//!
//! Imports run one way: `node` → `handover` → `worktree`, `checkpoint`, `snapshot` → `tree` → `git` → `fs` → `call` →
//! `error`. `docs/internals/architecture.md` has the map, and `clippy.toml` the calls that only some modules may make.

pub mod call;
#[expect(clippy::disallowed_methods, reason = "it has a folder of its own, and rewinds files through the applier")]
pub mod checkpoint;
pub mod error;
mod fault;
#[expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "these calls are built here")]
pub mod fs;
#[expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "it writes the git folder, and new checkouts")]
pub mod git;
pub mod handover;
pub mod node;
mod number;
mod parallel;
#[expect(clippy::disallowed_methods, reason = "a session's folder is no working tree")]
pub mod snapshot;
mod timestamp;
#[expect(clippy::disallowed_types, reason = "it holds the lock")]
pub mod tree;
pub mod worktree;
