//! Moving a branch to a commit that is already written.

use super::{HeadUpdate, reflog::LogEntry};
use crate::{
    error::{Result, fail},
    fault,
    fs::RepoPathBuf,
    git::{
        BranchName, StoredCommit,
        checkout::update::FileUpdate,
        index::Update,
        model::*,
        native::{Attempt, Native, Plan, allow::Topic, decline},
    },
};

impl Native {
    pub fn read_commits(&self, ids: &[Id]) -> Attempt<Vec<StoredCommit>> {
        self.allow(&[Topic::History])?;
        let read = |id: &Id| {
            self.call.check().and_then(|()| StoredCommit::parse(*id, &self.objects.read(ObjectKind::Commit, *id)?))
        };
        Ok(ids.iter().map(read).collect::<Result<_>>()?)
    }

    pub fn move_branch(&self, branch: &BranchName, from: Option<Id>, to: Id, reason: &str) -> Attempt<Plan<'_>> {
        self.allow_writing_refs()?;
        let (shared, name, entry) = (&self.layout.common_dir, branch.full_name(), LogEntry::new(self, reason)?);
        let lock = self.lock_ref(shared, &name)?;
        if self.read_ref(&name)? != from {
            fail!(FileChanged, "cannot lock ref '{name}': another program moved it. Try again");
        }
        Plan::to(move || {
            let _lock = lock;
            fault::point("ref-locked");
            entry.append(&shared.join("logs").join(&name), from, to)?;
            self.write_ref(shared, &name, to)
        })
    }

    pub fn switch<'a>(&'a self, switch: &Switch<'a>) -> Attempt<Plan<'a>> {
        let &Switch { head, to, to_tree, changes, checked, reason, .. } = switch;
        self.allow_without_hooks(&["post-index-change", "reference-transaction"], changes)?;
        let plan_files = || -> Attempt<_> {
            let mut index = self.take_index_to_write()?;
            self.settle(&mut index, |_| false)?;
            index.apply(changes.iter().map(Update::pending));
            index.learn_trees(self.objects.tree_of(to_tree)?)?;
            Ok((FileUpdate::new(self, &index, changes, checked.clone())?, index))
        };
        let files = (!changes.is_empty()).then(plan_files).transpose()?;
        let update = HeadUpdate::lock(self, head, reason)?;
        Plan::to(move || {
            let move_head = || self.remember_origin(head).and_then(|()| update.commit(to));
            let Some((files, index)) = files else { return move_head() };
            let phase = self.call.phase("checkout", Some(changes.len() as u64));
            files.apply(self, index, &phase, move_head).map(|()| phase.finish())
        })
    }

    // Only git reads and writes an index with unmerged paths.

    pub fn start_merge(&self, _: Incoming<'_>) -> Attempt<Plan<'_>> {
        decline!("leaving a conflict in the files")
    }

    pub fn merged_files(&self) -> Attempt<Option<Id>> {
        decline!("an unfinished merge")
    }

    pub fn staged_paths(&self) -> Attempt<Vec<RepoPathBuf>> {
        decline!("an unfinished merge")
    }

    pub fn give_up_merge(&self, _: &[RepoPathBuf]) -> Attempt<Plan<'_>> {
        decline!("an unfinished merge")
    }
}
