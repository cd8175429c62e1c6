//! Counting the bytes that objects take in a store, or will take once it is pruned.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    lender::Lender,
    objects::{Objects, entries_of},
    writer::PackWriter,
};
use crate::{
    error::{IoContext, Result},
    git::{Id, PackFile},
};

/// The bytes of a growing set of objects.
pub struct Usage {
    store: PathBuf,
    objects: Arc<Objects>,
    lender: Lender,
    /// For each pack that has been met, by its name, the length of each entry. A pack of the repository's has none.
    lengths: HashMap<String, HashMap<Id, u64>>,
}

impl Usage {
    pub(super) fn new(store: &Path, objects: Arc<Objects>, lender: Lender) -> Self {
        Self { store: store.to_owned(), objects, lender, lengths: HashMap::new() }
    }

    /// Gives the bytes that this object adds. The first object of a pack also bears the pack's own bytes.
    pub fn add(&mut self, id: Id) -> Result<u64> {
        let Some(pack) = self.objects.pack_of(id) else {
            let file = self.objects.loose.file_of(id);
            let found = fs::symlink_metadata(&file).unless_missing("inspect", &file)?;
            return Ok(found.map_or(0, |found| found.len() + PackWriter::BYTES_PER_OBJECT));
        };
        let mut own_bytes = 0;
        let lengths = self.lengths.entry(pack.name().to_owned()).or_insert_with(|| {
            if self.lender.shares(pack) {
                return HashMap::new();
            }
            own_bytes = PackWriter::BYTES_PER_PACK;
            pack.entries().into_iter().map(|entry| (entry.id, entry.range.end - entry.range.start)).collect()
        });
        // Pruning links the repository's present packs in place of one that git has replaced.
        let is_lent = || PackWriter::is_linked(pack) && self.lender.holds(id);
        let length = lengths.get(&id).filter(|_| !is_lent()).map(|length| whole_length(pack, id, *length));
        Ok(length.map_or(own_bytes, |length| length.saturating_add(own_bytes + PackWriter::BYTES_PER_OBJECT)))
    }

    /// What the store takes besides its objects.
    pub fn own_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for (_, entry) in entries_of(&self.store)? {
            let found = entry.metadata().unless_missing("inspect", &entry.path())?;
            bytes += found.filter(|found| found.is_file()).map_or(0, |found| found.len());
        }
        Ok(bytes)
    }
}

/// A delta is stored whole when its pack is thinned out.
fn whole_length(pack: &PackFile, id: Id, length: u64) -> u64 {
    if pack.is_delta(id) { pack.size_of(id).unwrap_or(length) } else { length }
}
