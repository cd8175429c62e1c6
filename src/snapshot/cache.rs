//! What a process remembers of recent sessions, so that the next commit has less to compress or to fetch.
//!
//! The caches are shared by all stores, so that their bounds hold however many are opened. Neither is trusted: each of
//! an archive's segments is checked as it is reused, and a manifest counts only for the hash that it was read under.

use std::{
    collections::VecDeque,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use super::history::Manifest;
use crate::fs::platform;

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

pub struct Cache<T> {
    /// A session's folder, the size of its value, and the value. Oldest first.
    entries: VecDeque<(PathBuf, u64, T)>,
    most_entries: usize,
    most_bytes: u64,
}

impl<T: Clone> Cache<T> {
    pub const fn new(most_entries: usize, most_bytes: u64) -> Self {
        Self { entries: VecDeque::new(), most_entries, most_bytes }
    }

    pub fn get(&self, folder: &Path) -> Option<T> {
        self.entries.iter().rfind(|(key, ..)| key == folder).map(|(.., value)| value.clone())
    }

    pub fn put(&mut self, folder: &Path, value: T, size: u64) {
        self.forget(folder);
        self.entries.push_back((folder.to_owned(), size, value));
        while self.entries.len() > self.most_entries
            || self.entries.iter().map(|(_, size, _)| size).sum::<u64>() > self.most_bytes
        {
            self.entries.pop_front();
        }
    }

    pub fn forget(&mut self, folder: &Path) {
        self.entries.retain(|(key, ..)| key != folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_entries_make_room() {
        let mut cache = Cache::new(4, 100);
        for name in ["a", "b", "a", "c"] {
            cache.put(Path::new(name), (), 50);
        }
        assert_eq!(["a", "b", "c"].map(|name| cache.get(Path::new(name)).is_some()), [true, false, true]);
        for number in 0..=4 {
            cache.put(Path::new(&number.to_string()), (), 1);
        }
        assert_eq!([0, 4].map(|it| cache.get(Path::new(&it.to_string())).is_some()), [false, true]);
    }
}
