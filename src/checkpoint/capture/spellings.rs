//! The paths of two inventories that the disk takes for the same path. On a disk that folds no names there are none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::ByteSlice;

use super::{inventory::Inventory, selection::Selection, store::Store};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf, spelling},
};

pub struct Spellings<'a> {
    then: &'a Inventory,
    now: &'a Inventory,
    /// The store lies on the workspace's disk, and can ask it.
    store: &'a Store,
    by_key: HashMap<Vec<u8>, BTreeSet<&'a RepoPath>>,
}

impl<'a> Spellings<'a> {
    pub fn new(store: &'a Store, then: &'a Inventory, now: &'a Inventory) -> Self {
        let mut by_key = HashMap::<_, BTreeSet<_>>::new();
        let samples = [("a", "A"), ("\u{e9}", "e\u{301}")];
        if samples.iter().any(|(name, other)| store.takes_for_one(name.as_bytes(), other.as_bytes())) {
            for path in then.paths().chain(now.paths()) {
                by_key.entry(spelling::fold(path)).or_default().insert(path);
            }
        }
        Self { then, now, store, by_key }
    }

    /// The other spellings of `path` in either inventory.
    fn of(&self, path: &RepoPath) -> impl Iterator<Item = &'a RepoPath> {
        let is_same = move |other: &&RepoPath| {
            let mut names = path.split_str("/").zip(other.split_str("/"));
            *other != path && names.all(|(name, other)| name == other || self.store.takes_for_one(name, other))
        };
        let alike = (!self.by_key.is_empty()).then(|| self.by_key.get(&spelling::fold(path))).flatten();
        alike.into_iter().flatten().copied().filter(is_same)
    }

    /// A path stands for its file under any spelling.
    /// If the earlier side has two spellings, the path means only its own.
    pub fn widen(&self, asked: &Selection) -> Selection {
        let others = asked.0.iter().flat_map(|path| {
            self.of(path).filter(|other| self.now.lists(other) || !self.then.lists(path)).map(RepoPath::to_owned)
        });
        Selection(asked.0.iter().cloned().chain(others).collect())
    }

    /// How a path was spelled then, if it or a folder above it has been respelled since.
    pub fn earlier(&self, path: &RepoPath) -> Option<RepoPathBuf> {
        let mut new_parts = path.parents_and_self().rev().take_while(|part| !self.then.lists(part));
        new_parts.find_map(|part| Some(self.of(part).find(|it| self.then.lists(it))?.join(path.relative_to(part)?)))
    }

    /// The folders that were spelled otherwise then, by their path then, each with its present name.
    pub fn respelled_folders(&self) -> BTreeMap<RepoPathBuf, RepoPathBuf> {
        let (then, now) = (&self.then.folders, &self.now.folders);
        let respelled = |folder: &RepoPathBuf| {
            let present = self.of(folder).find(|it| now.contains_key(*it) && !then.contains_key(*it))?.name();
            (present != folder.name()).then(|| (folder.clone(), present.to_owned()))
        };
        then.keys().filter(|folder| !now.contains_key(*folder)).filter_map(respelled).collect()
    }

    /// Fails if the disk would take a file or folder that is to be made for another path of the checkpoint.
    pub fn require_distinct(&self, needed: &BTreeSet<&RepoPath>) -> Result<()> {
        let is_rival = |other: &&RepoPath| self.then.lists(other) && (self.now.lists(other) || needed.contains(other));
        let new = needed.iter().copied().filter(|path| !self.now.lists(path));
        let pairs = new.flat_map(|path| self.of(path).filter(is_rival).flat_map(move |other| [path, other]));
        let colliding: BTreeSet<_> = pairs.collect();
        if colliding.is_empty() {
            return Ok(());
        }
        Err(spelling::collision(colliding).advising("Narrow `paths`, or restore it on a disk that tells them apart"))
    }
}
