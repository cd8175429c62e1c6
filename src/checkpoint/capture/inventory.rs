//! The workspace at one time, path by path: as a capture has it, or as a survey has just found it.

use std::{collections::BTreeMap, ops::Bound};

use super::{
    commit::{self, Capture, Manifest},
    ignored::Judge,
    scope::has_any_within,
    store::Store,
    tree::{Content, Node, Trees},
};
use crate::{
    error::Result,
    fs::{RepoPath, RepoPathBuf, platform},
    git::Id,
};

#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub content: Content,
    /// `None` where it is not known, and for a link.
    pub mode: Option<u32>,
}

impl Version {
    pub fn differs_from(&self, other: &Self) -> bool {
        self.content != other.content || self.mode.zip(other.mode).is_some_and(|(one, other)| one != other)
    }
}

#[derive(Default)]
pub struct Inventory {
    pub files: BTreeMap<RepoPathBuf, Version>,
    /// Each with its mode, where that is known.
    pub folders: BTreeMap<RepoPathBuf, Option<u32>>,
    pub manifest: Manifest,
}

impl Inventory {
    pub fn new(nodes: impl IntoIterator<Item = (RepoPathBuf, Node)>, manifest: Manifest) -> Self {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let modes = manifest.modes.as_ref().filter(|_| platform::HAS_POSIX_MODES);
        for (path, node) in nodes {
            let mode = modes.and_then(|modes| modes.get(&path, &node));
            match node {
                Node::File(content) => files.push((path, Version { content, mode })),
                Node::Folder(_) => folders.push((path, mode)),
            }
        }
        Self { files: BTreeMap::from_iter(files), folders: BTreeMap::from_iter(folders), manifest }
    }

    pub fn read(store: &Store, capture: Id) -> Result<Self> {
        let Capture { tree, manifest } = commit::read(store, capture)?;
        Ok(Self::new(Trees::read(store, tree)?.nodes(), manifest))
    }

    /// Its files and folders, and what it skipped.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        let skipped = self.manifest.skipped.iter().map(|path| &path.0);
        self.files.keys().chain(self.folders.keys()).chain(skipped).map(|path| &**path)
    }

    /// Whether `path` is among those.
    pub fn lists(&self, path: &RepoPath) -> bool {
        self.files.contains_key(path) || self.folders.contains_key(path) || self.manifest.skipped.contains(path)
    }

    /// Whether it has something to say of a file, or of what is in a folder, whatever is ignored.
    pub fn speaks_for(&self, path: &RepoPath, is_folder: bool) -> bool {
        let absent = || self.manifest.absent.range::<RepoPath, _>((Bound::Included(path), Bound::Unbounded));
        match is_folder {
            true => self.folders.contains_key(path) || has_any_within(absent().map(|it| &*it.0), path),
            false => self.files.contains_key(path) || self.manifest.absent.contains(path),
        }
    }

    /// Whether no file was at `path` for sure. Of an ignored or a skipped one that is not known.
    pub fn lacks(&self, rules: &mut Judge, path: &RepoPath) -> bool {
        !self.files.contains_key(path)
            && !self.manifest.skips(path)
            && (self.manifest.absent.contains(path) || !rules.ignores(path, false))
    }
}
