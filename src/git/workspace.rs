//! What a checkpoint needs to know of the repository around a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Config, HashKind, Id, IfDamaged, Layout, Registration, Repository, Unfinished, VerbatimIndex, config::trust,
    native::Stop,
};
use crate::{
    call::{Call, log},
    error::Result,
    fs::{RepoPath, RepoPathBuf, paths, watch::Watch},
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

/// Where a folder lies in a working tree.
#[derive(Clone)]
pub struct Home {
    pub layout: Layout,
    pub prefix: RepoPathBuf,
}

impl Home {
    /// `None` if the repository cannot be read.
    pub fn hash_kind(&self, call: &Call) -> Result<Option<HashKind>> {
        self.ask(call, Config::hash_kind)
    }

    /// The watch on the working tree, if the folder is its top.
    pub fn watch(&self, call: &Call) -> Result<Option<Arc<Watch>>> {
        if !self.prefix.is_top() {
            return Ok(None);
        }
        Ok(self.ask(call, |config| config.watch_on(&self.layout.top))?.flatten())
    }

    fn ask<T>(&self, call: &Call, question: impl FnOnce(&Config) -> T) -> Result<Option<T>> {
        let read = |tree: Repository| Ok(Some(question(&*tree.config()?)));
        Repository::at(&self.layout.top, call).and_then(|tree| tree.map_or(Ok(None), read)).if_damaged(None)
    }

    /// The commit that an unfinished merge brings in.
    pub fn merging(&self, call: &Call) -> Result<Option<Id>> {
        let read = |tree: Repository| Ok(tree.commits_in(Unfinished::MERGE.marker)?.first().copied());
        Repository::at(&self.layout.top, call).and_then(|tree| tree.map_or(Ok(None), read)).if_damaged(None)
    }
}

/// The folder need not exist, and its worktree may have lost its `.git`. `None` outside a working tree, and in a
/// repository that git would refuse as another user's.
pub fn home_of(folder: &Path, call: &Call) -> Result<Option<Home>> {
    let folder = paths::resolved(folder);
    let Some(existing) = folder.ancestors().find(|above| above.is_dir()) else { return Ok(None) };
    let Some((mut layout, _)) = Layout::containing(existing, call.environment())? else { return Ok(None) };
    if layout.top == layout.git_dir || trust::require(&layout, call).is_err() {
        return Ok(None);
    }
    if folder != layout.top
        && let Some(lost) = Registration::between(&layout, &folder)?
    {
        layout = Layout { top: lost.folder, git_dir: lost.git_dir, ..layout };
    }
    Ok(RepoPath::within(&layout.top, &folder).map(|prefix| Home { layout, prefix }))
}

/// `None` wherever the files must be read instead.
pub fn verbatim_index(Home { layout, prefix }: &Home, call: &Call) -> Option<VerbatimIndex> {
    let repository = Repository::at(&layout.top, call).ok()??;
    let index = repository.native().and_then(|native| VerbatimIndex::load(native, prefix.clone()));
    if let Err(Stop::Declined(reason)) = &index {
        log!(call, "every file is read, for {reason}");
    }
    index.ok()
}
