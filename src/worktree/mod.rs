//! The life of an agent's worktree, with its guards, written once over git's verbs.
//!
//! A call that writes takes its working tree's [`lock`], and notes in a [`journal`] any step that a kill could leave
//! half done. The next such call on that tree first completes or undoes that step. Reads take no lock. Whatever a
//! removal would destroy the only copy of goes to the [`discarded`] work.

mod agent;
mod commit;
mod conflicts;
mod copy;
mod copy_ignored;
mod create;
pub mod discarded;
mod extras;
mod guards;
mod integrate;
mod isolated;
mod journal;
mod land;
mod leftovers;
mod list;
mod lock;
mod nested;
mod overwrite;
mod own_folders;
mod ownership;
mod paths;
mod recovery;
mod remove;
mod repair;
pub mod spares;
mod state;
mod status;
mod submodules;
mod switch;
mod sync;
pub mod transfer;
mod trash;
mod uncreate;
mod unmerge;
mod unwanted;

pub use agent::AgentWorktree;
pub use commit::Committed;
pub use extras::Extras;
pub use integrate::{Integration, Preview};
pub use isolated::{IsolatedWorktree, Opened, Setup};
pub use land::{Request as LandRequest, Verification};
pub use list::{Condition, WorktreeInfo, list};
pub use remove::Unsaved;
pub use sync::Synced;
