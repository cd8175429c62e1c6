//! Worktrees named after agents, below one folder, which merge into whatever that folder has checked out.

use std::path::PathBuf;

use super::{
    commit::staging::{self, Committed},
    item::lock_root,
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
    git::{BranchName, Id, IfDamaged, Repository},
    tree::{self, Intent, LockedFolder, folder, guards, own_folders},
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
        let locked = self.lock(self.root()?, agent, Intent::Create)?;
        let head = locked.root.head()?;
        let start = Start::NewBranch(head.commit, "HEAD");
        let base = &head.branch.map(|it| it.to_string()).or(head.commit.map(|it| it.to_string())).unwrap_or_default();
        create::create(
            &locked,
            Request { branch, start, base, is_fork_chosen: false, extras: &Extras::default(), recovering: None },
        )?;
        Ok(paths::normalized(&self.folder(agent)))
    }

    /// Whether there was anything to merge.
    pub fn merge(&self, agent: &str) -> Result<bool> {
        let Some((root, branch)) = self.root_and_branch(agent)? else { return Ok(false) };
        let branch = &branch;
        let mut locked = self.lock(root, agent, Intent::Evict(branch))?;
        let target = Target { locked: &locked, branch };
        target.require_clean(&target.require_committable()?)?;
        let (outcome, merged_into) = {
            let root = lock_root(self.root()?)?;
            (integrate::integrate(&root, branch, None)?, root.head()?.commit)
        };
        if let Integration::Conflict(paths) = outcome {
            let conflict = error!(MergeConflict, "Merging {branch} would leave conflicts in these unmerged files");
            return Err(conflict.with_paths(paths).advising("The branch and its worktree are kept"));
        }
        // The agent may have gone on working meanwhile.
        locked.admit(Intent::Evict(branch))?;
        let target = Target { locked: &locked, branch };
        let survey = target.survey_clean(&target.require_committable()?)?;
        if let Some(tip) = locked.root.branch_tip(branch)?
            && locked.root.count_commits(tip, merged_into.as_slice())? > 0
        {
            fail!(FileChanged, "{branch} gained commits while it was being merged. Merge it again");
        }
        let safe = guards::lasting_head(&self.root()?, Some(branch))?;
        target.remove(Branch::Delete, safe.as_slice(), Some(survey))?;
        Ok(matches!(outcome, Integration::Merged(_)))
    }

    pub fn cleanup(&self, agent: &str, unsaved: Unsaved) -> Result<()> {
        let Some((root, branch)) = self.root_and_branch(agent)? else { return Ok(()) };
        let locked = &self.lock(root, agent, Intent::Discard(&branch))?;
        let merged = guards::lasting_head(&locked.root, Some(&branch)).if_damaged(None)?;
        Target { locked, branch: &branch }.discard(Branch::Delete, merged.as_slice(), unsaved)
    }

    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        staging::require_message(message)?;
        staging::commit_paths(&lock_root(self.root()?)?, &self.cwd, message, paths)
    }

    pub fn head(&self) -> Result<Option<Id>> {
        self.root().and_then(|root| root.head()).map(|head| head.commit).if_damaged(None)
    }

    fn root(&self) -> Result<Repository> {
        folder::root_around(&self.cwd, &self.call)
    }

    /// `None` where no such agent can exist.
    fn root_and_branch(&self, agent: &str) -> Result<Option<(Repository, BranchName)>> {
        let branch = BranchName::new(&branch_of(agent)?).ok();
        Ok(Repository::containing(&self.cwd, &self.call)?.zip(branch))
    }

    fn lock(&self, root: Repository, agent: &str, intent: Intent<'_>) -> Result<LockedFolder> {
        tree::lock(root, &paths::resolved(&self.folder(agent)), intent)
    }
}

fn branch_of(agent: &str) -> Result<String> {
    if agent.split(['/', '\\']).any(|segment| segment == "..") {
        fail!(InvalidArgument, "The agent id {agent:?} has a \"..\" segment");
    }
    Ok(format!("agent/{agent}"))
}
