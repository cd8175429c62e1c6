//! Deleting old checkpoints, and then the objects that no remaining file of the folder needs.

use std::{collections::HashSet, fs};

use super::{
    capture,
    loose::{self, Id},
    objects::Objects,
    tree::{self, Node},
};
use crate::{
    call::Call,
    checkpoint::{Folder, folder, id, listing},
    error::{Code, Error, IoContext, Result},
    fault,
    fs::atomic,
    parallel,
};

/// Returns the ids of the deleted checkpoints, newest first.
pub fn prune(call: &Call, folder: &Folder, keep_last: usize) -> Result<Vec<String>> {
    if !folder.is_real()? {
        return Ok(Vec::new());
    }
    let objects = Objects::lock_existing(folder, call)?;
    parallel::run(|| {
        let entries = listing::read(call, folder)?;
        let old: Vec<_> = entries.iter().filter_map(deletable_id).skip(keep_last).collect();
        let doomed: HashSet<_> = old.iter().copied().collect();

        let mut needed = Needed::default();
        if let Some(objects) = &objects {
            for entry in entries.iter().filter(|entry| deletable_id(entry).is_none_or(|id| !doomed.contains(id))) {
                needed.add_checkpoint(objects, entry).map_err(|cause| {
                    cause.context(format!("Cannot tell which contents {} needs", entry.file.display()))
                })?;
            }
        }

        // The point of no return.
        call.check()?;
        let mut deleted = Vec::new();
        for id in old {
            deleted.extend(folder.delete(id)?.then(|| id.to_owned()));
        }
        folder.collect_leftovers();
        let _ = folder.make();
        if let Some(objects) = objects {
            // Or a power loss could bring back a checkpoint without its contents.
            atomic::sync_folder(folder.path())?;
            fault::point("prune-deleted");
            objects.retain(|id| needed.ids.contains(id))?;
        }
        Ok(deleted)
    })
}

/// A damaged file, or a copy under a name of the user's, is neither counted nor deleted.
fn deletable_id(entry: &listing::Entry) -> Option<&str> {
    entry.checkpoint()?;
    entry.file.file_name()?.to_str()?.strip_suffix(folder::EXTENSION).filter(|stem| id::is_valid(stem))
}

#[derive(Default)]
struct Needed {
    ids: HashSet<Id>,
    /// Apart from `ids`, since a forged tree could name another checkpoint's tree as a file.
    opened_trees: HashSet<Id>,
}

impl Needed {
    fn add_checkpoint(&mut self, objects: &Objects, entry: &listing::Entry) -> Result<()> {
        let captures = match entry.value.clone()? {
            Some(summary) => capture::named_by(&summary).into_iter().collect(),
            None => mentioned_ids(entry)?,
        };
        for id in captures {
            self.ids.insert(id);
            let mut pending = Vec::from_iter(unless_lost(capture::read(objects, &id))?.map(|capture| capture.tree));
            while let Some(tree) = pending.pop() {
                self.ids.insert(tree);
                if !self.opened_trees.insert(tree) {
                    continue;
                }
                for (_, node) in unless_lost(tree::read(objects, &tree))?.unwrap_or_default() {
                    match node {
                        Node::File(content) => drop(self.ids.insert(content.id)),
                        Node::Folder(inside) => pending.push(inside),
                    }
                }
            }
        }
        Ok(())
    }
}

/// What lies below a missing or damaged object can no longer be reached. Any other failure may pass.
fn unless_lost<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error { code: Code::CheckpointDamaged, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// A file with a slip of the editor in it can be mended, so whatever looks like a capture's id in it is kept.
fn mentioned_ids(entry: &listing::Entry) -> Result<Vec<Id>> {
    let mut text = Vec::new();
    if let Ok(metadata) = fs::metadata(&entry.file) {
        folder::read_text(&entry.file, &metadata, &mut text).unless_missing("read", &entry.file)?;
    }
    Ok(text.split(|byte| !byte.is_ascii_hexdigit()).filter_map(loose::parse_id).collect())
}
