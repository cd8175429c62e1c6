//! One work item's worktree: a folder and a branch of the caller's choice, which integrate into a base branch.

use std::path::PathBuf;

use super::{
    commit::{self, Committed},
    create::{self, Branch},
    guards,
    integrate::{self, Integration, Preview},
    remove,
    site::{self, Site, State, not_a_worktree, or_harmless},
    turn,
};
use crate::{
    call::Call,
    error::{Result, fail},
    fault,
    fs::paths,
    git::{Diff, Id, Repository},
};

pub struct IsolatedWorktree {
    /// Absolute, like `folder`.
    pub root: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
    pub base: String,
    pub call: Call,
}

pub enum Opened {
    Created,
    Adopted,
    Restored,
}

impl IsolatedWorktree {
    pub fn create(&self, copy_ignored: &[String]) -> Result<()> {
        create::create(&self.claim_to_create()?, &self.branch, Branch::New, copy_ignored)
    }

    pub fn open(&self, copy_ignored: &[String]) -> Result<Opened> {
        let site = self.claim_to_create()?;
        let tree = match site.state()? {
            State::Missing(_) if site.root.branch_tip(&self.branch)?.is_some() => {
                return create::create(&site, &self.branch, Branch::Existing, copy_ignored).map(|()| Opened::Restored);
            }
            State::Missing(_) => {
                return create::create(&site, &self.branch, Branch::New, copy_ignored).map(|()| Opened::Created);
            }
            State::Live(tree, _) => *tree,
            State::Foreign(cause) => self.relink(&site)?.ok_or(cause)?,
        };
        guards::require_on_branch(&tree, &self.branch)?;
        site::mend_index(&tree)?;
        // Fails if git cannot use the folder.
        tree.is_clean()?;
        Ok(Opened::Adopted)
    }

    /// Gives a folder its `.git` file back, if the repository still knows it as this item's.
    fn relink(&self, site: &Site) -> Result<Option<Repository>> {
        let is_unlinked =
            site.folder.is_dir() && !site.folder.join(".git").is_dir() && !matches!(site.tree(), Ok(Some(_)));
        let Some(registration) = site.registration()?.filter(|_| is_unlinked) else { return Ok(None) };
        if site.root.branch_of(&registration)?.as_ref() != Some(&self.branch) {
            fail!(
                WrongBranch,
                "{} was not on the branch {} when it lost its .git file",
                site.folder.display(),
                self.branch
            );
        }
        registration.link_folder()?;
        site.tree()
    }

    pub fn commit(&self, message: &str, paths: &[String]) -> Result<Committed> {
        commit::require_message(message)?;
        let turn = turn::take(|| self.tree())?;
        guards::require_on_branch(&turn.tree, &self.branch)?;
        if self.root_if_any()?.is_some_and(|root| root.layout.common_dir != turn.tree.layout.common_dir) {
            fail!(NotAWorktree, "{} belongs to another repository than {}", self.folder.display(), self.root.display());
        }
        site::mend_index(&turn.tree)?;
        commit::paths(&turn, &self.folder, message, paths)
    }

    pub fn head(&self) -> Result<Option<Id>> {
        or_harmless(self.tree().and_then(|tree| tree.head()).map(|head| head.commit), None)
    }

    pub fn is_clean(&self) -> Result<bool> {
        let is_clean = || Ok(site::is_vacant(&paths::resolved(&self.folder))? || self.tree()?.is_clean()?);
        or_harmless(is_clean(), false)
    }

    /// Without its base branch, every commit of the item's counts.
    pub fn has_commits(&self) -> Result<bool> {
        let Some(root) = self.root_if_any()? else { return Ok(false) };
        let Some(tip) = root.branch_tip(&self.branch)? else { return Ok(false) };
        Ok(root.count_commits(tip, integrate::base_commit(&root, &self.base)?)? > 0)
    }

    pub fn diff(&self) -> Result<Diff> {
        let diff = || {
            let root = site::root_around(&self.root, &self.call)?;
            let Some(tip) = root.branch_tip(&self.branch)? else { return Ok(Diff::default()) };
            integrate::base_commit(&root, &self.base)?
                .map_or_else(|| Ok(Diff::default()), |base| root.diff(Some(base), tip))
        };
        or_harmless(diff(), Diff::default())
    }

    pub fn preview(&self) -> Result<Preview> {
        self.root_if_any()?
            .map_or_else(|| Ok(Preview::default()), |root| integrate::preview(&root, &self.branch, &self.base))
    }

    pub fn integrate(&self) -> Result<Integration> {
        if self.root_if_any()?.is_none() {
            return Ok(Integration::Empty);
        }
        integrate::integrate(&turn::take(|| site::root_around(&self.root, &self.call))?, &self.branch, Some(&self.base))
    }

    pub fn remove(&self) -> Result<()> {
        let Some(site) = self.claim()? else { return Ok(()) };
        turn::recover_to_discard(&site)?;
        remove::discard(&site)?;
        if self.branch == self.base { Ok(()) } else { remove::delete_branch(&site, &self.branch) }
    }

    /// Gives the commit that preserves the uncommitted work, if there was any.
    pub fn evict(&self) -> Result<Option<Id>> {
        let Some(site) = self.claim()? else { return Ok(None) };
        turn::recover(&site)?;
        let (preserved, registration) = match site.state()? {
            State::Foreign(cause) => return Err(cause),
            State::Missing(None) => return Ok(None),
            State::Missing(Some(stale)) => {
                guards::require_forgettable(&site.root, &stale, &self.branch).map(|()| (None, stale))?
            }
            State::Live(tree, registration) => {
                site::mend_index(&tree)?;
                guards::require_removable(&tree, &registration, &self.branch)?;
                let preserved = commit::preserve(&tree, &site.journal)?;
                fault::point("work-preserved");
                // A hook, or an agent that is still running, may have written more.
                guards::require_clean(&tree)?;
                (preserved, registration)
            }
        };
        remove::folder(&site, &registration).map(|()| preserved)
    }

    fn tree(&self) -> Result<Repository> {
        Repository::at(&self.folder, &self.call)?.ok_or_else(|| not_a_worktree(&self.folder))
    }

    fn root_if_any(&self) -> Result<Option<Repository>> {
        Repository::containing(&self.root, &self.call)
    }

    /// `None` if there is neither a repository nor a folder.
    fn claim(&self) -> Result<Option<Site>> {
        let folder = paths::resolved(&self.folder);
        if self.root_if_any()?.is_none() && site::is_vacant(&folder)? {
            return Ok(None);
        }
        turn::claim(site::root_around(&self.root, &self.call)?, &folder).map(Some)
    }

    fn claim_to_create(&self) -> Result<Site> {
        create::require_branch_name(&self.branch)?;
        let site = turn::claim(site::root_around(&self.root, &self.call)?, &paths::resolved(&self.folder))?;
        turn::recover(&site)?;
        Ok(site)
    }
}
