//! The permissions of a capture's files and folders, which git's trees do not hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    encoding::{Encoded, StoredPath},
    tree::Node,
};
use crate::fs::{RepoPath, confined::Kind};

/// A store may come with a cloned repository, so it can never make a file set-user-id or set-group-id.
const FILE_BITS: u32 = 0o777;
const FOLDER_BITS: u32 = 0o3777;

/// The most common mode of each kind of thing, and the exceptions. That keeps it small under any umask.
#[derive(Serialize, Deserialize)]
pub struct Modes {
    /// The modes of files, of executables and of folders.
    usual: [u32; 3],
    others: BTreeMap<StoredPath, u32>,
}

/// A node's place in `usual`, and the bits that are kept. A link has no permissions.
fn class_of(node: &Node) -> Option<(usize, u32)> {
    match node {
        Node::File(content) if content.kind == Kind::Symlink => None,
        Node::File(content) => Some((usize::from(content.kind == Kind::Executable), FILE_BITS)),
        Node::Folder(_) => Some((2, FOLDER_BITS)),
    }
}

/// The permissions of all files, of all executables and of all folders in a tree, as long as no two of a kind differ.
#[derive(Clone, Copy, Default)]
pub struct CommonModes {
    modes: [Option<u32>; 3],
    have_exceptions: bool,
}

impl CommonModes {
    pub fn add(&mut self, node: &Node, mode: u32) {
        if let Some((class, bits)) = class_of(node) {
            self.note(class, mode & bits);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.have_exceptions |= other.have_exceptions;
        for (class, mode) in other.modes.iter().enumerate() {
            mode.inspect(|mode| self.note(class, *mode));
        }
    }

    fn note(&mut self, class: usize, mode: u32) {
        self.have_exceptions |= *self.modes[class].get_or_insert(mode) != mode;
    }
}

impl Modes {
    /// `nodes` gives each node with its folder, its name and its mode. It is needed only if there are exceptions.
    pub fn of<'a>(
        common: &CommonModes,
        nodes: impl Iterator<Item = ((&'a RepoPath, &'a RepoPath), &'a Node, u32)> + Clone,
    ) -> Self {
        if !common.have_exceptions {
            return Self { usual: common.modes.map(Option::unwrap_or_default), others: BTreeMap::new() };
        }
        let classed = nodes.filter_map(|(path, node, mode)| class_of(node).map(|(at, bits)| (path, at, mode & bits)));
        let mut counts: [BTreeMap<u32, usize>; 3] = Default::default();
        classed.clone().for_each(|(_, class, mode)| *counts[class].entry(mode).or_default() += 1);
        let usual = counts.map(|counts| counts.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(mode, _)| mode));
        let others = classed.filter(|(_, class, mode)| usual[*class] != *mode);
        Self { usual, others: others.map(|((folder, name), _, mode)| (Encoded(folder.join(name)), mode)).collect() }
    }

    /// The paths that may have other permissions in `other`. `None` if any path may.
    pub fn paths_unlike<'a>(&'a self, other: &'a Self) -> Option<Vec<&'a RepoPath>> {
        let listed = self.others.keys().chain(other.others.keys()).map(|path| &*path.0);
        (self.usual == other.usual)
            .then(|| listed.filter(|path| self.others.get(*path) != other.others.get(*path)).collect())
    }

    pub fn get(&self, path: &RepoPath, node: &Node) -> Option<u32> {
        class_of(node).map(|(class, bits)| self.others.get(path).unwrap_or(&self.usual[class]) & bits)
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{store::HASH_KIND, tree::Content},
        *,
    };
    use crate::fs::testing::path;

    #[test]
    fn only_exceptions_are_listed_and_no_file_comes_back_set_user_id() {
        let [file, run] = [Kind::File, Kind::Executable].map(|kind| Node::File(Content { kind, id: HASH_KIND.null() }));
        let folder = Node::Folder(HASH_KIND.null());
        let nodes =
            [("a", file, 0o664), ("b", file, 0o664), ("c", file, 0o600), ("d", run, 0o4755), ("e", folder, 0o2775)];
        let mut common = CommonModes::default();
        nodes.iter().for_each(|(_, node, mode)| common.add(node, *mode));
        let listed = nodes.iter().map(|(name, node, mode)| ((RepoPath::TOP, path(name)), node, *mode));
        let modes = Modes::of(&common, listed);
        let read = nodes.map(|(name, node, _)| modes.get(path(name), &node).unwrap());
        assert_eq!((read, modes.others.len()), ([0o664, 0o664, 0o600, 0o755, 0o2775], 1));
    }
}
