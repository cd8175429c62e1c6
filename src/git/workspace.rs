//! What a checkpoint needs to know of the repository around a folder.

use std::path::{Path, PathBuf};

use super::Repository;
use crate::{
    call::Call,
    error::Result,
    fs::{RepoPath, RepoPathBuf, paths},
};

pub struct Workspace {
    pub top: PathBuf,
    /// The folder that was asked about.
    pub prefix: RepoPathBuf,
    /// The ignore rules that lie outside the working tree, the weakest first.
    pub ignore_texts: Vec<Vec<u8>>,
    pub ignores_case: bool,
}

/// `git rev-parse --short HEAD`, or `None` if that would fail.
pub fn short_head(folder: &Path, call: &Call) -> Option<String> {
    let repository = Repository::containing(folder, call).ok()??;
    repository.abbreviate(repository.head().ok()?.commit?).ok()
}

/// `None` outside a repository.
pub fn describe_workspace(folder: &Path, call: &Call) -> Result<Option<Workspace>> {
    let Some(repository) = Repository::containing(folder, call)? else { return Ok(None) };
    let config = repository.config()?;
    Ok(Some(Workspace {
        top: repository.top().to_owned(),
        prefix: RepoPath::within(repository.top(), &paths::resolved(folder)).unwrap_or_default(),
        ignore_texts: config.ignore_texts(&repository.layout, call.environment())?,
        ignores_case: config.is_true("core.ignorecase"),
    }))
}

/// The index's paths, sorted.
pub fn tracked_files(folder: &Path, call: &Call) -> Result<Vec<RepoPathBuf>> {
    let Some(repository) = Repository::containing(folder, call)? else { return Ok(Vec::new()) };
    Ok(repository.tracked()?.into_iter().map(|(path, _)| path).collect())
}
