//! Reading a working tree without its lock, while another call may be changing it.

use std::{collections::HashSet, fs, path::Path};

use super::{
    folder::{self, FolderState},
    journal::{
        guard::Journal,
        step::{Merging, Step},
    },
    locked::mutex_of,
    update::plan::files,
};
use crate::{
    error::{Code, Error, Result},
    fs::{RepoPathBuf, mutex::FileMutex, stamp::Stamp},
    git::{Change, IfDamaged, Layout, Look, Repository, Status, Unfinished, names::DOT_GIT},
};

/// A file can vanish while it is read, and a step can begin and end.
const LOOKS: usize = 4;

fn pending_step(layout: &Layout, folder: &Path) -> Result<Option<Step>> {
    Journal::of(layout, folder).pending().if_damaged(None)
}

/// Whether a call is making or removing the worktree.
pub fn is_coming_or_going(root: &Repository, folder: &Path) -> Result<bool> {
    Ok(matches!(pending_step(&root.layout, folder)?, Some(Step::Create(_) | Step::Remove(_)))
        && FileMutex::is_held(&mutex_of(&root.layout, folder)))
}

/// Whether the checkout was begun, by git or by us, and has not got as far as its index.
pub fn is_half_checked_out(tree: &Repository) -> Result<bool> {
    let is_being_created = matches!(pending_step(&tree.layout, tree.top())?, Some(Step::Create(_)));
    Ok(is_being_created && !tree.layout.index().exists() || folder::is_half_made(tree)?)
}

/// What `read` makes of the worktree. `None` if there is no whole one, and the folder holds nobody's work.
pub fn at<T>(root: &Repository, folder: &Path, read: impl Fn(&Repository) -> Result<T>) -> Result<Option<T>> {
    let attempt = || match folder::state(root, folder)? {
        _ if is_coming_or_going(root, folder)? => Ok(None),
        FolderState::Missing(_) => Ok(None),
        FolderState::Foreign(cause) => Err(cause),
        // In a folder that was moved away meanwhile, every file looks deleted.
        FolderState::Live(tree, _) => read(&tree).map(|seen| DOT_GIT.under(folder).exists().then_some(seen)),
    };
    let again = |failure: Error| if failure.code == Code::Aborted { Err(failure) } else { attempt() };
    (1..LOOKS).fold(attempt(), |seen, _| seen.or_else(again))
}

/// The tree's status, without the files that a merge or a switch has brought in ahead of HEAD.
pub fn status(tree: &Repository) -> Result<Status> {
    // Every step makes and deletes a lock in the git folder.
    let activity = || fs::metadata(&tree.layout.git_dir).ok().as_ref().map(Stamp::of);
    let mut looks = 0;
    loop {
        let before = activity();
        let mut status = tree.status(Look::Watched)?;
        if status.is_clean() {
            return Ok(status);
        }
        if let Some(Step::Merge(merging) | Step::Switch { merging, .. }) = pending_step(&tree.layout, tree.top())? {
            let incoming = incoming_files(tree, &merging, &status)?;
            status.paths.retain(|listed| !incoming.contains(&listed.path));
            return Ok(status);
        }
        looks += 1;
        if activity() == before || looks == LOOKS {
            return Ok(status);
        }
    }
}

/// The git command that waits for the tree's user. A merge of ours that is only running its hooks is none.
pub fn unfinished(tree: &Repository) -> Result<Option<Unfinished>> {
    let found = tree.unfinished()?;
    if found != Some(Unfinished::MERGE) {
        return Ok(found);
    }
    let is_ours = matches!(pending_step(&tree.layout, tree.top())?, Some(Step::Merge(_)));
    // The merge may have ended since the first look.
    Ok(if is_ours { None } else { tree.unfinished()? })
}

/// The listed paths that the step changes, unless they hold an edit.
fn incoming_files(tree: &Repository, merging: &Merging, status: &Status) -> Result<HashSet<RepoPathBuf>> {
    let mut changes = tree.changes(merging.from, merging.index_to())?;
    changes.retain(|change| status.get(&change.path).is_some() && !merging.absent.contains(&change.path.to_string()));
    let unlike_old: HashSet<_> = tree.files_unlike(&files(&changes, |change| change.old))?.into_iter().collect();
    let unlike_new: HashSet<_> = tree.files_unlike(&files(&changes, |change| change.new))?.into_iter().collect();
    let holds_edit = |change: &Change| {
        let is_there = change.path.under(tree.top()).symlink_metadata().is_ok_and(|found| !found.is_dir());
        is_there
            && (change.old.is_none() || unlike_old.contains(&change.path))
            && (change.new.is_none() || unlike_new.contains(&change.path))
    };
    Ok(changes.iter().filter(|change| !holds_edit(change)).map(|change| change.path.clone()).collect())
}
