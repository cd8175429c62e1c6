//! The objects that a set of checkpoints needs.

use std::collections::HashSet;

use super::{
    commit,
    store::{self, Store, usage::Usage},
    tree::{self, Node},
};
use crate::{
    checkpoint::conversation::{folder, listing::ListedFile},
    error::{Code, Error, IoContext, Result},
    git::Id,
};

pub struct NeededObjects<'a> {
    /// `None` if there is no store.
    store: Option<&'a Store>,
    ids: HashSet<Id>,
    /// These are apart from `ids`, since a forged tree could name another checkpoint's tree as a file.
    opened_trees: HashSet<Id>,
    usage: Option<Usage>,
}

impl<'a> NeededObjects<'a> {
    pub fn new(store: Option<&'a Store>) -> Self {
        Self { store, ids: HashSet::new(), opened_trees: HashSet::new(), usage: None }
    }

    /// Gives the objects that were not needed before.
    pub fn add(&mut self, entry: &ListedFile) -> Result<Vec<Id>> {
        let Some(store) = self.store else { return Ok(Vec::new()) };
        let unknown =
            |cause: Error| cause.context(format!("Cannot tell which contents {} needs", entry.file.display()));
        let mut ids = self.reach(store, entry).map_err(unknown)?;
        ids.retain(|id| self.ids.insert(*id));
        Ok(ids)
    }

    /// Gives the bytes that this checkpoint adds. The first checkpoint with files also bears the store's own bytes.
    pub fn add_and_weigh(&mut self, entry: &ListedFile) -> Result<u64> {
        let was_empty = self.ids.is_empty();
        let added = self.add(entry)?;
        let Some(store) = self.store else { return Ok(0) };
        let usage = match &mut self.usage {
            Some(usage) => usage,
            none => none.insert(store.usage()?),
        };
        let own = if was_empty && !added.is_empty() { usage.own_bytes()? } else { 0 };
        added.iter().try_fold(own, |sum, id| Ok(sum.saturating_add(usage.add(*id)?)))
    }

    fn reach(&mut self, store: &Store, entry: &ListedFile) -> Result<Vec<Id>> {
        let captures = match entry.value.clone()? {
            Some(summary) => commit::named_by(&summary).into_iter().collect(),
            None => mentioned_ids(entry)?,
        };
        let mut ids = captures.clone();
        let mut pending = Vec::new();
        for id in captures {
            pending.extend(unless_lost(commit::read(store, id))?.map(|capture| capture.tree));
        }
        while let Some(tree) = pending.pop() {
            if self.opened_trees.insert(tree) {
                ids.push(tree);
                for (_, node) in unless_lost(tree::read(store, tree))?.unwrap_or_default() {
                    match node {
                        Node::File(content) => ids.push(content.id),
                        Node::Folder(inside) => pending.push(inside),
                    }
                }
            }
        }
        Ok(ids)
    }

    pub fn free_the_rest(&self) -> Result<()> {
        self.store.map_or(Ok(()), |store| store.retain(&self.ids))
    }
}

/// What lies below a missing or damaged object can no longer be reached. Any other failure may be gone next time.
fn unless_lost<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error { code: Code::CheckpointDamaged, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// A file with a slip of the editor in it can be mended, so whatever looks like a capture's id in it is kept.
fn mentioned_ids(entry: &ListedFile) -> Result<Vec<Id>> {
    let mut text = Vec::new();
    folder::read_text(&entry.file, &entry.metadata, &mut text).unless_missing("read", &entry.file)?;
    Ok(text.split(|byte| !byte.is_ascii_hexdigit()).filter_map(store::parse_id).collect())
}
