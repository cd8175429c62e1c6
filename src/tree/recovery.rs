//! Clearing up after a killed process. Every call that writes does this first.

use super::{
    journal::{self, Step},
    lock::{self, WorktreeLock},
    steps::{create, sync},
    update::undo,
};
use crate::{
    call::log,
    error::{Code, Result},
    fs::{self, mutex::FileMutex},
    git::{self, Drafts, GitLock, Layout, PrivateFile, Repository},
    worktree::{commit, land, remove, transfer},
};

/// Completes or undoes the step that the journal names. If it can do neither, the journal stays.
pub fn recover(lock: &WorktreeLock) -> Result<()> {
    collect_temporary_files(lock);
    let Some(step) = lock.journal.pending()? else { return Ok(()) };
    log!(lock.root.call, "recovering from a step that was interrupted in {}", lock.folder.display());
    let tree = || -> Result<Option<Repository>> {
        let Some(tree) = lock.tree().ok().flatten() else { return Ok(None) };
        GitLock::clear_abandoned(&tree.layout, tree.branch()?.as_ref())?;
        Drafts::of(&tree.layout).discard_abandoned().map(|()| Some(tree))
    };
    match step {
        Step::Create(creation) => create::recover(lock, &creation)?,
        Step::Remove(removal) => remove::recover(lock, &removal)?,
        Step::Reset(resetting) => transfer::recover(lock, tree()?, *resetting)?,
        Step::Commit { from } => tree()?.map_or(Ok(()), |tree| commit::recover(&tree, from.map(|from| from.0)))?,
        Step::Merge(merging) => tree()?.map_or(Ok(()), |tree| undo::recover(&tree, &merging))?,
        Step::Switch { merging, completes } => {
            tree()?.map_or(Ok(()), |tree| undo::recover(&tree, &merging))?;
            completes.map_or(Ok(()), |landed| land::recover(lock, &landed))?;
        }
        Step::Land(landed) => tree().and_then(|_| land::recover(lock, &landed))?,
        Step::Sync(syncing) => tree()?.map_or(Ok(()), |tree| sync::recover(&tree, &syncing))?,
    }
    lock.journal.end()
}

/// As [`recover`], but edits made after the kill do not stand in the way: the caller is about to discard them.
pub fn recover_to_discard(lock: &WorktreeLock) -> Result<()> {
    recover(lock).or_else(|cause| if cause.code == Code::Interrupted { Ok(()) } else { Err(cause) })
}

/// Of every working tree, since the one that was killed may never be used again. What resists is left for later.
fn collect_temporary_files(own: &WorktreeLock) {
    let layout @ Layout { common_dir, .. } = &own.root.layout;
    let own_mutex = layout.private_file(&own.folder, lock::EXTENSION);
    for file in PrivateFile::all_in(common_dir).filter(|file| file.path != own_mutex) {
        let mutex = file.sibling(lock::EXTENSION);
        match file.extension.as_deref() {
            None => git::collect_if_abandoned(&file.path),
            // Releasing a lock deletes its file.
            Some(lock::EXTENSION) => drop(FileMutex::try_acquire(&mutex)),
            Some(fs::queue::EXTENSION) => fs::queue::collect(&file.path),
            Some(journal::STAGING_EXTENSION) => {
                let held = FileMutex::try_acquire(&mutex);
                if mutex == own_mutex || matches!(held, Ok(Some(_))) {
                    let _ = fs::remove::file(&file.path);
                }
            }
            Some(_) => {}
        }
    }
}
