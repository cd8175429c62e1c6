//! The indexes that the process has last read or written, so that an unchanged one is not parsed again.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::Index;
use crate::fs::{cache::Cache, stamp::Stamp};

/// For all indexes together. An entry takes about 450 bytes.
const MOST_BYTES: u64 = 96 << 20;
const MOST_INDEXES: usize = 256;

#[derive(Clone)]
pub struct Parsed {
    pub index: Index,
    pub bytes: Arc<Vec<u8>>,
    /// A file with this stamp surely has these bytes. A new index often gets the size and the inode of the last but
    /// one, so within the clock's tick only the bytes can tell.
    pub proof: Option<Stamp>,
}

fn cache() -> MutexGuard<'static, Cache<Parsed>> {
    static CACHE: Mutex<Cache<Parsed>> = Mutex::new(Cache::new(MOST_INDEXES, MOST_BYTES));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn recall(path: &Path) -> Option<Parsed> {
    cache().get(path)
}

pub fn note(path: &Path, parsed: Parsed) {
    let size = parsed.index.size_in_memory() + parsed.bytes.capacity() as u64;
    cache().put(path, parsed, size);
}
