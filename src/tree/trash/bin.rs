//! The place in the git folder where large folders wait to be unlinked.
//!
//! Someone may delete the repository meanwhile, and some tools give up when a file that they have listed is gone, as
//! `fs.rmSync` does since Node 23. So the bin has two compartments. The one that is listed first stays empty, as a
//! tripwire: such a tool deletes it before it sees any of the trash, and the background stops once it is gone. For the
//! same reason the background works on one thread, and leaves the bin itself in place until the process ends.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::background;
use crate::{
    fault,
    fs::{confined, platform, remove},
    git::Layout,
};

const COMPARTMENTS: [&str; 2] = ["a", "b"];
/// Ends the name of a folder that could not be emptied.
const STUCK: &str = "stuck";

pub struct Bin(PathBuf);

/// A folder in the bin that this process is to delete.
struct Claim {
    folder: PathBuf,
    /// Its lock tells other processes that the folder is taken care of.
    _handle: File,
}

impl Bin {
    pub fn of(layout: &Layout) -> Self {
        // `node --test` searches the git folder too. This is the one name that it passes over.
        Self(layout.common_dir.join("removed-worktrees").join("node_modules"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether `place` has moved in, and is left to the background.
    pub fn take(&self, place: &Path) -> bool {
        let Some(turn) = background::reserve() else { return false };
        if !platform::can_delete_later(place) {
            return false;
        }
        let Some([tripwire, compartment]) = self.open() else { return false };
        // The folder around it is closed, since those that used to guard it are left behind.
        let folder = compartment.join(format!("{:016x}", fastrand::u64(..)));
        let claim = platform::create_private_folder(&folder).ok().and_then(|()| Claim::new(folder.clone()));
        let Some(claim) = claim.filter(|_| platform::rename(place, folder.join("files")).is_ok()) else {
            let _ = fs::remove_dir(&folder);
            return false;
        };
        fault::point("trash-binned");
        turn.start(move || claim.delete(&tripwire));
        true
    }

    /// Has the folders deleted that nobody takes care of.
    pub fn collect(&self) {
        if !self.0.exists() {
            return;
        }
        self.close_at_exit();
        let waiting = self.folders().filter(|folder| !is_stuck(folder));
        if platform::can_delete_later(&self.0) { self.adopt(waiting) } else { waiting.for_each(finish) }
    }

    /// Tries again at the folders that could not be emptied.
    pub fn retry(&self) {
        self.adopt(self.folders().filter(|folder| is_stuck(folder)));
    }

    /// Deletes all that is in it, also what the background is at work on.
    pub fn empty(&self) {
        self.folders().for_each(finish);
    }

    /// The bin itself goes only if it is empty.
    fn close_at_exit(&self) {
        background::close_at_exit(&self.0, |bin| {
            let compartments = Self(bin.to_owned()).compartments();
            let _ = compartments
                .iter()
                .rev()
                .map(PathBuf::as_path)
                .chain(bin.ancestors().take(2))
                .try_for_each(fs::remove_dir);
        });
    }

    fn adopt(&self, folders: impl Iterator<Item = PathBuf>) {
        for claim in folders.filter_map(Claim::new) {
            let Some([tripwire, _]) = self.open() else { return };
            match background::reserve() {
                Some(turn) => turn.start(move || claim.delete(&tripwire)),
                None => finish(claim.folder),
            }
        }
    }

    /// Makes what is missing, and gives the tripwire and the compartment for the trash.
    fn open(&self) -> Option<[PathBuf; 2]> {
        self.close_at_exit();
        // The git folder is not made again if someone has deleted it.
        let inner = COMPARTMENTS.map(|name| self.0.join(name));
        for folder in [self.0.parent()?, &self.0, &inner[0], &inner[1]] {
            confined::make_folder(folder).ok()?;
        }
        self.compartments().try_into().ok()
    }

    /// In the order in which the disk lists them.
    fn compartments(&self) -> Vec<PathBuf> {
        let is_compartment = |path: &PathBuf| COMPARTMENTS.iter().any(|name| path.ends_with(name));
        folders_in(&self.0).filter(is_compartment).collect()
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        Vec::from_iter(self.compartments().iter().flat_map(|compartment| folders_in(compartment))).into_iter()
    }
}

impl Claim {
    /// `None` if a live process has the folder.
    fn new(folder: PathBuf) -> Option<Self> {
        // On a disk without such locks, two processes may delete the same folder, which does no harm.
        let handle = platform::open(&folder).ok().filter(|handle| platform::try_lock(handle).unwrap_or(true))?;
        Some(Self { folder, _handle: handle })
    }

    fn delete(self, tripwire: &Path) {
        let (Some(compartment), Some(name)) = (self.folder.parent().and_then(Path::file_name), self.folder.file_name())
        else {
            return;
        };
        // Every path leads through the tripwire, so without it the system finds nothing left to delete.
        let folder = tripwire.join("..").join(compartment).join(name);
        if !remove::gently(&folder, background::is_awaited) {
            finish(folder);
        }
    }
}

fn finish(folder: PathBuf) {
    if !remove::as_much_as_possible(&folder) {
        mark_stuck(&folder);
    }
}

/// Only a removal tries again then, and not every call.
fn mark_stuck(folder: &Path) {
    let _ = platform::rename(folder, folder.with_extension(STUCK));
}

fn is_stuck(folder: &Path) -> bool {
    folder.extension().is_some_and(|last| last == STUCK)
}

/// Without links, which could lead out of the bin. None if `folder` is one.
fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().filter(|_| !folder.is_symlink());
    let entries = Vec::from_iter(listing.flatten().flatten());
    entries.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
