//! The packs of the workspace's repository and its alternates, which a store takes by hard links instead of copying.
//!
//! A pack never changes, so a link to it outlives `git gc`, rewritten history and the loss of `.git`.

use std::{fs, iter, sync::OnceLock};

use super::{objects, writer::PackWriter};
use crate::{
    checkpoint::unreadable::unless_unreadable,
    error::Result,
    fs::special,
    git::{Home, Id, PackFile},
};

/// A larger delta is not borrowed, since reading it would hold it in memory.
const MOST_DELTA_BYTES: u64 = 32 << 20;

/// Each pack comes with whether it could be linked, once that has been tried.
#[derive(Default)]
pub struct Lender(Vec<(PackFile, OnceLock<bool>)>);

impl Lender {
    /// The packs of a repository with another hash do not open, so it lends nothing.
    pub fn of(home: Option<&Home>) -> Result<Self> {
        let Some(home) = home else { return Ok(Self::default()) };
        let own = home.layout.common_dir.join("objects");
        // Where the alternates cannot be read, their objects are copied from the files.
        let alternates = gix_odb::alternate::resolve(own.clone(), &home.layout.top).unwrap_or_default();
        let mut packs = Vec::new();
        for folder in iter::once(own).chain(alternates) {
            packs.extend(unless_unreadable(objects::packs_in(&folder.join("pack")))?.into_iter().flatten());
        }
        Ok(Self(packs.into_iter().map(|pack| (pack, OnceLock::new())).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, id: Id) -> bool {
        self.0.iter().any(|(pack, _)| pack.holds(id))
    }

    /// The size of an object's content, if a pack holds it.
    pub fn size_of(&self, id: Id) -> Option<u64> {
        self.0.iter().find_map(|(pack, _)| pack.size_of(id))
    }

    /// Whether `writer` has linked a pack that holds this object, whose content has that size.
    pub fn lend(&self, writer: &PackWriter, id: Id, size: u64) -> bool {
        self.lend_from(writer, id, size, |pack| pack.holds(id))
    }

    /// As [`lend`](Self::lend), where the object may well have another size.
    pub fn lend_if_of_size(&self, writer: &PackWriter, id: Id, size: u64) -> bool {
        self.lend_from(writer, id, size, |pack| pack.size_of(id) == Some(size))
    }

    fn lend_from(&self, writer: &PackWriter, id: Id, size: u64, has_it: impl Fn(&PackFile) -> bool) -> bool {
        self.0.iter().any(|(pack, is_linked)| {
            has_it(pack)
                && (size <= MOST_DELTA_BYTES || !pack.is_delta(id))
                && *is_linked.get_or_init(|| writer.link(pack))
        })
    }

    /// Whether one of the store's packs is also the repository's, and so takes no space.
    pub fn shares(&self, own: &PackFile) -> bool {
        let identity = |pack: &PackFile| {
            let [file, _] = pack.files();
            special::shared_identity(&file, &fs::symlink_metadata(&file).ok()?)
        };
        let Some(own) = PackWriter::is_linked(own).then(|| identity(own)).flatten() else { return false };
        self.0.iter().any(|(pack, _)| identity(pack) == Some(own))
    }
}
