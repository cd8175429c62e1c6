//! The route that does the work in this process. It runs a verb only where it gives what git would, and declines otherwise.
//!
//! `allow` lists what is understood of the environment, the settings and the hooks. What shows only during the work,
//! such as an attribute or a rename, is declined where it is met. Each verb is a method of [`Native`], in the file of
//! its subject.

pub mod allow;
mod attempt;
mod hooks;
pub mod windows;

use std::{
    cell::{Cell, OnceCell, RefCell},
    path::PathBuf,
    sync::Arc,
};

use super::{
    cli::Cli,
    config::{Config, settings, trust},
    index::Index,
    layout::Layout,
    model::*,
    objects::Objects,
    refs::{RefFormat, RefStore},
};
use crate::{call::Call, error::Result, fs::mutex::FileMutex, parallel};
use allow::Topic;
pub(super) use attempt::decline;
pub use attempt::{Attempt, Plan, Stop};

/// Fewer files than this are not worth a thread.
pub const FILES_FOR_THREADS: usize = 48;

/// A working tree's own settings, in its git folder.
pub const OWN_SETTINGS: &str = "config.worktree";

pub struct Native {
    pub layout: Layout,
    pub call: Call,
    pub config: Arc<Config>,
    /// The same, for the steps that git runs.
    config_for_git: OnceCell<Arc<Config>>,
    pub held: Option<Arc<FileMutex>>,
    pub objects: Objects,
    pub ref_format: RefFormat,
    /// Saves a later verb from searching all refs for replacements again.
    pub has_plain_history: Cell<bool>,
    /// The system's and the user's attribute files, since finding the first means searching for git.
    pub outer_attributes: OnceCell<Vec<PathBuf>>,
    /// Of the last two commits that were asked about, since finding them may take a long walk.
    pub last_bases: RefCell<Option<([Id; 2], Vec<Id>)>>,
}

impl Native {
    pub fn open(layout: &Layout, call: &Call, held: Option<Arc<FileMutex>>) -> Attempt<Self> {
        allow::environment(call.environment())?;
        trust::require(layout, call)?;
        let config = settings::load(
            layout,
            call,
            RefStore::of(layout)?.head_branch()?.as_ref(),
            &layout.git_dir.join(OWN_SETTINGS),
        )?;
        Self::with(config.into(), layout.clone(), call, held)
    }

    pub fn with(config: Arc<Config>, layout: Layout, call: &Call, held: Option<Arc<FileMutex>>) -> Attempt<Self> {
        let objects = Objects::new(&layout.common_dir, config.hash_kind());
        let ref_format = RefFormat::of(&layout)?;
        let config_for_git = config.clone().into();
        let native = Self {
            layout,
            call: call.clone(),
            config,
            config_for_git,
            held,
            objects,
            ref_format,
            has_plain_history: Cell::default(),
            outer_attributes: OnceCell::new(),
            last_bases: RefCell::default(),
        };
        native.allow(&[Topic::Everything])?;
        native.config.allow_formats(ref_format)?;
        Ok(native)
    }

    /// For a step whose cost does not grow with the repository, such as a hook, a signature or one file's filter.
    pub fn git<'a>(&'a self, needed_for: &'a str) -> Cli<'a> {
        Cli {
            layout: &self.layout,
            call: &self.call,
            needed_for,
            held: self.held.as_deref(),
            config: &self.config_for_git,
        }
    }

    /// Runs `work` on each item, on several threads if there are many `files` behind them.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        files: usize,
        work: impl Fn(&Objects, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (call, common_dir) = (&self.call, &self.layout.common_dir);
        let work = |objects: &Objects, item: &T| call.check().and_then(|()| work(objects, item));
        if files < FILES_FOR_THREADS {
            return items.iter().map(|item| work(&self.objects, item)).collect();
        }
        let hash_kind = self.objects.hash_kind();
        parallel::map_with(items, || Objects::new(common_dir, hash_kind), work)
    }

    pub fn take_index(&self) -> Attempt<Index> {
        self.allow(&[Topic::Files])?;
        Index::load(&self.layout.index(), &self.config)
    }

    pub fn with_index<T>(&self, read: impl FnOnce(&Index) -> Attempt<T>) -> Attempt<T> {
        read(&self.take_index()?)
    }

    pub fn config(&self) -> Attempt<Arc<Config>> {
        Ok(self.config.clone())
    }
}
