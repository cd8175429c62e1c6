//! An edit is carried as a blob, and a filter may strip some of the file on the way, as one for notebooks does.

use super::plan::Update;
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, body::Body},
    git::{Change, Convert, Drafts, Id, Repository, names::ATTRIBUTES},
};

/// The edited files that the update replaces, and that may not come out of their blobs as they went in.
pub fn edits(tree: &Repository, update: &Update) -> Result<Vec<RepoPathBuf>> {
    let Some(carried) = update.carried else { return Ok(Vec::new()) };
    let replaced = update.edited.iter().filter(|path| update.stamps.contains_key(*path));
    // Under new attributes, any of them may leave by another filter than it came in by.
    if tree.config()?.has_filters() && update.files.iter().any(|file| file.path.name() == ATTRIBUTES) {
        return Ok(replaced.cloned().collect());
    }
    let mut lossy = Vec::new();
    for path in tree.filtered_among(&Vec::from_iter(replaced.map(|path| &**path)))? {
        let is_whole = comes_back_whole(tree, carried.before, &path);
        Drafts::of(&tree.layout).discard_converted()?;
        lossy.extend((!is_whole?).then_some(path));
    }
    Ok(lossy)
}

fn comes_back_whole(tree: &Repository, stored: Id, path: &RepoPath) -> Result<bool> {
    let change = Change { path: path.to_owned(), old: None, new: tree.entry_at(stored, path)? };
    let Some(content) = tree.convert(&[change], Convert::AsCheckout)?.pop() else { return Ok(false) };
    let (mut converted, mut on_disk) = (blake3::Hasher::new(), blake3::Hasher::new());
    tree.content_reader()?.read(&content, &mut |piece| Ok(_ = converted.update(piece)))?;
    let file = path.under(tree.top());
    let body = Body::open(&file, content.kind).cannot("read", &file)?;
    body.read(&tree.call, &mut |piece| Ok(_ = on_disk.update(piece)))?;
    Ok(converted.finalize() == on_disk.finalize())
}
