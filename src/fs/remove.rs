//! Deleting a folder and all that it holds. It follows no link, enters no other mount, and empties read-only folders.

use std::{
    fs, io,
    path::Path,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use super::{
    RepoPath, platform, special,
    stamp::Stamp,
    walk::{self, Choice, Entry, Listing, Lstat, Visitor, Walk},
};
use crate::{
    call::Call,
    error::{Error, IoContext, Result},
    parallel,
};

/// In milliseconds, before each further try at a folder that a program writes to.
const PAUSES: [u64; 3] = [5, 20, 50];
/// So many files are gone sooner than a helper has woken.
const FEW_FILES: usize = 16;
/// Deleting this many takes a few milliseconds.
const FEW_ENTRIES: usize = 128;

/// Whether `path` holds so little that it is not worth leaving to the background.
pub fn is_quick(path: &Path) -> bool {
    let seen = AtomicUsize::new(0);
    let count = |_: &RepoPath, _| match seen.fetch_add(1, Ordering::Relaxed) {
        ..FEW_ENTRIES => Choice::Enter,
        _ => Choice::Skip,
    };
    // What cannot be listed is found out by deleting it.
    let _ = walk::paths(&Call::default(), path, RepoPath::TOP, count);
    seen.into_inner() <= FEW_ENTRIES
}

/// A missing path is no error. What it cannot delete does not keep it from deleting the rest.
pub fn tree(path: &Path) -> Result<()> {
    Remover::default().remove(path)
}

/// Deletes all that it can, and says whether all is gone.
pub fn as_much_as_possible(path: &Path) -> bool {
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        let remover = Remover::default();
        let is_gone = remover.remove(path).is_ok();
        match pauses.next().filter(|_| !is_gone && remover.met_a_writer.into_inner()) {
            Some(pause) => drop(Call::default().pause("a program to stop writing", pause)),
            None => return is_gone,
        }
    }
}

/// Deletes on this thread alone, until `must_stop`, and says whether all is gone.
pub fn gently(path: &Path, must_stop: fn() -> bool) -> bool {
    Remover { must_stop: Some(must_stop), ..Remover::default() }.remove(path).is_ok()
}

/// A missing file is no error.
pub fn file(path: &Path) -> Result<()> {
    platform::unlink(path).unless_missing("delete", path).map(drop)
}

#[derive(Default)]
struct Remover {
    /// Only for one that goes [`gently`].
    must_stop: Option<fn() -> bool>,
    met_a_writer: AtomicBool,
}

impl Remover {
    fn remove(&self, path: &Path) -> Result<()> {
        let Some(metadata) = fs::symlink_metadata(path).unless_missing("delete", path)? else { return Ok(()) };
        if !metadata.is_dir() {
            return file(path);
        }
        let call = Call::default();
        let device = Stamp::of(&metadata).device;
        parallel::run_on_disk(|| self.folder(&Walk::new(&call, path, self), RepoPath::TOP, device))
    }

    fn folder(&self, walk: &Walk<Self>, folder: &RepoPath, device: u64) -> Result<()> {
        let full = walk.on_disk(folder);
        let Some(metadata) = fs::symlink_metadata(&full).unless_missing("delete", &full)? else { return Ok(()) };
        if !metadata.is_dir() {
            return file(&full);
        }
        if Stamp::of(&metadata).device != device || platform::is_mount_point(&full) {
            return fs::remove_dir(&full).cannot("delete the mount point", &full);
        }
        if special::mode(&metadata) & 0o700 != 0o700 {
            // Another user's folder may be open to us all the same.
            let _ = platform::make_writable(&full);
        }
        walk.enter(folder, device)?;
        let removed = fs::remove_dir(&full);
        let was_refilled = removed.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::DirectoryNotEmpty);
        self.met_a_writer.fetch_or(was_refilled, Ordering::Relaxed);
        removed.unless_missing("delete", &full).map(drop)
    }
}

impl Visitor for Remover {
    /// The device that the tree is on.
    type State = u64;
    type Output = ();
    const LSTAT: Lstat = Lstat::Nothing;

    fn visit(&self, walk: &Walk<Self>, folder: &RepoPath, listing: Listing, device: u64) -> Result<()> {
        let mut entries = listing.unless_missing("delete from", &walk.on_disk(folder))?.unwrap_or_default();
        // Someone else who deletes the same folder begins at the other end.
        entries.reverse();
        let delete = |entry: Entry| {
            if self.must_stop.is_some_and(|must_stop| must_stop()) {
                return Err(Error::aborted());
            }
            let path = folder.join(entry.name());
            if entry.is_folder { self.folder(walk, &path, device) } else { file(&walk.on_disk(&path)) }
        };
        let is_small = entries.len() <= FEW_FILES && entries.iter().all(|it| !it.is_folder);
        let outcomes = match is_small || self.must_stop.is_some() {
            true => entries.into_iter().map(delete).collect(),
            false => walk.map(entries, |entry| Ok(delete(entry)))?,
        };
        outcomes.into_iter().collect()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::fs::testing::{contents, folder_with};

    #[test]
    fn closed_folders_go_and_what_a_link_leads_to_stays() {
        let top = folder_with(&[("doomed/read-only/a", ""), ("doomed/closed/b/c", ""), ("kept/a", "kept")]);
        let doomed = top.path().join("doomed");
        platform::symlink(&top.path().join("kept"), &doomed.join("link")).unwrap();
        special::set_mode(&doomed.join("read-only"), 0o555).unwrap();
        special::set_mode(&doomed.join("closed"), 0).unwrap();
        tree(&doomed).unwrap();
        assert!(!doomed.exists() && as_much_as_possible(&doomed));
        assert_eq!(contents(top.path()), ["kept/a=kept"]);
    }

    #[test]
    fn what_cannot_be_deleted_holds_up_nothing_else() {
        let top = folder_with(&[("a/file", ""), ("z/file", "")]);
        // No call takes a path as long as the innermost of these, whoever the user is.
        let (deep, outer, name) = (top.path().join("deep"), top.path().join("outer"), "n".repeat(200));
        fs::create_dir(&deep).unwrap();
        for _ in 0..25 {
            fs::create_dir(&outer).unwrap();
            fs::rename(&deep, outer.join(&name)).unwrap();
            fs::rename(&outer, &deep).unwrap();
        }
        assert!(!as_much_as_possible(top.path()));
        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_folder_on_another_device_is_not_entered() {
        let (top, call, remover) = (folder_with(&[("a", "kept")]), Call::default(), Remover::default());
        let other_device = Stamp::of(&top.path().metadata().unwrap()).device + 1;
        assert!(remover.folder(&Walk::new(&call, top.path(), &remover), RepoPath::TOP, other_device).is_err());
        assert_eq!(contents(top.path()), ["a=kept"]);
    }
}
