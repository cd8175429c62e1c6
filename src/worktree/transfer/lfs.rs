//! Git LFS keeps a file's content beside the objects, so a pack has only its pointer. The content goes along.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use sha2::{Digest, Sha256};

use super::saved::{Saved, damaged};
use crate::{
    call::Call,
    error::{IoContext, Result},
    fs::{body::Body, confined::Kind, platform},
    git::{PackContent, Repository, lfs::Oid},
};

/// Through `staging`, so that `to` is whole or absent.
fn copy(call: &Call, oid: &Oid, from: &Path, staging: &Path, to: &Path) -> Result<()> {
    let (body, mut hasher) = (Body::open(from, Kind::File).cannot("read", from)?, Sha256::new());
    let mut options = File::options();
    let options = platform::without_following(options.write(true).create(true).truncate(true));
    let mut file = options.open(staging).cannot("write", staging)?;
    let copied = body.read(call, &mut |piece| {
        hasher.update(piece);
        file.write_all(piece).cannot("write", staging)
    });
    drop(file);
    let placed = copied.and_then(|()| match hex::encode(hasher.finalize()) == oid.as_str() {
        true => platform::rename(staging, to).cannot("write", to),
        false => Err(damaged(format!("{} has other content than its name says", from.display()))),
    });
    placed.inspect_err(|_| drop(fs::remove_file(staging)))
}

/// Saves the contents that a pack's pointers name, as far as this clone has them. `spend` may refuse each size.
pub fn save(
    tree: &Repository,
    saved: &Saved,
    content: PackContent<'_>,
    spend: impl Fn(u64) -> Result<()>,
) -> Result<Vec<Oid>> {
    let present = tree.lfs_contents(content)?;
    let objects = tree.lfs_objects()?;
    for oid in present.iter().filter(|oid| !saved.has_content(oid)) {
        let stored = oid.path().under(&objects);
        spend(fs::metadata(&stored).cannot("inspect", &stored)?.len())?;
        copy(&tree.call, oid, &stored, &saved.staging(), &saved.content_path(oid))?;
    }
    Ok(present)
}

pub fn import(root: &Repository, saved: &Saved, oid: &Oid) -> Result<()> {
    let objects = root.lfs_objects()?;
    // Git LFS clears this folder of what a killed process leaves.
    let (place, temporary) = (oid.path().under(&objects), objects.with_file_name("tmp"));
    if place.exists() {
        return Ok(());
    }
    if !saved.has_content(oid) {
        return Err(damaged(format!("{} is missing", saved.content_path(oid).display())));
    }
    for folder in place.parent().into_iter().chain([&*temporary]) {
        fs::create_dir_all(folder).cannot("create", folder)?;
    }
    copy(
        &root.call,
        oid,
        &saved.content_path(oid),
        &temporary.join(format!("{}-{:08x}", oid.as_str(), fastrand::u32(..))),
        &place,
    )
}
