//! The locks, drafts and refs that a killed process leaves, which no journal names.
//!
//! Every writer holds a mutex, whose file stays only if its holder is killed. A call that finds such a file clears up
//! in the whole repository, since the working tree that was hit may never be used again.

use std::path::Path;

use super::{
    discarded,
    journal::note,
    locked::{LockedFolder, mutex_of},
};
use crate::{
    call::log,
    error::Result,
    fs::{mutex::FileMutex, queue, remove},
    git::{self, Drafts, GitLock, Layout, PrivateFile, Registration, Repository, SCRATCH_EXTENSION},
};

/// What resists is left for later, and fails no call. `is_interrupted` says that the folder has a journal.
pub fn clear(own: &LockedFolder, is_interrupted: bool) {
    let files: Vec<_> = PrivateFile::all_in(&own.root.layout.common_dir).collect();
    let is_others_mutex = |file: &&PrivateFile| file.is_mutex() && file.path != own.mutex.path();
    // Releasing these mutexes deletes their files, so they are held until all is cleared.
    let taken: Vec<_> =
        files.iter().filter(is_others_mutex).flat_map(|file| FileMutex::try_acquire(&file.path)).collect();
    let mut abandoned: Vec<_> = taken.iter().flatten().filter(|it| it.was_abandoned).map(FileMutex::path).collect();
    abandoned.extend((own.mutex.was_abandoned || is_interrupted).then(|| own.mutex.path()));

    for file in &files {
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
}

/// `abandoned` are the mutexes of the killed, which this call holds.
fn clear_repository(root: &Repository, abandoned: &[&Path]) -> Result<()> {
    let common_dir = &root.layout.common_dir;
    let main = Registration { git_dir: common_dir.clone(), folder: root.layout.main_top() };
    for Registration { git_dir, folder } in Registration::all(&root.layout)?.into_iter().chain([main]) {
        let layout = Layout { top: folder, git_dir, common_dir: common_dir.clone() };
        GitLock::clear_abandoned(&layout, None)?;
        if abandoned.contains(&&*mutex_of(&layout, &layout.top)) {
            let drafts = Drafts::of(&layout);
            drafts.discard()?;
            drafts.discard_converted()?;
        }
    }
    GitLock::clear_abandoned_on_refs(&root.call, &root.layout)?;
    discarded::delete_unfinished(root, abandoned)
}
