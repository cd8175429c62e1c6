//! The place of a linked worktree, and what is there now.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::journal::Journal;
use crate::{
    environment::Environment,
    error::{Code, Error, IoContext, Result},
    fs::mutex::FileMutex,
    git::{Registration, Repository},
};

/// A folder whose turn this call has.
pub struct Site {
    /// Any working tree of the repository.
    pub root: Repository,
    pub folder: PathBuf,
    pub journal: Journal,
    pub mutex: Arc<FileMutex>,
}

pub enum State {
    /// No folder, or an empty one.
    Missing(Option<Registration>),
    Live(Box<Repository>, Registration),
    /// Something is there that is not a linked worktree of this repository.
    Foreign(Error),
}

impl Site {
    pub fn state(&self) -> Result<State> {
        Ok(match state(&self.root, &self.folder)? {
            State::Live(tree, registration) => State::Live(Box::new(tree.holding(&self.mutex)), registration),
            other => other,
        })
    }

    pub fn tree(&self) -> Result<Option<Repository>> {
        Ok(Repository::at(&self.folder, &self.root.environment)?.map(|tree| tree.holding(&self.mutex)))
    }

    pub fn registration(&self) -> Result<Option<Registration>> {
        Registration::find(&self.root.layout, &self.folder)
    }

    pub fn forget(&self, registration: &Registration) -> Result<()> {
        registration.forget(&self.root.layout.private_file(&self.folder, "forgotten"))
    }
}

pub fn state(root: &Repository, folder: &Path) -> Result<State> {
    if is_vacant(folder)? {
        return Ok(State::Missing(Registration::find(&root.layout, folder)?));
    }
    let tree = match Repository::at(folder, &root.environment) {
        Ok(Some(tree)) => tree,
        Ok(None) => return Ok(State::Foreign(not_a_worktree(folder))),
        Err(cause) => return Ok(State::Foreign(cause)),
    };
    // A copy of a worktree points to the original's registration.
    let registration = Registration::read(&tree.layout.git_dir)?.filter(|registration| registration.folder == folder);
    Ok(match registration {
        Some(registration) if tree.layout.common_dir == root.layout.common_dir => {
            State::Live(Box::new(tree), registration)
        }
        _ => State::Foreign(Error::new(
            Code::NotAWorktree,
            format!(
                "{} is not a linked worktree of {}. If either was moved, run git worktree repair",
                folder.display(),
                root.top().display()
            ),
        )),
    })
}

pub fn is_vacant(folder: &Path) -> Result<bool> {
    let Some(metadata) = fs::symlink_metadata(folder).unless_missing("inspect", folder)? else { return Ok(true) };
    Ok(metadata.is_dir()
        && fs::read_dir(folder).unless_missing("list", folder)?.is_none_or(|mut entries| entries.next().is_none()))
}

pub fn not_a_worktree(folder: &Path) -> Error {
    Error::new(Code::NotAWorktree, format!("{} is not a git worktree", folder.display()))
}

pub fn root_around(folder: &Path, environment: &Environment) -> Result<Repository> {
    let missing = || Error::new(Code::NotARepository, format!("{} is not inside a git repository", folder.display()));
    Repository::containing(folder, environment)?.ok_or_else(missing)
}

/// The contract has some reads answer `harmless` when they fail. A missing git is no answer about the repository.
pub fn or_harmless<T>(outcome: Result<T>, harmless: T) -> Result<T> {
    outcome.or_else(|cause| if cause.code == Code::GitRequired { Err(cause) } else { Ok(harmless) })
}
