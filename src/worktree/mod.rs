//! The life of an agent's worktree, with its guards, written once over git's verbs.
//!
//! A call that writes takes its working tree's [`lock`], and notes in a [`journal`] any step that a kill could leave
//! half done. The next such call on that tree first completes or undoes that step. Reads take no lock. Whatever a
//! removal would destroy the only copy of goes to the [`discarded`] work.

mod agent;
pub mod commit;
mod isolated;
pub mod land;
mod list;
pub mod open;
pub mod remove;
pub mod spares;
mod status;
pub mod transfer;

pub use crate::tree::steps::sync::Synced;
pub use agent::AgentWorktree;
pub use commit::Committed;
pub use isolated::{IsolatedWorktree, Opened, Setup};
pub use land::{
    Request as LandRequest, Verification,
    integrate::{Integration, Preview},
};
pub use list::{Condition, WorktreeInfo, list};
pub use open::extras::Extras;
pub use remove::Unsaved;
