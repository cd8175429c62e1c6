//! Replacing some of a store's packs, and all of its loose objects, by new packs.
//!
//! The new packs are published before the old files are deleted, so a kill only leaves some objects twice.

use std::collections::HashSet;

use super::{
    lender::Lender,
    objects::{Objects, Place},
    writer::PackWriter,
};
use crate::{
    call::Call,
    error::Result,
    git::{Id, PackFile},
};

pub struct Repack<'a> {
    pub call: &'a Call,
    pub objects: &'a Objects,
    pub writer: &'a PackWriter,
    pub lender: &'a Lender,
    /// The names of the packs that are to go.
    pub leaving: &'a HashSet<String>,
    /// `None` if every object is needed.
    pub needed: Option<&'a HashSet<Id>>,
}

impl Repack<'_> {
    /// Gives the writer a sound copy of each needed object that would otherwise be lost.
    pub fn run(&self) -> Result<()> {
        let is_needed = |id: &Id| self.needed.is_none_or(|needed| needed.contains(id));
        for pack in self.objects.packs.iter().filter(|pack| self.leaves(pack)) {
            for entry in pack.entries().iter().filter(|entry| is_needed(&entry.id)) {
                if self.stays(entry.id)? || PackWriter::is_linked(pack) && self.is_lent(entry.id) {
                    continue;
                }
                match pack.copyable(entry).filter(|bytes| PackWriter::can_share_a_pack(bytes.len() as u64)) {
                    Some(bytes) => self.writer.add_entry(entry.id, bytes)?,
                    None => self.compress_again(Place::Pack(pack), entry.id)?,
                }
            }
        }
        for &id in self.objects.loose_ids.iter().filter(|id| is_needed(id)) {
            if !self.stays(id)? {
                self.compress_again(Place::Loose(&self.objects.loose), id)?;
            }
        }
        Ok(())
    }

    fn leaves(&self, pack: &PackFile) -> bool {
        self.leaving.contains(pack.name())
    }

    fn is_lent(&self, id: Id) -> bool {
        self.lender.size_of(id).is_some_and(|size| self.lender.lend(self.writer, id, size))
    }

    fn stays(&self, id: Id) -> Result<bool> {
        self.call.check()?;
        Ok(self.objects.has_sound(self.call, id, |pack| !self.leaves(pack))? || self.writer.has(id))
    }

    /// A damaged copy is left out.
    fn compress_again(&self, place: Place, id: Id) -> Result<()> {
        if place.is_sound(self.call, id)?
            && let Some(object) = place.open(id)?
        {
            self.writer.add(object.kind, object.size, |sink| place.pour(self.call, id, object, sink).map(drop))?;
        }
        Ok(())
    }
}
