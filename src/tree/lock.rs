//! One writer at a time in each working tree, across threads and processes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    folder::{self, State},
    journal::Journal,
    recovery, trash,
};
use crate::{
    error::{Result, fail},
    fs::{mutex::FileMutex, paths},
    git::{Layout, Registration, Repository},
};

pub const EXTENSION: &str = "mutex";

/// The right to change one folder, which need not exist.
pub struct WorktreeLock {
    /// Any working tree of the repository.
    pub root: Repository,
    pub folder: PathBuf,
    pub journal: Journal,
    mutex: Arc<FileMutex>,
}

/// A working tree that this call has to itself, with nothing half done in it.
pub struct LockedTree {
    pub tree: Repository,
    pub journal: Journal,
}

impl WorktreeLock {
    /// The caller then [recovers](recovery::recover).
    pub fn acquire(root: Repository, folder: &Path) -> Result<Self> {
        paths::require_plain(folder)?;
        let mutex = Arc::new(FileMutex::acquire(&root.call, &root.layout.private_file(folder, EXTENSION))?);
        let journal = Journal::of(&root.layout, folder);
        Ok(Self { root: root.holding(&mutex), folder: folder.to_owned(), journal, mutex })
    }

    pub fn is_held(layout: &Layout, folder: &Path) -> bool {
        FileMutex::is_held(&layout.private_file(folder, EXTENSION))
    }

    pub fn state(&self) -> Result<State> {
        Ok(match folder::of(&self.root, &self.folder)? {
            State::Live(tree, registration) => State::Live(Box::new(tree.holding(&self.mutex)), registration),
            other => other,
        })
    }

    pub fn tree(&self) -> Result<Option<Repository>> {
        Ok(Repository::at(&self.folder, &self.root.call)?.map(|tree| tree.holding(&self.mutex)))
    }

    /// Another value for the root, which holds this lock too.
    pub fn reopen_root(&self) -> Result<Repository> {
        Ok(folder::root_around(self.root.top(), &self.root.call)?.holding(&self.mutex))
    }

    pub fn registration(&self) -> Result<Option<Registration>> {
        Registration::find(&self.root.layout, &self.folder)
    }

    pub fn forget(&self, registration: &Registration) -> Result<()> {
        let place = trash::new_place(&self.root.layout, &self.folder);
        registration.move_to(&place).map(|()| trash::delete(&self.root.call, &place))
    }
}

impl LockedTree {
    /// Waits for the working tree that `open` finds. That may be another one, or none, after the wait.
    pub fn acquire(open: impl Fn() -> Result<Repository>) -> Result<Self> {
        let found = open()?;
        let top = found.top().to_owned();
        let lock = WorktreeLock::acquire(found, &top)?;
        recovery::recover(&lock)?;
        let tree = open()?.holding(&lock.mutex);
        if tree.top() != top {
            fail!(NotAWorktree, "{} stopped being a worktree during this call", top.display());
        }
        Ok(Self { tree, journal: lock.journal })
    }
}
