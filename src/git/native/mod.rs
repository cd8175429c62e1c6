//! The route that starts no process. It runs a verb only where it gives what git would, and declines otherwise.
//!
//! `allow` lists what is understood of the environment, the settings and the hooks. What shows only during the work,
//! such as an attribute or a rename, is declined where it is met.

mod allow;
mod attributes;
mod checkout;
mod commit;
mod content;
mod diff;
mod eol;
mod index;
mod merge;
mod objects;
mod refs;
mod scan;
mod settings;
mod signature;
mod status;
mod text_merge;
mod tree;

use std::{cell::Cell, sync::Arc};

use allow::Topic;
use index::Index;
use objects::Objects;
pub use objects::{id_of, init_libgit2, write_object};
pub use refs::head_branch;

use super::{config::Config, layout::Layout, model::*, verbs::Verbs};
use crate::{call::Call, error::Result, parallel};

/// Leaves this verb to git. The text completes "needs the git executable for ...".
macro_rules! decline {
    ($($feature:tt)*) => { $crate::error::fail!(GitRequired, $($feature)*) };
}
use decline;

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
    pub fn open(layout: &Layout, call: &Call) -> Result<Self> {
        allow::environment(call.environment())?;
        allow::owner(layout)?;
        Self::on_branch(layout.clone(), call, refs::head_branch(layout)?.as_deref())
    }

    /// Settings can depend on the branch.
    fn on_branch(layout: Layout, call: &Call, branch: Option<&str>) -> Result<Self> {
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
        if files < FILES_FOR_THREADS {
            return items.iter().map(|item| work(&self.objects, item)).collect();
        }
        let common_dir = &self.layout.common_dir;
        parallel::map_with(items, || Objects::new(common_dir), work)
    }

    fn take_index(&self) -> Result<Index> {
        self.allow(&[Topic::Files])?;
        Index::load(&self.layout.index(), self.config.is_false("core.filemode"), self.spare_index.take())
    }

    fn with_index<T>(&self, read: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        let index = self.take_index()?;
        let outcome = read(&index);
        self.spare_index.set(Some(index));
        outcome
    }
}

impl Verbs for Native {
    fn config(&self) -> Result<Arc<Config>> {
        Ok(self.config.clone())
    }

    fn has_hook(&self, name: &str) -> Result<bool> {
        Ok(self.would_run(name))
    }

    fn head(&self) -> Result<Head> {
        refs::head(&self.layout)
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<Id>> {
        refs::branch_tip(&self.layout, branch)
    }

    fn resolve(&self, revision: &str) -> Result<Option<Id>> {
        decline!("the revision {revision:?}, which is not a branch")
    }

    fn create_branch(&self, branch: &str, tip: Id) -> Result<()> {
        refs::create_branch(self, branch, tip)
    }

    fn delete_branch(&self, branch: &str) -> Result<()> {
        refs::delete_branch(self, branch)
    }

    fn abbreviate(&self, id: Id) -> Result<String> {
        self.objects.abbreviate(id, &self.config)
    }

    fn merge_bases(&self, one: Id, other: Id) -> Result<Vec<Id>> {
        self.allow(&[Topic::History])?;
        self.objects.merge_bases(one, other)
    }

    fn count_commits(&self, tip: Id, beyond: Option<Id>) -> Result<usize> {
        self.allow(&[Topic::History])?;
        self.objects.count_commits(tip, beyond)
    }

    fn has_unpushed_commits(&self) -> Result<bool> {
        decline!("a submodule")
    }

    fn blob(&self, id: Id) -> Result<Vec<u8>> {
        self.objects.blob(id)
    }

    fn changes(&self, from: Option<Id>, to: Id) -> Result<Vec<Change>> {
        self.allow(&[Topic::History])?;
        tree::changes(&self.objects, from, to)
    }

    fn diff(&self, base: Option<Id>, tip: Id) -> Result<Diff> {
        diff::run(self, base, tip)
    }

    fn tracked(&self) -> Result<Vec<(RepoPath, Mode)>> {
        self.with_index(|index| Ok(index.all().map(|at| (index.path(at).to_vec(), index.entry(at).mode)).collect()))
    }

    fn standings(&self, paths: &[RepoPath]) -> Result<Vec<Standing>> {
        self.with_index(|index| status::standings(self, index, paths))
    }

    fn unfinished(&self) -> Result<Option<Unfinished>> {
        Ok(Unfinished::ALL.into_iter().find(|kind| self.layout.git_dir.join(kind.marker).exists()))
    }

    fn is_clean(&self) -> Result<bool> {
        self.with_index(|index| status::is_clean(self, index))
    }

    fn staged_changes(&self) -> Result<Vec<Change>> {
        self.with_index(|index| status::staged_changes(self, index, self.head()?.commit))
    }

    fn differing(&self, entries: &[(&[u8], Entry)]) -> Result<Vec<RepoPath>> {
        self.with_index(|index| status::differing(self, index, entries))
    }

    fn check_out(&self, worktree: &NewWorktree<'_>) -> Result<()> {
        checkout::new_worktree(self, worktree)
    }

    fn stage(&self, head: &Head, scope: &Scope, drafts: &Drafts) -> Result<Staged> {
        commit::stage(self, head, scope, drafts)
    }

    fn record(&self, commit: &Commit<'_>) -> Result<()> {
        commit::record(self, commit)
    }

    fn predict_merge(&self, incoming: Incoming<'_>) -> Result<Prediction> {
        merge::predict(self, incoming)
    }

    fn merge(&self, merge: &Merge<'_>) -> Result<Vec<RepoPath>> {
        merge::run(self, merge).map(|()| Vec::new())
    }

    fn quit_merge(&self, _tip: Id) -> Result<()> {
        if self.unfinished()? == Some(Unfinished::MERGE) {
            decline!("an unfinished merge");
        }
        Ok(())
    }

    fn unstage(&self, paths: &[RepoPath]) -> Result<()> {
        commit::unstage(self, paths)
    }

    fn restore_files(&self, paths: &[RepoPath]) -> Result<()> {
        checkout::restore_files(self, paths)
    }
}
