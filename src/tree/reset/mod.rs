//! What a worktree holds, and how to bring it to something else that a turn has saved.
//!
//! A `survey` reads the worktree's `state`. A `plan` is the update from there to another state, and `keep` makes
//! discarded work of what that update would lose.

mod ignored_again;
pub mod keep;
pub mod plan;
pub mod state;
pub mod survey;
