//! Asking a stored capture for single paths, which reads only the trees on the way to them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    commit::Capture,
    store::Store,
    tree::{self, Node},
};
use crate::{
    error::Result,
    fs::{RepoPath, spelling},
    git::Id,
};

/// A tree's nodes by the keys of their names. Where case is ignored, several may have one key.
type NodesByKey = HashMap<Vec<u8>, Vec<Node>>;

pub struct Lookup<'a> {
    pub capture: &'a Capture,
    store: &'a Store,
    ignores_case: bool,
    trees: Mutex<HashMap<Id, Arc<NodesByKey>>>,
}

impl<'a> Lookup<'a> {
    pub fn new(store: &'a Store, capture: &'a Capture, ignores_case: bool) -> Self {
        Self { capture, store, ignores_case, trees: Mutex::default() }
    }

    /// Whether the capture knows of a file, or of anything in a folder, whatever the rules ignore.
    pub fn speaks_for(&self, path: &RepoPath, is_folder: bool) -> Result<bool> {
        if self.capture.manifest.knows_as_absent(path, is_folder) {
            return Ok(true);
        }
        let mut found = vec![Node::Folder(self.capture.tree)];
        for name in path.split(|byte| *byte == b'/') {
            let mut folders: Vec<_> = found.drain(..).filter_map(Node::tree).collect();
            folders.sort_unstable();
            folders.dedup();
            for folder in folders {
                found.extend(self.nodes_of(folder)?.get(&self.key(name)).into_iter().flatten());
            }
        }
        Ok(found.into_iter().any(|node| node.tree().is_some() == is_folder))
    }

    fn key(&self, name: &[u8]) -> Vec<u8> {
        if self.ignores_case { spelling::fold(name) } else { name.to_vec() }
    }

    fn nodes_of(&self, tree: Id) -> Result<Arc<NodesByKey>> {
        let trees = || self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(nodes) = trees().get(&tree) {
            return Ok(nodes.clone());
        }
        let mut nodes = NodesByKey::new();
        for (name, node) in tree::read(self.store, tree)? {
            nodes.entry(self.key(&name)).or_default().push(node);
        }
        let nodes = Arc::new(nodes);
        trees().insert(tree, nodes.clone());
        Ok(nodes)
    }
}
