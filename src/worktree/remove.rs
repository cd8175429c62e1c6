//! Removing a worktree. The folder leaves its place in one step, so nobody ever sees half of it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    guards,
    journal::Step,
    site::{self, Site, State},
};
use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::remove,
    git::{GitLock, Layout, Registration, Repository},
};

/// Removes the folder and its registration, with whatever work is in them.
pub fn discard(site: &Site) -> Result<()> {
    match site.state()? {
        State::Foreign(cause) => Err(cause),
        State::Missing(None) => Ok(()),
        State::Missing(Some(registration)) | State::Live(_, registration) => folder(site, &registration),
    }
}

/// The caller has made sure that the worktree's own work may go.
pub fn folder(site: &Site, registration: &Registration) -> Result<()> {
    let Site { root, folder, journal, .. } = site;
    guards::require_unlocked(registration)?;
    if root.top().starts_with(folder) || root.layout.common_dir.starts_with(folder) {
        fail!(InvalidArgument, "{} holds the root itself, so it cannot be removed", folder.display());
    }
    guards::require_inner_worktrees_clean(root, registration)?;

    journal.begin(Step::Remove)?;
    let [trash, trash_on_its_own_disk] = trash_places(site);
    let moved = match fs::rename(folder, trash) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => fs::rename(folder, trash_on_its_own_disk),
        moved => moved,
    };
    moved.unless_missing("remove", folder).inspect_err(|_| drop(journal.end()))?;
    fault::point("folder-moved");
    finish(site)?;
    journal.end()
}

/// All that follows the folder's move. If that never happened, there is nothing to finish.
pub fn finish(site: &Site) -> Result<()> {
    if site::is_vacant(&site.folder)? {
        site.registration()?.map_or(Ok(()), |registration| site.forget(&registration))?;
    }
    fault::point("worktree-forgotten");
    trash_places(site).iter().try_for_each(|trash| remove::tree(trash))
}

fn trash_places(site: &Site) -> [PathBuf; 2] {
    let hidden = site.root.layout.private_file(&site.folder, "trash");
    let beside = site.folder.with_file_name(hidden.file_name().unwrap_or_default());
    [hidden, beside]
}

/// Leaves a branch that some working tree is on, as git does.
pub fn delete_branch(site: &Site, branch: &str) -> Result<()> {
    let root = &site.root;
    if root.branch_tip(branch)?.is_none() || holder_of(root, branch, &site.folder)?.is_some() {
        return Ok(());
    }
    GitLock::clear_abandoned(&root.layout, Some(branch))?;
    root.delete_branch(branch)
}

/// The working tree, other than `except`, that has `branch` checked out.
pub fn holder_of(root: &Repository, branch: &str, except: &Path) -> Result<Option<PathBuf>> {
    let Layout { common_dir, .. } = &root.layout;
    let main = Registration { git_dir: common_dir.clone(), folder: common_dir.with_file_name("") };
    let others = Registration::all(&root.layout)?.into_iter().filter(|other| other.folder != except);
    // A neighbour that is being removed has no HEAD to read.
    let is_holder = |other: &Registration| {
        other.will_return_to(branch) || root.branch_of(other).is_ok_and(|current| current.as_deref() == Some(branch))
    };
    Ok([main].into_iter().chain(others).find(is_holder).map(|holder| holder.folder))
}
