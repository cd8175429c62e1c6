//! What we know of a sync whose conflict is open, beyond what git knows of the merge. It lies in the registration.

use std::{fs, path::PathBuf, time::SystemTime};

use filetime::FileTime;
use serde::{Deserialize, Serialize};

use super::{journal::note, update::backups::Backups};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPathBuf, remove},
    git::{Id, Repository, hex},
};

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncNote {
    #[serde(with = "hex")]
    pub from: Id,
    #[serde(with = "hex")]
    pub tip: Id,
    /// What was uncommitted before, and so stays if the sync is given up.
    pub edited_before: Vec<RepoPathBuf>,
}

fn file(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-sync.json")
}

/// This file says that a sync was killed before it could tell of its conflicts.
fn reminder(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-sync-untold")
}

impl SyncNote {
    /// `None` unless the unfinished merge is a sync's, and not one that the agent began with git.
    pub fn under_way(tree: &Repository) -> Result<Option<Self>> {
        let Some(note) = Self::read(tree)? else { return Ok(None) };
        Ok((tree.merge_head()? == Some(note.tip) && tree.head()?.commit == Some(note.from)).then_some(note))
    }

    /// The last sync's, which the agent may have ended with git.
    pub(super) fn read(tree: &Repository) -> Result<Option<Self>> {
        note::read(&file(tree))
    }

    pub(super) fn written_at(tree: &Repository) -> Result<SystemTime> {
        fs::metadata(file(tree)).and_then(|found| found.modified()).cannot("inspect", &file(tree))
    }

    pub(super) fn write(&self, tree: &Repository) -> Result<()> {
        Backups::of_sync(&tree.layout).discard()?;
        note::write(&file(tree), self)
    }

    /// For a sync that began on another clone. The files that come with it must count as newer.
    pub(super) fn take_over(&self, tree: &Repository, files_written_since: SystemTime) -> Result<()> {
        if Self::read(tree).is_ok_and(|known| known.as_ref() == Some(self)) {
            return Ok(());
        }
        self.write(tree)?;
        // Some disks keep times to two seconds.
        let earlier = FileTime::from_system_time(files_written_since).unix_seconds() - 2;
        filetime::set_file_mtime(file(tree), FileTime::from_unix_time(earlier, 0)).cannot("write", &file(tree))
    }

    /// Follows a kill, after which the next sync is to report the conflicts.
    pub(super) fn mark_untold(tree: &Repository) -> Result<()> {
        fs::write(reminder(tree), "").cannot("write", &reminder(tree))
    }

    /// Whether the conflicts were marked as untold, which they no longer are.
    pub(super) fn take_untold(tree: &Repository) -> Result<bool> {
        let is_untold = reminder(tree).exists();
        if is_untold { remove::file(&reminder(tree)).map(|()| true) } else { Ok(false) }
    }

    pub(super) fn forget(tree: &Repository) -> Result<()> {
        Backups::of_sync(&tree.layout).discard()?;
        remove::file(&file(tree))
    }
}
