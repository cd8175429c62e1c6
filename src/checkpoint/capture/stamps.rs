//! What the last capture stored for each file and folder, so that what is unchanged need not be read or written.
//!
//! It is only a cache: if it is missing, damaged or of another version, every file is read. It is written only
//! after a flush, and also names the store's packs. While all of those are there, no object has left the store.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    path::PathBuf,
};

use super::{
    store::{HASH_KIND, Store},
    surveyed::SurveyedFolder,
};
use crate::{
    error::Result,
    fs::{
        atomic::{self, Survives},
        confined::{self, Kind},
        remove,
        stamp::Stamp,
    },
    git::{Id, ObjectKind},
};

/// The header is followed by a section for each folder, and then by the BLAKE3 of the sections.
const HEADER: &[u8] = b"agent-state stamps 2\n";
/// The section for the store's packs. No path begins with a slash.
const STORE_SECTION: &[u8] = b"/";

/// The length of a SHA-1, which is the store's hash.
const ID_BYTES: usize = 20;

/// A record is a key and an id.
/// A section is the record of its folder, the count of its files, and their records, sorted.
type Record = [u8; size_of::<Key>() + ID_BYTES];
pub type Key = u64;

/// Another Rust release may hash differently, which costs one slow capture.
fn key(value: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn file_key(path: &[u8], stamp: &Stamp) -> Key {
    key((path, stamp.modified, stamp.changed, stamp.size, stamp.device, stamp.inode))
}

fn key_of(record: &Record) -> Key {
    record.first_chunk().copied().map_or(0, Key::from_le_bytes)
}

/// A folder's section. Its path is relative to the workspace, and the objects must all be in the store.
pub fn section(path: &[u8], tree: Id, mut files: Vec<(Key, Id)>) -> Vec<u8> {
    files.sort_unstable_by_key(|(key, _)| *key);
    let mut bytes = Vec::with_capacity((files.len() + 2) * size_of::<Record>());
    for part in [&key(path).to_le_bytes()[..], tree.as_bytes(), &(files.len() as u32).to_le_bytes()] {
        bytes.extend_from_slice(part);
    }
    for (key, id) in files {
        bytes.extend_from_slice(&key.to_le_bytes());
        bytes.extend_from_slice(id.as_bytes());
    }
    bytes
}

/// For each folder's key: the folder's record, and where in `bytes` the records of its files are.
type Sections = HashMap<Key, (Record, Range<usize>)>;

fn find_sections(bytes: &[u8]) -> Option<Sections> {
    let (body, digest) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>()?;
    let mut rest = body.strip_prefix(HEADER).filter(|sections| blake3::hash(sections) == *digest)?;
    const USUAL_SECTION_BYTES: usize = 80;
    let mut sections = Sections::with_capacity(rest.len() / USUAL_SECTION_BYTES);
    while let Some((folder, after)) = rest.split_first_chunk() {
        let (count, files) = after.split_first_chunk()?;
        rest = files.get((u32::from_le_bytes(*count) as usize).checked_mul(size_of::<Record>())?..)?;
        sections.insert(key_of(folder), (*folder, body.len() - files.len()..body.len() - rest.len()));
    }
    Some(sections)
}

pub struct Stamps<'a> {
    store: &'a Store,
    bytes: Vec<u8>,
    sections: Sections,
    pub has_all_packs: bool,
}

/// What is known of one folder.
#[derive(Clone, Copy, Default)]
pub struct FolderStamps<'a> {
    folder: Option<&'a Record>,
    files: &'a [Record],
}

impl FolderStamps<'_> {
    pub fn tree(&self) -> Option<Id> {
        self.folder?.last_chunk().copied().map(Id::Sha1)
    }

    pub fn file(&self, key: Key) -> Option<Id> {
        self.files[self.files.binary_search_by_key(&key, key_of).ok()?].last_chunk().copied().map(Id::Sha1)
    }
}

impl<'a> Stamps<'a> {
    pub fn load(store: &'a Store) -> Result<Self> {
        let bytes = confined::read(&file(store), Kind::File).unwrap_or_default();
        let sections = find_sections(&bytes).unwrap_or_default();
        let mut stamps = Self { store, bytes, sections, has_all_packs: false };
        // One object is read as a sample: what damages a store seldom damages little.
        if stamps.of(b"").tree().is_none_or(|top| store.verify(top, ObjectKind::Tree).is_err()) {
            stamps.sections.clear();
        }
        let packs: HashSet<_> = store.pack_names()?.iter().map(key).collect();
        stamps.has_all_packs = stamps.of(STORE_SECTION).files.iter().all(|record| packs.contains(&key_of(record)));
        Ok(stamps)
    }

    pub fn of(&self, folder: &[u8]) -> FolderStamps<'_> {
        let Some((record, files)) = self.sections.get(&key(folder)) else { return FolderStamps::default() };
        FolderStamps { folder: Some(record), files: self.bytes[files.clone()].as_chunks().0 }
    }

    /// Passes on an id from this cache, unless its object has left the store.
    pub fn if_still_stored(&self, id: Option<Id>) -> Result<Option<Id>> {
        let Some(id) = id else { return Ok(None) };
        Ok((self.has_all_packs || self.store.has(id)?).then_some(id))
    }

    /// The store must have been flushed. A failure only costs the next capture time.
    pub fn replace(store: &Store, top: &SurveyedFolder) {
        let Ok(packs) = store.pack_names() else { return };
        let packs = packs.iter().map(|name| (key(name), HASH_KIND.null()));
        let mut bytes = [HEADER, &section(STORE_SECTION, HASH_KIND.null(), packs.collect())].concat();
        top.all().for_each(|folder| bytes.extend_from_slice(&folder.stamp_section));
        bytes.extend(*blake3::hash(&bytes[HEADER.len()..]).as_bytes());
        // A rename over an existing file would have ext4 write the new file out first.
        Self::forget(store);
        let _ = atomic::write(&file(store), &store.path().join("staging"), &bytes, Survives::Kill);
    }

    /// Has the next capture read every file, and so mend what is damaged in the store.
    pub fn forget(store: &Store) {
        let _ = remove::file(&file(store));
    }
}

fn file(store: &Store) -> PathBuf {
    store.path().join("stamps")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_cache_with_a_true_digest_stays_in_bounds() {
        let mut dice = fastrand::Rng::with_seed(1);
        let whole = [
            section(b"", Id::Sha1([1; 20]), vec![(7, Id::Sha1([2; 20]))]),
            section(b"a", Id::Sha1([3; 20]), Vec::new()),
        ]
        .concat();
        let sealed = |sections: &[u8]| [HEADER, sections, blake3::hash(sections).as_bytes()].concat();
        assert_eq!(find_sections(&sealed(&whole)).unwrap().len(), 2);
        for _ in 0..20_000 {
            let mut forged = whole[..dice.usize(1..=whole.len())].to_vec();
            let at = dice.usize(..forged.len());
            forged[at] = dice.u8(..);
            let bytes = sealed(&forged);
            assert!(
                find_sections(&bytes).unwrap_or_default().into_values().all(|(_, files)| bytes.get(files).is_some())
            );
        }
    }
}
