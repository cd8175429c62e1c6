//! Files that are whole or absent.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use super::platform;
use crate::{
    error::{IoContext, Result},
    fault,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survives {
    /// The death of the process. Nothing is flushed.
    Kill,
    /// The death of the machine. The file and its name are flushed to disk.
    PowerLoss,
}

/// Writes `staging`, then renames it to `path`. A failure leaves `path` as it was, and no staging file.
pub fn write(path: &Path, staging: &Path, bytes: &[u8], survives: Survives) -> Result<()> {
    write_after(path, staging, bytes, survives, || Ok(()))
}

/// As [`write`], but the rename waits for `first`. A flush of another file is cheapest there, just after this one's.
pub fn write_after(
    path: &Path,
    staging: &Path,
    bytes: &[u8],
    survives: Survives,
    first: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let stage = || {
        // A leftover could be a link, which opening it would follow.
        let _ = fs::remove_file(staging);
        let mut file = File::create_new(staging)?;
        file.write_all(bytes)?;
        if survives == Survives::PowerLoss { platform::flush(&file) } else { Ok(()) }
    };
    let attempt = || {
        stage().cannot("write", path)?;
        first()?;
        fault::point("atomic-staged");
        platform::rename(staging, path).cannot("write", path)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(staging)))?;
    match (survives, path.parent()) {
        (Survives::PowerLoss, Some(folder)) => sync_folder(folder),
        _ => Ok(()),
    }
}

/// Flushes the names in a folder. Windows has no such call.
pub fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    File::open(folder).and_then(|handle| platform::flush(&handle)).cannot("flush", folder)
}
