//! Git's own `<file>.lock` protocol, taken in such a way that a dead holder of ours can be told from anyone else.
//!
//! Our lock file appears in one step, already holding a marker and an operating-system lock. A file with the marker
//! whose system lock is free was left by a killed process of ours. Any other file is never removed, except by [`killed`].

pub mod killed;

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{BranchName, layout::Layout, temporary};
use crate::{
    call::Call,
    error::{Error, IoContext, Result, error},
    fs::{
        RepoPath, platform, remove,
        walk::{self, Choice},
    },
};

const MARKER: &[u8] = b"held by agent-state\n";
/// An editor's `git status` holds the index's lock for a moment at a time.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(1);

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
    /// Its errors are worded as git's are, since callers match on those.
    pub fn acquire(call: &Call, layout: &Layout, guarded: &Path) -> Result<Self> {
        let path = lock_path(guarded);
        let unable = || format!("Unable to create '{}'", path.display());
        let failed = |cause: io::Error| Error::new(cause.kind().into(), unable()).caused_by(cause);
        let mut deadline = Instant::now() + PATIENCE_WITH_OTHERS;
        call.wait_until(format_args!("the lock {}", path.display()), || {
            loop {
                let refusal = match temporary::create(layout, &path, MARKER) {
                    Ok(held) => return Ok(Some(Self { path: path.clone(), _held: held })),
                    Err(refusal) => refusal,
                };
                match (refusal.kind(), path.parent()) {
                    // A ref's folder may be new, or be pruned by someone else at any moment.
                    (io::ErrorKind::NotFound, Some(folder)) if Instant::now() < deadline => {
                        match fs::create_dir_all(folder) {
                            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(failed(cause)),
                            _ => continue,
                        }
                    }
                    (io::ErrorKind::AlreadyExists, _) => {}
                    _ => return Err(failed(refusal)),
                }
                match reap(&path)? {
                    Holder::Nobody => continue,
                    Holder::Us => deadline = Instant::now() + PATIENCE_WITH_OTHERS,
                    Holder::AnotherProgram if Instant::now() < deadline => {}
                    Holder::AnotherProgram => return Err(held_by_another_program(&path)),
                }
                return Ok(None);
            }
        })
    }

    /// Removes the locks that a killed process of ours left on this working tree and on `branch`. Git would stop at them.
    pub fn clear_abandoned(layout: &Layout, branch: Option<&BranchName>) -> Result<()> {
        let [packed_refs, config] = ["packed-refs", "config"].map(|name| layout.common_dir.join(name));
        let shared = [layout.index(), layout.git_dir.join("HEAD"), packed_refs, config];
        let branch = branch.map(|branch| layout.common_dir.join(branch.full_name()));
        shared.into_iter().chain(branch).try_for_each(|guarded| reap(&lock_path(&guarded)).map(drop))
    }

    /// As [`clear_abandoned`](Self::clear_abandoned), for every ref of the repository.
    pub fn clear_abandoned_on_refs(call: &Call, layout: &Layout) -> Result<()> {
        Self::all_on_refs(call, layout)?.iter().try_for_each(|lock| reap(lock).map(drop))
    }

    fn all_on_refs(call: &Call, layout: &Layout) -> Result<Vec<PathBuf>> {
        let choose = |path: &RepoPath, is_folder| match is_folder {
            true => Choice::Enter,
            false if path.ends_with(b".lock") => Choice::Take,
            false => Choice::Skip,
        };
        let locks = walk::paths(call, &layout.common_dir, RepoPath::from_checked(b"refs"), choose)?;
        Ok(locks.iter().map(|lock| lock.under(&layout.common_dir)).collect())
    }
}

impl Drop for GitLock {
    fn drop(&mut self) {
        let _ = platform::unlink(&self.path);
    }
}

/// The lock on a working tree's index, which a call takes before its checks and keeps for its writes.
pub struct IndexLock(Cell<Option<GitLock>>);

impl IndexLock {
    pub fn acquire(call: &Call, layout: &Layout) -> Result<Self> {
        Ok(Self(Some(GitLock::acquire(call, layout, &layout.index())?).into()))
    }

    /// Makes way for a git command, which takes the lock and checks again for itself, or for an undo.
    pub fn release(&self) {
        self.0.take();
    }
}

pub(super) fn held_by_another_program(lock: &Path) -> Error {
    error!(Locked, "Unable to create '{}': File exists", lock.display())
        .advising("Another program holds it")
        .advising("If no git command is running, delete that file and try again")
}

fn lock_path(guarded: &Path) -> PathBuf {
    guarded.with_added_extension("lock")
}

/// Removes the lock if it is ours and abandoned.
fn reap(path: &Path) -> Result<Holder> {
    let file = match File::open(path) {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(Holder::Nobody),
        Err(_) => return Ok(Holder::AnotherProgram),
    };
    let mut start = Vec::new();
    if (&file).take(MARKER.len() as u64 + 1).read_to_end(&mut start).is_err() || start != MARKER {
        return Ok(Holder::AnotherProgram);
    }
    if !platform::try_lock(&file).unwrap_or(false) {
        return Ok(Holder::Us);
    }
    if platform::is_file_at(&file, path).unless_missing("inspect", path)? == Some(true) {
        remove::file(path)?;
    }
    Ok(Holder::Nobody)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn our_abandoned_lock_is_taken_over_and_anothers_is_reported() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().to_owned();
        let layout = Layout { git_dir: top.clone(), common_dir: top.clone(), top };
        let lock = lock_path(&layout.index());

        fs::write(&lock, MARKER).unwrap();
        IndexLock::acquire(&Call::default(), &layout).unwrap().release();
        assert!(!lock.exists());

        fs::write(&lock, "").unwrap();
        let refusal = IndexLock::acquire(&Call::default(), &layout).err().unwrap();
        assert_eq!((refusal.code, lock.exists()), (Code::Locked, true));
        assert!(refusal.to_string().contains("index.lock': File exists"));
    }
}
