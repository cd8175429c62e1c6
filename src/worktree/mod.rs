//! The life of an agent's worktree, with its guards, written once over git's verbs.
//!
//! A call that writes takes its working tree's [`turn`], and notes in a [`journal`] any step that a kill could leave
//! half done. The next such call on that tree first completes or undoes that step. Reads take no lock.

mod agent;
mod commit;
mod copy_ignored;
mod create;
mod guards;
mod integrate;
mod isolated;
mod journal;
mod list;
mod nested;
mod overwrite;
mod paths;
mod remove;
mod site;
mod turn;
mod unmerge;

pub use agent::AgentWorktree;
pub use commit::Committed;
pub use integrate::{Integration, Preview};
pub use isolated::{IsolatedWorktree, Opened};
pub use list::{Condition, WorktreeInfo, list};
