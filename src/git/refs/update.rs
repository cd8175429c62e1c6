//! Moving a branch to a commit that is already written.

use super::{HeadUpdate, reflog::LogEntry, unless_moved};
use crate::{
    error::{Result, fail},
    fault,
    git::{
        BranchName, StoredCommit,
        model::*,
        native::{Attempt, Native, Plan, Stop, allow::Topic, decline},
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
        let lock = (!self.has_reftable()).then(|| self.lock_ref(shared, &name)).transpose()?;
        self.require_ref(&name, from)?;
        let branch = branch.clone();
        Plan::to(move || {
            let _lock = lock;
            fault::point("ref-locked");
            if self.has_reftable() {
                let moved = self.write_reftable(|git| git.move_branch(&branch, from, to, &entry.reason));
                return moved.map_err(|failure| unless_moved(failure, self.require_ref(&name, from)));
            }
            entry.append(&shared.join("logs").join(&name), from, to)?;
            self.write_ref(shared, &name, to)
        })
    }

    fn require_ref(&self, name: &str, expected: Option<Id>) -> Attempt<()> {
        if self.read_ref(name)? != expected {
            fail!(FileChanged, "cannot lock ref '{name}': another program moved it. Try again");
        }
        Ok(())
    }

    pub fn move_head<'a>(&'a self, from: &'a Head, to: Id, reason: &str) -> Attempt<Plan<'a>> {
        let update = HeadUpdate::lock(self, from, reason)?;
        Plan::to(move || update.commit(to))
    }

    pub fn reset_head(&self, branch: &BranchName, to: Option<Id>, reason: &str) -> Attempt<Plan<'_>> {
        let head = self.head()?;
        if head.branch.as_ref() != Some(branch) || to.is_none() && head.commit.is_some() {
            decline!("switching or deleting a branch");
        }
        let Some(to) = to.filter(|to| head.commit != Some(*to)) else { return Ok(Plan::Done(())) };
        HeadUpdate::allow(self)?;
        let reason = reason.to_owned();
        Plan::to(move || HeadUpdate::lock(self, &head, &reason).map_err(Stop::too_late)?.commit(to))
    }

    pub fn set_pseudo_ref<'a>(&'a self, name: &'a str, id: Id) -> Attempt<Plan<'a>> {
        self.allow_writing_refs()?;
        if self.has_reftable() {
            return Plan::to(move || self.write_reftable(|git| git.set_ref(name, id)));
        }
        Plan::to(move || self.write_ref(&self.layout.git_dir, name, id))
    }
}
