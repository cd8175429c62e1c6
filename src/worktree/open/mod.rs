//! Making a worktree, or taking one up again.

pub mod copy_ignored;
pub mod create;
pub mod extras;
pub mod repair;
