//! Removing a worktree. The folder leaves its place in one step, so nobody ever sees half of it.
//!
//! A second look then finds what a program has written since the first. A failure up to there rejects, and leaves the
//! worktree. After it the call resolves, whatever cannot be deleted.

use std::{fs, path::Path};

use crate::{
    call::log,
    error::Result,
    fault,
    fs::{platform, stamp::Stamp},
    git::{BranchName, GitLock, Id, Repository, WriteVerbs},
    tree::{
        discarded::{self, DiscardedEntry, Late, SecondLook},
        folder::{FolderState, is_thinned},
        guards,
        item_record::ItemRecord,
        journal::{
            guard::Journal,
            step::{DoomedBranch, Removal, Step},
        },
        locked::LockedFolder,
        mend, trash,
    },
};

/// Takes a worktree's folder to use it again.
pub trait Recycler {
    /// The folder has left its place, and nothing came late. It is in the discarded work `entry`, or else at `trash`.
    fn complete(self, entry: Option<&DiscardedEntry>, trash: Option<&Path>);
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
        let Self { root, path, .. } = self;
        let number = fastrand::u32(..);
        let removal = Removal {
            discarded: entry.as_ref().map(|entry| entry.id.clone()),
            branch: branch.map(|(name, tip)| DoomedBranch { name: name.clone(), tip }),
            look: second_look.as_ref().map(|look| look.pending(number)),
        };
        // On a full disk the note may have to wait, or be done without.
        let guard = self.journal.resume(&root.call);
        let taken = self.note_removal(&removal, entry.as_ref()).and_then(|()| {
            fault::point("removal-noted");
            root.call.check()?;
            let place = match &entry {
                Some(entry) if entry.take_folder(&root.call, path)? => Some(entry.files()),
                _ => trash::take_folder(path, &trash::place(&root.layout, path, number))?,
            };
            fault::point("folder-moved");
            let (Some(second_look), Some(moved)) = (second_look, &place) else { return Ok((Late::Nothing, place)) };
            let tree = self.tree().map(|tree| &**tree);
            let late = root.call.shielding(|| second_look.keep_late_writes(root, tree, moved, entry.as_mut()));
            let late =
                late.or_else(|cause| platform::rename(moved, path).map_or(Ok(Late::Nothing), |()| Err(cause)))?;
            Ok((late, place))
        });
        let (late, place) = match taken {
            Ok(taken) => taken,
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
            end_look(&self.journal, &removal);
            let trash = place.filter(|place| entry.as_ref().is_none_or(|entry| entry.files() != *place));
            match late {
                Late::Nothing => recycler.into_iter().for_each(|it| it.complete(entry.as_ref(), trash.as_deref())),
                Late::InTheEntry => {}
                Late::InAnother(other) => other.tidy(root, path),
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
        trash::empty_now(root, &self.path);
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

/// If the note cannot be written, a later call looks once more, which does no harm.
fn end_look(journal: &Journal, removal: &Removal) {
    if removal.look.is_some() {
        let _ = journal.write(&Step::Remove(Removal { look: None, ..removal.clone() }));
    }
}

/// Takes the second look that a killed removal still owes. The caller holds the lock that goes with `journal`.
pub fn look_after_kill(root: &Repository, journal: &Journal, removal: &Removal) -> Result<()> {
    let Some(pending) = &removal.look else { return Ok(()) };
    let folder = Path::new(&pending.path);
    let mut entry = removal.discarded.as_ref().map(|id| DiscardedEntry::lock(root, id)).transpose()?.flatten();
    let in_trash = trash::place(&root.layout, folder, pending.trash);
    let mut places = [trash::beside(folder, &in_trash), in_trash].into_iter().chain(entry.iter().map(|it| it.files()));
    let Some(place) = places.find(|place| place.exists()) else {
        end_look(journal, removal);
        return Ok(());
    };
    let is_trash = entry.as_ref().is_none_or(|entry| entry.files() != place);
    let late = discarded::keep_after_kill(root, pending, &place, entry.as_mut())?;
    end_look(journal, removal);
    if let Late::InAnother(other) = late {
        other.tidy(root, folder);
    }
    if is_trash {
        trash::delete(root, &place);
    }
    Ok(())
}

/// Completes a removal that was killed once the folder had gone, and otherwise undoes it.
pub fn recover(locked: &LockedFolder, removal: &Removal) -> Result<()> {
    let root = &locked.root;
    look_after_kill(root, &locked.journal, removal)?;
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
    entry.inspect(|entry| entry.tidy(root, &locked.path));
    trash::empty(root, &locked.path);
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
