//! The index as trees, with the cache of their ids kept valid across edits.

use std::{ops::Range, sync::Arc};

use bstr::ByteSlice;
use gix_index::extension::Tree;

use super::{Child, Index};
use crate::{
    error::Result,
    git::{
        model::*,
        names,
        objects::{hash::id_of, tree},
    },
};

impl Index {
    /// The index as a tree. `store` is given each tree that is not known yet, and must really store it.
    pub fn write_tree(&mut self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        if let Some(root) = self.known_tree() {
            return Ok(root);
        }
        let mut trees = Arc::unwrap_or_clone(std::mem::replace(&mut self.trees, unknown_tree(b"").into()));
        let root = self.complete(&mut trees, b"", self.all(), &store)?;
        self.trees = trees.into();
        Ok(root)
    }

    /// Remembers the folders' ids if the entries make up `stored`, whose trees then need not be written.
    pub fn learn_trees(&mut self, stored: Id) -> Result<()> {
        let mut trees = Tree::clone(&self.trees);
        if self.complete(&mut trees, b"", self.all(), &|content| {
            Ok(id_of(self.state.object_hash(), gix_object::Kind::Tree, content))
        })? == stored
        {
            self.trees = trees.into();
        }
        Ok(())
    }

    /// As [`write_tree`](Self::write_tree), but remembers nothing, so `store` need not store.
    pub fn peek_tree(&self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        self.known_tree().map_or_else(|| self.complete(&mut Tree::clone(&self.trees), b"", self.all(), &store), Ok)
    }

    fn known_tree(&self) -> Option<Id> {
        (self.trees.num_entries == Some(self.all().len() as u32)).then_some(self.trees.id)
    }

    fn complete(
        &self,
        node: &mut Tree,
        folder: &[u8],
        range: Range<usize>,
        store: &dyn Fn(&[u8]) -> Result<Id>,
    ) -> Result<Id> {
        if node.num_entries == Some(range.len() as u32) {
            return Ok(node.id);
        }
        tree::require_shallow(folder)?;
        let mut known = std::mem::take(&mut node.children);
        let mut content = Vec::new();
        for (name, child) in self.children(folder, range.clone()) {
            let entry = match child {
                Child::File(at) => self.entry(at),
                Child::Folder(range) => {
                    let mut subtree = unknown_tree(name);
                    if let Some(cached) = subtree_named(&mut known, name) {
                        std::mem::swap(cached, &mut subtree);
                    }
                    let id = self.complete(
                        &mut subtree,
                        &self.path(range.start)[..child_length(folder, name)],
                        range,
                        store,
                    )?;
                    node.children.push(subtree);
                    Entry { mode: Mode::Tree, id }
                }
            };
            names::push_tree_line(&mut content, entry.mode, name, entry.id.as_bytes());
        }
        node.children.sort_by(|a, b| a.name.cmp(&b.name));
        (node.id, node.num_entries) = (store(&content)?, Some(range.len() as u32));
        Ok(node.id)
    }
}

fn child_length(folder: &[u8], name: &[u8]) -> usize {
    folder.len() + usize::from(!folder.is_empty()) + name.len()
}

/// Its id is never read or written, so the kind of hash does not matter.
pub fn unknown_tree(name: &[u8]) -> Tree {
    Tree { name: name.into(), id: gix_hash::Kind::Sha1.null(), num_entries: None, children: Vec::new() }
}

fn subtree_named<'a>(sorted: &'a mut [Tree], name: &[u8]) -> Option<&'a mut Tree> {
    let position = sorted.binary_search_by(|tree| tree.name[..].cmp(name)).ok()?;
    sorted.get_mut(position)
}

pub fn forget_trees(root: &mut Tree, path: &[u8]) {
    let (mut names, mut next) = (path.split_str("/"), Some(root));
    while let Some(node) = next {
        node.num_entries = None;
        next = names.next().and_then(|name| subtree_named(&mut node.children, name));
    }
}
