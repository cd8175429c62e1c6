//! Worktrees named after agents, below one folder, which merge into whatever that folder has checked out.

use std::path::PathBuf;

use super::{
    commit::{self, Committed, Owner},
    land::integrate::{self, Integration},
    open::{
        create::{self, Request, Start},
        extras::Extras,
    },
    remove::{Branch, Target, Unsaved},
};
use crate::{
    call::Call,
    error::{Result, error, fail},
    fs::paths,
    git::{BranchName, Id, Repository},
    tree::{
        folder::{self, if_unreadable, if_unsure},
        guards,
        lock::{LockedTree, WorktreeLock},
        own_folders, recovery,
    },
};

pub struct AgentWorktree {
    /// Absolute.
    pub cwd: PathBuf,
    pub call: Call,
}

impl AgentWorktree {
    pub fn folder(&self, agent: &str) -> PathBuf {
        own_folders::WORKTREES.under(&self.cwd).join(format!("agent-{agent}"))
    }

    pub fn create(&self, agent: &str) -> Result<PathBuf> {
        let branch = &BranchName::new(&branch_of(agent)?)?;
        let lock = WorktreeLock::acquire(self.root()?, &paths::resolved(&self.folder(agent)))?;
        recovery::recover(&lock)?;
        let start = Start::NewBranch(lock.root.head()?.commit, "HEAD");
        create::create(&lock, Request { branch, start, extras: &Extras::default(), recovering: None })?;
        Ok(paths::normalized(&self.folder(agent)))
    }

    /// Whether there was anything to merge.
    pub fn merge(&self, agent: &str) -> Result<bool> {
        let Some((lock, branch)) = self.lock(agent)? else { return Ok(false) };
        recovery::recover(&lock)?;
        let find_clean = || {
            let target = Target::find(&lock, &branch)?;
            target.require_clean(&target.require_committable()?).map(|ignored_work| (target, ignored_work))
        };
        find_clean()?;
        let (outcome, merged_into) = {
            let locked = LockedTree::acquire(|| self.root())?;
            (integrate::integrate(&locked, &branch, None)?, locked.tree.head()?.commit)
        };
        if let Integration::Conflict(paths) = outcome {
            let conflict = error!(MergeConflict, "Merging {branch} would leave conflicts in these unmerged files");
            return Err(conflict.with_paths(paths).advising("The branch and its worktree are kept"));
        }
        // The agent may have gone on working meanwhile.
        let (target, ignored_work) = find_clean()?;
        if let Some(tip) = lock.root.branch_tip(&branch)?
            && lock.root.count_commits(tip, merged_into.as_slice())? > 0
        {
            fail!(FileChanged, "{branch} gained commits while it was being merged. Merge it again");
        }
        target.remove(Branch::Delete, merged_into.as_slice(), Some(ignored_work))?;
        Ok(matches!(outcome, Integration::Merged(_)))
    }

    pub fn cleanup(&self, agent: &str, unsaved: Unsaved) -> Result<()> {
        let Some((lock, branch)) = self.lock(agent)? else { return Ok(()) };
        recovery::recover_to_discard(&lock)?;
        let merged = if_unsure(guards::lasting_head(&lock.root, Some(&branch)), None)?;
        Target::find(&lock, &branch)?.discard(Branch::Delete, merged.as_slice(), unsaved)
    }

    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        commit::require_message(message)?;
        commit::paths(&LockedTree::acquire(|| self.root())?, &self.cwd, Owner::User, message, paths)
    }

    pub fn head(&self) -> Result<Option<Id>> {
        if_unreadable(self.root().and_then(|root| root.head()).map(|head| head.commit), None)
    }

    fn root(&self) -> Result<Repository> {
        folder::root_around(&self.cwd, &self.call)
    }

    /// `None` where no such agent can exist.
    fn lock(&self, agent: &str) -> Result<Option<(WorktreeLock, BranchName)>> {
        let branch = BranchName::new(&branch_of(agent)?).ok();
        let Some((root, branch)) = Repository::containing(&self.cwd, &self.call)?.zip(branch) else { return Ok(None) };
        Ok(Some((WorktreeLock::acquire(root, &paths::resolved(&self.folder(agent)))?, branch)))
    }
}

fn branch_of(agent: &str) -> Result<String> {
    if agent.split(['/', '\\']).any(|segment| segment == "..") {
        fail!(InvalidArgument, "The agent id {agent:?} has a \"..\" segment");
    }
    Ok(format!("agent/{agent}"))
}
