//! What single commits have changed. That is fixed by their ids, and each status of an item asks for it again.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::git::model::{Change, Id};

const MOST_BYTES: usize = 8 << 20;

/// A commit's first parent, and the commit.
type Key = (Option<Id>, Id);

struct Remembered {
    changes: BTreeMap<Key, Vec<Change>>,
    bytes: usize,
}

fn remembered() -> MutexGuard<'static, Remembered> {
    static REMEMBERED: Mutex<Remembered> = Mutex::new(Remembered { changes: BTreeMap::new(), bytes: 0 });
    REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn get(key: Key) -> Option<Vec<Change>> {
    remembered().changes.get(&key).cloned()
}

pub fn put(key: Key, changes: &[Change]) {
    let bytes = size_of_val(&key) + size_of_val(changes) + changes.iter().map(|it| it.path.len()).sum::<usize>();
    if bytes > MOST_BYTES {
        return;
    }
    let mut remembered = remembered();
    if remembered.bytes + bytes > MOST_BYTES {
        *remembered = Remembered { changes: BTreeMap::new(), bytes: 0 };
    }
    remembered.changes.insert(key, changes.to_vec());
    remembered.bytes += bytes;
}
