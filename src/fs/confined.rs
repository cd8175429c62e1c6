//! Reading and changing files below a root without ever passing through a symlink.
//!
//! Paths are relative, with forward slashes, and the caller has checked that no part of them is `..`.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{platform, remove};
use crate::error::{IoContext, Result, fail};

/// The name under which [`replace`] writes a file before renaming it. One writer at a time may use a root.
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

pub fn join(root: &Path, path: &[u8]) -> PathBuf {
    root.join(platform::from_bytes(path))
}

/// The folders above `path`, outermost first: `a`, then `a/b`, for `a/b/c`.
pub fn parents(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|end| &path[..end])
}

/// The folder that holds `path`. Empty for the root.
pub fn parent(path: &[u8]) -> &[u8] {
    parents(path).next_back().unwrap_or_default()
}

/// The last part of `path`.
pub fn name(path: &[u8]) -> &[u8] {
    memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..])
}

/// Whether `path` is `folder` or lies below it. The empty folder is the root.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}

/// `folder/name`, or `name` in the root.
pub fn child(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

/// What is at `path`. `None` if nothing is, or if a link or a file stands where one of its folders would.
pub fn inspect(root: &Path, path: &[u8]) -> Result<Option<Metadata>> {
    let look = |path| {
        let full = join(root, path);
        fs::symlink_metadata(&full).unless_missing("inspect", &full)
    };
    for parent in parents(path) {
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
    platform::without_following(File::options().read(true)).open(full)?.read_to_end(&mut content)?;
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
pub fn make_parents(root: &Path, path: &[u8]) -> Result<()> {
    parents(path).try_for_each(|parent| make_folder(&join(root, parent)))
}

/// Makes one folder unless it is there, and refuses to take a link or a file for it.
pub fn make_folder(full: &Path) -> Result<()> {
    match fs::create_dir(full) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            if !fs::symlink_metadata(full).cannot("inspect", full)?.is_dir() {
                fail!(UnsafePath, "Cannot write into {}: it is a link or a file, not a folder", full.display());
            }
            Ok(())
        }
        made => made.cannot("create", full),
    }
}

/// Puts a file or a link at `path` in one step, in place of a file, a link, or folders that hold no file.
pub fn replace(root: &Path, path: &[u8], kind: Kind, content: &[u8]) -> Result<Metadata> {
    replace_with(root, path, STAGING_NAME, |staging| create(staging, kind, content).map(drop))
}

/// As [`replace`], with what `make` creates beside it under `staging_name`.
pub fn replace_with(
    root: &Path,
    path: &[u8],
    staging_name: &str,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<Metadata> {
    make_parents(root, path)?;
    let full = join(root, path);
    let staging = full.with_file_name(staging_name);
    let attempt = || {
        let _ = fs::remove_file(&staging);
        make(&staging)?;
        if fs::symlink_metadata(&full).is_ok_and(|metadata| metadata.is_dir()) {
            remove_empty_folders(&full)?;
        }
        fs::rename(&staging, &full)?;
        fs::symlink_metadata(&full)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&staging))).cannot("write", &full)
}

/// Deletes the file, link or empty folder at `path`, and then the folders that this leaves empty.
pub fn delete(root: &Path, path: &[u8]) -> Result<()> {
    let Some(metadata) = inspect(root, path)? else { return Ok(()) };
    let full = join(root, path);
    if !metadata.is_dir() {
        remove::file(&full)?;
    } else if fs::remove_dir(&full).is_err() {
        return Ok(());
    }
    prune_parents(root, path);
    Ok(())
}

/// Removes the folders above `path` for as long as they are empty.
pub fn prune_parents(root: &Path, path: &[u8]) {
    let _ = parents(path).rev().try_for_each(|parent| fs::remove_dir(join(root, parent)));
}

/// Calls `visit` with the path of everything below `folder`, and whether that is a folder. It says whether to go in.
pub fn walk(root: &Path, folder: &[u8], mut visit: impl FnMut(&[u8], bool) -> Result<bool>) -> Result<()> {
    let mut pending = vec![folder.to_vec()];
    while let Some(folder) = pending.pop() {
        let full = join(root, &folder);
        for entry in fs::read_dir(&full).unless_missing("list", &full)?.into_iter().flatten() {
            let (name, kind) =
                entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))).cannot("list", &full)?;
            let path = child(&folder, &platform::to_bytes(Path::new(&name)));
            if visit(&path, kind.is_dir())? && kind.is_dir() {
                pending.push(path);
            }
        }
    }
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
