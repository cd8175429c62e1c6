//! Which content each file had at the last capture, so that an unchanged file need not be read.
//!
//! It is only a cache: if it is missing, damaged or of another version, every file is read.

use std::path::PathBuf;

use super::objects::{Id, Objects};
use crate::fs::{
    atomic::{self, Survives},
    confined::{self, Kind},
    remove,
    stamp::Stamp,
};

/// Then sorted records, then the BLAKE3 of those.
const HEADER: &[u8] = b"agent-state stamps 1\n";

/// A digest of a path and its stamp.
pub type Key = [u8; 16];
/// A key, then the id of the content.
pub type Record = [u8; size_of::<Key>() + size_of::<Id>()];

pub fn key(path: &[u8], stamp: &Stamp) -> Key {
    let Stamp { modified, changed, size, device, inode, .. } = *stamp;
    let nanoseconds = u64::from(modified.1) << 32 | u64::from(changed.1);
    let numbers = [modified.0.cast_unsigned(), changed.0.cast_unsigned(), nanoseconds, size, device, inode];
    let digest = blake3::hash(&[numbers.map(u64::to_le_bytes).as_flattened(), path].concat());
    std::array::from_fn(|index| digest.as_bytes()[index])
}

pub fn record(key: &Key, id: &Id) -> Record {
    std::array::from_fn(|index| key.get(index).copied().unwrap_or_else(|| id[index - key.len()]))
}

#[derive(Default)]
pub struct Stamps(Vec<Record>);

impl Stamps {
    pub fn load(objects: &Objects) -> Self {
        let bytes = confined::read(&file(objects), Kind::File).unwrap_or_default();
        match bytes.strip_prefix(HEADER).and_then(<[u8]>::split_last_chunk::<{ blake3::OUT_LEN }>) {
            Some((records, digest)) if blake3::hash(records) == *digest => Self(records.as_chunks().0.to_vec()),
            _ => Self::default(),
        }
    }

    pub fn content_of(&self, key: &Key) -> Option<Id> {
        let index = self.0.binary_search_by_key(&as_number(key), |record| as_number(record)).ok()?;
        self.0[index].last_chunk().copied()
    }

    /// A failure only costs the next capture time.
    pub fn replace(&self, objects: &Objects, mut records: Vec<Record>) {
        records.sort_unstable_by_key(|record| as_number(record));
        if records != self.0 {
            let bytes = [HEADER, records.as_flattened(), blake3::hash(records.as_flattened()).as_bytes()].concat();
            // A rename over an existing file would have ext4 write the new one out first.
            Self::forget(objects);
            let _ = atomic::write(&file(objects), &objects.path().join("staging"), &bytes, Survives::Kill);
        }
    }

    /// Has the next capture read every file, and so mend what is damaged in the store.
    pub fn forget(objects: &Objects) {
        let _ = remove::file(&file(objects));
    }
}

/// A key, or a record's key, in a form that is quick to compare.
fn as_number(bytes: &[u8]) -> u128 {
    bytes.first_chunk().copied().map_or(0, u128::from_be_bytes)
}

fn file(objects: &Objects) -> PathBuf {
    objects.path().join("stamps")
}
