//! Removing a worktree. The folder leaves its place in one step, so nobody ever sees half of it.
//!
//! A second look then finds what a program has written since the first. A failure up to there rejects, and leaves the
//! worktree. After it the call resolves, whatever cannot be deleted.

use std::{fs, path::PathBuf};

use crate::{
    call::log,
    error::Result,
    fault,
    fs::{platform, stamp::Stamp},
    git::{BranchName, GitLock, Id, WriteVerbs},
    tree::{
        discarded::{self, DiscardedEntry, Late, SecondLook},
        folder::{FolderState, is_thinned},
        guards,
        item_record::ItemRecord,
        journal::step::{DoomedBranch, Removal, Step},
        locked::LockedFolder,
        mend, trash,
    },
};

/// Takes a worktree's folder to use it again.
pub trait Recycler {
    /// Where it has taken the folder, in one step. `None` if it has not.
    fn take_folder(&self) -> Option<PathBuf>;

    /// The folder has left its place: for the recycler, for the discarded work `entry`, or for the trash.
    fn complete(self, entry: Option<&DiscardedEntry>);
}

pub struct Removing<'a, R> {
    /// What is kept of the worktree. Nothing of it is written yet.
    pub entry: Option<DiscardedEntry>,
    /// `None` if nothing is to be kept, or all is.
    pub second_look: Option<SecondLook>,
    /// The branch that goes too, unless it has moved on from this commit.
    pub branch: Option<(&'a BranchName, Id)>,
    pub recycler: Option<R>,
}

impl LockedFolder {
    pub fn remove(
        &self,
        Removing { mut entry, second_look, branch, recycler }: Removing<'_, impl Recycler>,
    ) -> Result<()> {
        let removal = Removal {
            discarded: entry.as_ref().map(|entry| entry.id.clone()),
            branch: branch.map(|(name, tip)| DoomedBranch { name: name.clone(), tip }),
        };
        // On a full disk the note may have to wait, or be done without.
        let guard = self.journal.resume(&self.root.call);
        let taken = self.note_removal(&removal, entry.as_ref()).and_then(|()| {
            fault::point("removal-noted");
            self.root.call.check()?;
            let place = self.take_away(entry.as_ref(), recycler.as_ref())?;
            fault::point("folder-moved");
            let Some((second_look, place)) = second_look.zip(place) else { return Ok(Late::Nothing) };
            let late = self.root.call.shielding(|| second_look.keep_late_writes(self, &place, entry.as_mut()));
            late.or_else(|cause| platform::rename(&place, &self.path).map_or(Ok(Late::Nothing), |()| Err(cause)))
        });
        let late = match taken {
            Ok(late) => late,
            Err(failure) => {
                return Err(guard.roll_back(failure, || {
                    let deleted_before = entry.as_ref().map(|entry| entry.record.deleted.clone()).unwrap_or_default();
                    entry.into_iter().for_each(|entry| entry.withdraw(&self.root));
                    let thinned = self.tree().filter(|tree| is_thinned(&tree.layout));
                    thinned.map_or(Ok(()), |tree| mend::restore_lost(tree, &deleted_before)).map(|()| None)
                }));
            }
        };
        let finished = guard.commit(|| {
            let phase = self.root.call.phase("remove", Some(1));
            match late {
                Late::Nothing => recycler.into_iter().for_each(|recycler| recycler.complete(entry.as_ref())),
                Late::InTheEntry => {}
                Late::InAnother(other) => other.tidy(self),
            }
            finish(self, &removal, entry)?;
            phase.finish();
            Ok(())
        });
        if let Err(cause) = finished {
            log!(self.root.call, "the note of the removal stays, for {}", cause.code.as_str());
        }
        Ok(())
    }

    /// Gives the folder's new place. `None` if there was no folder.
    fn take_away(&self, entry: Option<&DiscardedEntry>, recycler: Option<&impl Recycler>) -> Result<Option<PathBuf>> {
        if let Some(entry) = entry
            && entry.take_folder(&self.root.call, &self.path)?
        {
            return Ok(Some(entry.files()));
        }
        recycler.and_then(Recycler::take_folder).map_or_else(|| trash::take_folder(self), |place| Ok(Some(place)))
    }

    fn note_removal(&self, removal: &Removal, entry: Option<&DiscardedEntry>) -> Result<()> {
        let note = || {
            self.journal.write(&Step::Remove(removal.clone()))?;
            entry.map_or(Ok(()), |entry| entry.write(&self.root))
        };
        match (note(), entry) {
            // Without the note, a kill leaves only what the next removal clears anyway.
            (Err(cause), None) if cause.is_disk_full() => Ok(()),
            (Err(cause), Some(entry)) if cause.is_disk_full() => {
                self.make_room(entry)?;
                note().map_err(|cause| cause.advising("Free some space, or pass keepDiscarded: false"))
            }
            (noted, _) => noted,
        }
    }

    /// Empties the trash, and deletes what is not kept where it lies, if that frees space in the git folder.
    fn make_room(&self, entry: &DiscardedEntry) -> Result<()> {
        let root = &self.root;
        trash::empty(&root.call, &root.layout, &self.path);
        let device = |folder| fs::metadata(folder).ok().map(|found| Stamp::of(&found).device);
        if device(&self.path) != device(&root.layout.common_dir) {
            return Ok(());
        }
        log!(root.call, "the disk is full, so what is not kept is deleted first");
        root.call.check()?;
        root.call.pass_point_of_no_return();
        self.tree().map_or(Ok(()), |tree| mend::mark_thinned(&tree.layout))?;
        entry.delete_the_rest_in(&root.call, &self.path);
        fault::point("room-made");
        Ok(())
    }
}

/// Completes a removal that was killed once the folder had gone, and otherwise undoes it.
pub fn recover(locked: &LockedFolder, removal: &Removal) -> Result<()> {
    let root = &locked.root;
    let entry = removal.discarded.as_ref().map(|id| DiscardedEntry::lock(root, id)).transpose()?.flatten();
    let is_unkept = removal.discarded.is_some() && !entry.as_ref().is_some_and(DiscardedEntry::is_complete);
    if is_unkept || matches!(locked.state()?, FolderState::Live(..)) {
        drop(entry);
        return removal.discarded.as_ref().map_or(Ok(()), |id| discarded::delete(root, id));
    }
    finish(locked, removal, entry)?;
    root.call.check()
}

/// Fails only on a full disk, so that the note stays and the next call does the rest.
fn finish(locked: &LockedFolder, removal: &Removal, entry: Option<DiscardedEntry>) -> Result<()> {
    let root = &locked.root;
    let forget = || match (locked.registration()?, &entry) {
        (Some(registration), Some(entry)) if entry.needs_registration() => entry.take_registration(&registration),
        (registration, _) => registration.map_or(Ok(()), |registration| trash::forget(locked, &registration)),
    };
    let forgotten = forget();
    fault::point("worktree-forgotten");
    entry.inspect(|entry| entry.tidy(locked));
    trash::empty(&root.call, &root.layout, &locked.path);
    // The branch goes last, since on a full disk that needs the space.
    let deleted = removal.branch.as_ref().map_or(Ok(()), |branch| delete_branch(locked, &branch.name, branch.tip));
    discarded::sweep(root, removal.branch.as_ref().map(|branch| &branch.name));
    forgotten.and(deleted).or_else(|cause| {
        log!(root.call, "the registration or the branch stays, for {}", cause.code.as_str());
        if cause.is_disk_full() { Err(cause) } else { Ok(()) }
    })
}

/// Leaves a branch that has moved on from `tip`, or that some working tree is on.
pub fn delete_branch(LockedFolder { root, path, .. }: &LockedFolder, branch: &BranchName, tip: Id) -> Result<()> {
    if root.branch_tip(branch)? != Some(tip) || guards::holder_of(root, branch, path)?.is_some() {
        return Ok(());
    }
    GitLock::clear_abandoned(&root.layout, Some(branch))?;
    root.delete_branch(branch).map(|()| ItemRecord::forget(&root.layout, branch))
}
