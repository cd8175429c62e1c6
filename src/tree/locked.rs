//! What a call holds while it has a folder to itself. Only the door in `lock.rs` hands these out.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    folder::{self, FolderState, not_a_worktree},
    journal::guard::Journal,
};
use crate::{
    error::Result,
    fs::{mutex::FileMutex, paths},
    git::{IfDamaged, Layout, Registration, Repository},
};

/// The file whose lock guards `place`: a working tree's folder, or anything else that one call at a time may change.
pub fn mutex_of(layout: &Layout, place: &Path) -> PathBuf {
    layout.private_file(place, FileMutex::EXTENSION)
}

/// Whose working tree it is. Only in an item's do we conclude a merge that is under way, or move a
/// submodule that has edits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    User,
    Item,
}

/// The right to change one folder, which need not exist.
pub struct LockedFolder {
    /// Any working tree of the repository.
    pub root: Repository,
    pub path: PathBuf,
    /// The working tree in the folder, if there is one, once it has passed the guards.
    pub(super) admitted: Option<LockedTree>,
    pub(super) journal: Journal,
    pub(super) mutex: Arc<FileMutex>,
}

/// A working tree that this call has to itself, with nothing half done in it.
pub struct LockedTree {
    repository: Box<Repository>,
    pub(super) journal: Journal,
}

impl Deref for LockedTree {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
}

impl LockedFolder {
    /// Waits for the lock, and does nothing else.
    pub(super) fn acquire(root: Repository, path: &Path) -> Result<Self> {
        paths::require_plain(path)?;
        let mutex = Arc::new(FileMutex::acquire(&root.call, &mutex_of(&root.layout, path))?);
        let journal = Journal::of(&root.layout, path);
        Ok(Self { root: root.holding(&mutex), path: path.to_owned(), admitted: None, journal, mutex })
    }

    pub fn tree(&self) -> Option<&LockedTree> {
        self.admitted.as_ref()
    }

    pub fn into_tree(self) -> Result<LockedTree> {
        self.admitted.ok_or_else(|| not_a_worktree(&self.path))
    }

    pub fn state(&self) -> Result<FolderState> {
        folder::state(&self.root, &self.path)
    }

    pub fn registration(&self) -> Result<Option<Registration>> {
        match self.tree() {
            Some(tree) => Registration::read(&tree.layout.git_dir),
            None => Registration::find(&self.root.layout, &self.path),
        }
    }

    /// Another value for the same lock, with the working tree as it is now.
    pub(super) fn reopened(&self) -> Result<Self> {
        Ok(Self {
            root: self.root.reopened(&self.root.call),
            path: self.path.clone(),
            admitted: self.open_tree()?,
            journal: self.journal.clone(),
            mutex: self.mutex.clone(),
        })
    }

    pub(super) fn hold(&self, tree: Repository) -> LockedTree {
        LockedTree { repository: Box::new(tree.holding(&self.mutex)), journal: self.journal.clone() }
    }

    /// The working tree in the folder as it is now, without the guards. `None` also if git cannot use it.
    pub(super) fn open_tree(&self) -> Result<Option<LockedTree>> {
        Ok(Repository::at(&self.path, &self.root.call).if_damaged(None)?.map(|tree| self.hold(tree)))
    }
}
