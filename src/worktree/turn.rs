//! One writer at a time in each working tree, across threads and processes.

use std::{path::Path, sync::Arc};

use super::{
    commit, create,
    journal::{Journal, Step},
    remove,
    site::Site,
    unmerge,
};
use crate::{
    error::{Code, Error, Result, fail},
    fs::mutex::FileMutex,
    git::{GitLock, Repository},
};

/// A working tree that this call has to itself, with nothing half done in it.
pub struct Turn {
    pub tree: Repository,
    pub journal: Journal,
}

/// Waits for the turn of the working tree that `open` finds. That may be another one, or none, after the wait.
pub fn take(open: impl Fn() -> Result<Repository>) -> Result<Turn> {
    let found = open()?;
    let top = found.top().to_owned();
    let site = claim(found, &top)?;
    recover(&site)?;
    let tree = open()?.holding(&site.mutex);
    if tree.top() != top {
        fail!(NotAWorktree, "{} stopped being a worktree during this call", top.display());
    }
    Ok(Turn { tree, journal: site.journal })
}

/// Waits for the turn of `folder`, which need not exist. The caller then calls [`recover`].
pub fn claim(root: Repository, folder: &Path) -> Result<Site> {
    let mutex = Arc::new(FileMutex::acquire(&root.call, &root.layout.private_file(folder, "mutex"))?);
    let journal = Journal::of(&root.layout, folder);
    Ok(Site { root: root.holding(&mutex), folder: folder.to_owned(), journal, mutex })
}

/// Completes or undoes the step that a killed process left. If it can do neither, the note stays.
pub fn recover(site: &Site) -> Result<()> {
    let Some(step) = site.journal.pending()? else { return Ok(()) };
    let tree = || -> Result<Option<Repository>> {
        let Some(tree) = site.tree().ok().flatten() else { return Ok(None) };
        GitLock::clear_abandoned(&tree.layout, tree.head()?.branch.as_deref())?;
        Ok(Some(tree))
    };
    match step {
        Step::Create(creation) => create::recover(site, &creation)?,
        Step::Remove => remove::finish(site)?,
        Step::Commit { from } => tree()?.map_or(Ok(()), |tree| commit::recover(&tree, from.map(|from| from.0)))?,
        Step::Merge(merging) => tree()?.map_or(Ok(()), |tree| unmerge::undo(&tree, &merging))?,
    }
    site.journal.end()
}

/// As [`recover`], but edits made after the kill do not stand in the way: the caller is about to discard them.
pub fn recover_to_discard(site: &Site) -> Result<()> {
    recover(site).or_else(|cause| if cause.code == Code::Interrupted { Ok(()) } else { Err(cause) })
}

/// Runs a step under a note. After a failure, `undo` does what the next call would do after a kill.
pub fn noted<T>(
    journal: &Journal,
    step: Step,
    work: impl FnOnce() -> Result<T>,
    undo: impl FnOnce() -> Result<()>,
) -> Result<T> {
    journal.begin(step)?;
    let outcome = work();
    if let Err(failure) = &outcome
        && let Err(also) = undo()
    {
        let code = if also.code == Code::Interrupted { also.code } else { failure.code };
        return Err(Error::new(
            code,
            format!("{failure}\nUndoing it failed too, and the next call will try again: {also}"),
        ));
    }
    journal.end()?;
    outcome
}
