//! Copying files that git does not know from one tree to another. Each appears in one step, and never through a link.

use std::{
    fs::{self, Metadata},
    path::Path,
};

use super::{
    RepoPath,
    body::Body,
    confined::{self, Kind},
    privacy,
    relocation::Relocation,
    special,
    stamp::Stamp,
    user_file,
    walk::{Listing, Lstat, Visitor, Walk},
};
use crate::{
    call::{Call, Phase},
    error::{IoContext, Result},
    fault,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Original {
    StaysInUse,
    /// It is about to be deleted, so a hard link will do.
    Goes,
    /// The caller has asked for hard links, and gets copies where the disk has none.
    IsShared,
}

pub struct Copier<'a> {
    pub call: &'a Call,
    pub from: &'a Path,
    pub to: &'a Path,
    pub original: Original,
    pub phase: &'a Phase,
}

impl Copier<'_> {
    /// Copies a file or a link in place of another, or a folder into another. Anything else is passed over.
    pub fn copy(&self, path: &RepoPath) -> Result<()> {
        let Some(metadata) = confined::inspect(self.from, path)? else { return Ok(()) };
        path.parents().try_for_each(|folder| self.make_folder(folder))?;
        if metadata.is_dir() {
            Walk::new(self.call, self.from, self).enter(path, ())
        } else {
            self.file(path, &metadata)
        }
    }

    pub fn make_folder(&self, folder: &RepoPath) -> Result<()> {
        let (original, copy) = (folder.under(self.from), folder.under(self.to));
        if fs::create_dir(&copy).is_err() {
            return confined::make_folder(&copy);
        }
        // A private folder stays private, but its owner must be able to fill it.
        let mode = fs::metadata(&original).and_then(|found| privacy::mode_for_copy(&found, &copy));
        mode.and_then(|mode| special::set_mode(&copy, mode | 0o700)).cannot("copy", &original)
    }

    fn file(&self, path: &RepoPath, metadata: &Metadata) -> Result<()> {
        let (original, Some(kind)) = (path.under(self.from), Kind::of(metadata)) else { return Ok(()) };
        confined::replace_with(self.to, path, |staging| match kind {
            Kind::Symlink => confined::create(staging, kind, &confined::read(&original, kind)?).map(drop),
            _ if self.original != Original::StaysInUse && fs::hard_link(&original, staging).is_ok() => Ok(()),
            _ => user_file::copy(&original, staging),
        })?;
        fault::point("file-copied");
        self.phase.advance(1)
    }
}

impl Visitor for Copier<'_> {
    type State = ();
    type Output = ();
    const LSTAT: Lstat = Lstat::AllButFolders;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, (): ()) -> Result<()> {
        let (full, mut folders) = (walk.on_disk(folder), Vec::new());
        self.make_folder(folder)?;
        for entry in listing.unless_missing("list", &full)?.unwrap_or_default() {
            let path = folder.join(entry.name());
            if entry.is_folder {
                folders.push((path, ()));
            } else if let Some(metadata) = entry.metadata.unless_missing("list", &full)? {
                self.file(&path, &metadata)?;
            }
        }
        walk.descend(folders).map(drop)
    }
}

/// Whether the file at `path` is the same in both trees. Each may name its own tree, and two links may spell one
/// place in two ways.
pub fn is_copy(call: &Call, from: &Path, to: &Path, path: &RepoPath) -> bool {
    let look = |top| {
        let found = confined::inspect(top, path).ok()??;
        Some((Kind::of(&found)?, Stamp::of(&found)))
    };
    let Some(((kind, original), (other_kind, copy))) = look(from).zip(look(to)) else { return false };
    let digest = |top| Body::open(&path.under(top), kind).ok()?.digest(call).ok();
    let has_same_bytes = || original.size == copy.size && digest(from).is_some_and(|it| Some(it) == digest(to));
    let target = |top| fs::canonicalize(path.under(top)).ok();
    let is_relocated =
        || path.under(from).symlink_metadata().is_ok_and(|it| Relocation { from, to }.has_made(path, &it));
    match (kind, other_kind) {
        (Kind::Symlink, Kind::Symlink) => {
            has_same_bytes() || is_relocated() || target(from).is_some_and(|it| Some(it) == target(to))
        }
        (Kind::Symlink, _) | (_, Kind::Symlink) => false,
        // Two hard links have one stamp.
        _ => original == copy && original.inode != 0 || has_same_bytes() || is_relocated(),
    }
}
