//! Reading and changing files below a root without ever passing through a symlink.

use std::{
    fs::{self, Metadata},
    io::{self, Read, Write},
    path::Path,
};

use super::{RepoPath, platform, remove, user_file::UserFile};
use crate::error::{IoContext, Result, fail};

/// The name under which a file is written before it is renamed into its place. One writer at a time may use a root.
pub const STAGING_NAME: &str = ".agent-state-staging";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    /// The content is the link's target.
    Symlink,
}

impl Kind {
    /// `None` for a folder, a pipe, a socket or a device.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        if metadata.is_symlink() {
            return Some(Self::Symlink);
        }
        metadata.is_file().then(|| if platform::is_executable(metadata) { Self::Executable } else { Self::File })
    }
}

/// What is at `path`. `None` if nothing is, or if a link or a file stands where one of its folders would.
pub fn inspect(root: &Path, path: &RepoPath) -> Result<Option<Metadata>> {
    let look = |path: &RepoPath| {
        let full = path.under(root);
        fs::symlink_metadata(&full).unless_missing("inspect", &full)
    };
    for parent in path.parents() {
        if !look(parent)?.is_some_and(|metadata| metadata.is_dir()) {
            return Ok(None);
        }
    }
    look(path)
}

/// A file's bytes or a link's target.
pub fn read(full: &Path, kind: Kind) -> io::Result<Vec<u8>> {
    if kind == Kind::Symlink {
        return Ok(platform::to_bytes(&fs::read_link(full)?).into_owned());
    }
    let mut content = Vec::new();
    UserFile::open(full)?.read_to_end(&mut content)?;
    Ok(content)
}

/// Makes a file or a link where nothing is yet.
pub fn create(full: &Path, kind: Kind, content: &[u8]) -> io::Result<Metadata> {
    if kind == Kind::Symlink {
        platform::symlink(&platform::from_bytes(content), full)?;
        return fs::symlink_metadata(full);
    }
    let mut file = platform::create_new(full, kind == Kind::Executable)?;
    file.write_all(content)?;
    file.metadata()
}

/// Makes the folders above `path`, and refuses to take a link or a file for one.
pub fn make_parents(root: &Path, path: &RepoPath) -> Result<()> {
    path.parents().try_for_each(|parent| make_folder(&parent.under(root)))
}

/// Makes one folder unless it is there, and refuses to take a link or a file for it.
pub fn make_folder(full: &Path) -> Result<()> {
    match fs::create_dir(full) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            if !fs::symlink_metadata(full).cannot("inspect", full)?.is_dir() {
                fail!(UnsafePath, "Cannot write into {}: it is a symlink or a file, not a folder", full.display());
            }
            Ok(())
        }
        made => made.cannot("create", full),
    }
}

/// Puts what `make` creates at `path` in one step, in place of a file, a link, or folders that hold no file.
pub fn replace_with(root: &Path, path: &RepoPath, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let full = path.under(root);
    let staging = full.with_file_name(STAGING_NAME);
    let attempt = || {
        let _ = fs::remove_file(&staging);
        make(&staging)?;
        if fs::symlink_metadata(&full).is_ok_and(|metadata| metadata.is_dir()) {
            remove_empty_folders(&full)?;
        }
        platform::rename(&staging, &full)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&staging))).cannot("write", &full)
}

/// Deletes the file, link or empty folder at `path`, and then the folders that this leaves empty.
pub fn delete(root: &Path, path: &RepoPath) -> Result<()> {
    let Some(metadata) = inspect(root, path)? else { return Ok(()) };
    let full = path.under(root);
    if !metadata.is_dir() {
        remove::file(&full)?;
    } else if fs::remove_dir(&full).is_err() {
        return Ok(());
    }
    let _ = path.parents().rev().try_for_each(|parent| fs::remove_dir(parent.under(root)));
    Ok(())
}

/// Fails unless `folder` holds nothing but folders.
pub fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}
