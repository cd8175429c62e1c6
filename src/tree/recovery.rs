//! What the next call does about a step that a killed process left half done.
//!
//! | Step | It counts once | Before that | After that |
//! | --- | --- | --- | --- |
//! | Create | The note is gone | Undone, unless someone has begun to work there | |
//! | Commit | The branch has moved | The drafts are deleted | The index follows |
//! | Merge, switch | HEAD has moved | Undone | The submodules follow |
//! | Land | The base branch has moved | Forgotten | The item follows |
//! | Sync | Git knows of the merge | Undone | The next sync reports the conflict |
//! | Giving a sync up, reset | It is noted | | Done again |
//! | Remove | The folder has gone | Undone | The registration and the branch go |

use super::{
    abandoned,
    folder::FolderState,
    journal::{note, step::Step},
    locked::{LockedFolder, LockedTree},
    steps::{checkout, commit, create, follow, remove, reset, sync},
    update::backups::Backups,
};
use crate::{call::log, error::Result};

/// Completes or undoes the step that the journal names. If it can do neither, the journal stays.
pub fn recover(locked: &LockedFolder) -> Result<()> {
    let pending = locked.journal.pending()?;
    abandoned::clear(locked, pending.is_some());
    let Some(step) = pending else { return Ok(()) };
    log!(locked.root.call, "recovering from a step that was interrupted in {}", locked.path.display());
    let tree = locked.open_tree()?;
    let in_tree = |work: &dyn Fn(&LockedTree) -> Result<()>| tree.as_ref().map_or(Ok(()), work);
    match &step {
        Step::Create(creation) => create::recover(locked, creation)?,
        Step::Remove(removal) => remove::recover(locked, removal)?,
        Step::Reset(resetting) => reset::recover(locked, tree.as_ref(), resetting)?,
        Step::Commit { from } => in_tree(&|tree| commit::recover(tree, *from))?,
        Step::Merge(merging) | Step::Switch { merging, .. } => in_tree(&|tree| checkout::recover(tree, merging))?,
        Step::Sync(syncing) => in_tree(&|tree| sync::recover(tree, syncing))?,
        Step::Land(_) => {}
    }
    in_tree(&|tree| Backups::of(&tree.layout).discard())?;
    if let Step::Land(landed) | Step::Switch { completes: Some(landed), .. } = &step {
        follow::recover(locked, landed)?;
    }
    locked.journal.clear()
}

/// A killed creation is not undone if the worktree lacks only its submodules and ignored files.
pub fn keep_finished_checkout(locked: &LockedFolder) -> Result<()> {
    if matches!(locked.journal.pending()?, Some(Step::Create(_)))
        && matches!(locked.state()?, FolderState::Live(tree, _) if tree.layout.git_dir.join(note::EXTRAS).exists())
    {
        locked.journal.clear()?;
    }
    Ok(())
}
