//! The last archive of each recent session on a remote store, so that its next commit compresses only what changed.
//!
//! Entries are open files without a name: they take no memory, and vanish with the process. Nothing here is trusted,
//! since each segment is checked as it is reused.

use std::{
    collections::VecDeque,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::store::Stored;
use crate::fs::platform;

const MOST_BYTES: u64 = 1 << 30;
const MOST_ARCHIVES: u64 = 128;

#[derive(Clone)]
pub struct Recent {
    pub file: Arc<File>,
    pub size: u64,
    pub content_hash: Option<String>,
}

impl Recent {
    pub fn new(file: Arc<File>, stored: &Stored) -> Self {
        Self { file, size: stored.size, content_hash: stored.content_hash.clone() }
    }
}

/// By session folder, oldest first.
#[derive(Default)]
pub struct Cache(VecDeque<(PathBuf, Recent)>);

/// One for the process, so that the bounds hold however many stores it opens.
pub fn shared() -> MutexGuard<'static, Cache> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache(VecDeque::new()));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cache {
    pub fn get(&self, folder: &Path) -> Option<Recent> {
        self.0.iter().find(|(key, _)| key == folder).map(|(_, recent)| recent.clone())
    }

    pub fn put(&mut self, folder: &Path, recent: Recent) {
        let most_archives = (platform::open_file_limit() / 16).min(MOST_ARCHIVES);
        self.forget(folder);
        self.0.push_back((folder.to_owned(), recent));
        while self.0.len() as u64 > most_archives || self.0.iter().map(|(_, it)| it.size).sum::<u64>() > MOST_BYTES {
            self.0.pop_front();
        }
    }

    pub fn forget(&mut self, folder: &Path) {
        self.0.retain(|(key, _)| key != folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_archives_make_room() {
        let (mut cache, file) = (Cache::default(), Arc::new(tempfile::tempfile().unwrap()));
        let recent = |size| Recent { file: file.clone(), size, content_hash: None };
        for name in ["a", "b", "a", "c"] {
            cache.put(Path::new(name), recent(MOST_BYTES / 2));
        }
        assert_eq!(["a", "b", "c"].map(|name| cache.get(Path::new(name)).is_some()), [true, false, true]);
        for number in 0..=MOST_ARCHIVES {
            cache.put(Path::new(&number.to_string()), recent(1));
        }
        assert_eq!([0, MOST_ARCHIVES].map(|it| cache.get(Path::new(&it.to_string())).is_some()), [false, true]);
    }
}
