//! One work item's worktree: a folder and a branch of the caller's choice, which integrate into a base branch.

use std::path::PathBuf;

use super::{
    commit::{self, Committed, Owner},
    land::{
        self,
        integrate::{self, Integration, Preview},
    },
    open::{
        create::{self, Request, Start},
        extras::Extras,
        repair,
    },
    remove::{Branch, Target, Unsaved},
    status::{self, Status},
};
use crate::{
    call::Call,
    error::{Result, fail},
    fault,
    fs::paths,
    git::{BranchName, Diff, Id, Repository, failure},
    tree::{
        discarded::Entry,
        folder::{self, State, if_unreadable, if_unsure, not_a_worktree},
        guards, leftovers,
        lock::{LockedTree, WorktreeLock},
        own_folders, ownership, recovery,
        steps::sync::{self, Synced},
    },
};

#[derive(Clone)]
pub struct IsolatedWorktree {
    /// Absolute, like `folder`.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// An invalid name fails only the calls that would write under it.
    pub branch: Result<BranchName>,
    /// A branch, or any other revision.
    pub base: String,
    pub call: Call,
}

pub struct Setup {
    /// Any revision, at which a new branch starts.
    pub start_point: Option<String>,
    pub extras: Extras,
}

impl Setup {
    /// With its name. `None` if the caller has not chosen one.
    fn start(&self, root: &Repository) -> Result<Option<(Option<Id>, &str)>> {
        let Some(name) = self.start_point.as_deref() else { return Ok(None) };
        match integrate::base_commit(root, name)? {
            None => fail!(InvalidArgument, "The startPoint {name:?} names no commit in {}", root.top().display()),
            commit => Ok(Some((commit, name))),
        }
    }
}

pub enum Opened {
    Created,
    Adopted,
    Restored,
}

impl IsolatedWorktree {
    pub fn create(&self, setup: &Setup) -> Result<()> {
        let (lock, branch) = self.lock_to_create()?;
        let (tip, name) = setup.start(&lock.root)?.unwrap_or((lock.root.head()?.commit, "HEAD"));
        let start = Start::NewBranch(tip, name);
        create::create(&lock, Request { branch, start, extras: &setup.extras, recovering: None })
    }

    pub fn open(&self, setup: &Setup) -> Result<Opened> {
        let (lock, branch) = self.lock()?;
        Extras::spare_creation(&lock)?;
        recovery::recover(&lock)?;
        let refusal = match lock.state()? {
            State::Live(tree, _) => return adopt(&lock.root, &tree, branch),
            State::Foreign(cause) => Some(cause),
            State::Missing(_) => None,
        };
        let (start, tip, opened) = match lock.root.branch_tip(branch)? {
            None => {
                let (tip, name) = self.start_point(&lock.root, setup)?;
                (Start::NewBranch(tip, name), tip, Opened::Created)
            }
            tip => (Start::ExistingBranch, tip, Opened::Restored),
        };
        if let Some(refusal) = refusal
            && !leftovers::is_all_ignored(&lock.root, &lock.folder, tip)?
        {
            return adopt(&lock.root, &repair::relink(&lock, branch)?.ok_or(refusal)?, branch);
        }
        create::create(&lock, Request { branch, start, extras: &setup.extras, recovering: None }).map(|()| opened)
    }

    pub fn recover(&self, id: &str, setup: &Setup) -> Result<()> {
        let (lock, branch) = self.lock_to_create()?;
        let Some(entry) = Entry::lock(&lock.root, id)?.filter(Entry::is_complete) else {
            fail!(InvalidArgument, "{} has no discarded work with the id {id:?}", lock.root.top().display());
        };
        let start = match (entry.record.head.map(|head| head.0), lock.root.branch_tip(branch)?) {
            (head, tip @ Some(_)) if head.is_none() || head == tip => Start::ExistingBranch,
            (None, _) => self.start_point(&lock.root, setup).map(|(tip, name)| Start::NewBranch(tip, name))?,
            (head, _) => Start::NewBranch(head, id),
        };
        create::create(&lock, Request { branch, start, extras: &setup.extras, recovering: Some(entry) })
    }

    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        commit::require_message(message)?;
        commit::paths(&self.lock_on_branch()?, &self.folder, Owner::Item, message, paths)
    }

    pub fn sync(&self) -> Result<Synced> {
        let (root, locked) = (folder::root_around(&self.root, &self.call)?, self.lock_on_branch()?);
        let Some(tip) = integrate::base_commit(&root, &self.base)? else {
            if root.branch()?.as_deref() == Some(&self.base) {
                return Ok(Synced::Current);
            }
            fail!(WrongBranch, "{} has no branch {} to sync with", root.top().display(), self.base);
        };
        sync::sync(&locked, &BranchName::new(&self.base).or_else(|_| BranchName::new(&tip.to_string()))?, tip)
    }

    pub fn abort_sync(&self) -> Result<()> {
        sync::abort(&self.lock_on_branch()?)
    }

    fn lock_on_branch(&self) -> Result<LockedTree> {
        let locked = LockedTree::acquire(|| self.tree())?;
        let tree = &locked.tree;
        // A rebase detaches HEAD, and its conflicts are what the caller needs to hear of.
        guards::require_on_branch(tree, self.branch()?).or_else(|elsewhere| {
            let conflicts = tree.conflicts()?.into_iter().filter(|conflict| !conflict.is_staged);
            Err(match &conflicts.map(|conflict| conflict.path).collect::<Vec<_>>()[..] {
                [] => elsewhere,
                unmerged => elsewhere.caused_by(failure::unmerged(unmerged)),
            })
        })?;
        if self.root_if_any()?.is_some_and(|root| root.layout.common_dir != tree.layout.common_dir) {
            fail!(NotAWorktree, "{} belongs to another repository than {}", self.folder.display(), self.root.display());
        }
        repair::mend_index(tree).map(|()| locked)
    }

    pub fn head(&self) -> Result<Option<Id>> {
        if_unreadable(self.tree().and_then(|tree| tree.head()).map(|head| head.commit), None)
    }

    pub fn is_clean(&self) -> Result<bool> {
        let is_clean = || Ok(folder::is_vacant(&paths::resolved(&self.folder))? || self.tree()?.is_clean()?);
        if_unreadable(self.call.step("status", is_clean), false)
    }

    /// Without its base branch, every commit of the item's counts.
    pub fn has_commits(&self) -> Result<bool> {
        let Some((root, branch)) = self.root_and_branch()? else { return Ok(false) };
        let Some(tip) = root.branch_tip(branch)? else { return Ok(false) };
        Ok(root.count_commits(tip, integrate::base_commit(&root, &self.base)?.as_slice())? > 0)
    }

    pub fn diff(&self) -> Result<Diff> {
        let diff = || {
            let root = folder::root_around(&self.root, &self.call)?;
            let Some(tip) = root.branch_tip(self.branch()?)? else { return Ok(Diff::default()) };
            integrate::base_commit(&root, &self.base)?
                .map_or_else(|| Ok(Diff::default()), |base| root.diff(Some(base), tip))
        };
        if_unreadable(self.call.step("diff", diff), Diff::default())
    }

    /// Without a worktree, the branch has all that there is.
    pub fn diff_with_uncommitted(&self) -> Result<Diff> {
        let diff = || {
            let root = folder::root_around(&self.root, &self.call)?;
            let base = integrate::base_commit(&root, &self.base)?;
            status::diff(&root, &paths::resolved(&self.folder), base)
        };
        if_unreadable(self.call.step("diff", diff), Some(Diff::default()))?.map_or_else(|| self.diff(), Ok)
    }

    pub fn status(&self) -> Result<Status> {
        let folder = paths::resolved(&self.folder);
        let Some(root) = self.root_if_any()? else {
            return if folder::is_vacant(&folder)? { Ok(Status::default()) } else { Err(not_a_worktree(&folder)) };
        };
        let base = integrate::base_commit(&root, &self.base)?;
        self.call.step("status", || status::status(&root, &folder, self.branch.as_ref().ok(), base))
    }

    pub fn land(&self, request: &land::Request) -> Result<Integration> {
        land::land(self, request)
    }

    pub fn preview(&self) -> Result<Preview> {
        let Some((root, branch)) = self.root_and_branch()? else { return Ok(Preview::default()) };
        self.call.step("diff", || integrate::preview(&root, branch, &self.base))
    }

    pub fn integrate(&self) -> Result<Integration> {
        let Some((_, branch)) = self.root_and_branch()? else { return Ok(Integration::Empty) };
        let locked = LockedTree::acquire(|| folder::root_around(&self.root, &self.call))?;
        let base = || integrate::base_commit(&locked.tree, &self.base);
        ownership::require_all_on_branch(&locked.tree, &paths::resolved(&self.folder), branch, base)?;
        integrate::integrate(&locked, branch, Some(&self.base))
    }

    pub fn remove(&self, unsaved: Unsaved) -> Result<()> {
        let Some((lock, branch)) = self.lock_to_remove()? else { return Ok(()) };
        recovery::recover_to_discard(&lock)?;
        let is_base = [branch.to_string(), branch.full_name(), format!("heads/{branch}")].contains(&self.base);
        let fate = if is_base { Branch::Keep } else { Branch::Delete };
        Target::find(&lock, branch)?.discard(fate, &self.safe_commits(&lock.root)?, unsaved)
    }

    /// Gives the commit that preserves the uncommitted work, if there was any.
    pub fn evict(&self) -> Result<Option<Id>> {
        let Some((lock, branch)) = self.lock_to_remove()? else { return Ok(None) };
        recovery::recover(&lock)?;
        if let State::Live(tree, _) = lock.state()? {
            repair::mend_index(&tree)?;
        }
        let target = Target::find(&lock, branch)?;
        let nested = target.require_committable()?;
        let preserved = target.tree.as_ref().map(|tree| commit::preserve(tree, &lock.journal)).transpose()?.flatten();
        fault::point("work-preserved");
        // A hook, or an agent that is still running, may have written more.
        let ignored_work = target.require_clean(&nested)?;
        target.remove(Branch::Evict, &self.safe_commits(&lock.root)?, Some(ignored_work)).map(|()| preserved)
    }

    /// By default the base branch, since the root may be on another, whose commits would land with the item's. A fresh
    /// clone may have it only as a remote branch.
    fn start_point<'a>(&'a self, root: &Repository, setup: &'a Setup) -> Result<(Option<Id>, &'a str)> {
        if let Some(chosen) = setup.start(root)? {
            return Ok(chosen);
        }
        let base = match integrate::base_commit(root, &self.base)? {
            None if root.branch()?.as_deref() != Some(&self.base) => {
                root.resolve(&format!("refs/remotes/origin/{}", self.base))?
            }
            local => local,
        };
        Ok(if base.is_some() { (base, &self.base) } else { (root.head()?.commit, "HEAD") })
    }

    /// Those of the base branch and of the root's branch, which outlive the item.
    pub(super) fn safe_commits(&self, root: &Repository) -> Result<Vec<Id>> {
        let base = BranchName::new(&self.base).ok();
        let mut commits = Vec::new();
        for branch in
            base.clone().into_iter().chain(if_unsure(root.branch(), None)?.filter(|it| Some(it) != base.as_ref()))
        {
            commits.extend(if_unsure(root.branch_tip(&branch), None)?);
        }
        Ok(commits)
    }

    pub(super) fn branch(&self) -> Result<&BranchName> {
        self.branch.as_ref().map_err(Clone::clone)
    }

    pub(super) fn tree(&self) -> Result<Repository> {
        Repository::at(&self.folder, &self.call)?.ok_or_else(|| not_a_worktree(&self.folder))
    }

    fn root_if_any(&self) -> Result<Option<Repository>> {
        Repository::containing(&self.root, &self.call)
    }

    /// `None` where the item can have no commits.
    pub(super) fn root_and_branch(&self) -> Result<Option<(Repository, &BranchName)>> {
        Ok(self.root_if_any()?.zip(self.branch.as_ref().ok()))
    }

    pub(super) fn lock(&self) -> Result<(WorktreeLock, &BranchName)> {
        let branch = self.branch()?;
        Ok((
            WorktreeLock::acquire(folder::root_around(&self.root, &self.call)?, &paths::resolved(&self.folder))?,
            branch,
        ))
    }

    /// `None` if there is no folder, and can be no branch.
    fn lock_to_remove(&self) -> Result<Option<(WorktreeLock, &BranchName)>> {
        if self.root_and_branch()?.is_none() && folder::is_vacant(&paths::resolved(&self.folder))? {
            return Ok(None);
        }
        self.lock().map(Some)
    }

    fn lock_to_create(&self) -> Result<(WorktreeLock, &BranchName)> {
        let (lock, branch) = self.lock()?;
        recovery::recover(&lock).map(|()| (lock, branch))
    }
}

fn adopt(root: &Repository, tree: &Repository, branch: &BranchName) -> Result<Opened> {
    guards::require_on_branch(tree, branch)?;
    repair::mend_index(tree)?;
    Extras::finish(root, tree)?;
    // Fails if git cannot use the folder.
    tree.call.step("status", || tree.is_clean())?;
    ownership::record(tree, branch)?;
    own_folders::ignore_around(tree.top()).map(|()| Opened::Adopted)
}
