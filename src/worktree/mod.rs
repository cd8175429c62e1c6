//! Worktree.
