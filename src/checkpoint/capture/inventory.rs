//! The workspace at one time, path by path: as a capture has it, or as a survey has just found it.

use std::{collections::BTreeMap, ops::Bound};

use super::{
    commit::{self, Capture, Manifest},
    ignored::RuleMatcher,
    store::Store,
    tree::{Content, Node, Trees},
};
use crate::{
    error::Result,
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
    pub manifest: Manifest,
}

impl Inventory {
    pub fn new(nodes: impl IntoIterator<Item = (RepoPathBuf, Node)>, manifest: Manifest) -> Self {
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
        Self { files: BTreeMap::from_iter(files), folders: BTreeMap::from_iter(folders), manifest }
    }

    pub fn read(store: &Store, capture: Id) -> Result<Self> {
        let Capture { tree, manifest } = commit::read(store, capture)?;
        Ok(Self::new(Trees::read(store, tree)?.nodes(), manifest))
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
        let absent = || self.manifest.absent.range::<RepoPath, _>((Bound::Included(path), Bound::Unbounded));
        match is_folder {
            true => self.folders.contains_key(path) || has_any_within(absent().map(|it| &*it.0), path),
            false => self.files.contains_key(path) || self.manifest.absent.contains(path),
        }
    }

    /// Whether there was surely no file at `path`. That is not known of an ignored or a skipped path.
    pub fn lacks(&self, rules: &mut RuleMatcher, path: &RepoPath) -> bool {
        !self.files.contains_key(path)
            && !self.manifest.skips(path)
            && (self.manifest.absent.contains(path) || !rules.ignores(path, false))
    }
}

/// Whether a path lies in `folder`. The paths of `onwards` are sorted, and begin where `folder` would be.
pub fn has_any_within<'a>(onwards: impl Iterator<Item = &'a RepoPath>, folder: &RepoPath) -> bool {
    // `a.b` sorts between `a` and `a/b`.
    onwards.take_while(|path| path.starts_with(folder)).any(|path| path.is_within(folder))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_folder_is_found_past_names_that_only_begin_like_it() {
        let onwards = |folder| ["a.b", "a/b", "bc"].into_iter().filter(move |name| *name >= folder).map(path);
        let found = ["", "a", "a/b", "a/b/c", "b"].map(|folder| has_any_within(onwards(folder), path(folder)));
        assert_eq!(found, [true, true, true, false, false]);
    }
}
