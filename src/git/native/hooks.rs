//! Which hooks a verb would meet. Git runs them, as steps of a verb that stays in process.

use super::{Attempt, Native, decline};
use crate::{
    error::Result,
    fs::{RepoPath, paths},
    git::{cli::Hooks, model::Change},
};

impl Native {
    pub fn hooks(&self) -> Result<Hooks<'_>> {
        self.git("its hooks").hooks()
    }

    pub fn has_hook(&self, name: &str) -> Attempt<bool> {
        Ok(self.hooks()?.would_run(name))
    }

    /// One of these hooks that may run once `changes` have been checked out. Those may bring one, where the hooks'
    /// folder is tracked.
    fn hook_among<'a>(&self, names: &[&'a str], changes: &[Change]) -> Result<Option<&'a str>> {
        let (hooks, top) = (self.hooks()?, &self.layout.top);
        let folder = self.config.hooks_folder(&self.layout, self.call.environment());
        let folder = folder.and_then(|folder| RepoPath::within(top, &paths::normalized(&folder)));
        let is_brought = |folder: &RepoPath, name: &str| {
            let is_hook = |path: &RepoPath| path.parent() == folder && path.name().as_bytes() == name.as_bytes();
            changes.iter().any(|change| folder.is_within(&change.path) || is_hook(&change.path))
        };
        let may_run = |name: &&str| hooks.would_run(name) || folder.as_ref().is_some_and(|it| is_brought(it, name));
        Ok(names.iter().copied().find(may_run))
    }

    /// Whether any of these hooks may run.
    pub fn allow_hooks(&self, names: &[&str], changes: &[Change]) -> Attempt<bool> {
        let Some(name) = self.hook_among(names, changes)? else { return Ok(false) };
        self.allow_git(format_args!("its {name} hook")).map(|()| true)
    }

    /// For the hooks that follow each of git's own writes to the index or to a ref, which only git can tell.
    pub fn allow_without_hooks(&self, names: &[&str], changes: &[Change]) -> Attempt<()> {
        match self.hook_among(names, changes)? {
            Some(name) => decline!("its {name} hook"),
            None => Ok(()),
        }
    }
}
