//! Making a worktree. A failure leaves no branch, folder or registration.

use super::extras::Extras;
use crate::{
    error::{Result, fail},
    fault,
    fs::platform,
    git::{BranchName, Id, IfDamaged, Registration, Repository},
    tree::{
        Fork, ItemRecord, LockedFolder, NewCheckout,
        discarded::{self, DiscardedEntry, Files, Reason, Work},
        folder::FolderState,
        guards, leftovers, own_folders, ownership,
        submodules::IfLost,
        trash,
    },
    worktree::{own::base, spares::SpareCheckout},
};

pub enum Start<'a> {
    /// At this commit, which the reflog calls by this name.
    NewBranch(Option<Id>, &'a str),
    ExistingBranch,
}

pub struct Request<'a> {
    pub branch: &'a BranchName,
    pub start: Start<'a>,
    pub base: &'a str,
    /// The caller has chosen the start, so the item's own work begins there, and not at the merge base.
    pub is_fork_chosen: bool,
    pub extras: &'a Extras,
    /// The discarded work to bring back.
    pub recovering: Option<DiscardedEntry>,
}

impl Start<'_> {
    /// The commit to check out, where the branch is at `existing`.
    pub fn commit(&self, existing: Option<Id>) -> Option<Id> {
        if let Self::NewBranch(start, _) = self { *start } else { existing }
    }
}

pub fn create(locked: &LockedFolder, request: Request<'_>) -> Result<()> {
    require_outside_gits_data(locked)?;
    let (tip, leftovers) = make_room(locked, &request)?;
    fill(locked, request, tip)
        .inspect_err(|_| leftovers.iter().for_each(|id| discarded::put_leftovers_back(locked, id)))
}

/// Git would take the worktree's files for refs or objects. Elsewhere in the git folder they do no harm.
fn require_outside_gits_data(LockedFolder { root, path, .. }: &LockedFolder) -> Result<()> {
    let folders = ["refs", "reftable", "logs", "objects"].map(|name| root.layout.common_dir.join(name));
    match folders.iter().find(|folder| path.starts_with(folder)) {
        Some(folder) => {
            fail!(UnsafePath, "A worktree cannot lie in {}, where git keeps its own files", folder.display())
        }
        None => Ok(()),
    }
}

fn fill(
    locked: &LockedFolder,
    Request { branch, start, base, is_fork_chosen, extras, recovering }: Request<'_>,
    tip: Option<Id>,
) -> Result<()> {
    let root = &locked.root;
    let start = if let Start::NewBranch(_, name) = start { Some(name) } else { None };
    // An evicted item has lost its copies and its submodules only because they can be made again.
    let is_repeated = start.is_none() && *extras == Extras::default();
    let earlier = if is_repeated { ItemRecord::read(&root.layout, branch)? } else { None };
    let extras = earlier.as_ref().map_or(extras, |record| &record.extras);
    recovering.as_ref().map_or(Ok(()), |entry| entry.return_lfs(root))?;
    let awaiting = discarded::awaiting(root, branch, start.is_some(), recovering.as_ref())?;
    let returning = recovering.iter().chain(&awaiting);
    let reserved = returning.clone().flat_map(|entry| entry.record.paths().cloned());
    let spare = tip.map(|_| SpareCheckout::offered(locked, extras, reserved)).transpose()?.flatten();
    let may_get_output = spare.is_some() || extras.has_ignored();
    let edits: Vec<_> =
        returning.clone().filter(|_| may_get_output).flat_map(|entry| entry.record.files.clone()).collect();
    // A submodule's commit that has gone for good must not keep anyone from the work that was kept.
    let if_lost = if recovering.is_some() { IfLost::LeaveEmpty } else { IfLost::Reject };
    extras.await_later_time();
    let checkout = NewCheckout {
        branch,
        tip,
        start,
        supplier: spare.as_ref().map(|spare| spare as _),
        discarded: returning.map(|entry| entry.id.clone()).collect(),
        outlives_its_hook: start.is_none() || recovering.is_some(),
    };
    let (returned, hook_failure) = locked.create(checkout, |tree| {
        let returned = discarded::bring_back(tree, recovering, awaiting)?;
        // An edit that comes back must not look older than build output from elsewhere.
        for file in edits.iter().map(|path| path.under(tree.top())).filter(|file| file.is_file() && !file.is_symlink())
        {
            let _ = platform::touch(&file);
        }
        extras.add(root, tree, spare.as_ref().and_then(SpareCheckout::oldest_file), if_lost)?;
        root.call.check()?;
        ownership::record(tree, branch)?;
        match start {
            Some(name) => {
                let (fork, from) =
                    if is_fork_chosen { (tip, name) } else { (merge_base(root, base, tip).or_keep(None)?, base) };
                ItemRecord::start(tree, branch, base, fork.map(|fork| Fork::new(fork, from)), extras)?;
            }
            None => ItemRecord::resume(tree, branch, base, Some(extras))?,
        }
        own_folders::ignore_around(&locked.path).map(|()| returned)
    })?;
    fault::point("worktree-made");
    returned.finish(root);
    hook_failure.map_or(Ok(()), |cause| Err(cause.advising("The worktree is there all the same: open it again")))
}

fn merge_base(root: &Repository, base: &str, tip: Option<Id>) -> Result<Option<Id>> {
    match base::tip(root, &BranchName::new(base)?)?.zip(tip) {
        Some((base, tip)) if base != tip => Ok(root.merge_bases(base, tip)?.first().copied()),
        same => Ok(same.map(|(_, tip)| tip)),
    }
}

/// Gives the commit to check out, and the id under which the folder's leftovers were set aside, if it had any.
fn make_room(
    locked: &LockedFolder,
    Request { branch, start, .. }: &Request<'_>,
) -> Result<(Option<Id>, Option<String>)> {
    let LockedFolder { root, path, .. } = locked;
    let existing = root.branch_tip(branch)?;
    let tip = start.commit(existing);
    let (stale, has_leftovers) = match locked.state()? {
        FolderState::Missing(stale) => (stale, false),
        FolderState::Foreign(_) if leftovers::is_all_ignored(root, path, tip)? => (locked.registration()?, true),
        _ => fail!(FolderOccupied, "{} already exists, and is not empty", path.display()),
    };
    if let Some(twin) = root.layout.twin_of(branch)? {
        fail!(BranchExists, "The branch {branch} collides with {twin}, since this disk ignores case or Unicode form");
    }
    if existing.is_some() && matches!(start, Start::NewBranch(..)) {
        fail!(BranchExists, "The branch {branch} already exists");
    }
    if (existing.is_some() || tip.is_none())
        && let Some(holder) = guards::holder_of(root, branch, path)?
    {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    stale.map_or(Ok(()), |stale| forget_stale(locked, &stale, branch, existing))?;
    if !has_leftovers {
        return Ok((tip, None));
    }
    guards::require_nobody_inside(root, path)?;
    Ok((tip, Some(discarded::set_leftovers_aside(locked, branch)?)))
}

/// The reflog of a registration whose folder is gone may be all that knows of commits that were left behind.
fn forget_stale(locked: &LockedFolder, stale: &Registration, branch: &BranchName, tip: Option<Id>) -> Result<()> {
    let root = &locked.root;
    guards::require_forgettable(root, stale, branch)?;
    let safe = guards::lasting_head(root, None)?;
    let registration = Some(stale);
    let work = Work { branch, tip, is_doomed: false, registration, safe: safe.as_slice(), reason: Reason::Removed };
    work.into_entry(locked, Files::default())?.map_or(Ok(()), |entry| entry.write(root))?;
    trash::forget(locked, stale)
}
