//! The life of an agent's worktree, written once over git's verbs and the [locked tree](crate::tree).
//!
//! `item` and `agent` are the two classes that callers have. Each feature adds its methods to the first: `open`,
//! `commit`, `status`, `watch`, `sync`, `land`, `remove`, and [`transfer`] to another clone. A feature decides what is to be
//! done, takes the tree's lock for that [`Intent`](crate::tree::Intent), and asks for one of its steps. All of them ask
//! `own` for the base's commit, and for the commits that are the item's own.

mod agent;
mod commit;
mod history;
mod item;
mod items;
mod land;
mod list;
mod open;
mod own;
mod remove;
#[expect(clippy::disallowed_methods, reason = "a spare is nobody's working tree")]
pub mod spares;
mod status;
mod sync;
pub mod transfer;
mod watch;

pub use agent::AgentWorktree;
pub use commit::staging::Committed;
pub use history::{Side, discarded_commits};
pub use item::IsolatedWorktree;
pub use items::{ItemInfo, Presence, list_items};
pub use land::{
    integrate::{Integration, Preview},
    request::Request as LandRequest,
    verify::Verification,
};
pub use list::{Condition, WorktreeInfo, list};
pub use open::{
    extras::Extras,
    item::{Opened, Setup},
};
pub use remove::Unsaved;
pub use status::ItemStatus;
pub use sync::SyncStrategy;
pub use watch::StatusWatch;
