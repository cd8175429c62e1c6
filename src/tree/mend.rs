//! Giving a worktree back what it has lost: its link to the repository, its index, or files that a removal deleted.
//! Nothing here changes a file of the checkout that is there.

use std::{fs, io::ErrorKind, path::Path};

use super::{
    folder::{is_thinned, thinned_marker},
    guards,
    locked::{LockedFolder, LockedTree},
    nested, ownership,
    reset::state::listing_of,
    update::{
        plan::{FileChange, Update, files, stamps_of},
        undo::holding,
    },
};
use crate::{
    call::log,
    error::{IoContext, Result, error, fail},
    fs::{RepoPathBuf, paths, remove},
    git::{
        BranchName, Change, Entry, EntryUpdate, IfDamaged, IndexLock, Layout, Look, Registration, Repository,
        WriteVerbs, names::DOT_GIT,
    },
};

impl LockedFolder {
    /// Makes the folder the worktree of `branch`, if it evidently was that. `false` for any other folder.
    pub fn relink(&self, branch: &BranchName) -> Result<bool> {
        relink(self, branch)
    }
}

fn relink(lock: &LockedFolder, branch: &BranchName) -> Result<bool> {
    let LockedFolder { root, path: folder, .. } = lock;
    if !folder.is_dir() || DOT_GIT.under(folder).is_dir() {
        return Ok(false);
    }
    let named = Registration::named_by(folder)?;
    let named = named.as_deref().filter(|git_dir| git_dir.parent().is_some_and(|list| list.ends_with("worktrees")));
    if let Some(git_dir) = named
        && is_linked(&Registration { git_dir: git_dir.to_owned(), folder: folder.clone() })?
    {
        // It is a worktree of another repository, such as the one that this is a copy of.
        return Ok(false);
    }
    let moved = || named.map_or(Ok(None), |git_dir| orphaned_namesake(root, git_dir));
    if let Some(Registration { git_dir, .. }) = lock.registration()?.map_or_else(moved, |known| Ok(Some(known)))? {
        let registration = Registration { git_dir, folder: folder.clone() };
        if !ownership::belongs_to(&root.registered(&registration), branch)? {
            fail!(WrongBranch, "{} was not the worktree of {branch} when it lost its link to git", folder.display());
        }
        log!(root.call, "linking {} to its registration again", folder.display());
        return registration.link().map(|()| true);
    }

    let repository = named.and_then(|git_dir| git_dir.ancestors().nth(2));
    let was_pruned = repository.is_some_and(|named| named == root.layout.common_dir || !named.exists());
    if !was_pruned || root.branch_tip(branch)?.is_none() || guards::holder_of(root, branch, folder)?.is_some() {
        return Ok(false);
    }
    log!(root.call, "registering {} again", folder.display());
    root.call.pass_point_of_no_return();
    let registration = root.register(folder, branch)?;
    let Some(tree) = lock.open_tree()? else { return Ok(false) };
    if let Err(refusal) = require_files_of(&tree, branch) {
        remove::tree(&registration.git_dir)?;
        return Err(refusal);
    }
    // The checkout was whole, so a missing file is one that the agent deleted.
    tree.unstage(&[RepoPathBuf::default()])?;
    // The submodules' repositories went with the registration, and git stops at a pointer to one that is gone.
    for submodule in nested::submodules(&tree)?.iter().map(|path| path.under(folder)) {
        if Registration::named_by(&submodule).if_damaged(None)?.is_some_and(|git_dir| !git_dir.exists()) {
            remove::file(&DOT_GIT.under(&submodule))?;
        }
    }
    Ok(true)
}

/// Git has forgotten which branch a pruned folder was on, so its files must tell. If they are more like another branch's,
/// a commit of them would bring that branch's work in, and take the item's own back.
fn require_files_of(tree: &Repository, branch: &BranchName) -> Result<()> {
    let Some(tip) = tree.branch_tip(branch)? else { return Ok(()) };
    let mut others = tree.branches()?;
    others.retain(|(_, commit)| *commit != tip);
    others.sort_by_key(|(_, commit)| *commit);
    others.dedup_by_key(|(_, commit)| *commit);
    let mut best = None;
    for (other, commit) in others {
        let mut changes = tree.changes(Some(tip), commit).if_damaged(Vec::new())?;
        changes.retain(|change| change.old.iter().chain(&change.new).all(Entry::is_blob));
        let stamps = stamps_of(tree, changes.iter().map(|change| &*change.path))?;
        let count_alike = |side: fn(&Change) -> Option<Entry>| -> Result<usize> {
            let absent = changes.iter().filter(|change| side(change).is_none() && !stamps.contains_key(&change.path));
            Ok(absent.count() + holding(tree, &stamps, files(&changes, side))?.len())
        };
        let lead = count_alike(|change| change.new)?.saturating_sub(count_alike(|change| change.old)?);
        if lead > best.as_ref().map_or(0, |(most, _)| *most) {
            best = Some((lead, other));
        }
    }
    let Some((_, other)) = best else { return Ok(()) };
    let top = tree.top().display();
    let refusal =
        error!(WrongBranch, "Git has pruned {top}, and its files are more like those of {other} than of {branch}");
    Err(refusal.advising("Move the folder away, open the item, and copy back the files that belong to it"))
}

fn is_linked(Registration { git_dir, folder }: &Registration) -> Result<bool> {
    Ok(Registration::read(git_dir)?.is_some_and(|read| read.folder == *folder)
        && Registration::named_by(folder).if_damaged(None)? == Some(paths::resolved(git_dir)))
}

/// This repository's registration of that name, unless it has a folder of its own.
fn orphaned_namesake(root: &Repository, named: &Path) -> Result<Option<Registration>> {
    let namesake = root.layout.common_dir.join("worktrees").join(named.file_name().unwrap_or_default());
    let Some(registration) = Registration::read(&namesake)? else { return Ok(None) };
    Ok((!is_linked(&registration)?).then_some(registration))
}

/// An empty file needs no space.
pub fn mark_thinned(layout: &Layout) -> Result<()> {
    fs::write(thinned_marker(layout), "").cannot("write", &thinned_marker(layout))
}

/// Brings back a lost index, and then or after a failed removal the missing files, except those of `deleted`. The next
/// commit would otherwise take them all for deleted.
pub fn restore_lost(tree: &LockedTree, deleted: &[RepoPathBuf]) -> Result<()> {
    let has_index = tree.layout.index().exists();
    if has_index && !is_thinned(&tree.layout) {
        return Ok(());
    }
    guards::require_checked_out(tree)?;
    let lock = IndexLock::acquire(&tree.call, &tree.layout)?;
    let mut entries = listing_of(tree, tree.head()?.commit)?;
    if has_index {
        // A file with anything staged is among those that a removal keeps.
        let status = tree.status(Look::INDEX)?;
        entries.retain(|path, _| !deleted.contains(path) && !status.get(path).is_some_and(|it| it.is_staged()));
    }
    let is_missing = |path: &RepoPathBuf| {
        // So is one whose folder is missing, but not where a file or a link has taken that folder's place.
        fs::symlink_metadata(path.under(tree.top())).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
            && !path.parents().any(|above| above.under(tree.top()).is_symlink())
    };
    let mut update = Update::default();
    for (path, entry) in entries {
        let is_missing = is_missing(&path);
        update.files.extend(is_missing.then(|| FileChange::checkout(path.clone(), Some(entry))));
        update.index.entries.extend((is_missing || !has_index).then_some(EntryUpdate {
            path,
            entry: Some(entry),
            stamp: None,
        }));
    }
    tree.update(&update, &lock, "restore").map_err(|failure| failure.cause)?;
    tree.release_backups(&update);
    remove::file(&thinned_marker(&tree.layout))
}
