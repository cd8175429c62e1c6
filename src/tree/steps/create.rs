//! Taking back a worktree whose making failed or was killed.

use std::{collections::HashMap, fs, path::PathBuf};

use crate::{
    error::{IoContext, Result, error},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, STAGING_NAME},
        copy::is_copy,
        walk,
    },
    git::{GitLock, names::DOT_GIT},
    tree::{discarded, folder::if_unreadable, journal::Creation, lock::WorktreeLock, trash, update::overwrite},
    worktree::remove,
};

/// The index is written after the files.
pub fn is_checked_out(lock: &WorktreeLock) -> Result<bool> {
    Ok(lock.registration()?.is_some_and(|registration| registration.git_dir.join("index").exists()))
}

pub fn undo(lock: &WorktreeLock, Creation { branch, tip, is_new_branch, is_new_folder, .. }: &Creation) -> Result<()> {
    let WorktreeLock { root, folder, .. } = lock;
    if *is_new_folder {
        trash::take_folder(lock)?;
    } else {
        // The folder is the caller's, and stays. Its `.git` file goes last, so that a kill leaves the rest recognisable.
        fs::create_dir_all(folder).cannot("create", folder)?;
        let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).cannot("list", folder)?;
        entries.sort_by_key(|entry: &fs::DirEntry| entry.file_name() == ".git");
        entries.iter().try_for_each(|entry| crate::fs::remove::tree(&entry.path()))?;
    }
    lock.registration()?.map_or(Ok(()), |registration| lock.forget(&registration))?;
    trash::empty(&root.call, &root.layout, folder);
    tip.filter(|_| *is_new_branch).map_or(Ok(()), |tip| remove::delete_branch(lock, branch, tip.0))
}

/// Undoes a creation that was killed, unless someone has since begun to work in the folder.
pub fn recover(lock: &WorktreeLock, creation: &Creation) -> Result<()> {
    GitLock::clear_abandoned(&lock.root.layout, Some(&creation.branch))?;
    // Git locks a worktree while it fills it.
    lock.registration()?.map_or(Ok(()), |registration| registration.unlock())?;
    let mut strangers = files_of_others(lock, creation)?;
    let has_new_commits =
        lock.root.branch_tip(&creation.branch)?.is_some_and(|now| creation.tip.is_none_or(|tip| tip.0 != now));
    if is_checked_out(lock)? && (has_new_commits || !strangers.is_empty()) {
        return Ok(());
    }
    let mut cut_short = Vec::new();
    for path in std::mem::take(&mut strangers) {
        let entry = creation.tip.map(|tip| lock.root.entry_at(tip.0, &path)).transpose()?.flatten();
        match entry.map(|entry| overwrite::is_cut_short(&lock.root, &path.under(&lock.folder), entry)).transpose()? {
            _ if confined::inspect(&lock.folder, &path)?.is_none_or(|found| found.len() == 0) => {}
            Some(true) => cut_short.push(path),
            _ => strangers.push(path),
        }
    }
    if !strangers.is_empty() {
        let folder = lock.folder.display();
        let edited =
            error!(Interrupted, "Creating {folder} stopped half-way, and it now holds files that are not the commit's");
        return Err(edited.with_paths(strangers).advising("Move them away, then call again"));
    }
    // Most likely the kill did that, but a person's edit can look the same.
    discarded::keep_copies(&lock.root, &lock.folder, &creation.branch, creation.tip, cut_short)?;
    undo(lock, creation)
}

/// The files in the folder that are neither the commit's, nor copies, nor a spare's.
fn files_of_others(lock: &WorktreeLock, creation: &Creation) -> Result<Vec<RepoPathBuf>> {
    let WorktreeLock { root, folder, .. } = lock;
    let commit = creation.tip.map(|tip| root.changes(None, tip.0)).transpose()?.unwrap_or_default();
    let entries: HashMap<_, _> = overwrite::files(&commit, |change| change.new).into_iter().collect();
    let (mut strangers, mut tracked) = (Vec::new(), Vec::new());
    for path in walk::files(&root.call, folder, RepoPath::TOP)? {
        match entries.get_key_value(&*path) {
            Some((path, entry)) => tracked.push((*path, *entry)),
            None if *path == *DOT_GIT || path.name().as_bytes() == STAGING_NAME.as_bytes() => {}
            None => strangers.push(path),
        }
    }
    match if_unreadable(lock.tree(), None)? {
        Some(tree) if !tracked.is_empty() => strangers.extend(tree.differing(&tracked)?),
        _ => strangers.extend(tracked.iter().map(|(path, _)| (*path).to_owned())),
    }
    let kept: Vec<_> = creation.discarded.iter().map(|id| discarded::files_of(&root.layout, id)).collect();
    let is_from_root =
        |path: &RepoPath| !entries.contains_key(path) && is_copy(&PathBuf::from(&creation.root), folder, path);
    strangers.retain(|path| !is_from_root(path) && !kept.iter().any(|files| is_copy(files, folder, path)));
    let modified = |path: &RepoPath| fs::symlink_metadata(path.under(folder)).and_then(|it| it.modified()).ok();
    let is_inherited = |path: &RepoPath| {
        creation.inherited.iter().any(|inherited| path.is_within(inherited))
            && !entries.contains_key(path)
            && modified(path).is_some_and(|time| Some(time) <= modified(DOT_GIT))
    };
    strangers.retain(|path| !is_inherited(path));
    strangers.sort();
    Ok(strangers)
}
