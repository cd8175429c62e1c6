//! One working tree of a repository, and the choice of route for each verb.

use std::{cell::OnceCell, path::Path, sync::Arc};

use super::{
    Id, StoredCommit,
    checkout::registry::Registration,
    cli::{Cli, Hooks},
    config::Config,
    layout::Layout,
    native::{Attempt, Native, Plan, Stop},
};
use crate::{
    call::{Call, log},
    error::{Result, error, fail},
    fs::mutex::FileMutex,
};

pub struct Repository {
    pub layout: Layout,
    pub call: Call,
    native: OnceCell<Attempt<Native>>,
    /// As git has read it.
    config: OnceCell<Arc<Config>>,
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
        if folder != layout.top
            && let Some(lost) = Registration::between(&layout, &folder)?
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

    /// The same working tree, after its folder has been renamed to `top`.
    pub fn moved_to(&self, top: &Path) -> Self {
        Self::open(Layout { top: top.to_owned(), ..self.layout.clone() }, &self.call)
    }

    fn open(layout: Layout, call: &Call) -> Self {
        Self { layout, call: call.clone(), native: OnceCell::new(), config: OnceCell::new(), held: None }
    }

    pub fn top(&self) -> &Path {
        &self.layout.top
    }

    /// Keeps a lock for as long as this value lives, and as long as any git command that it starts.
    pub fn holding(self, mutex: &Arc<FileMutex>) -> Self {
        Self { held: Some(mutex.clone()), ..Self::open(self.layout, &self.call) }
    }

    /// Another value for the same working tree, which holds the same lock.
    pub fn reopened(&self, call: &Call) -> Self {
        Self { held: self.held.clone(), ..Self::open(self.layout.clone(), call) }
    }

    pub fn read_commit(&self, id: Id) -> Result<StoredCommit> {
        self.read_commits(&[id])?.pop().ok_or_else(|| error!(Internal, "The commit {id} was not read"))
    }

    /// Lets a call fail before its first change, if it will need the executable.
    pub fn require_git(&self, needed_for: &str) -> Result<()> {
        self.git(needed_for).require_executable()
    }

    pub fn hooks(&self) -> Result<Hooks<'_>> {
        let config = self.config()?;
        self.config.get_or_init(|| config);
        self.git("its hooks").hooks()
    }

    pub(super) fn git<'a>(&'a self, needed_for: &'a str) -> Cli<'a> {
        Cli { layout: &self.layout, call: &self.call, needed_for, held: self.held.as_deref(), config: &self.config }
    }

    pub(super) fn native(&self) -> Attempt<&Native> {
        let native = self.native.get_or_init(|| Native::open(&self.layout, &self.call, self.held.clone()));
        native.as_ref().map_err(Stop::clone)
    }

    /// For a verb that has no route in process.
    pub(super) fn only_git(&self, verb: &str, needed_for: &'static str) -> Result<Cli<'_>> {
        self.call.check()?;
        log!(self.call, "{verb} runs through git, for {needed_for}");
        Ok(self.git(needed_for))
    }

    pub(super) fn read<'a, T>(
        &'a self,
        verb: &str,
        in_process: impl FnOnce(&'a Native) -> Attempt<T>,
        through_git: impl FnOnce(&Cli<'_>) -> Result<T>,
    ) -> Result<T> {
        self.write(verb, |native| in_process(native).map(Plan::Done), through_git)
    }

    pub(super) fn write<'a, 'plan, T>(
        &'a self,
        verb: &str,
        plan: impl FnOnce(&'a Native) -> Attempt<Plan<'plan, T>>,
        through_git: impl FnOnce(&Cli<'_>) -> Result<T>,
    ) -> Result<T> {
        self.call.check()?;
        match self.native().and_then(|it| plan(it).map_err(|stop| it.unless_fetchable(stop))) {
            Ok(plan) => {
                log!(self.call, "{verb} runs in process");
                plan.apply()
            }
            Err(Stop::Declined(reason)) => {
                log!(self.call, "{verb} runs through git, for {reason}");
                through_git(&self.git(&reason))
            }
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}
