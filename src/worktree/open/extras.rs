//! What a new worktree gets besides its checkout: submodules, and ignored files from the root.
//!
//! That can take far longer than the checkout. So a note in the registration says what was asked for, and after a kill
//! the work goes on from where it stopped.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::copy_ignored;
use crate::{
    error::Result,
    fs::copy::Original,
    git::Repository,
    tree::{LockedTree, note, submodules},
};

#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Extras {
    /// Patterns in gitignore syntax, like `link_ignored`.
    pub copy_ignored: Vec<String>,
    pub link_ignored: Vec<String>,
    pub submodules: bool,
}

fn note_of(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join(note::EXTRAS)
}

/// This note stays for as long as the worktree does.
fn note_of_links(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-links.json")
}

impl Extras {
    /// The checkout is complete.
    pub fn add(&self, root: &Repository, tree: &LockedTree) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        note::write(&note_of(tree), self)?;
        if !self.link_ignored.is_empty() {
            note::write(&note_of_links(tree), self)?;
        }
        if self.submodules {
            tree.call.step("submodules", || submodules::check_out(root, tree))?;
        }
        // What is there stays, so a file that both lists match is a copy.
        copy_ignored::copy(root, tree, &self.copy_ignored, Original::StaysInUse)?;
        copy_ignored::copy(root, tree, &self.link_ignored, Original::IsShared)?;
        note::delete(&note_of(tree))
    }

    /// The patterns of the files that the worktree shares with the root.
    pub fn linked_in(tree: &Repository) -> Result<Vec<String>> {
        Ok(note::read::<Self>(&note_of_links(tree))?.unwrap_or_default().link_ignored)
    }

    /// Adds what a killed call was adding, if anything.
    pub fn finish(root: &Repository, tree: &LockedTree) -> Result<()> {
        note::read::<Self>(&note_of(tree))?.map_or(Ok(()), |extras| extras.add(root, tree))
    }
}
