//! Making a worktree. A failure leaves no branch, folder or registration.

use std::{cell::Cell, fs};

use super::{
    copy_ignored,
    discarded::{self, Entry},
    guards,
    journal::{Creation, Hex, Step},
    lock::WorktreeLock,
    own_folders,
    state::{State, not_a_worktree},
    uncreate,
};
use crate::{
    error::{Code, Error, Result, fail},
    fault,
    git::{BranchName, Id, NewWorktree},
};

pub enum Start<'a> {
    /// At this commit, which the reflog calls by this name.
    NewBranch(Option<Id>, &'a str),
    ExistingBranch,
}

pub struct Request<'a> {
    pub branch: &'a BranchName,
    pub start: Start<'a>,
    pub copy_ignored: &'a [String],
    /// The discarded work to bring back.
    pub recovering: Option<Entry>,
}

pub fn create(lock: &WorktreeLock, request: Request<'_>) -> Result<()> {
    let (WorktreeLock { root, folder, journal, .. }, branch) = (lock, request.branch);
    let tip = make_room(lock, &request)?;
    // A repository without commits has no ref to write.
    let new_branch = if let Start::NewBranch(tip, name) = request.start { tip.map(|tip| (tip, name)) } else { None };
    let is_new = matches!(request.start, Start::NewBranch(..));
    let is_return = !is_new || request.recovering.is_some();
    let awaiting = discarded::awaiting(root, branch, is_new, request.recovering.as_ref())?;
    let creation = Creation {
        branch: branch.clone(),
        tip: tip.map(Hex),
        is_new_branch: new_branch.is_some(),
        is_new_folder: !folder.exists(),
        root: root.top().to_string_lossy().into_owned(),
        discarded: request.recovering.iter().chain(&awaiting).map(|entry| entry.id.clone()).collect(),
    };
    let new_parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
    let is_branch_ours = Cell::new(false);
    let work = || {
        if let Some((tip, start)) = new_branch {
            let created = root.create_branch(branch, tip, start);
            is_branch_ours.set(created.as_ref().err().is_none_or(|cause| cause.code == Code::Aborted));
            created?;
        }
        fault::point("branch-created");
        let hook_failure = match root.check_out(&NewWorktree { folder, branch, tip }) {
            // A hook that always fails must not keep anyone from work that they already have.
            Err(cause) if is_return && cause.code == Code::GitFailed && uncreate::is_checked_out(lock)? => Some(cause),
            other => other.map(|()| None)?,
        };
        fault::point("worktree-filled");
        let tree = lock.tree()?.ok_or_else(|| not_a_worktree(folder))?;
        let returned = discarded::bring_back(&tree, request.recovering, awaiting)?;
        copy_ignored::copy(root, &tree, request.copy_ignored)?;
        root.call.check()?;
        own_folders::ignore_around(folder).map(|()| (returned, hook_failure))
    };
    let (returned, hook_failure) = journal.journaled(&root.call, Step::Create(creation.clone()), work, || {
        uncreate::undo(lock, &Creation { is_new_branch: is_branch_ours.get(), ..creation.clone() })?;
        let _ = new_parents.iter().try_for_each(fs::remove_dir);
        Ok(())
    })?;
    fault::point("worktree-made");
    returned.into_iter().for_each(|entry| entry.consume(root));
    hook_failure.map_or(Ok(()), |cause: Error| Err(cause.advising("The worktree is there all the same: open it again")))
}

/// Gives the commit to check out.
fn make_room(lock: &WorktreeLock, request: &Request<'_>) -> Result<Option<Id>> {
    let (WorktreeLock { root, folder, .. }, branch) = (lock, request.branch);
    let State::Missing(stale) = lock.state()? else {
        fail!(FolderOccupied, "{} already exists, and is not empty", folder.display())
    };
    let (tip, is_written) = match (&request.start, root.branch_tip(branch)?) {
        (Start::NewBranch(..), Some(_)) => fail!(BranchExists, "The branch {branch} already exists"),
        (Start::NewBranch(start, _), None) => (*start, start.is_some()),
        (Start::ExistingBranch, tip) => (tip, false),
    };
    if !is_written && let Some(holder) = guards::holder_of(root, branch, folder)? {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    if let Some(stale) = stale {
        guards::require_forgettable(root, &stale, branch)?;
        lock.forget(&stale)?;
    }
    Ok(tip)
}
