//! The trees of a capture: which names they may hold, and how large they may be.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::store::Store;
use crate::{
    error::{Result, fail},
    fs::{RepoPath, RepoPathBuf, confined::Kind, platform, special},
    git::{self, Entry, Id, Mode, ObjectKind, names},
};

/// The name under which a restore writes a file before renaming it.
pub const STAGING_NAME: &str = ".agent-state-restoring";
/// These are never captured and never restored, at any depth.
const RESERVED_NAMES: [&str; 4] = [".git", ".codeep", ".goodvibes", STAGING_NAME];

/// How many folders may lie inside one another.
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

impl Node {
    /// `None` for a file.
    pub fn tree(self) -> Option<Id> {
        if let Self::Folder(id) = self { Some(id) } else { None }
    }

    fn entry(self) -> Entry {
        match self {
            Self::File(Content { kind, id }) => Entry { mode: Mode::Blob(kind), id },
            Self::Folder(id) => Entry { mode: Mode::Tree, id },
        }
    }
}

/// A node with its name, or with its path.
pub type NamedNode = (RepoPathBuf, Node);

pub fn encode<'a>(nodes: impl Iterator<Item = (&'a RepoPath, Node)>) -> Vec<u8> {
    git::encode_tree(nodes.map(|(name, node)| (name.as_bytes(), node.entry())).collect())
}

/// Refuses a tree that no capture writes.
pub fn read(store: &Store, id: Id) -> Result<Vec<NamedNode>> {
    let content = store.get(id, ObjectKind::Tree)?;
    let mut nodes = Vec::new();
    let mut seen = BTreeSet::new();
    for line in git::decode_tree(&content, id.kind()) {
        let Some((name, entry)) = line else { fail!(CheckpointDamaged, "The tree {id} is malformed") };
        if !is_safe(name) || !seen.insert(name) {
            fail!(UnsafePath, "The tree {id} holds the unsafe or repeated name {:?}", name.as_bstr());
        }
        let file = |kind| Node::File(Content { kind, id: entry.id });
        let node = match entry.mode {
            Mode::Tree => Node::Folder(entry.id),
            Mode::Blob(Kind::Executable) if !platform::HAS_POSIX_MODES => file(Kind::File),
            Mode::Blob(kind) => file(kind),
            Mode::Submodule => fail!(CheckpointDamaged, "The tree {id} holds a submodule"),
        };
        nodes.push((RepoPath::new(name)?.to_owned(), node));
    }
    Ok(nodes)
}

/// How large a tree is when written out. A few stored trees that repeat each other can stand for billions of files.
#[derive(Clone, Copy, Default)]
pub struct TreeSize {
    entries: u64,
    path_bytes: u64,
    depth: usize,
}

impl TreeSize {
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// Adds an entry, with the size of what it holds if it is a folder.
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

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MOST_DEPTH {
        fail!(LimitExceeded, "The files pass the limit of {MOST_DEPTH} nested folders in a checkpoint");
    }
    Ok(())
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
