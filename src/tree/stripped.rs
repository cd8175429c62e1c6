//! A filter may strip some of a file on its way into git, as one for notebooks does. Then only the disk has all of it.

use std::cell::RefCell;

use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, body::Body},
    git::{Change, Convert, Drafts, Id, Repository, lfs::Oid},
};

/// Those of the files that a checkout of their new entries would not give back as they are on disk.
pub fn among(tree: &Repository, files: &[Change]) -> Result<Vec<RepoPathBuf>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let compare = || {
        let mut stripped = Vec::new();
        let reader = tree.content_reader()?;
        for (Change { path, .. }, content) in files.iter().zip(tree.convert(files, Convert::AsCheckout)?) {
            let mut converted = blake3::Hasher::new();
            reader.read(&content, &mut |piece| Ok(_ = converted.update(piece)))?;
            let file = path.under(tree.top());
            let Some(body) = Body::open(&file, content.kind).unless_missing("read", &file)? else { continue };
            stripped.extend((body.digest(&tree.call)? != converted.finalize()).then(|| path.clone()));
        }
        Ok(stripped)
    };
    let stripped = compare();
    Drafts::of(&tree.layout).discard_converted()?;
    stripped
}

/// The files of the commit `head` that hold more on disk than in git. Git LFS strips nothing.
pub fn in_checkout(tree: &Repository, head: Id) -> Result<Vec<RepoPathBuf>> {
    if !tree.config()?.has_filters_besides_lfs() {
        return Ok(Vec::new());
    }
    let mut files = tree.changes(None, head)?;
    let filtered = tree.filtered_among(&Vec::from_iter(files.iter().map(|file| &*file.path)))?;
    let is_on_disk = |file: &Change| file.path.under(tree.top()).symlink_metadata().is_ok_and(|found| found.is_file());
    files.retain(|file| {
        filtered.contains(&file.path) && file.new.is_some_and(|entry| entry.mode.is_regular_file()) && is_on_disk(file)
    });
    let blobs: Vec<_> = files.iter().filter_map(|file| file.new).map(|entry| entry.id).collect();
    let others = RefCell::new(Vec::new());
    tree.each_blob(&blobs, &|at, blob| {
        others.borrow_mut().extend(Oid::of_pointer(blob).is_none().then(|| files[at].clone()));
        Ok(())
    })?;
    among(tree, &others.take())
}
