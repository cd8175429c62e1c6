//! Making a worktree. A failure leaves no branch, folder or registration.

use std::{cell::Cell, fs};

use super::extras::Extras;
use crate::{
    error::{Code, Error, Result, fail},
    fault,
    git::{BranchName, Id, NewWorktree},
    tree::{
        discarded::{self, Entry, Files, Work},
        folder::{State, not_a_worktree},
        guards,
        journal::{Creation, Hex, Step},
        leftovers,
        lock::WorktreeLock,
        own_folders, ownership,
        steps::create,
    },
    worktree::spares::Handout,
};

pub enum Start<'a> {
    /// At this commit, which the reflog calls by this name.
    NewBranch(Option<Id>, &'a str),
    ExistingBranch,
}

pub struct Request<'a> {
    pub branch: &'a BranchName,
    pub start: Start<'a>,
    pub extras: &'a Extras,
    /// The discarded work to bring back.
    pub recovering: Option<Entry>,
}

pub fn create(lock: &WorktreeLock, request: Request<'_>) -> Result<()> {
    let (tip, leftovers) = make_room(lock, &request)?;
    fill(lock, request, tip).inspect_err(|_| leftovers.iter().for_each(|id| discarded::put_leftovers_back(lock, id)))
}

fn fill(lock: &WorktreeLock, request: Request<'_>, tip: Option<Id>) -> Result<()> {
    let (WorktreeLock { root, folder, journal, .. }, branch) = (lock, request.branch);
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
        inherited: Vec::new(),
    };
    let returning = request.recovering.iter().chain(&awaiting).flat_map(|entry| entry.record.files.iter().cloned());
    let handout = tip.map(|_| Handout::offered(lock, request.extras, returning)).transpose()?.flatten();
    let head_start = handout.as_ref().map(|handout| handout as _);
    let new_parents: Vec<_> = folder.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
    let is_branch_ours = Cell::new(false);
    let work = || {
        if let Some((tip, start)) = new_branch {
            let created = root.create_branch(branch, tip, start);
            is_branch_ours.set(created.as_ref().err().is_none_or(|cause| cause.code == Code::Aborted));
            created?;
        }
        fault::point("branch-created");
        let hook_failure = match root.check_out(&NewWorktree { folder, branch, tip, head_start }) {
            // A hook that always fails must not keep anyone from work that they already have.
            Err(cause) if is_return && cause.code == Code::GitFailed && create::is_checked_out(lock)? => Some(cause),
            other => other.map(|()| None)?,
        };
        fault::point("worktree-filled");
        let tree = lock.tree()?.ok_or_else(|| not_a_worktree(folder))?;
        let returned = discarded::bring_back(&tree, request.recovering, awaiting)?;
        request.extras.add(root, &tree)?;
        root.call.check()?;
        ownership::record(&tree, branch)?;
        own_folders::ignore_around(folder).map(|()| (returned, hook_failure))
    };
    let (returned, hook_failure) = journal.journaled(&root.call, Step::Create(creation.clone()), work, || {
        create::undo(lock, &Creation { is_new_branch: is_branch_ours.get(), ..creation.clone() })?;
        let _ = new_parents.iter().try_for_each(fs::remove_dir);
        Ok(())
    })?;
    fault::point("worktree-made");
    returned.into_iter().for_each(|entry| entry.consume(root));
    hook_failure.map_or(Ok(()), |cause: Error| Err(cause.advising("The worktree is there all the same: open it again")))
}

/// Gives the commit to check out, and the id under which the folder's leftovers were set aside, if it had any.
fn make_room(lock: &WorktreeLock, request: &Request<'_>) -> Result<(Option<Id>, Option<String>)> {
    let (WorktreeLock { root, folder, .. }, branch) = (lock, request.branch);
    let existing = root.branch_tip(branch)?;
    let tip = if let Start::NewBranch(start, _) = request.start { start } else { existing };
    let (stale, has_leftovers) = match lock.state()? {
        State::Missing(stale) => (stale, false),
        State::Foreign(_) if leftovers::is_all_ignored(root, folder, tip)? => (lock.registration()?, true),
        _ => fail!(FolderOccupied, "{} already exists, and is not empty", folder.display()),
    };
    if let Some(twin) = root.layout.twin_of(branch)? {
        fail!(BranchExists, "The branch {branch} collides with {twin}, since this disk ignores case or Unicode form");
    }
    if existing.is_some() && matches!(request.start, Start::NewBranch(..)) {
        fail!(BranchExists, "The branch {branch} already exists");
    }
    if (existing.is_some() || tip.is_none())
        && let Some(holder) = guards::holder_of(root, branch, folder)?
    {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    if let Some(stale) = &stale {
        guards::require_forgettable(root, stale, branch)?;
        // Its reflog may be all that knows of commits that were left behind.
        let (registration, safe) = (Some(stale), guards::lasting_head(root, None)?);
        let work = Work {
            branch,
            tip: existing,
            is_doomed: false,
            registration,
            safe: safe.as_slice(),
            files: Files::default(),
        };
        work.into_entry(lock, false)?.map_or(Ok(()), |entry| entry.write(root))?;
        lock.forget(stale)?;
    }
    let set_aside =
        || guards::require_nobody_inside(root, folder).and_then(|()| discarded::set_leftovers_aside(lock, branch));
    Ok((tip, has_leftovers.then(set_aside).transpose()?))
}
