//! The index as trees, with the cache of their ids kept valid across edits.

use std::{io::Write, ops::Range, sync::Arc};

use bstr::ByteSlice;

use super::{Child, Index};
use crate::{
    error::Result,
    git::{
        model::*,
        names,
        objects::{hash::id_of, tree},
    },
};

/// A folder in git's cache of trees. An edit copies only the folders on its way, and shares the others.
#[derive(Clone, Default)]
pub struct CachedTree {
    name: Box<[u8]>,
    /// Its id, and how many entries lie below it.
    known: Option<(Id, usize)>,
    /// Sorted by name.
    children: Vec<Arc<CachedTree>>,
}

impl CachedTree {
    pub fn of(tree: gix_index::extension::Tree) -> Arc<Self> {
        let known = tree.num_entries.map(|count| (tree.id, count as usize));
        Self { name: tree.name[..].into(), known, children: tree.children.into_iter().map(Self::of).collect() }.into()
    }

    /// Forgets the ids of the folders that lead to `path`.
    pub fn forget(self: &mut Arc<Self>, path: &[u8]) {
        let mut names = path.split_str("/");
        let mut next = Some(self);
        while let Some(node) = next.map(Arc::make_mut) {
            node.known = None;
            next = names.next().and_then(|name| node.position_of(name)).map(|at| &mut node.children[at]);
        }
    }

    /// Appends the body of the index's extension `TREE`.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.name);
        // Writing to a vector cannot fail.
        let _ = match self.known {
            Some((_, count)) => writeln!(bytes, "\0{count} {}", self.children.len()),
            None => writeln!(bytes, "\0-1 {}", self.children.len()),
        };
        self.known.iter().for_each(|(id, _)| bytes.extend_from_slice(id.as_bytes()));
        self.children.iter().for_each(|child| child.encode(bytes));
    }

    fn position_of(&self, name: &[u8]) -> Option<usize> {
        self.children.binary_search_by(|child| child.name[..].cmp(name)).ok()
    }
}

impl Index {
    /// The index as a tree. `store` is given each tree that is not known yet, and must really store it.
    pub fn write_tree(&mut self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        let (root, trees) = self.completed(&self.trees, b"", self.all(), &store)?;
        self.trees = trees;
        Ok(root)
    }

    /// Remembers the folders' ids if the entries make up `stored`, whose trees then need not be written.
    pub fn learn_trees(&mut self, stored: Id) -> Result<()> {
        let hash = |content: &[u8]| Ok(id_of(self.state.object_hash(), gix_object::Kind::Tree, content));
        let (root, trees) = self.completed(&self.trees, b"", self.all(), &hash)?;
        if root == stored {
            self.trees = trees;
        }
        Ok(())
    }

    /// As [`write_tree`](Self::write_tree), but remembers nothing, so `store` need not store.
    pub fn peek_tree(&self, store: impl Fn(&[u8]) -> Result<Id>) -> Result<Id> {
        Ok(self.completed(&self.trees, b"", self.all(), &store)?.0)
    }

    /// The id of `folder`, and its `node` with every id known.
    fn completed(
        &self,
        node: &Arc<CachedTree>,
        folder: &[u8],
        range: Range<usize>,
        store: &dyn Fn(&[u8]) -> Result<Id>,
    ) -> Result<(Id, Arc<CachedTree>)> {
        if let Some((id, _)) = node.known.filter(|(_, count)| *count == range.len()) {
            return Ok((id, node.clone()));
        }
        tree::require_shallow(folder)?;
        let mut children = Vec::new();
        let mut content = Vec::new();
        for (name, child) in self.children(folder, range.clone()) {
            let entry = match child {
                Child::File(at) => self.entry(at),
                Child::Folder(range) => {
                    let unknown = || Arc::new(CachedTree { name: name.as_bytes().into(), ..CachedTree::default() });
                    let subtree = node.position_of(name).map_or_else(unknown, |at| node.children[at].clone());
                    let path = &self.path(range.start)[..child_length(folder, name)];
                    let (id, subtree) = self.completed(&subtree, path, range, store)?;
                    children.push(subtree);
                    Entry { mode: Mode::Tree, id }
                }
            };
            names::push_tree_line(&mut content, entry.mode, name, entry.id.as_bytes());
        }
        children.sort_by(|a, b| a.name.cmp(&b.name));
        let id = store(&content)?;
        Ok((id, CachedTree { name: node.name.clone(), known: Some((id, range.len())), children }.into()))
    }
}

fn child_length(folder: &[u8], name: &[u8]) -> usize {
    folder.len() + usize::from(!folder.is_empty()) + name.len()
}
