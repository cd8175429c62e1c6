//! What one reading of a session's folder found there.

use super::scan::{Entry, Kind};
use crate::snapshot::privacy::Denied;

#[derive(Default)]
pub struct Inventory {
    /// Who cannot read all of it.
    pub denied: Denied,
}

impl Inventory {
    pub(super) fn of(entries: &[Entry]) -> Self {
        let denied_by = |entry: &Entry| match entry.kind {
            Kind::Folder => Denied::by_folder(entry.attributes.mode),
            Kind::Symlink(_) | Kind::Fifo => Denied::default(),
            _ => Denied::by_file(entry.attributes.mode),
        };
        Self { denied: entries.iter().map(denied_by).fold(Denied::default(), Denied::and) }
    }
}
