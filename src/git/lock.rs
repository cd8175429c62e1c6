//! Git's own `<file>.lock` protocol, taken in such a way that a dead holder of ours can be told from anyone else.
//!
//! Our lock file appears in one step, already holding a marker and an operating-system lock. A file with the marker
//! whose system lock is free was left by a killed process of ours. Any other file is never removed.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::layout::Layout;
use crate::{
    error::{Error, IoContext, Result, fail},
    fs::{platform, remove},
};

const MARKER: &[u8] = b"held by agent-state\n";
/// An editor's `git status` holds the index's lock for a moment at a time.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

/// Held until dropped.
pub struct GitLock {
    path: PathBuf,
    _held: File,
}

enum Holder {
    Nobody,
    Us,
    AnotherProgram,
}

impl GitLock {
    pub fn acquire(layout: &Layout, guarded: &Path) -> Result<Self> {
        let path = lock_path(guarded);
        let cannot_lock = |cause| Error::io("lock", guarded, cause);
        let mut marked = tempfile::Builder::new()
            .prefix("agent-state-")
            .make_in(&layout.common_dir, |path| platform::create_new(path, false))
            .map_err(cannot_lock)?;
        marked.write_all(MARKER).and_then(|()| marked.as_file().lock()).map_err(cannot_lock)?;
        let mut deadline = Instant::now() + PATIENCE_WITH_OTHERS;
        loop {
            let refused = match marked.persist_noclobber(&path) {
                Ok(held) => return Ok(Self { path, _held: held }),
                Err(refused) => refused,
            };
            marked = refused.file;
            match (refused.error.kind(), path.parent()) {
                // A ref's folder may be new, or be pruned by someone else at any moment.
                (io::ErrorKind::NotFound, Some(folder)) if Instant::now() < deadline => {
                    let _ = fs::create_dir_all(folder);
                    continue;
                }
                (io::ErrorKind::AlreadyExists, _) => {}
                _ => return Err(cannot_lock(refused.error)),
            }
            match reap(&path)? {
                Holder::Nobody => continue,
                Holder::Us => deadline = Instant::now() + PATIENCE_WITH_OTHERS,
                Holder::AnotherProgram if Instant::now() < deadline => {}
                Holder::AnotherProgram => fail!(
                    Locked,
                    "Another program holds {}. If no git command is running, delete that file and try again",
                    path.display()
                ),
            }
            thread::sleep(POLL);
        }
    }

    /// Removes the locks that a killed process of ours left on this working tree and on `branch`. Git would stop at them.
    pub fn clear_abandoned(layout: &Layout, branch: Option<&str>) -> Result<()> {
        let shared = [layout.index(), layout.git_dir.join("HEAD"), layout.common_dir.join("packed-refs")];
        let branch = branch.map(|branch| layout.common_dir.join("refs/heads").join(branch));
        shared.into_iter().chain(branch).try_for_each(|guarded| reap(&lock_path(&guarded)).map(drop))
    }
}

impl Drop for GitLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn lock_path(guarded: &Path) -> PathBuf {
    guarded.with_added_extension("lock")
}

/// Removes the lock if it is ours and abandoned.
fn reap(path: &Path) -> Result<Holder> {
    let file = match File::open(path) {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Holder::Nobody),
        Err(_) => return Ok(Holder::AnotherProgram),
    };
    let mut start = Vec::new();
    if (&file).take(MARKER.len() as u64 + 1).read_to_end(&mut start).is_err() || start != MARKER {
        return Ok(Holder::AnotherProgram);
    }
    if file.try_lock().is_err() {
        return Ok(Holder::Us);
    }
    if platform::is_file_at(&file, path).unless_missing("inspect", path)? == Some(true) {
        remove::file(path)?;
    }
    Ok(Holder::Nobody)
}
