//! A working tree under its lock. Nothing outside this module changes a tree, its index or its HEAD.
//!
//! - [`lock`] is the only door. It waits for the tree, has `recovery` finish or undo what a killed process left, and
//!   applies the `guards` that the call's [`Intent`] asks for.
//! - The [`LockedFolder`] and the [`LockedTree`] that it gives offer the `steps`: commit, merge, switch, sync, reset,
//!   create and remove. Each is noted in the `journal` while it is under way.
//! - Every step that changes files does so through the one `update`, and so does every undo.
//! - Whatever a step would destroy the only copy of goes to the [`discarded`] work.
//! - Reads take no lock, and [`look`] keeps them from seeing half of a step.

#[expect(clippy::disallowed_methods, reason = "it deletes only in the git folder")]
mod abandoned;
mod branch;
#[expect(clippy::disallowed_methods, reason = "it moves whole worktrees, and fills new ones")]
pub mod discarded;
pub mod folder;
pub mod guards;
mod item_record;
#[expect(clippy::disallowed_methods, reason = "it has the point of no return")]
mod journal;
pub mod leftovers;
mod lock;
mod locked;
pub mod look;
#[expect(clippy::disallowed_methods, reason = "it writes only what links a worktree to git")]
mod mend;
pub mod nested;
#[expect(clippy::disallowed_methods, reason = "it writes only our own ignore files")]
pub mod own_folders;
#[expect(clippy::disallowed_methods, reason = "it writes only in the registration")]
pub mod ownership;
mod recovery;
#[expect(clippy::disallowed_methods, reason = "it writes only its note")]
pub mod refused_commit;
mod reset;
#[expect(clippy::disallowed_methods, reason = "it writes only its log")]
mod rewrites;
mod steps;
mod stripped;
#[expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "it writes in git folders, and deletes only the checkout of a submodule that has gone"
)]
pub mod submodules;
#[expect(clippy::disallowed_methods, reason = "it deletes only its note")]
pub mod sync_note;
#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "they stand for other programs")]
mod tests;
#[expect(clippy::disallowed_methods, reason = "it moves and deletes whole folders")]
pub mod trash;
#[expect(clippy::disallowed_methods, reason = "it is the one way")]
mod update;

pub use branch::{Location, LockedBranch, place_of};
pub use item_record::{Extras, Fork, ItemRecord};
pub use journal::{
    note,
    step::{Creation, Landed, Resetting},
};
pub use lock::{Intent, lock, lock_branch};
pub use locked::{LockedFolder, LockedTree, Owner, mutex_of};
pub use reset::{
    state::{Listing, Spelled, WorkState, listing_of},
    survey::Survey,
};
pub use rewrites::Rewrites;
pub use steps::{
    commit::{CommitDetails, Draft},
    create::NewCheckout,
    merge::Merge,
    remove::{Recycler, Removing},
    switch::Switch,
    sync::Synced,
};
pub use update::plan::OnEdit;
