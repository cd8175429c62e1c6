//! What a new worktree gets besides its checkout: submodules, and ignored files from the root.
//!
//! That can take far longer than the checkout. So a note in the registration says what was asked for, and after a kill
//! the work goes on from where it stopped.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use super::copy_ignored;
use crate::{
    error::{IoContext, Result},
    fs::copy::Original,
    git::{Repository, names::DOT_GIT},
    tree::{
        LockedTree, note,
        submodules::{self, IfLost},
    },
};

pub use crate::tree::Extras;

const CLOCK_TICK: Duration = Duration::from_millis(5);

fn note_of(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join(note::EXTRAS)
}

/// This note stays for as long as the worktree does.
fn note_of_links(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-links.json")
}

impl Extras {
    pub fn has_ignored(&self) -> bool {
        !self.copy_ignored.is_empty() || !self.link_ignored.is_empty()
    }

    /// Comes before the checkout. Only a file that is older than that can be linked, so the clock for files must tick.
    pub fn await_later_time(&self) {
        if !self.link_ignored.is_empty() {
            std::thread::sleep(CLOCK_TICK);
        }
    }

    /// The checkout is complete. `oldest` is the time of its oldest file, if it has one from before this call.
    pub fn add(&self, root: &Repository, tree: &LockedTree, oldest: Option<SystemTime>, if_lost: IfLost) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        note::write(&note_of(tree), self)?;
        if !self.link_ignored.is_empty() {
            note::write(&note_of_links(tree), self)?;
        }
        if self.submodules {
            tree.call.step("submodules", || submodules::check_out(root, tree, if_lost))?;
        }
        if self.has_ignored() {
            let dot_git = DOT_GIT.under(tree.top());
            let made = || fs::metadata(&dot_git).and_then(|found| found.modified()).cannot("inspect", &dot_git);
            // What is there stays, so a file that both lists match is a copy.
            let lists = [(&self.copy_ignored[..], Original::StaysInUse), (&self.link_ignored[..], Original::IsShared)];
            copy_ignored::copy(root, tree, lists, oldest.map_or_else(made, Ok)?)?;
        }
        note::delete(&note_of(tree))
    }

    /// The patterns of the files that the worktree shares with the root.
    pub fn linked_in(tree: &Repository) -> Result<Vec<String>> {
        Ok(note::read::<Self>(&note_of_links(tree))?.unwrap_or_default().link_ignored)
    }

    /// Adds what a killed call was adding, if anything.
    pub fn finish(root: &Repository, tree: &LockedTree) -> Result<()> {
        let Some(extras) = note::read::<Self>(&note_of(tree))? else { return Ok(()) };
        let files = tree.tracked()?;
        let times =
            files.iter().filter_map(|(path, _)| path.under(tree.top()).symlink_metadata().ok()?.modified().ok());
        extras.add(root, tree, times.min(), IfLost::Reject)
    }
}
