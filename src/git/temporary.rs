//! Small files that are written in the git folder and then renamed into place.
//!
//! Each carries an operating-system lock from before its first byte, so one that a killed process left can be told from
//! one that is in use.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use tempfile::NamedTempFile;

use super::layout::{Layout, PRIVATE_PREFIX};
use crate::{
    fault,
    fs::{platform, remove},
};

/// How long a writer may take from making its file to locking it.
const GRACE: Duration = Duration::from_secs(60);

pub(super) fn holding(layout: &Layout, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut names = tempfile::Builder::new();
    let mut file =
        names.prefix(PRIVATE_PREFIX).make_in(&layout.common_dir, |path| platform::create_new(path, false))?;
    file.as_file().lock()?;
    file.as_file_mut().write_all(content)?;
    fault::point("temporary-written");
    Ok(file)
}

/// Deletes such a file if its writer is dead.
pub fn collect_if_abandoned(path: &Path) {
    let Ok(file) = platform::without_following(File::options().read(true)).open(path) else { return };
    let was_locked = file.metadata().is_ok_and(|found| {
        found.len() > 0 || found.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age > GRACE)
    });
    if was_locked && file.try_lock().is_ok() {
        let _ = remove::file(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_writers_file_is_collected() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().to_owned();
        let file = holding(&Layout { git_dir: top.clone(), common_dir: top.clone(), top }, b"x").unwrap();
        collect_if_abandoned(file.path());
        let (handle, path) = file.keep().unwrap();
        assert!(path.exists());
        handle.unlock().unwrap();
        collect_if_abandoned(&path);
        assert!(!path.exists());
    }
}
