//! What a folder store holds of a session is open only to those who can read all of the session's folder.
//!
//! Those who may write the store are its workers, and must be able to take any turn. Only the mode of the session's
//! folder itself shuts them out, and not a private file in it or a private home above it.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use crate::fs::{
    platform,
    privacy::{GROUP, OTHERS, where_possible},
    special,
};

/// The permission bits that a copy must not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Denied(u32);

impl Denied {
    /// All bits of the classes of users that lack the bits in `needed`.
    fn lacking(mode: u32, needed: u32) -> Self {
        let classes = [GROUP, OTHERS].into_iter().filter(|class| mode & class & needed != class & needed);
        Self(if platform::HAS_POSIX_MODES { classes.sum() } else { 0 })
    }

    pub fn by_file(mode: u32) -> Self {
        Self::lacking(mode, 0o444)
    }

    pub fn by_folder(mode: u32) -> Self {
        Self::lacking(mode, 0o555)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// For a copy in `store` of the folder `session`, whose content denies `by_content`. `home` is where it belongs.
    pub fn in_store(store: &Path, session: &Path, home: &Path, by_content: Self) -> Self {
        let mode = |folder: &Path| fs::metadata(folder).map_or(0, |found| special::mode(&found));
        // A folder that holds the store as well shuts the same users out of both.
        let own_ancestors = home.ancestors().filter(|folder| !store.starts_with(folder));
        let with_ancestors = own_ancestors.map(|folder| Self::lacking(mode(folder), 0o111)).fold(by_content, Self::and);
        let Self(not_workers) = Self::lacking(mode(store), 0o222);
        Self::by_folder(mode(session)).and(Self(with_ancestors.0 & not_workers))
    }

    pub fn take_from_file(self, file: &File) -> io::Result<()> {
        self.take_from(|| file.metadata(), |mode| special::set_file_mode(file, mode))
    }

    pub fn take_from_folder(self, folder: &Path) -> io::Result<()> {
        self.take_from(|| fs::metadata(folder), |mode| special::set_mode(folder, mode))
    }

    fn take_from(
        self,
        inspect: impl FnOnce() -> io::Result<fs::Metadata>,
        set_mode: impl FnOnce(u32) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.0 == 0 {
            return Ok(());
        }
        let mode = special::mode(&inspect()?);
        if mode & self.0 == 0 {
            return Ok(());
        }
        where_possible(set_mode(mode & !self.0))
    }
}
