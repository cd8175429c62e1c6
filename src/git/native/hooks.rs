//! Which hooks a verb would meet. Git runs them, as steps of a verb that stays in process.

use super::{Attempt, Native, decline};
use crate::{
    error::Result,
    git::{cli::Hooks, model::Change},
};

impl Native {
    pub fn hooks(&self) -> Result<Hooks<'_>> {
        self.git("its hooks").hooks()
    }

    pub fn has_hook(&self, name: &str) -> Attempt<bool> {
        Ok(self.hooks()?.would_run(name))
    }

    /// Whether any of these hooks may run.
    pub fn allow_hooks(&self, names: &[&str], changes: &[Change]) -> Attempt<bool> {
        let Some(name) = self.hooks()?.first_that_may_run(names, changes) else { return Ok(false) };
        self.allow_git(format_args!("its {name} hook")).map(|()| true)
    }

    /// For the hooks that follow each of git's own writes to the index or to a ref, which only git can tell.
    pub fn allow_without_hooks(&self, names: &[&str], changes: &[Change]) -> Attempt<()> {
        match self.hooks()?.first_that_may_run(names, changes) {
            Some(name) => decline!("its {name} hook"),
            None => Ok(()),
        }
    }
}
