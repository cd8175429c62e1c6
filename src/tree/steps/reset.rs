//! Changing a worktree in place to a state whose objects are there.
//!
//! What differs goes to the discarded work first. Once the files have been updated the reset only goes forward, and so
//! does its recovery: whatever a kill leaves simply differs from the state again.

use std::{collections::BTreeSet, time::SystemTime};

use crate::{
    error::{Code, Result, error, fail},
    fault,
    fs::{RepoPathBuf, apply::Failure, remove},
    git::{IndexLock, Unfinished, WriteVerbs},
    tree::{
        discarded::{self, DiscardedEntry},
        folder::not_a_worktree,
        guards,
        journal::step::{Resetting, Step},
        locked::{LockedFolder, LockedTree, Owner},
        reset::{
            keep,
            plan::{Plan, busy},
            survey::Survey,
        },
        submodules,
        sync_note::SyncNote,
    },
};

/// One reset can bring more to light, such as files that only the replaced `.gitignore` hid.
const MOST_ROUNDS: usize = 4;

impl LockedFolder {
    /// Gives what the worktree then holds. That is the state, but for what this clone's disk or settings make of it.
    pub fn reset(&self, resetting: &Resetting) -> Result<Survey> {
        let tree = self.tree().ok_or_else(|| not_a_worktree(&self.path))?;
        let Resetting { branch, state, .. } = resetting;
        reset(self, tree, resetting, Survey::of(tree, branch, state.files.iter().map(|line| &line.path))?)
    }

    /// The worktree is as it is to be, so a step that was interrupted, and could not be undone, no longer matters.
    pub fn forget_interrupted_step(&self) -> Result<()> {
        self.journal.clear()
    }
}

fn reset(locked: &LockedFolder, tree: &LockedTree, resetting: &Resetting, survey: Survey) -> Result<Survey> {
    let Resetting { branch, state, .. } = resetting;
    if survey.is_off_branch
        && let Some(holder) = guards::holder_of(&locked.root, branch, &locked.path)?
    {
        fail!(BranchExists, "The branch {branch} is checked out in {}", holder.display());
    }
    let has_submodules = !submodules::pointers_if_any(tree)?.is_empty();
    let changes = state.head.filter(|_| has_submodules).map(|to| tree.changes(survey.state.head, to)).transpose()?;
    submodules::making_room(tree, &changes.unwrap_or_default(), Owner::Item, || rounds(locked, tree, resetting, survey))
}

fn rounds(locked: &LockedFolder, tree: &LockedTree, resetting: &Resetting, mut survey: Survey) -> Result<Survey> {
    let Resetting { branch, state, .. } = resetting;
    let mut done = BTreeSet::new();
    for _ in 0..MOST_ROUNDS {
        done.extend(round(locked, tree, resetting, &survey)?);
        done.extend(survey.status.uncommitted());
        survey = Survey::of(tree, branch, state.files.iter().map(|line| &line.path))?;
        if survey.repositories.is_empty() && survey.status.paths.iter().all(|listed| done.contains(&listed.path)) {
            break;
        }
    }
    discarded::sweep(&locked.root, None);
    tree.journal.resume(&tree.call).commit(|| Ok(survey))
}

/// Gives the paths that it has dealt with. The note stays, for the next round.
fn round(
    locked: &LockedFolder,
    tree: &LockedTree,
    resetting: &Resetting,
    survey: &Survey,
) -> Result<BTreeSet<RepoPathBuf>> {
    let began = SystemTime::now();
    let lock = IndexLock::acquire(&tree.call, &tree.layout)?;
    let plan = Plan::new(tree, survey, &resetting.state)?;
    let pointers = submodules::pointers_if_any(tree)?;
    let entry = keep::entry(locked, tree, &plan, resetting)?;
    let is_first = tree.journal.pending()?.is_none();
    let discarded = entry.as_ref().map(|entry| entry.id.clone());
    let guard = tree.journal.begin(&tree.call, &Step::Reset(Box::new(Resetting { discarded, ..resetting.clone() })))?;

    let kept = entry.as_ref().map_or(Ok(()), |entry| keep::fill(&locked.root, tree, entry));
    fault::point("reset-kept");
    let mut is_unchanged = true;
    let updated = kept.and_then(|()| {
        // No update can take a repository back.
        if !plan.repositories.is_empty() {
            tree.call.check()?;
            tree.call.pass_point_of_no_return();
            is_unchanged = false;
            plan.repositories.iter().try_for_each(|path| remove::tree(&path.under(tree.top())))?;
        }
        let outcome = tree.update(&plan.update, &lock, "restore");
        is_unchanged &= outcome.as_ref().is_err_and(|failure| failure.stuck.is_empty());
        outcome.map_err(|Failure { cause, .. }| match cause.code {
            Code::FileChanged => busy(tree).with_paths(cause.paths()),
            _ => cause,
        })
    });
    lock.release();
    if let Err(failure) = updated {
        entry.into_iter().filter(|_| is_unchanged).for_each(|entry| entry.withdraw(&locked.root));
        return Err(if is_unchanged && is_first { guard.roll_back(failure, || Ok(None)) } else { failure });
    }
    tree.call.pass_point_of_no_return();
    fault::point("reset-written");
    tree.release_backups(&plan.update);
    reset_head(tree, resetting, began)?;
    fault::point("reset-moved");
    submodules::follow_reset(tree, &pointers, &resetting.state);
    let moved = resetting.state.submodules.iter().map(|line| line.path.clone());
    Ok(plan.touched.into_iter().chain(moved).collect())
}

/// Runs no hook, since the hooks' folder may be among the files that have just arrived.
fn reset_head(tree: &LockedTree, Resetting { branch, state, .. }: &Resetting, began: SystemTime) -> Result<()> {
    let sync = || {
        let operation = state.unfinished.as_ref()?;
        let edited_before = operation.edited_before.clone()?;
        Some(SyncNote { from: state.head?, tip: *operation.commits.first()?, edited_before })
    };
    sync().map_or_else(|| SyncNote::forget(tree), |note| note.take_over(tree, began))?;
    tree.reset_head(branch, state.head, "reset: moving to the state of a session")?;
    tree.forget_unfinished()?;
    let Some(operation) = &state.unfinished else { return Ok(()) };
    let kind = Unfinished::concluded_by_commit(&operation.marker);
    kind.map_or(Ok(()), |kind| tree.note_unfinished(kind, &operation.commits, &operation.message))
}

/// Completes a reset that was killed or that failed. `tree` is the worktree, if it is still there.
pub fn recover(locked: &LockedFolder, tree: Option<&LockedTree>, resetting: &Resetting) -> Result<()> {
    if let Some(id) = &resetting.discarded
        && !DiscardedEntry::lock(&locked.root, id)?.is_some_and(|entry| entry.is_complete())
    {
        discarded::delete(&locked.root, id)?;
    }
    let Some(tree) = tree else { return Ok(()) };
    let Resetting { branch, state, .. } = resetting;
    let survey = Survey::of(tree, branch, state.files.iter().map(|line| &line.path));
    survey.and_then(|survey| reset(locked, tree, resetting, survey)).map(drop).map_err(|cause| match cause.code {
        Code::Aborted => cause,
        _ => error!(Interrupted, "A turn stopped while it was restoring {}", locked.path.display()).caused_by(cause),
    })
}
