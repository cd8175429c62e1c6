//! What a process remembers of recent sessions, so that the next commit has less to compress or to fetch.
//!
//! The caches are shared by all stores, so that their bounds hold however many are opened. Neither is trusted: each of
//! an archive's segments is checked as it is reused, and a manifest counts only for the hash that it was read under.

use std::{
    fs::File,
    path::Path,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use super::history::Manifest;
use crate::fs::{cache::Cache, platform};

/// An open file without a name: it takes no memory, and vanishes with the process.
#[derive(Clone)]
pub struct Recent {
    pub file: Arc<File>,
    pub content_hash: Option<String>,
}

/// The last whole archive of each session on a remote store.
pub fn archives() -> MutexGuard<'static, Cache<Recent>> {
    static CACHE: LazyLock<Mutex<Cache<Recent>>> =
        LazyLock::new(|| Cache::new((platform::open_file_limit() / 16).min(128) as usize, 1 << 30).into());
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

type Hashed = (String, Arc<Manifest>);

/// The last manifest of each session, with its hash.
pub fn manifests() -> MutexGuard<'static, Cache<Hashed>> {
    static CACHE: Mutex<Cache<Hashed>> = Mutex::new(Cache::new(1024, 16 << 20));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn forget(folder: &Path) {
    archives().forget(folder);
    manifests().forget(folder);
}
