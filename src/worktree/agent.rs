//! Worktrees named after agents, below one folder, which merge into whatever that folder has checked out.

use std::path::PathBuf;

use super::{
    commit::{self, Committed},
    create::{self, Branch},
    guards,
    integrate::{self, Integration},
    paths::AGENTS_FOLDER,
    remove,
    site::{self, Site, State},
    turn,
};
use crate::{
    call::Call,
    error::{Result, fail},
    fs::paths,
    git::{Id, Repository, names},
};

pub struct AgentWorktree {
    /// Absolute.
    pub cwd: PathBuf,
    pub call: Call,
}

impl AgentWorktree {
    pub fn folder(&self, agent: &str) -> PathBuf {
        self.cwd.join(AGENTS_FOLDER).join(format!("agent-{agent}"))
    }

    pub fn create(&self, agent: &str) -> Result<PathBuf> {
        let branch = branch_of(agent)?;
        create::require_branch_name(&branch)?;
        let site = turn::claim(self.root()?, &paths::resolved(&self.folder(agent)))?;
        turn::recover(&site)?;
        create::create(&site, &branch, Branch::New, &[])?;
        Ok(paths::normalized(&self.folder(agent)))
    }

    /// Whether there was anything to merge.
    pub fn merge(&self, agent: &str) -> Result<bool> {
        let Some((site, branch)) = self.claim(agent)? else { return Ok(false) };
        turn::recover(&site)?;
        require_all_on_branch(&site, &branch)?;
        let (outcome, merged_into) = {
            let turn = turn::take(|| self.root())?;
            (integrate::integrate(&turn, &branch, None)?, turn.tree.head()?.commit)
        };
        if let Integration::Conflict(paths) = &outcome {
            fail!(
                MergeConflict,
                "Merging {branch} conflicts in {}. The branch and its worktree are kept",
                guards::listed(paths)
            );
        }
        // The agent may have gone on working meanwhile.
        require_all_on_branch(&site, &branch)?;
        if let Some(tip) = site.root.branch_tip(&branch)?
            && site.root.count_commits(tip, merged_into)? > 0
        {
            fail!(FileChanged, "{branch} gained commits while it was being merged. Merge it again");
        }
        remove::discard(&site)?;
        remove::delete_branch(&site, &branch)?;
        Ok(matches!(outcome, Integration::Merged(_)))
    }

    pub fn cleanup(&self, agent: &str) -> Result<()> {
        let Some((site, branch)) = self.claim(agent)? else { return Ok(()) };
        turn::recover_to_discard(&site)?;
        remove::discard(&site)?;
        remove::delete_branch(&site, &branch)
    }

    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        commit::require_message(message)?;
        commit::paths(&turn::take(|| self.root())?, &self.cwd, message, paths)
    }

    pub fn head(&self) -> Result<Option<Id>> {
        let head = || self.root()?.head().map(|head| head.commit);
        site::or_harmless(head(), None)
    }

    fn root(&self) -> Result<Repository> {
        site::root_around(&self.cwd, &self.call)
    }

    /// `None` where no such agent can exist.
    fn claim(&self, agent: &str) -> Result<Option<(Site, String)>> {
        let branch = branch_of(agent)?;
        let root = Repository::containing(&self.cwd, &self.call)?.filter(|_| names::is_branch_name(&branch));
        root.map(|root| Ok((turn::claim(root, &paths::resolved(&self.folder(agent)))?, branch))).transpose()
    }
}

fn branch_of(agent: &str) -> Result<String> {
    if agent.split(['/', '\\']).any(|segment| segment == "..") {
        fail!(InvalidArgument, "The agent id {agent:?} has a \"..\" segment");
    }
    Ok(format!("agent/{agent}"))
}

/// Whether removing the worktree would lose nothing that the branch lacks.
fn require_all_on_branch(site: &Site, branch: &str) -> Result<()> {
    match site.state()? {
        State::Foreign(cause) => Err(cause),
        State::Missing(stale) => stale.map_or(Ok(()), |stale| guards::require_forgettable(&site.root, &stale, branch)),
        State::Live(tree, registration) => {
            guards::require_removable(&tree, &registration, branch)?;
            guards::require_clean(&tree)
        }
    }
}
