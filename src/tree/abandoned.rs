//! The locks, drafts and refs that a killed process leaves, which no journal names.
//!
//! Every writer holds a mutex, whose file stays only if its holder is killed. A call that finds such a file clears up
//! in the whole repository, since the working tree that was hit may never be used again.

use std::path::Path;

use super::{
    discarded,
    journal::{guard::Journal, note, step::Step},
    locked::{LockedFolder, mutex_of},
    steps::remove::look_after_kill,
    trash,
};
use crate::{
    call::log,
    error::Result,
    fs::{mutex::FileMutex, queue, remove},
    git::{self, Drafts, GitLock, Layout, PrivateFile, Registration, Repository, SCRATCH_EXTENSION},
};

/// What resists is left for later, and fails no call. `is_interrupted` says that the folder has a journal.
pub fn clear(own: &LockedFolder, is_interrupted: bool) {
    let root = &own.root;
    let files: Vec<_> = PrivateFile::all_in(&root.layout.common_dir).collect();
    let had_a_kill = clear_files(own, &files, is_interrupted);
    let is_others_journal =
        |file: &&PrivateFile| file.extension.as_deref() == Some(Journal::EXTENSION) && file.path != own.journal.file();
    for journal in files.iter().filter(is_others_journal) {
        if let Err(cause) = root.call.shielding(|| take_pending_look(root, journal)) {
            log!(root.call, "the folder of a killed removal stays, for {}", cause.code.as_str());
        }
    }
    trash::collect(&root.layout);
    // This folder's own removal has its look in the recovery, which then empties the trash.
    if had_a_kill && !own.journal.awaits_look() {
        trash::empty(root, &own.path);
    }
}

/// Does for another item's killed removal what must come before its folder can be deleted.
fn take_pending_look(root: &Repository, file: &PrivateFile) -> Result<()> {
    let (journal, mutex) = (Journal::at(file.path.clone()), file.sibling(FileMutex::EXTENSION));
    if FileMutex::is_held(&mutex) || !journal.awaits_look() {
        return Ok(());
    }
    let Some(_lock) = FileMutex::try_acquire(&mutex)? else { return Ok(()) };
    let Some(Step::Remove(removal)) = journal.pending()? else { return Ok(()) };
    look_after_kill(root, &journal, &removal)
}

/// Whether any holder of a mutex has been killed.
fn clear_files(own: &LockedFolder, files: &[PrivateFile], is_interrupted: bool) -> bool {
    let is_others_mutex = |file: &&PrivateFile| file.is_mutex() && file.path != own.mutex.path();
    // Releasing these mutexes deletes their files, so they are held until all is cleared.
    let taken: Vec<_> =
        files.iter().filter(is_others_mutex).flat_map(|file| FileMutex::try_acquire(&file.path)).collect();
    let mut abandoned: Vec<_> = taken.iter().flatten().filter(|it| it.was_abandoned).map(FileMutex::path).collect();
    abandoned.extend((own.mutex.was_abandoned || is_interrupted).then(|| own.mutex.path()));

    for file in files {
        match file.extension.as_deref() {
            None => git::collect_if_abandoned(&file.path),
            Some(queue::EXTENSION) => queue::collect(&file.path),
            Some(extension) if extension == note::STAGING_EXTENSION || extension.ends_with(SCRATCH_EXTENSION) => {
                if abandoned.contains(&&*file.sibling(FileMutex::EXTENSION)) {
                    remove::as_much_as_possible(&file.path);
                }
            }
            Some(_) => {}
        }
    }
    if !abandoned.is_empty()
        && let Err(cause) = clear_repository(&own.root.reopened(&own.root.call.shielded()), &abandoned)
    {
        log!(own.root.call, "some of what a killed process left stays, for {}", cause.code.as_str());
    }
    !abandoned.is_empty()
}

/// `abandoned` are the mutexes of the killed, which this call holds.
fn clear_repository(root: &Repository, abandoned: &[&Path]) -> Result<()> {
    let common_dir = &root.layout.common_dir;
    let main = Registration { git_dir: common_dir.clone(), folder: root.layout.main_top() };
    for Registration { git_dir, folder } in Registration::all(&root.layout)?.into_iter().chain([main]) {
        let layout = Layout { top: folder, git_dir, common_dir: common_dir.clone() };
        GitLock::clear_abandoned(&layout, None)?;
        git::clear_reftable_locks(&root.call, &layout);
        if abandoned.contains(&&*mutex_of(&layout, &layout.top)) {
            let drafts = Drafts::of(&layout);
            drafts.discard()?;
            drafts.discard_converted()?;
        }
    }
    GitLock::clear_abandoned_on_refs(&root.call, &root.layout)?;
    discarded::delete_unfinished(root, abandoned)
}
