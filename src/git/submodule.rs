//! Checking submodules out, which is always left to git.

use std::path::Path;

use super::{
    Repository,
    model::*,
    native::{Attempt, Native, Plan, decline},
};
use crate::fs::RepoPath;

fn declined<T>() -> Attempt<T> {
    decline!("checking a submodule out")
}

impl Native {
    pub fn named_submodules(&self) -> Attempt<Vec<Submodule>> {
        declined()
    }

    pub fn clone_submodule(&self, _: &Repository, _: &Path) -> Attempt<Plan<'_>> {
        declined()
    }

    pub fn fetch_copy(&self, _: &Repository) -> Attempt<Plan<'_>> {
        declined()
    }

    pub fn init_submodule(&self, _: &RepoPath) -> Attempt<Plan<'_>> {
        declined()
    }

    pub fn update_submodule(&self, _: &RepoPath) -> Attempt<Plan<'_>> {
        declined()
    }
}
