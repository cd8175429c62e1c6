//! Folders that are being deleted. Each has a name of its own, so what cannot be deleted yet, such as another user's
//! files, stands in nobody's way. Later removals try again.

use std::path::{Path, PathBuf};

use super::locked::{LockedFolder, mutex_of};
use crate::{
    call::{Call, log},
    error::{IoContext, Result},
    fs::{mutex::FileMutex, platform, privacy, remove},
    git::{Layout, PrivateFile, Registration},
};

const EXTENSION: &str = "trash";

/// The caller holds the lock of `owner`.
pub fn new_place(layout: &Layout, owner: &Path) -> PathBuf {
    layout.private_file(owner, &format!("{:08x}.{}", fastrand::u32(..), EXTENSION))
}

/// Takes the worktree's folder away in one step, and says where it is now. One that cannot be moved to the git folder is
/// renamed where it is.
pub(super) fn take_folder(LockedFolder { root, path: folder, .. }: &LockedFolder) -> Result<Option<PathBuf>> {
    let place = new_place(&root.layout, folder);
    let beside = folder.with_file_name(place.file_name().unwrap_or_default());
    if platform::rename(folder, &place).is_ok() {
        let _ = privacy::close_like(folder, &place);
        return Ok(Some(place));
    }
    Ok(platform::rename(folder, &beside).unless_missing("remove", folder)?.map(|()| beside))
}

/// Takes the folder's registration off git's list.
pub fn forget(LockedFolder { root, path, .. }: &LockedFolder, registration: &Registration) -> Result<()> {
    let place = new_place(&root.layout, path);
    registration.move_to(&place).map(|()| delete(&root.call, &place))
}

pub fn delete(call: &Call, place: &Path) {
    if !remove::as_much_as_possible(place) {
        log!(call, "{} cannot be deleted yet", place.display());
    }
}

/// Deletes the trash that no other call is at work on: in the git folder, and beside `owner`, whose lock is held.
pub fn empty(call: &Call, layout: &Layout, owner: &Path) {
    let own_mutex = mutex_of(layout, owner);
    let is_trash = |file: &PrivateFile| file.path.extension().is_some_and(|last| last == EXTENSION);
    for file in PrivateFile::all_in(&layout.common_dir).chain(owner.parent().into_iter().flat_map(PrivateFile::all_in))
    {
        let mutex = layout.common_dir.join(file.sibling(FileMutex::EXTENSION).file_name().unwrap_or_default());
        if is_trash(&file) && (mutex == own_mutex || !FileMutex::is_held(&mutex)) {
            delete(call, &file.path);
        }
    }
}
