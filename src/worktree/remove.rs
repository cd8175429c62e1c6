//! Removing a worktree. The folder leaves its place in one step, so nobody ever sees half of it.
//!
//! A failure before that step rejects, and leaves the worktree. After it the call resolves, whatever cannot be deleted.

use super::{open::repair, spares::Return};
use crate::{
    call::log,
    error::{Code, Error, Result},
    fault,
    fs::RepoPath,
    git::{BranchName, GitLock, Id, Registration, Repository},
    tree::{
        discarded::{self, Entry, Files, Work},
        folder::{State, if_unsure},
        guards,
        journal::{DoomedBranch, Hex, Removal, Step},
        leftovers,
        lock::WorktreeLock,
        nested::{self, Nested},
        own_folders, ownership, trash,
    },
};

/// What becomes of the work that exists nowhere else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsaved {
    Keep,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    Delete,
    Keep,
    /// Keep it, and bring the ignored work back when it is next checked out.
    Evict,
}

/// An item's folder, which the guards allow to go.
pub struct Target<'a> {
    lock: &'a WorktreeLock,
    branch: &'a BranchName,
    /// `None` if the folder is gone, or holds only what a program has put back since.
    pub tree: Option<Box<Repository>>,
    registration: Option<Registration>,
}

impl<'a> Target<'a> {
    pub fn find(lock: &'a WorktreeLock, branch: &'a BranchName) -> Result<Self> {
        let WorktreeLock { root, folder, .. } = lock;
        let (tree, registration) = match lock.state()? {
            State::Live(tree, registration) => (Some(tree), Some(registration)),
            State::Missing(stale) => (None, stale),
            State::Foreign(cause) => {
                // Without the branch, only its place says that the folder was ever a worktree.
                let tip = root.branch_tip(branch)?;
                let was_worktree = tip.is_some() || own_folders::around(folder).is_some();
                if !was_worktree || !leftovers::is_all_ignored(root, folder, tip.or(root.head()?.commit))? {
                    return Err(cause);
                }
                (None, lock.registration()?)
            }
        };
        registration.as_ref().map_or(Ok(()), guards::require_unlocked)?;
        tree.as_ref().map_or(Ok(()), |tree| ownership::require_own(tree, branch))?;
        guards::require_nobody_inside(root, folder)?;
        Ok(Self { lock, branch, tree, registration })
    }

    /// Rejects where work that the caller expects on the branch could not get there by a commit.
    pub fn require_committable(&self) -> Result<Nested> {
        let WorktreeLock { root, folder, .. } = self.lock;
        let nested = Nested::find(&root.call, folder)?;
        match (&self.tree, &self.registration) {
            (Some(tree), Some(registration)) => {
                guards::require_on_branch(tree, self.branch)?;
                nested.require_none_expected_on_branch(tree)?;
                nested::require_submodules_pushed(root, registration)?;
            }
            (None, Some(stale)) => guards::require_forgettable(root, stale, self.branch)?,
            _ => {}
        }
        nested.checkpoints.iter().try_for_each(|path| own_folders::ignore(&path.under(folder)))?;
        Ok(nested)
    }

    /// Rejects if anything is uncommitted, and otherwise gives the ignored work.
    pub fn require_clean(&self, nested: &Nested) -> Result<Files> {
        let WorktreeLock { root, folder, .. } = self.lock;
        if let Some(tree) = &self.tree {
            let is_conversation = |path: &RepoPath| nested.checkpoints.iter().any(|folder| path.is_within(folder));
            let uncommitted: Vec<_> =
                tree.uncommitted()?.paths.into_iter().filter(|path| !is_conversation(path)).collect();
            if !uncommitted.is_empty() {
                return Err(guards::uncommitted_work(tree).with_paths(uncommitted));
            }
        }
        Ok(Files::only(nested.unsaved(&root.call, folder)?))
    }

    /// Removes it with whatever is in it. The commits of `safe` are held by branches that stay.
    pub fn discard(self, fate: Branch, safe: &[Id], unsaved: Unsaved) -> Result<()> {
        let WorktreeLock { root, folder, .. } = self.lock;
        let files = match unsaved {
            Unsaved::Keep => {
                Some(root.call.step("status", || Files::survey(&root.call, folder, self.tree.as_deref()))?)
            }
            Unsaved::Delete => None,
        };
        self.remove(fate, safe, files)
    }

    /// Without `files`, nothing is kept.
    pub fn remove(self, fate: Branch, safe: &[Id], files: Option<Files>) -> Result<()> {
        let Self { lock, branch, registration, .. } = &self;
        let WorktreeLock { root, folder, journal, .. } = lock;
        // A damaged branch is left for someone to mend, and one of another spelling to its owner.
        let mut tip = if_unsure(root.branch_tip(branch), None)?;
        if registration.is_none() && root.layout.twin_of(branch)?.is_some() {
            tip = None;
        }
        let is_doomed = fate == Branch::Delete && tip.is_some() && guards::holder_of(root, branch, folder)?.is_none();
        let work = files.map(|files| Work { branch, tip, is_doomed, registration: registration.as_ref(), safe, files });
        let entry = work.map(|work| work.into_entry(lock, fate == Branch::Evict)).transpose()?.flatten();
        let doomed = tip.filter(|_| is_doomed).map(|tip| DoomedBranch { name: (*branch).clone(), tip: Hex(tip) });
        let removal = Removal { discarded: entry.as_ref().map(|entry| entry.id.clone()), branch: doomed };

        let spare = Return::prepare(lock, self.tree.as_deref(), entry.as_ref())?;
        let taken = self.take_folder(&removal, entry.as_ref(), spare.as_ref());
        root.call.pass_point_of_no_return();
        if let Err(cause) = taken {
            entry.into_iter().for_each(|entry| drop(entry.delete(root)));
            let _ = (self.tree.as_deref().map(repair::mend_index), journal.end());
            return Err(cause);
        }
        fault::point("folder-moved");
        let phase = root.call.phase("remove", Some(1));
        spare.into_iter().for_each(|spare| spare.complete(entry.as_ref()));
        finish(lock, &removal, entry);
        phase.finish();
        let _ = journal.end();
        Ok(())
    }

    fn take_folder(&self, removal: &Removal, entry: Option<&Entry>, spare: Option<&Return<'_>>) -> Result<()> {
        let WorktreeLock { root, folder, journal, .. } = self.lock;
        let begin = || {
            journal.begin(Step::Remove(removal.clone()))?;
            entry.map_or(Ok(()), |entry| entry.write(root))
        };
        let is_disk_full = |cause: &Error| matches!(cause.code, Code::NoSpace | Code::QuotaExceeded);
        match (begin(), entry) {
            // Without the journal, a kill leaves only what the next removal clears anyway.
            (Err(cause), None) if is_disk_full(&cause) => {}
            (Err(cause), Some(entry)) if is_disk_full(&cause) => {
                log!(root.call, "the disk is full, so what is not kept is deleted first");
                root.call.pass_point_of_no_return();
                entry.make_room(self.lock, self.tree.as_deref());
                begin().map_err(|cause| cause.advising("Free some space, or pass keepDiscarded: false"))?;
            }
            (begun, _) => begun?,
        }
        fault::point("removal-noted");
        root.call.check()?;
        if entry.map_or(Ok(false), |entry| entry.take_folder(&root.call, folder))?
            || spare.is_some_and(Return::take_folder)
        {
            return Ok(());
        }
        trash::take_folder(self.lock)
    }
}

/// Completes a removal that was killed once the folder had gone, and otherwise undoes it.
pub fn recover(lock: &WorktreeLock, removal: &Removal) -> Result<()> {
    let root = &lock.root;
    let entry = removal.discarded.as_ref().map(|id| Entry::lock(root, id)).transpose()?.flatten();
    let is_unkept = removal.discarded.is_some() && !entry.as_ref().is_some_and(Entry::is_complete);
    if is_unkept || matches!(lock.state()?, State::Live(..)) {
        drop(entry);
        return removal.discarded.as_ref().map_or(Ok(()), |id| discarded::delete(root, id));
    }
    finish(lock, removal, entry);
    root.call.check()
}

fn finish(lock: &WorktreeLock, removal: &Removal, entry: Option<Entry>) {
    let WorktreeLock { root, folder, .. } = lock;
    let forget = || match (lock.registration()?, &entry) {
        (Some(registration), Some(entry)) if entry.needs_registration() => entry.take_registration(&registration),
        (registration, _) => registration.map_or(Ok(()), |registration| lock.forget(&registration)),
    };
    let forgotten = forget();
    fault::point("worktree-forgotten");
    entry.inspect(|entry| entry.tidy(lock));
    discarded::sweep(root);
    trash::empty(&root.call, &root.layout, folder);
    // Last, since on a full disk it needs the space.
    let deleted = removal.branch.as_ref().map_or(Ok(()), |branch| delete_branch(lock, &branch.name, branch.tip.0));
    if let Err(cause) = forgotten.and(deleted) {
        log!(root.call, "the registration or the branch stays, for {}", cause.code.as_str());
    }
}

/// Leaves a branch that has moved on from `tip`, or that some working tree is on.
pub fn delete_branch(WorktreeLock { root, folder, .. }: &WorktreeLock, branch: &BranchName, tip: Id) -> Result<()> {
    if root.branch_tip(branch)? != Some(tip) || guards::holder_of(root, branch, folder)?.is_some() {
        return Ok(());
    }
    GitLock::clear_abandoned(&root.layout, Some(branch))?;
    root.delete_branch(branch)
}
