//! Giving a worktree's checkpoints and their backup the same files, when the git folder with that backup goes or is new.
//!
//! A failure only goes to the log: it must not keep a worktree from being removed or opened, as on a full disk.

use std::path::{Path, PathBuf};

use super::{
    backup,
    capture::store::Store,
    conversation::{folder::Folder, shared::logs::Logs},
};
use crate::{
    call::{Call, log},
    error::Result,
    git::Layout,
};

/// Brings back whatever only the backups in this working tree's git folder have.
pub fn repair_all_in(call: &Call, top: &Path) {
    let Ok(Some(layout)) = Layout::at(top) else { return };
    for workspace in backup::workspaces_in(&layout.git_dir) {
        repair(call, workspace.under(&layout.top));
    }
}

/// The folders that may hold a working tree's checkpoints, and their backups.
pub fn folders_in(call: &Call, top: &Path, git_dir: &Path) -> Vec<PathBuf> {
    let workspaces = backup::workspaces_in(git_dir).map(|workspace| workspace.under(top)).chain([top.to_owned()]);
    let folders = workspaces.map(|workspace| Folder::new(call, workspace).path().to_owned());
    folders.chain([git_dir.join(backup::FOLDER_NAME)]).collect()
}

/// Makes a new backup for checkpoints that have come back from the discarded work.
pub fn renew_backup(call: &Call, workspace: &Path) {
    if backup::was_made_of(Folder::new(call, workspace.to_owned()).path()) {
        repair(&call.shielded(), workspace.to_owned());
    }
}

fn repair(call: &Call, workspace: PathBuf) {
    let folder = Folder::new(call, workspace);
    let attempt = || -> Result<()> {
        if folder.backup()?.is_some() && !folder.checkpoint_files()?.is_empty() {
            folder.make()?;
            Logs::repair(call, &folder);
            // Taking the store's lock brings its packs into step.
            Store::lock_existing(&folder, call)?;
        }
        Ok(())
    };
    if let Err(cause) = attempt() {
        log!(call, "the checkpoints in {} were not repaired: {cause}", folder.path().display());
    }
}
