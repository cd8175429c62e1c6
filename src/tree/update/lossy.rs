//! An edit is carried as a blob, and a filter may strip some of the file on the way, as one for notebooks does.

use super::plan::Update;
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{Change, Repository, names::ATTRIBUTES},
    tree::stripped,
};

/// The edited files that the update replaces, and that may not come out of their blobs as they went in.
pub fn edits(tree: &Repository, update: &Update) -> Result<Vec<RepoPathBuf>> {
    let Some(carried) = update.carried else { return Ok(Vec::new()) };
    let replaced = update.edited.iter().filter(|path| update.stamps.contains_key(*path));
    // Under new attributes, any of them may leave by another filter than it came in by.
    if tree.config()?.has_filters() && update.files.iter().any(|file| file.path.name() == ATTRIBUTES) {
        return Ok(replaced.cloned().collect());
    }
    let mut filtered = Vec::new();
    for path in tree.filtered_among(&Vec::from_iter(replaced.map(|path| &**path)))? {
        filtered.push(Change { new: tree.entry_at(carried.before, &path)?, old: None, path });
    }
    stripped::among(tree, &filtered)
}
