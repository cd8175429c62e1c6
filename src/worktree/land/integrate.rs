//! Merging a branch into the root. The result is worked out first, so a conflict or a refusal touches nothing.

use std::collections::HashSet;

use super::plan::{MergeOutcome, MergePlan, until_head_stays};
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::{BranchName, ChangedFile, Head, Id, Repository},
    tree::{LockedTree, Owner, guards, ownership},
    worktree::{
        commit::unwanted::Unwanted,
        item::{IsolatedWorktree, lock_root, no_base},
        own::base,
    },
};

pub enum Integration {
    Merged(Id),
    /// Sorted.
    Conflict(Vec<RepoPathBuf>),
    Empty,
}

#[derive(Default)]
pub struct Preview {
    pub files: Vec<ChangedFile>,
    pub conflicts: Vec<RepoPathBuf>,
}

impl IsolatedWorktree {
    pub fn preview(&self) -> Result<Preview> {
        let Some((root, tip)) = self.root_and_tip()? else { return Ok(Preview::default()) };
        self.call.step("diff", || {
            let head = Head { branch: BranchName::new(&self.base).ok(), commit: self.base_commit(&root)? };
            if head.commit.is_none() && !base::is_unborn(&root, &self.base)? {
                return Err(no_base(&root, &self.base, "land on"));
            }
            let Some(conflicts) = conflicts(&root, head, self.branch()?, tip)? else { return Ok(Preview::default()) };
            let work = self.own_work(&root, tip)?;
            let files = work.map_or_else(|| root.changed_files(None, tip), |work| work.changed_files())?;
            Ok(Preview { files, conflicts })
        })
    }

    pub fn integrate(&self) -> Result<Integration> {
        let Some((root, branch)) = self.root_and_branch()? else { return Ok(Integration::Empty) };
        let root = lock_root(root)?;
        ownership::require_all_on_branch(&root, &self.resolved_folder(), branch, || self.base_commit(&root))?;
        integrate(&root, branch, Some(&self.base))
    }
}

/// `onto` is the branch that the root must be on. `None` if there is nothing to merge.
fn plan_into_root(root: &Repository, branch: &BranchName, onto: Option<&str>) -> Result<Option<MergePlan>> {
    let Some(tip) = root.branch_tip(branch)? else { return Ok(None) };
    let head = root.head()?;
    if let Some(onto) = onto.filter(|onto| head.branch.as_deref() != Some(onto)) {
        if root.count_commits(tip, base::commit(root, onto)?.as_slice())? == 0 {
            return Ok(None);
        }
        guards::require_on_branch(root, onto)?;
    }
    MergePlan::new(root, head, branch, tip)
}

/// `head` need not be checked out. `None` if there is nothing to merge.
fn conflicts(root: &Repository, head: Head, branch: &BranchName, tip: Id) -> Result<Option<Vec<RepoPathBuf>>> {
    let Some(mut plan) = MergePlan::new(root, head, branch, tip)? else { return Ok(None) };
    settle(root, &mut plan)?;
    Ok(Some(match plan.outcome(root, plan.predict(root)?)? {
        MergeOutcome::Conflicts(paths) => paths,
        MergeOutcome::Clean { .. } => Vec::new(),
    }))
}

fn settle(root: &Repository, plan: &mut MergePlan) -> Result<()> {
    if !plan.is_fast_forward {
        plan.skip_landed(root)?;
    }
    plan.follow_settings()
}

pub fn integrate(root: &LockedTree, branch: &BranchName, onto: Option<&str>) -> Result<Integration> {
    until_head_stays(onto.unwrap_or("HEAD"), || {
        let Some(mut plan) = plan_into_root(root, branch, onto)? else { return Ok(Some(Integration::Empty)) };
        settle(root, &mut plan)?;
        guards::require_nothing_unfinished(root)?;
        plan.require_identity(root)?;
        match plan.outcome(root, plan.predict(root)?)? {
            MergeOutcome::Clean { to, changes } => {
                Unwanted::among(root, &changes, to)?.refuse(branch)?;
                Unwanted::refuse_in_history(&plan.brought(root)?)?;
                Ok(root.merge(&plan.merge(Owner::User, to, &changes))?.map(Integration::Merged))
            }
            MergeOutcome::Conflicts(paths) => Ok(is_reached(root, &plan)?.then_some(Integration::Conflict(paths))),
        }
    })
}

/// As with git, an edit in the way is reported before the conflict behind it. `false` if HEAD has moved meanwhile.
fn is_reached(root: &LockedTree, plan: &MergePlan) -> Result<bool> {
    let touched = root.changes(plan.bases.first().copied(), plan.tip)?;
    let touched: HashSet<_> = touched.into_iter().map(|change| change.path).collect();
    let mut rewritten = root.changes(plan.head.commit, plan.tip)?;
    rewritten.retain(|change| change.old.is_some() && touched.contains(&change.path));
    root.check_merge(&plan.merge(Owner::User, plan.tip, &rewritten))
}
