//! What a survey has found in one folder, with all that lies below it.

use std::sync::Arc;

use super::{
    modes::{CommonModes, Modes},
    tree::{Node, TreeSize},
};
use crate::{
    fs::{RepoPath, RepoPathBuf},
    git::Id,
};

pub struct SurveyedFolder {
    pub path: RepoPathBuf,
    pub tree: Id,
    pub size: TreeSize,
    pub common_modes: CommonModes,
    pub members: Members,
    /// Sorted by their paths.
    pub folders: Vec<Arc<Self>>,
    /// What the next survey may know of its files, once the store has been flushed.
    pub stamp_section: Vec<u8>,
    /// Here and below, no rule ignores anything, every file has a stamp, and nothing goes into the manifest.
    pub is_plain: bool,
}

/// A folder's files and folders. The names share a buffer: freeing a path for each file would slow every capture.
pub struct Members {
    /// Each name ends in a slash.
    names: Vec<u8>,
    nodes: Vec<(Node, u32)>,
}

impl Members {
    pub fn with_capacity(count: usize) -> Self {
        const USUAL_NAME_BYTES: usize = 24;
        Self { names: Vec::with_capacity(count * USUAL_NAME_BYTES), nodes: Vec::with_capacity(count) }
    }

    pub fn push(&mut self, name: &RepoPath, node: Node, mode: u32) {
        self.names.extend_from_slice(name);
        self.names.push(b'/');
        self.nodes.push((node, mode));
    }

    /// Each name with its node and its mode.
    pub fn iter(&self) -> impl Iterator<Item = (&RepoPath, &Node, u32)> + Clone {
        let names = self.names.split(|byte| *byte == b'/').map(RepoPath::from_checked);
        names.zip(&self.nodes).map(|(name, (node, mode))| (name, node, *mode))
    }
}

impl SurveyedFolder {
    /// One of the folders directly inside this one.
    pub fn folder(&self, path: &RepoPath) -> Option<&Arc<Self>> {
        self.folders.binary_search_by(|folder| (*folder.path).cmp(path)).ok().map(|at| &self.folders[at])
    }

    /// This folder and every folder below it.
    pub fn all(&self) -> impl Iterator<Item = &Self> + Clone {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let folder = pending.pop()?;
            pending.extend(folder.folders.iter().map(Arc::as_ref));
            Some(folder)
        })
    }

    pub fn modes(&self) -> Modes {
        let nodes = self
            .all()
            .flat_map(|folder| folder.members.iter().map(|(name, node, mode)| ((&*folder.path, name), node, mode)));
        Modes::of(&self.common_modes, nodes)
    }

    /// Roughly, with all that lies below it.
    pub fn size_in_memory(&self) -> u64 {
        const BYTES_PER_ENTRY: u64 = 250;
        self.size.entries() * BYTES_PER_ENTRY
    }
}
