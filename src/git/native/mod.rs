//! The route that starts no process. It runs a verb only where it gives what git would, and declines otherwise.
//!
//! `allow` lists what is understood of the environment, the settings and the hooks. What shows only during the work,
//! such as an attribute or a rename, is declined where it is met. Each verb is a method of [`Native`], in the file of
//! its subject.

mod allow;
mod attempt;
mod attributes;
mod checkout;
mod commit;
mod content;
mod diff;
mod eol;
mod history;
mod index;
mod merge;
mod objects;
mod reflog;
mod refs;
mod revision;
mod scan;
mod settings;
mod signature;
mod status;
mod submodule;
mod text_merge;
mod tree;
mod update;

use std::{cell::Cell, path::Path, sync::Arc};

use allow::Topic;
use attempt::decline;
pub use attempt::{Attempt, Plan, Stop};
pub use eol::is_binary;
use index::Index;
use objects::Objects;
pub use objects::{id_of, init_libgit2, write_object};
pub use refs::head_branch;

use super::{BranchName, config::Config, layout::Layout, model::*};
use crate::{call::Call, error::Result, parallel};

/// Fewer files than this are not worth a thread.
const FILES_FOR_THREADS: usize = 48;

pub struct Native {
    layout: Layout,
    call: Call,
    config: Arc<Config>,
    objects: Objects,
    /// Saves a later verb from parsing an unchanged index again.
    spare_index: Cell<Option<Index>>,
    /// Saves a later verb from searching all refs for replacements again.
    has_plain_history: Cell<bool>,
}

impl Native {
    pub fn open(layout: &Layout, call: &Call) -> Attempt<Self> {
        allow::environment(call.environment())?;
        allow::owner(layout)?;
        Self::on_branch(layout.clone(), call, refs::head_branch(layout)?.as_ref())
    }

    /// Settings can depend on the branch.
    fn on_branch(layout: Layout, call: &Call, branch: Option<&BranchName>) -> Attempt<Self> {
        let config = Arc::new(settings::load(&layout, call.environment(), branch)?);
        let objects = Objects::new(&layout.common_dir);
        let (call, spare_index, has_plain_history) = (call.clone(), Cell::default(), Cell::default());
        let native = Self { layout, call, config, objects, spare_index, has_plain_history };
        native.allow(&[Topic::Everything])?;
        Ok(native)
    }

    /// Runs `work` on each item, on several threads if there are many `files` behind them.
    fn map<T: Sync, R: Send>(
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
        parallel::map_with(items, || Objects::new(common_dir), work)
    }

    fn take_index(&self) -> Attempt<Index> {
        self.allow(&[Topic::Files])?;
        Index::load(&self.layout.index(), self.config.is_false("core.filemode"), self.spare_index.take())
    }

    fn with_index<T>(&self, read: impl FnOnce(&Index) -> Attempt<T>) -> Attempt<T> {
        let index = self.take_index()?;
        let outcome = read(&index);
        self.spare_index.set(Some(index));
        outcome
    }

    pub fn config(&self) -> Attempt<Arc<Config>> {
        Ok(self.config.clone())
    }

    pub fn has_hook(&self, name: &str) -> Attempt<bool> {
        Ok(self.would_run(name))
    }

    // The verbs that are always left to git.

    pub fn has_unpushed_commits(&self) -> Attempt<bool> {
        decline!("a nested repository")
    }

    pub fn declared_submodules(&self, _: Id) -> Attempt<Vec<Vec<u8>>> {
        decline!("a submodule")
    }

    pub fn link_submodule(&self, _: &Path, _: &Path) -> Attempt<Plan<'_>> {
        decline!("a submodule")
    }
}
