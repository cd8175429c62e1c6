//! Folders that are being deleted. Each has a name of its own, so what cannot be deleted yet, such as another user's
//! files, stands in nobody's way. Later removals try again.
//!
//! A small folder is deleted at once. A large one goes to the repository's `bin`, and the `background` deletes it
//! there while the call returns.

mod background;
mod bin;

use std::path::{Path, PathBuf};

use super::{
    journal::guard::Journal,
    locked::{LockedFolder, mutex_of},
};
use crate::{
    call::log,
    error::{IoContext, Result},
    fs::{mutex::FileMutex, platform, privacy, remove},
    git::{Layout, PrivateFile, Registration, Repository},
};
use bin::Bin;

const EXTENSION: &str = "trash";

/// The caller holds the lock of `owner`.
pub fn new_place(layout: &Layout, owner: &Path) -> PathBuf {
    place(layout, owner, fastrand::u32(..))
}

/// As [`new_place`], with a number that the caller has drawn.
pub(super) fn place(layout: &Layout, owner: &Path, number: u32) -> PathBuf {
    layout.private_file(owner, &format!("{number:08x}.{EXTENSION}"))
}

/// Where a folder goes that cannot be moved to its `place` in the git folder.
pub(super) fn beside(folder: &Path, place: &Path) -> PathBuf {
    folder.with_file_name(place.file_name().unwrap_or_default())
}

/// Takes a folder away in one step, and says where it is now. `None` if there was none.
pub(super) fn take_folder(folder: &Path, place: &Path) -> Result<Option<PathBuf>> {
    if platform::rename(folder, place).is_ok() {
        let _ = privacy::close_like(folder, place);
        return Ok(Some(place.to_owned()));
    }
    let beside = beside(folder, place);
    Ok(platform::rename(folder, &beside).unless_missing("remove", folder)?.map(|()| beside))
}

/// Takes the worktree's folder away in one step, and deletes it.
pub(super) fn delete_folder(LockedFolder { root, path, .. }: &LockedFolder) -> Result<()> {
    take_folder(path, &new_place(&root.layout, path))?.inspect(|place| delete(root, place));
    Ok(())
}

/// Takes the folder's registration off git's list.
pub fn forget(LockedFolder { root, path, .. }: &LockedFolder, registration: &Registration) -> Result<()> {
    let place = new_place(&root.layout, path);
    registration.move_to(&place).map(|()| delete(root, &place))
}

/// Frees `place`, which may be a file's. The files of a large folder are unlinked after this returns.
pub fn delete(root: &Repository, place: &Path) {
    if hand_over(&root.layout, place) {
        log!(root.call, "{} is deleted in the background", place.display());
    } else if !remove::as_much_as_possible(place) {
        log!(root.call, "{} cannot be deleted yet", place.display());
    }
}

/// Holds what is left to the background.
pub fn bin_folder(layout: &Layout) -> PathBuf {
    Bin::of(layout).path().to_owned()
}

/// Whether `place` was worth leaving to the background, and has gone there.
pub fn hand_over(layout: &Layout, place: &Path) -> bool {
    !remove::is_quick(place) && Bin::of(layout).take(place)
}

/// Takes over what a killed process had left to the background. On a nearly full disk it waits until all is deleted.
pub(super) fn collect(layout: &Layout) {
    Bin::of(layout).collect();
}

/// Deletes the trash that no other call is at work on: in the git folder, and beside `owner`, whose lock is held.
pub fn empty(root: &Repository, owner: &Path) {
    let layout = &root.layout;
    let own_mutex = mutex_of(layout, owner);
    Bin::of(layout).retry();
    let beside = owner.parent().into_iter().flat_map(PrivateFile::all_in);
    for file in PrivateFile::all_in(&layout.common_dir).chain(beside) {
        let sibling = |extension| layout.common_dir.join(file.sibling(extension).file_name().unwrap_or_default());
        let is_unused = || {
            let mutex = sibling(FileMutex::EXTENSION);
            // A removal that was killed before its second look may have work in its folder.
            mutex == own_mutex || !FileMutex::is_held(&mutex) && !Journal::at(sibling(Journal::EXTENSION)).awaits_look()
        };
        if file.path.extension().is_some_and(|last| last == EXTENSION) && is_unused() {
            delete(root, &file.path);
        }
    }
}

/// As [`empty`], for a caller that wants the space: it leaves nothing to the background.
pub fn empty_now(root: &Repository, owner: &Path) {
    empty(root, owner);
    Bin::of(&root.layout).empty();
}
