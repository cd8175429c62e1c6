//! One working tree of a repository, and the choice of route for each verb.

use std::{cell::OnceCell, path::Path, sync::Arc};

use super::{
    cli::Cli,
    layout::Layout,
    model::RepoPath,
    native::{self, Native},
    registry::Registration,
    verbs::Verbs,
};
use crate::{
    call::Call,
    error::{Code, Result, fail},
    fs::{mutex::FileMutex, platform},
};

pub struct Repository {
    pub layout: Layout,
    pub call: Call,
    /// The error says what keeps every verb from running in process.
    native: OnceCell<Result<Native>>,
    held: Option<Arc<FileMutex>>,
}

impl Repository {
    /// The working tree whose top is this very folder.
    pub fn at(top: &Path, call: &Call) -> Result<Option<Self>> {
        Ok(Layout::at(top)?.map(|layout| Self::open(layout, call)))
    }

    /// The repository in this very folder, without a working tree.
    pub fn bare(git_dir: &Path, call: &Call) -> Result<Option<Self>> {
        Ok(Layout::with_git_dir(git_dir, git_dir)?.map(|layout| Self::open(layout, call)))
    }

    /// The working tree that holds `folder`. A worktree that has lost its `.git` never passes for the one around it.
    pub fn containing(folder: &Path, call: &Call) -> Result<Option<Self>> {
        let Some((layout, folder)) = Layout::containing(folder, call.environment())? else { return Ok(None) };
        let is_between = |inner: &Path| folder.starts_with(inner) && !layout.top.starts_with(inner);
        if folder != layout.top
            && let Some(lost) = Registration::all(&layout)?.iter().find(|known| is_between(&known.folder))
        {
            fail!(NotAWorktree, "{} is no longer a worktree: its .git file is gone", lost.folder.display());
        }
        Ok(Some(Self::open(layout, call)))
    }

    /// A linked worktree as the repository knows it, whatever became of its folder. Only its refs can be used.
    pub fn registered(&self, registration: &Registration) -> Self {
        let (top, git_dir) = (registration.git_dir.clone(), registration.git_dir.clone());
        Self::open(Layout { top, git_dir, common_dir: self.layout.common_dir.clone() }, &self.call)
    }

    /// The branch that a worktree is on. Unless the refs are in a reftable, its HEAD file says so, on either route.
    pub fn branch_of(&self, registration: &Registration) -> Result<Option<String>> {
        let tree = self.registered(registration);
        native::head_branch(&tree.layout).or_else(|_| Ok(tree.head()?.branch))
    }

    fn open(layout: Layout, call: &Call) -> Self {
        Self { layout, call: call.clone(), native: OnceCell::new(), held: None }
    }

    pub fn top(&self) -> &Path {
        &self.layout.top
    }

    /// Keeps a lock for as long as this value lives, and as long as any git command that it starts.
    pub fn holding(self, mutex: &Arc<FileMutex>) -> Self {
        Self { held: Some(mutex.clone()), ..self }
    }

    /// `None` for a path outside the working tree.
    pub fn relative(&self, path: &Path) -> Option<RepoPath> {
        Some(platform::to_bytes(path.strip_prefix(self.top()).ok()?).into_owned())
    }

    pub(super) fn route<T>(&self, verb: impl Fn(&dyn Verbs) -> Result<T>) -> Result<T> {
        let native = self.native.get_or_init(|| Native::open(&self.layout, &self.call));
        match native.as_ref().map_err(Clone::clone).and_then(|native| verb(native)) {
            Err(declined) if declined.code == Code::GitRequired => verb(&Cli {
                layout: &self.layout,
                call: &self.call,
                needed_for: &declined.to_string(),
                held: self.held.as_deref(),
            }),
            outcome => outcome,
        }
    }
}
