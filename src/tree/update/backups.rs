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
        stamp::Stamp,
        user_file,
    },
    git::{Layout, Unfinished},
};

const INDEX: &str = "index";
const MERGE_HEAD: &str = Unfinished::MERGE.marker;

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

    /// Those of the item's files from before a landing put it on a trial commit.
    pub fn of_trial(layout: &Layout) -> Self {
        Self(layout.git_dir.join("item-trial-backups"))
    }

    /// Starts afresh, with just the index. A disk without hard links does without that.
    pub fn begin(&self, layout: &Layout) -> Result<()> {
        self.discard()?;
        let _ = fs::create_dir(&self.0).and_then(|()| fs::hard_link(layout.index(), self.0.join(INDEX)));
        Ok(())
    }

    /// Whether the index had a backup. The caller holds its lock.
    pub fn restore_index(&self, layout: &Layout) -> Result<bool> {
        let index = layout.index();
        Ok(platform::rename(self.0.join(INDEX), &index).unless_missing("write", &index)?.is_some())
    }

    /// Has `note` write git's marker of a merge, and remembers that file as ours.
    pub fn claim_merge(&self, layout: &Layout, note: impl FnOnce() -> Result<()>) -> Result<()> {
        let (claim, link) = (self.0.join(MERGE_HEAD), self.0.join("MERGE_HEAD.new"));
        // An empty claim covers any marker.
        fs::write(&claim, "").unless_missing("write", &claim)?;
        note()?;
        let _ = fs::hard_link(layout.git_dir.join(MERGE_HEAD), &link).and_then(|()| platform::rename(&link, &claim));
        Ok(())
    }

    /// Whether git's marker of a merge is surely not the one that the step has written.
    pub fn is_foreign_merge(&self, layout: &Layout) -> Result<bool> {
        let stamp = |folder: &Path| {
            let file = folder.join(MERGE_HEAD);
            fs::metadata(&file).unless_missing("inspect", &file).map(|found| found.as_ref().map(Stamp::of))
        };
        let Some(marker) = stamp(&layout.git_dir)? else { return Ok(false) };
        Ok(self.0.exists()
            && stamp(&self.0)?.is_none_or(|claim| claim.size > 0 && !claim.is_same_but_for_links(&marker)))
    }

    /// Gives `other` the backups of these paths, unless it has earlier ones.
    pub fn share_with<'a>(&self, other: &Self, paths: impl Iterator<Item = &'a RepoPath>) {
        let _ = fs::create_dir(&other.0);
        paths.for_each(|path| drop(fs::hard_link(self.place_of(path), other.place_of(path))));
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
        let _ = remove::file(&staging);
        user_file::copy(file, &staging)?;
    }
    platform::rename(&staging, place)
}
