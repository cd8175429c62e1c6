//! Deleting a folder and all that it holds.

use std::{fs, io, path::Path, sync::OnceLock};

use rayon::prelude::*;

use super::platform;
use crate::{
    error::{IoContext, Result},
    parallel,
};

/// Unlinking waits on the disk rather than the processor, so many more threads than cores pay off.
const THREADS: usize = 32;

/// Follows no link, and empties read-only folders too. A missing path is no error.
pub fn tree(path: &Path) -> Result<()> {
    static POOL: OnceLock<rayon::ThreadPool> = OnceLock::new();

    let Some(metadata) = fs::symlink_metadata(path).unless_missing("delete", path)? else { return Ok(()) };
    if !metadata.is_dir() {
        return file(path);
    }
    let pool = match POOL.get() {
        Some(pool) => pool,
        None => parallel::pool(THREADS).map(|pool| POOL.get_or_init(|| pool))?,
    };
    pool.install(|| empty(path))?;
    fs::remove_dir(path).unless_missing("delete", path).map(drop)
}

/// A missing file is no error.
pub fn file(path: &Path) -> Result<()> {
    fs::remove_file(path).unless_missing("delete", path).map(drop)
}

fn empty(path: &Path) -> Result<()> {
    let list = || fs::read_dir(path)?.map(|entry| entry.and_then(|e| Ok((e.path(), e.file_type()?)))).collect();
    let entries: Vec<_> = with_access(path, list)?.unwrap_or_default();
    entries.par_iter().try_for_each(|(entry, kind)| {
        if kind.is_dir() {
            empty(entry)?;
        }
        with_access(path, || if kind.is_dir() { fs::remove_dir(entry) } else { fs::remove_file(entry) }).map(drop)
    })
}

fn with_access<T>(folder: &Path, action: impl Fn() -> io::Result<T>) -> Result<Option<T>> {
    match action() {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && platform::make_writable(folder).is_ok() => {
            action()
        }
        outcome => outcome,
    }
    .unless_missing("delete from", folder)
}
