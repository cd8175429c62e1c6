//! What the process remembers of the folders or files that it has last worked on, within a bound.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
};

pub struct Cache<T> {
    /// A path, the size of its value, and the value. Oldest first.
    entries: VecDeque<(PathBuf, u64, T)>,
    most_entries: usize,
    most_bytes: u64,
}

impl<T: Clone> Cache<T> {
    pub const fn new(most_entries: usize, most_bytes: u64) -> Self {
        Self { entries: VecDeque::new(), most_entries, most_bytes }
    }

    pub fn get(&self, path: &Path) -> Option<T> {
        self.entries.iter().rfind(|(key, ..)| key == path).map(|(.., value)| value.clone())
    }

    /// A value that passes the bound by itself is not kept, and pushes no other out.
    pub fn put(&mut self, path: &Path, value: T, size: u64) {
        self.forget(path);
        if size > self.most_bytes {
            return;
        }
        self.entries.push_back((path.to_owned(), size, value));
        while self.entries.len() > self.most_entries
            || self.entries.iter().map(|(_, size, _)| size).sum::<u64>() > self.most_bytes
        {
            self.entries.pop_front();
        }
    }

    pub fn forget(&mut self, path: &Path) {
        self.entries.retain(|(key, ..)| key != path);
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
