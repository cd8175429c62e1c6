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

use crate::fs::platform;

const MOST_BYTES: u64 = 1 << 30;
const MOST_ARCHIVES: u64 = 128;

#[derive(Clone)]
pub struct Recent {
    pub file: Arc<File>,
    pub size: u64,
    pub content_hash: Option<String>,
}

/// By session folder, oldest first. One for the process, so that the bounds hold however many stores it opens.
fn entries() -> MutexGuard<'static, VecDeque<(PathBuf, Recent)>> {
    static ENTRIES: Mutex<VecDeque<(PathBuf, Recent)>> = Mutex::new(VecDeque::new());
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn get(folder: &Path) -> Option<Recent> {
    entries().iter().find(|(key, _)| key == folder).map(|(_, recent)| recent.clone())
}

pub fn put(folder: &Path, recent: Recent) {
    let most_archives = (platform::open_file_limit() / 16).min(MOST_ARCHIVES);
    let mut entries = entries();
    entries.retain(|(key, _)| key != folder);
    entries.push_back((folder.to_owned(), recent));
    while entries.len() as u64 > most_archives || entries.iter().map(|(_, it)| it.size).sum::<u64>() > MOST_BYTES {
        entries.pop_front();
    }
}

pub fn forget(folder: &Path) {
    entries().retain(|(key, _)| key != folder);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_archives_make_room() {
        let file = Arc::new(tempfile::tempfile().unwrap());
        let add = |name: &str, size| put(Path::new(name), Recent { file: file.clone(), size, content_hash: None });
        for name in ["a", "b", "a", "c"] {
            add(name, MOST_BYTES / 2);
        }
        assert_eq!(["a", "b", "c"].map(|name| get(Path::new(name)).is_some()), [true, false, true]);
        for number in 0..=MOST_ARCHIVES {
            add(&number.to_string(), 1);
        }
        assert!(get(Path::new("0")).is_none() && get(Path::new(&MOST_ARCHIVES.to_string())).is_some());
    }
}
