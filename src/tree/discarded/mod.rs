//! Discarded work: what a removal, an undo or a rollback would have destroyed the only copy of.
//!
//! Files are moved, not hashed. That costs only what was changed, runs no filter, puts no untracked secret into the
//! object store, and leaves plain files that a person can read. A ref holds the commits against `git gc`.
//!
//! `survey` finds what must be kept, by the rule in `account`, and `late` adds what was written meanwhile. An `entry`
//! holds it until `restore` brings it back, or its `expiry` comes. `thinning` takes the rest out of its
//! folder, and `lfs` keeps the contents that it points to. The entries lie on one `shelf`, and a `summary` spares most
//! calls from reading them all.

mod account;
mod caches;
mod displace;
mod entry;
mod expiry;
mod late;
mod lfs;
mod record;
mod restore;
mod shelf;
mod summary;
mod survey;
mod thinning;

use std::path::Path;

use crate::{
    call::Call,
    error::{Error, Result, error},
    git::Repository,
};
pub use caches::Caches;
pub(super) use displace::{displace, keep_commits, keep_files};
pub use displace::{keeping_staged, put_leftovers_back, set_leftovers_aside};
pub use entry::{DiscardedEntry, delete};
pub(super) use entry::{delete_unfinished, with_submodules};
pub use expiry::{LIFETIME, prunable, prune, sweep};
pub use late::SecondLook;
pub(super) use late::{Late, keep_after_kill};
pub use record::{Reason, Record};
pub use restore::{awaiting, bring_back, bring_back_the_rest, waiting_for};
pub(super) use shelf::files_of;
pub use shelf::folder;
pub use survey::{Files, Survey, Work};

pub struct Listed {
    pub id: String,
    pub record: Record,
    /// Of the files that the entry holds.
    pub bytes: u64,
}

/// Newest first. None outside a repository.
pub fn list(root: &Path, call: &Call) -> Result<Vec<Listed>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let measured = |(id, record): (String, Record)| Ok(Listed { bytes: entry::size(&root, &id, &record)?, id, record });
    shelf::all(&root)?.into_iter().map(measured).collect()
}

/// The record of a whole entry. It takes no lock.
pub fn record_of(root: &Repository, id: &str) -> Result<Record> {
    shelf::all(root)?
        .into_iter()
        .find_map(|(known, record)| (known == id).then_some(record))
        .ok_or_else(|| unknown(root, id))
}

pub fn unknown(root: &Repository, id: &str) -> Error {
    error!(InvalidArgument, "{} has no discarded work with the id {id:?}", root.top().display())
}
