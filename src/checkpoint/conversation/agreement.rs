//! Remembering that a folder and its backup had the same checkpoints, so that a list need not find and read the backup.
//!
//! Each name that comes or goes changes its folder's stamp. So while both stamps hold, both sides have the same files.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use crate::fs::{cache::Cache, platform, stamp::Stamp};

const MOST_FOLDERS: usize = 64;

#[derive(Clone)]
pub struct Agreement {
    /// The folder, and then its backup.
    sides: [(PathBuf, Stamp); 2],
    began: SystemTime,
}

fn agreements() -> MutexGuard<'static, Cache<Agreement>> {
    static AGREEMENTS: Mutex<Cache<Agreement>> = Mutex::new(Cache::new(MOST_FOLDERS, 0));
    AGREEMENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stamp_of(folder: &Path) -> Option<Stamp> {
    fs::symlink_metadata(folder).ok().as_ref().map(Stamp::of)
}

impl Agreement {
    /// Comes before the two sides are compared. `None` if their stamps cannot vouch for them.
    pub fn begin(folder: &Path, backup: &Path) -> Option<Self> {
        let began = SystemTime::now();
        let side = |path: &Path| {
            let stamp = stamp_of(path).filter(|stamp| stamp.is_settled(began) && platform::is_local_disk(path))?;
            Some((path.to_owned(), stamp))
        };
        Some(Self { sides: [side(folder)?, side(backup)?], began })
    }

    /// The comparison has found no difference.
    pub fn remember(self) {
        agreements().put(&self.sides[0].0.clone(), self, 0);
    }

    /// `None` if the folder has gained or lost a file since.
    pub fn recall(folder: &Path) -> Option<Self> {
        let agreement = agreements().get(folder)?;
        (stamp_of(folder) == Some(agreement.sides[0].1)).then_some(agreement)
    }

    /// Comes after the folder has been listed, and gets what was found there.
    pub fn holds_for<'a>(&self, mut files: impl Iterator<Item = &'a Metadata>) -> bool {
        files.all(|file| file.is_file() && Stamp::of(file).is_settled(self.began))
            && self.sides.iter().all(|(path, stamp)| stamp_of(path) == Some(*stamp))
    }
}
