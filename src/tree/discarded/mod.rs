//! Discarded work: what a removal, an undo or a rollback would have destroyed the only copy of.
//!
//! Files are moved, not hashed. That costs only what was changed, runs no filter, puts no untracked secret into the
//! object store, and leaves plain files that a person can read. A ref holds the commits against `git gc`.

mod displace;
mod entry;
mod record;
mod restore;
mod survey;

use std::{path::Path, time::Duration};

use super::trash;
use crate::{
    call::{Call, log},
    error::Result,
    git::Repository,
};
pub(super) use displace::{displace, keep_files};
pub use displace::{keeping_staged, put_leftovers_back, set_leftovers_aside};
pub use entry::DiscardedEntry;
pub(super) use entry::{delete, delete_unfinished, files_of};
pub use record::Record;
pub use restore::{awaiting, bring_back};
pub use survey::{Files, Work};

/// Git's own grace for unreachable objects.
pub const LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// With their ids, newest first. None outside a repository.
pub fn list(root: &Path, call: &Call) -> Result<Vec<(String, Record)>> {
    Repository::containing(root, call)?.map_or(Ok(Vec::new()), |root| entry::all(&root))
}

/// Deletes the entries of at least this age, and gives their ids.
pub fn prune(root: &Path, age: Duration, call: &Call) -> Result<Vec<String>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let old = ids_older_than(&root, age)?;
    call.check()?;
    call.pass_point_of_no_return();
    let (phase, mut deleted) = (call.phase("prune", Some(old.len() as u64)), Vec::new());
    for id in old {
        deleted.extend(entry::delete_unless_in_use(&root, &id)?.then_some(id));
        phase.advance(1)?;
    }
    trash::empty(call, &root.layout, &entry::folder(&root.layout));
    phase.finish();
    Ok(deleted)
}

/// Deletes what has expired. What resists is left for the next removal.
pub fn sweep(root: &Repository) {
    for id in ids_older_than(root, LIFETIME).unwrap_or_default() {
        if let Err(cause) = entry::delete_unless_in_use(root, &id) {
            log!(root.call, "the expired work {id} stays, for {}", cause.code.as_str());
        }
    }
}

fn ids_older_than(root: &Repository, age: Duration) -> Result<Vec<String>> {
    Ok(entry::all(root)?.into_iter().filter(|(_, record)| record.age() >= age).map(|(id, _)| id).collect())
}
