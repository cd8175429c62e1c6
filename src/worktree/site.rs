//! The place of a linked worktree, and what is there now.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use bstr::ByteSlice;

use super::{journal::Journal, paths::AGENTS_FOLDER};
use crate::{
    call::Call,
    error::{Code, Error, IoContext, Result, fail},
    fs::{confined, mutex::FileMutex, paths},
    git::{Mode, Registration, RepoPath, Repository},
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
        Ok(Repository::at(&self.folder, &self.root.call)?.map(|tree| tree.holding(&self.mutex)))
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
    let tree = match Repository::at(folder, &root.call) {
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

/// Git locks a worktree while it fills it, and writes the index last.
pub fn is_half_made(tree: &Repository) -> Result<bool> {
    Ok(!tree.layout.index().exists() && Registration::read(&tree.layout.git_dir)?.is_some_and(|it| it.is_locked()))
}

/// Without an index, a commit would take every missing or ignored file for deleted. So both are brought back.
pub fn mend_index(tree: &Repository) -> Result<()> {
    if is_half_made(tree)? {
        fail!(
            Interrupted,
            "Git has not finished checking {} out. If it is no longer running, move your files away, run git worktree remove --force --force on the folder, and call again",
            tree.top().display()
        );
    }
    if tree.layout.index().exists() {
        return Ok(());
    }
    tree.unstage(&[RepoPath::new()])?;
    let is_free = |path: &RepoPath| {
        // Also where a folder is missing, but not where a file or a link has taken its place.
        fs::symlink_metadata(confined::join(tree.top(), path)).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
            && !confined::parents(path).any(|above| confined::join(tree.top(), above).is_symlink())
    };
    let files = tree.tracked()?.into_iter().filter(|(_, mode)| *mode != Mode::Submodule);
    let missing: Vec<_> = files.map(|(path, _)| path).filter(is_free).collect();
    if missing.is_empty() { Ok(()) } else { tree.restore_files(&missing) }
}

pub fn is_vacant(folder: &Path) -> Result<bool> {
    let Some(metadata) = fs::symlink_metadata(folder).unless_missing("inspect", folder)? else { return Ok(true) };
    Ok(metadata.is_dir()
        && fs::read_dir(folder).unless_missing("list", folder)?.is_none_or(|mut entries| entries.next().is_none()))
}

pub fn not_a_worktree(folder: &Path) -> Error {
    Error::new(Code::NotAWorktree, format!("{} is not a git worktree", folder.display()))
}

pub fn root_around(folder: &Path, call: &Call) -> Result<Repository> {
    let missing = || Error::new(Code::NotARepository, format!("{} is not inside a git repository", folder.display()));
    let root = Repository::containing(folder, call)?.ok_or_else(missing)?;
    // Once git has pruned a worktree that lost its `.git`, only its place still says what it was.
    let inside = root.relative(&paths::resolved(folder)).unwrap_or_default();
    if [b"/", &inside[..]].concat().contains_str(format!("/{AGENTS_FOLDER}/")) {
        return Err(not_a_worktree(folder));
    }
    Ok(root)
}

/// The contract has some reads answer `harmless` when they fail. A missing git is no answer about the repository.
pub fn or_harmless<T>(outcome: Result<T>, harmless: T) -> Result<T> {
    outcome.or_else(|cause| if cause.code == Code::GitRequired { Err(cause) } else { Ok(harmless) })
}
