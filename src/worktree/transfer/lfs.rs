//! Git LFS keeps a file's content beside the objects, so a pack has only its pointer. The content goes along.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use sha2::{Digest, Sha256};

use super::saved::{Oid, Saved, damaged};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{body::Body, confined::Kind, platform},
    git::{Id, PackContent, Repository},
};

const MOST_POINTER_BYTES: usize = 1024;

impl Oid {
    fn of_pointer(blob: &[u8]) -> Option<Self> {
        let is_pointer = blob.len() < MOST_POINTER_BYTES && blob.starts_with(b"version ");
        let named = is_pointer.then(|| blob.lines().find_map(|line| line.strip_prefix(b"oid sha256:")))??;
        named.to_str().ok()?.to_owned().try_into().ok()
    }

    fn path_under(&self, storage: &Path) -> PathBuf {
        storage.join("objects").join(&self.0[..2]).join(&self.0[2..4]).join(&self.0)
    }

    /// Through `staging`, so that `to` is whole or absent.
    fn copy(&self, call: &Call, from: &Path, staging: &Path, to: &Path) -> Result<()> {
        let (body, mut hasher) = (Body::open(from, Kind::File).cannot("read", from)?, Sha256::new());
        let mut options = File::options();
        let options = platform::without_following(options.write(true).create(true).truncate(true));
        let mut file = options.open(staging).cannot("write", staging)?;
        let copied = body.read(call, &mut |piece| {
            hasher.update(piece);
            file.write_all(piece).cannot("write", staging)
        });
        drop(file);
        let placed = copied.and_then(|()| match hex::encode(hasher.finalize()) == self.0 {
            true => platform::rename(staging, to).cannot("write", to),
            false => Err(damaged(format!("{} has other content than its name says", from.display()))),
        });
        placed.inspect_err(|_| drop(fs::remove_file(staging)))
    }
}

fn storage(repository: &Repository) -> Result<PathBuf> {
    Ok(repository.layout.common_dir.join(repository.config()?.get("lfs.storage").unwrap_or("lfs")))
}

/// Saves the contents that a pack's pointers name, as far as this clone has them. `spend` may refuse each size.
pub fn save(
    tree: &Repository,
    saved: &Saved,
    content: PackContent<'_>,
    spend: impl Fn(u64) -> Result<()>,
) -> Result<Vec<Oid>> {
    let storage = storage(tree)?;
    if !storage.join("objects").exists() {
        return Ok(Vec::new());
    }
    let named = RefCell::new(BTreeSet::new());
    tree.each_blob(&blobs_of(tree, content)?, &|_, blob| {
        named.borrow_mut().extend(Oid::of_pointer(blob));
        Ok(())
    })?;
    let present: Vec<_> = named.take().into_iter().filter(|oid| oid.path_under(&storage).is_file()).collect();
    for oid in present.iter().filter(|oid| !saved.has_content(oid)) {
        let stored = oid.path_under(&storage);
        spend(fs::metadata(&stored).cannot("inspect", &stored)?.len())?;
        oid.copy(&tree.call, &stored, &saved.staging(), &saved.content_path(oid))?;
    }
    Ok(present)
}

/// Of a merge, only those that none of its parents has.
fn blobs_of(tree: &Repository, PackContent { tips, beyond, blobs }: PackContent<'_>) -> Result<Vec<Id>> {
    let mut all = blobs.to_vec();
    for tip in tips {
        for commit in tree.commits(*tip, beyond)? {
            let added_since = |parent| -> Result<HashSet<_>> {
                let entries = tree.changes(parent, commit.id)?.into_iter().filter_map(|change| change.new);
                Ok(entries.filter(|entry| entry.mode.is_regular_file()).map(|entry| entry.id).collect())
            };
            let mut added = added_since(commit.parents.first().copied())?;
            for parent in commit.parents.iter().skip(1) {
                added = &added & &added_since(Some(*parent))?;
            }
            all.extend(added);
        }
    }
    Ok(all)
}

pub fn import(root: &Repository, saved: &Saved, oid: &Oid) -> Result<()> {
    let storage = storage(root)?;
    // Git LFS clears this folder of what a killed process leaves.
    let (place, temporary) = (oid.path_under(&storage), storage.join("tmp"));
    if place.exists() {
        return Ok(());
    }
    if !saved.has_content(oid) {
        return Err(damaged(format!("{} is missing", saved.content_path(oid).display())));
    }
    for folder in place.parent().into_iter().chain([&*temporary]) {
        fs::create_dir_all(folder).cannot("create", folder)?;
    }
    oid.copy(
        &root.call,
        &saved.content_path(oid),
        &temporary.join(format!("{}-{:08x}", oid.0, fastrand::u32(..))),
        &place,
    )
}
