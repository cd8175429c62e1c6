//! Small files that are written in the git folder and then renamed into place.
//!
//! Each carries an operating-system lock from before its first byte, so one that a killed process left can be told from
//! one that is in use.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use tempfile::NamedTempFile;

use super::layout::{Layout, PRIVATE_PREFIX};
use crate::{
    error::{IoContext, Result},
    fault,
    fs::{platform, remove, swap},
};

/// How long a writer may take from making its file to locking it.
const GRACE: Duration = Duration::from_secs(60);

/// `permissions` are in force from before the first byte.
fn holding(layout: &Layout, content: &[u8], permissions: Option<Permissions>) -> io::Result<NamedTempFile> {
    let mut names = tempfile::Builder::new();
    let file = names.prefix(PRIVATE_PREFIX).make_in(&layout.common_dir, |path| platform::create_new(path, false))?;
    permissions.map(|chosen| file.as_file().set_permissions(chosen)).transpose()?;
    fill(file.as_file(), content)?;
    fault::point("temporary-written");
    Ok(file)
}

fn fill(mut file: &File, content: &[u8]) -> io::Result<()> {
    platform::lock(file).and_then(|()| file.write_all(content))
}

/// The caller holds git's lock on `file`.
pub(super) fn replace(layout: &Layout, file: &Path, content: &[u8], permissions: Option<Permissions>) -> Result<()> {
    let put = |mut staged: NamedTempFile| platform::rename(staged.path(), file).map(|()| staged.disable_cleanup(true));
    holding(layout, content, permissions).and_then(put).cannot("write", file)
}

/// Makes a file where none is, and gives it with its lock. It appears whole, if the disk has a way to do that.
pub(super) fn create(layout: &Layout, path: &Path, content: &[u8]) -> io::Result<File> {
    let mut staged = holding(layout, content, None)?;
    match swap::rename_to_vacant(staged.path(), path) {
        Ok(()) => staged.disable_cleanup(true),
        Err(cause) if cause.kind() != io::ErrorKind::Unsupported => return Err(cause),
        Err(_) if fs::hard_link(staged.path(), path).is_ok() => {}
        Err(_) => {
            let file = platform::create_new(path, false)?;
            return fill(&file, content).inspect_err(|_| drop(remove::file(path))).map(|()| file);
        }
    }
    Ok(staged.into_file())
}

/// Deletes such a file if its writer is dead.
pub fn collect_if_abandoned(path: &Path) {
    let Ok(file) = platform::without_following(File::options().read(true)).open(path) else { return };
    let was_locked = file.metadata().is_ok_and(|found| {
        found.len() > 0 || found.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age > GRACE)
    });
    if was_locked && platform::try_lock(&file).unwrap_or(false) {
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
        let file = holding(&Layout { git_dir: top.clone(), common_dir: top.clone(), top }, b"x", None).unwrap();
        collect_if_abandoned(file.path());
        let (handle, path) = file.keep().unwrap();
        assert!(path.exists());
        drop(handle);
        collect_if_abandoned(&path);
        assert!(!path.exists());
    }
}
