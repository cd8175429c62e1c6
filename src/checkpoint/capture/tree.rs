//! Git's tree objects, and the names that may stand in ours.

use std::collections::{BTreeSet, HashMap};

use bstr::ByteSlice;
use gix_object::{TreeRefIter, tree::EntryKind};

use super::{
    loose::{Id, ObjectKind},
    store::Objects,
};
use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, confined::Kind, platform, special},
    git::{Mode, names},
};

/// The name under which a restore writes a file before renaming it.
pub const STAGING_NAME: &str = ".agent-state-restoring";
/// Never captured and never restored, at any depth.
const RESERVED_NAMES: [&str; 4] = [".git", ".codeep", ".goodvibes", STAGING_NAME];

/// Folders inside one another.
pub const MOST_DEPTH: usize = 128;
const MOST_ENTRIES: u64 = 5_000_000;
const MOST_PATH_BYTES: u64 = 1 << 30;

pub fn is_reserved(name: &[u8]) -> bool {
    RESERVED_NAMES.iter().any(|reserved| reserved.as_bytes() == name)
}

/// Whether a name means an ordinary entry of its own folder, also where a filesystem ignores case or final dots.
pub fn is_safe(name: &[u8]) -> bool {
    let stem = name.trim_end_with(|last| last == '.' || last == ' ');
    names::is_safe_name(name, Mode::Tree)
        && special::is_plain_name(name)
        && !RESERVED_NAMES.iter().any(|reserved| reserved.as_bytes().eq_ignore_ascii_case(stem))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    pub kind: Kind,
    pub id: Id,
}

#[derive(Clone, Copy)]
pub enum Node {
    File(Content),
    Folder(Id),
}

type Entry = (RepoPathBuf, Node);

pub fn encode(mut entries: Vec<(&[u8], Node)>) -> Vec<u8> {
    let is_folder = |node: &Node| matches!(node, Node::Folder(_));
    entries.sort_unstable_by(|a, b| names::tree_order((a.0, is_folder(&a.1)), (b.0, is_folder(&b.1))));
    let mut tree = Vec::with_capacity(entries.len() * 48);
    for (name, node) in &entries {
        match node {
            Node::Folder(id) => names::push_tree_line(&mut tree, Mode::Tree, name, id),
            Node::File(Content { kind, id }) => names::push_tree_line(&mut tree, Mode::Blob(*kind), name, id),
        }
    }
    tree
}

/// Refuses a tree that no capture writes.
pub fn read(objects: &Objects, id: &Id) -> Result<Vec<Entry>> {
    let bytes = objects.get(id, ObjectKind::Tree)?;
    let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
    for entry in TreeRefIter::from_bytes(&bytes, gix_hash::Kind::Sha1) {
        let Ok(entry) = entry else { fail!(CheckpointDamaged, "The tree {} is malformed", hex::encode(id)) };
        if !is_safe(entry.filename) || !seen.insert(entry.filename) {
            fail!(UnsafePath, "The tree {} holds the unsafe or repeated name {:?}", hex::encode(id), entry.filename);
        }
        let target = Id::try_from(entry.oid.as_bytes()).unwrap_or_default();
        let file = |kind| Node::File(Content { kind, id: target });
        let node = match entry.mode.kind() {
            EntryKind::Tree => Node::Folder(target),
            EntryKind::BlobExecutable if platform::HAS_POSIX_MODES => file(Kind::Executable),
            EntryKind::Blob | EntryKind::BlobExecutable => file(Kind::File),
            EntryKind::Link => file(Kind::Symlink),
            EntryKind::Commit => fail!(CheckpointDamaged, "The tree {} holds a submodule", hex::encode(id)),
        };
        entries.push((RepoPath::new(entry.filename)?.to_owned(), node));
    }
    Ok(entries)
}

/// How large a tree is when written out. A few stored trees that repeat each other can stand for billions of files.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    entries: u64,
    path_bytes: u64,
    depth: usize,
}

impl Extent {
    /// Adds an entry, with the extent of what it holds if it is a folder.
    pub fn add(&mut self, name: &[u8], inside: Option<Self>) -> Result<()> {
        let Self { entries, path_bytes, depth } = inside.unwrap_or_default();
        self.entries += entries + 1;
        self.path_bytes += path_bytes + (entries + 1) * (name.len() as u64 + 1);
        self.depth = self.depth.max(depth + usize::from(inside.is_some()));
        if self.entries > MOST_ENTRIES {
            fail!(LimitExceeded, "The files pass the limit of {MOST_ENTRIES} entries in a checkpoint");
        }
        if self.path_bytes > MOST_PATH_BYTES {
            fail!(LimitExceeded, "The files' paths pass the limit of {MOST_PATH_BYTES} bytes in a checkpoint");
        }
        check_depth(self.depth)
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MOST_DEPTH {
        fail!(LimitExceeded, "The files pass the limit of {MOST_DEPTH} nested folders in a checkpoint");
    }
    Ok(())
}

/// A stored tree with all that lies below it, read and checked.
pub struct Trees {
    root: Id,
    by_id: HashMap<Id, (Vec<Entry>, Extent)>,
}

impl Trees {
    pub fn read(objects: &Objects, root: &Id) -> Result<Self> {
        let mut trees = Self { root: *root, by_id: HashMap::new() };
        trees.descend(objects, root, 0)?;
        Ok(trees)
    }

    fn descend(&mut self, objects: &Objects, id: &Id, depth: usize) -> Result<Extent> {
        check_depth(depth)?;
        if let Some((_, extent)) = self.by_id.get(id) {
            return Ok(*extent);
        }
        let (entries, mut extent) = (read(objects, id)?, Extent::default());
        for (name, node) in &entries {
            let inside = match node {
                Node::Folder(id) => Some(self.descend(objects, id, depth + 1)?),
                Node::File(_) => None,
            };
            extent.add(name, inside)?;
        }
        self.by_id.insert(*id, (entries, extent));
        Ok(extent)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.by_id.keys().copied()
    }

    /// Every file and folder below the top, by its path.
    pub fn nodes(&self) -> Vec<Entry> {
        let (mut nodes, mut pending) = (Vec::new(), vec![(RepoPathBuf::default(), self.root)]);
        while let Some((folder, id)) = pending.pop() {
            for (name, node) in &self.by_id[&id].0 {
                if let Node::Folder(inside) = node {
                    pending.push((folder.join(name), *inside));
                }
                nodes.push((folder.join(name), *node));
            }
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_reserved_name_is_safe() {
        for name in [".git", ".GIT", "git~1", ".Codeep.", ".goodvibes ", ".."] {
            assert!(!is_safe(name.as_bytes()), "{name}");
        }
        assert!(is_safe(b".gitignore") && is_safe(b"codeep"));
    }
}
