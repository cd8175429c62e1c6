//! A file that is written beside its place, and then renamed into it.

use std::{
    fs::{self, Metadata},
    io::Write,
    path::{Path, PathBuf},
};

use super::changed;
use crate::{
    error::{IoContext, Result, fail},
    fs::{
        RepoPath,
        confined::{self, Kind},
        platform, special,
        user_file::UserFile,
    },
};

/// More than any system allows for a link.
const MOST_TARGET_BYTES: usize = 1 << 17;

/// Takes a content, piece by piece.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permissions {
    /// What the umask allows, as in a checkout by git.
    OfNewFile,
    /// Those of the file that it replaces, but for the executable bits.
    OfReplacedFile,
    Exactly(u32),
}

impl Permissions {
    /// `None` leaves it to the umask.
    fn mode(self, kind: Kind, replaced: Option<u32>) -> Option<u32> {
        let is_executable = kind == Kind::Executable;
        match (self, replaced.map(|mode| mode & 0o777)) {
            (Self::Exactly(mode), _) => Some(mode),
            (Self::OfNewFile, _) | (_, None) => None,
            (_, Some(mode)) if is_executable == (mode & 0o100 != 0) => Some(mode),
            (_, Some(mode)) if is_executable => Some(mode | 0o100 | (mode & 0o044) >> 2),
            (_, Some(mode)) => Some(mode & 0o666),
        }
    }
}

/// Deleted when it is dropped, unless it was renamed.
pub struct Staged {
    staging: Option<PathBuf>,
    place: PathBuf,
    hasher: blake3::Hasher,
}

impl Staged {
    /// Also gives the free name beside `path`.
    fn make_room(top: &Path, path: &RepoPath, staging_name: &str) -> Result<(Self, PathBuf)> {
        let folder = path.parent();
        if !folder.is_top() && !confined::inspect(top, folder)?.is_some_and(|found| found.is_dir()) {
            return Err(changed(folder));
        }
        let place = path.under(top);
        let staging = place.with_file_name(staging_name);
        // A leftover could be a link, which opening it would follow.
        let _ = fs::remove_file(&staging);
        Ok((Self { staging: Some(staging.clone()), place, hasher: blake3::Hasher::new() }, staging))
    }

    /// Another name for the file or link at `original`.
    pub fn link(top: &Path, path: &RepoPath, staging_name: &str, original: &Path) -> Result<Self> {
        let (mut staged, staging) = Self::make_room(top, path, staging_name)?;
        fs::hard_link(original, &staging).cannot("write", &staged.place)?;
        let kind = if staging.is_symlink() { Kind::Symlink } else { Kind::File };
        staged.hasher = hash(&staging, kind)?;
        Ok(staged)
    }

    /// The new file gets the owner of `replaced`, where we may say so.
    pub fn write(
        top: &Path,
        path: &RepoPath,
        staging_name: &str,
        (kind, permissions): (Kind, Permissions),
        replaced: Option<&Metadata>,
        read: impl FnOnce(Sink) -> Result<()>,
    ) -> Result<Self> {
        let (mut staged, staging) = Self::make_room(top, path, staging_name)?;
        let Self { place, hasher, .. } = &mut staged;
        if kind == Kind::Symlink {
            let mut target = Vec::new();
            read(&mut |piece| {
                if target.len() + piece.len() > MOST_TARGET_BYTES {
                    fail!(NameTooLong, "Cannot write the link {}: its target is too long", place.display());
                }
                target.write_all(piece).cannot("write", place)
            })?;
            hasher.update(&target);
            platform::symlink(&platform::from_bytes(&target), &staging).cannot("write", place)?;
            return Ok(staged);
        }
        let replaced = replaced.filter(|replaced| replaced.is_file());
        let created = match permissions.mode(kind, replaced.map(special::mode)) {
            Some(mode) => platform::create_new_with_mode(&staging, mode, replaced),
            None => platform::create_new(&staging, kind == Kind::Executable),
        };
        let mut file = created.cannot("write", place)?;
        read(&mut |piece| {
            hasher.update(piece);
            file.write_all(piece).cannot("write", place)
        })?;
        Ok(staged)
    }

    pub fn metadata(&self) -> Result<Metadata> {
        fs::symlink_metadata(self.staging.as_ref().unwrap_or(&self.place)).cannot("inspect", &self.place)
    }

    /// Gives the hash of the content.
    pub fn rename(mut self) -> Result<blake3::Hash> {
        self.staging
            .iter()
            .try_for_each(|staging| platform::rename(staging, &self.place))
            .cannot("write", &self.place)?;
        self.staging = None;
        Ok(self.hasher.finalize())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = self.staging.as_ref().map(fs::remove_file);
    }
}

/// The kind and the hash of the file or link at `path`, if one is there.
pub fn content_at(top: &Path, path: &RepoPath) -> Result<Option<(Kind, blake3::Hash)>> {
    let Some(kind) = confined::inspect(top, path)?.as_ref().and_then(Kind::of) else { return Ok(None) };
    Ok(Some((kind, hash(&path.under(top), kind)?.finalize())))
}

fn hash(full: &Path, kind: Kind) -> Result<blake3::Hasher> {
    let mut hasher = blake3::Hasher::new();
    if kind == Kind::Symlink {
        hasher.update(&confined::read(full, kind).cannot("read", full)?);
    } else {
        UserFile::open(full).and_then(|file| hasher.update_reader(file).map(drop)).cannot("read", full)?;
    }
    Ok(hasher)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_mode_changes_only_in_its_executable_bits() {
        let inherited = |kind, mode| Permissions::OfReplacedFile.mode(kind, mode);
        assert_eq!(inherited(Kind::File, Some(0o600)), Some(0o600));
        assert_eq!(inherited(Kind::Executable, Some(0o640)), Some(0o750));
        assert_eq!(inherited(Kind::File, Some(0o4750)), Some(0o640));
        assert_eq!(inherited(Kind::File, None), None);
    }
}
