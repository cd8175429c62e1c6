//! What a checkpoint needs to know of the repository around a folder.

use std::path::{Path, PathBuf};

use super::{Mode, RepoPath, Repository};
use crate::{call::Call, error::Result, fs::paths};

pub struct Workspace {
    pub top: PathBuf,
    /// The folder that was asked about.
    pub prefix: RepoPath,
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
        prefix: repository.relative(&paths::resolved(folder)).unwrap_or_default(),
        ignore_texts: config.ignore_texts(&repository.layout, call.environment())?,
        ignores_case: config.is_true("core.ignorecase"),
    }))
}

/// The index's paths: sorted, and without submodules.
pub fn tracked_files(folder: &Path, call: &Call) -> Result<Vec<RepoPath>> {
    let Some(repository) = Repository::containing(folder, call)? else { return Ok(Vec::new()) };
    let files = repository.tracked()?.into_iter().filter(|(_, mode)| *mode != Mode::Submodule);
    Ok(files.map(|(path, _)| path).collect())
}
