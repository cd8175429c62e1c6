//! What was read from a folder's files. A file is read again only when `stat` cannot rule out a change.

use std::{
    collections::{HashMap, VecDeque},
    ffi::OsString,
    fs::Metadata,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use super::folder::Folder;
use crate::{error::Result, fs::stamp::Stamp};

const MOST_REMEMBERED_FOLDERS: usize = 64;

/// One folder's values, each with the stamp that vouches for it.
type Known<T> = Arc<HashMap<OsString, (Stamp, T)>>;

/// The most recently read folder comes first.
pub struct Memo<T>(Mutex<VecDeque<(PathBuf, Known<T>)>>);

pub struct Reading<T> {
    pub file: PathBuf,
    pub metadata: Metadata,
    pub value: Result<T>,
}

impl<T: Clone> Memo<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    /// A value for each of the folder's checkpoint files, in no order. `read` gets the files that are not known.
    pub fn read(
        &self,
        folder: &Folder,
        read: impl FnOnce(Vec<(PathBuf, Metadata)>) -> Result<Vec<Reading<T>>>,
    ) -> Result<Vec<Reading<T>>> {
        let started = SystemTime::now();
        let known = self.folders().iter().find(|(path, _)| path == folder.path()).map(|(_, known)| known.clone());
        let known = known.unwrap_or_default();
        let mut readings = Vec::new();
        let mut unknown = Vec::new();
        for (file, metadata) in folder.checkpoint_files()? {
            match known.get(file.as_os_str()).filter(|(stamp, _)| *stamp == Stamp::of(&metadata)) {
                Some((_, value)) => readings.push(Reading { file, metadata, value: Ok(value.clone()) }),
                None => unknown.push((file, metadata)),
            }
        }
        if !unknown.is_empty() || readings.len() < known.len() {
            readings.extend(read(unknown)?);
            self.remember(folder.path(), &readings, started);
        }
        Ok(readings)
    }

    fn remember(&self, folder: &Path, readings: &[Reading<T>], started: SystemTime) {
        let vouched = |Reading { file, metadata, value }: &Reading<T>| {
            let value = value.as_ref().ok()?;
            let stamp = Stamp::of(metadata);
            stamp.is_settled(started).then(|| (file.into(), (stamp, value.clone())))
        };
        let known = Arc::new(readings.iter().filter_map(vouched).collect());
        let mut folders = self.folders();
        folders.retain(|(path, _)| path != folder);
        folders.push_front((folder.to_owned(), known));
        folders.truncate(MOST_REMEMBERED_FOLDERS);
    }

    fn folders(&self) -> MutexGuard<'_, VecDeque<(PathBuf, Known<T>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
