//! The names that earlier walks have found in a tree's folders, so that an unchanged folder is not listed again.
//!
//! Every name that comes or goes moves its folder's change time. A listing is kept only if the clock had moved on from
//! that time before the walk began, so no later change can leave the stamp as it was.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock},
    time::SystemTime,
};

use super::{RepoPath, RepoPathBuf, cache::Cache, platform, stamp::Stamp};

/// For all trees together. A folder takes about 300 bytes.
const MOST_BYTES: u64 = 64 << 20;
const MOST_TREES: usize = 256;
/// What the map and the allocator take for a folder, besides its path and its names.
const BYTES_PER_FOLDER: usize = 200;

static TREES: Mutex<Cache<Arc<RwLock<Tree>>>> = Mutex::new(Cache::new(MOST_TREES, MOST_BYTES));

#[derive(Default)]
struct Tree {
    folders: HashMap<RepoPathBuf, (Stamp, Names)>,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Folder = 1,
    Link,
    Other,
}

/// Each name stands between its kind and a NUL.
#[derive(Clone)]
pub struct Names(Arc<[u8]>);

impl Names {
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], EntryKind)> {
        self.0.split(|byte| *byte == 0).filter_map(<[u8]>::split_first).map(|(kind, name)| {
            let kind = [EntryKind::Folder, EntryKind::Link].into_iter().find(|known| *known as u8 == *kind);
            (name, kind.unwrap_or(EntryKind::Other))
        })
    }
}

/// One walk's use of a tree's listings.
pub struct Listings {
    top: PathBuf,
    tree: Arc<RwLock<Tree>>,
    device: u64,
    began: SystemTime,
}

impl Listings {
    /// `None` on a disk whose folders' stamps may lag, or follow another machine's clock. The tree that is now at
    /// `top` was `known_as` that place to the earlier walks.
    pub fn of(top: &Path, known_as: &Path) -> Option<Self> {
        let began = SystemTime::now();
        let device = Stamp::of(&fs::metadata(top).ok().filter(|_| platform::is_local_disk(top))?).device;
        let tree = TREES.lock().unwrap_or_else(PoisonError::into_inner).get(known_as).unwrap_or_default();
        Some(Self { top: known_as.to_owned(), tree, device, began })
    }

    pub fn recall(&self, folder: &RepoPath, stamp: &Stamp) -> Option<Names> {
        let tree = self.tree.read().unwrap_or_else(PoisonError::into_inner);
        tree.folders.get(folder).filter(|(listed, _)| listed == stamp).map(|(_, names)| names.clone())
    }

    /// `stamp` is from before the folder was listed.
    pub fn note<'a>(&self, folder: &RepoPath, stamp: Stamp, entries: impl Iterator<Item = (&'a [u8], EntryKind)>) {
        if stamp.device != self.device || !stamp.is_settled(self.began) {
            return;
        }
        let mut names = Vec::new();
        for (name, kind) in entries {
            names.push(kind as u8);
            names.extend_from_slice(name);
            names.push(0);
        }
        let size = |names: &Names| (BYTES_PER_FOLDER + folder.len() + names.0.len()) as u64;
        let names = Names(names.into());
        let mut tree = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        if tree.bytes <= MOST_BYTES {
            tree.bytes += size(&names);
            let replaced = tree.folders.insert(folder.to_owned(), (stamp, names));
            tree.bytes -= replaced.map_or(0, |(_, names)| size(&names));
        }
    }
}

impl Drop for Listings {
    /// A tree that has outgrown the bound, perhaps with folders that are long gone, starts afresh.
    fn drop(&mut self) {
        let bytes = self.tree.read().unwrap_or_else(PoisonError::into_inner).bytes;
        TREES.lock().unwrap_or_else(PoisonError::into_inner).put(&self.top, self.tree.clone(), bytes);
    }
}
