//! The files that an update has replaced. Each is a hard link in the git folder, so it costs no space, and comes back
//! byte for byte, whatever filter wrote it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath,
        confined::{self, Kind},
        platform, remove,
    },
    git::Layout,
};

pub struct Backups(PathBuf);

impl Backups {
    /// Those of the step that is under way.
    pub fn of(layout: &Layout) -> Self {
        Self(layout.git_dir.join("agent-state-backups"))
    }

    /// Those of a sync whose conflict is open, for the case that it is given up.
    pub fn of_sync(layout: &Layout) -> Self {
        Self(layout.git_dir.join("item-sync-backups"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the backup of `path` is, or would be.
    pub fn place_of(&self, path: &RepoPath) -> PathBuf {
        self.0.join(&blake3::hash(path).to_hex()[..32])
    }

    pub fn find(&self, path: &RepoPath) -> Result<Option<PathBuf>> {
        let place = self.place_of(path);
        Ok(fs::symlink_metadata(&place).unless_missing("inspect", &place)?.map(|_| place))
    }

    pub fn add(&self, top: &Path, path: &RepoPath) -> Result<()> {
        let file = path.under(top);
        let place = self.place_of(path);
        if fs::hard_link(&file, &place).is_ok() {
            return Ok(());
        }
        confined::make_folder(&self.0)?;
        fs::hard_link(&file, &place).or_else(|_| copy(&file, &place)).cannot("keep a copy of", &file)
    }

    pub fn hand_to(self, other: &Self) -> Result<()> {
        platform::rename(&self.0, &other.0).unless_missing("rename", &self.0).map(drop)
    }

    pub fn discard(&self) -> Result<()> {
        remove::tree(&self.0)
    }
}

/// For a worktree on another disk than the git folder, and for a disk without hard links. The copy appears whole.
fn copy(file: &Path, place: &Path) -> io::Result<()> {
    let staging = place.with_extension("new");
    if file.is_symlink() {
        confined::create(&staging, Kind::Symlink, &confined::read(file, Kind::Symlink)?)?;
    } else {
        fs::copy(file, &staging)?;
    }
    platform::rename(&staging, place)
}
