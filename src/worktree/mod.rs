//! The life of an agent's worktree, written once over git's verbs and the [locked tree](crate::tree).
//!
//! `item` and `agent` are the two classes that callers have. Each feature adds its methods to the first: `open`,
//! `commit`, `status`, `sync`, `land`, `remove`, and [`transfer`] to another clone. A feature decides what is to be
//! done, takes the tree's lock for that [`Intent`](crate::tree::Intent), and asks for one of its steps.

mod agent;
mod commit;
mod item;
mod land;
mod list;
mod open;
mod remove;
#[expect(clippy::disallowed_methods, reason = "a spare is nobody's working tree")]
pub mod spares;
mod status;
mod sync;
pub mod transfer;

pub use agent::AgentWorktree;
pub use commit::staging::Committed;
pub use item::IsolatedWorktree;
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
