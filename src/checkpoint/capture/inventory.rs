//! The workspace at one time, path by path: as a capture has it, or as a survey has just found it.
//!
//! It need not go into every folder: `compare` says which.

use std::collections::BTreeMap;

use super::{
    commit::Manifest,
    ignored::RuleMatcher,
    tree::{Content, NamedNode, Node},
};
use crate::{
    fs::{RepoPath, RepoPathBuf, platform},
    git::Id,
};

/// A file at one time.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub content: Content,
    /// `None` where the mode is not known, and for a link.
    pub mode: Option<u32>,
}

impl Version {
    pub fn differs_from(&self, other: &Self) -> bool {
        self.content != other.content || self.mode.zip(other.mode).is_some_and(|(own, other)| own != other)
    }
}

#[derive(Default)]
pub struct Inventory {
    pub files: BTreeMap<RepoPathBuf, Version>,
    /// Each folder has its mode, where that is known.
    pub folders: BTreeMap<RepoPathBuf, Option<u32>>,
    /// The trees whose entries are listed.
    pub trees: Vec<Id>,
    pub manifest: Manifest,
}

impl Inventory {
    pub fn new(nodes: Vec<NamedNode>, trees: Vec<Id>, manifest: Manifest) -> Self {
        let mut files = Vec::new();
        let mut folders = Vec::new();
        let modes = manifest.modes.as_ref().filter(|_| platform::HAS_POSIX_MODES);
        for (path, node) in nodes {
            let mode = modes.and_then(|modes| modes.get(&path, &node));
            match node {
                Node::File(content) => files.push((path, Version { content, mode })),
                Node::Folder(_) => folders.push((path, mode)),
            }
        }
        Self { files: BTreeMap::from_iter(files), folders: BTreeMap::from_iter(folders), trees, manifest }
    }

    /// The files, the folders and the skipped paths.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        let skipped = self.manifest.skipped.iter().map(|path| &path.0);
        self.files.keys().chain(self.folders.keys()).chain(skipped).map(|path| &**path)
    }

    /// Whether `path` is among the [`paths`](Self::paths).
    pub fn lists(&self, path: &RepoPath) -> bool {
        self.files.contains_key(path) || self.folders.contains_key(path) || self.manifest.skipped.contains(path)
    }

    /// Whether the inventory knows of a file, or of anything in a folder, whatever the rules ignore.
    pub fn speaks_for(&self, path: &RepoPath, is_folder: bool) -> bool {
        let is_listed = if is_folder { self.folders.contains_key(path) } else { self.files.contains_key(path) };
        is_listed || self.manifest.knows_as_absent(path, is_folder)
    }

    /// Whether there was surely no file at `path`. That is not known of an ignored or a skipped path.
    pub fn lacks(&self, rules: &mut RuleMatcher, path: &RepoPath) -> bool {
        !self.files.contains_key(path)
            && !self.manifest.skips(path)
            && (self.manifest.absent.contains(path) || !rules.ignores(path, false))
    }
}
