//! Merging a branch into the root. The result is worked out first, so a conflict or a refusal touches nothing.

use std::{collections::HashSet, sync::Arc};

use super::{
    conflicts, guards,
    journal::{Hex, Merging, Step},
    lock::LockedTree,
    overwrite, unmerge,
    unwanted::Unwanted,
};
use crate::{
    error::{Result, error, fail},
    fault,
    fs::RepoPathBuf,
    git::{
        BranchName, Change, ChangedFile, Config, FastForward, Head, Id, Identities, Incoming, IndexLock, Merge,
        Prediction, Repository,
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

/// How a branch that has something to bring in relates to HEAD.
struct MergePlan<'a> {
    config: Arc<Config>,
    head: Head,
    branch: &'a BranchName,
    tip: Id,
    bases: Vec<Id>,
    is_fast_forward: bool,
}

impl<'a> MergePlan<'a> {
    /// `None` if there is nothing to merge. `onto` is the branch that the root must be on.
    fn find(root: &Repository, branch: &'a BranchName, onto: Option<&str>) -> Result<Option<Self>> {
        let Some(tip) = root.branch_tip(branch)? else { return Ok(None) };
        let head = root.head()?;
        if let Some(onto) = onto.filter(|onto| head.branch.as_deref() != Some(onto)) {
            if root.count_commits(tip, base_commit(root, onto)?.as_slice())? == 0 {
                return Ok(None);
            }
            guards::require_on_branch(root, onto)?;
        }
        let bases = head.commit.map(|commit| root.merge_bases(commit, tip)).transpose()?.unwrap_or_default();
        if bases.contains(&tip) {
            return Ok(None);
        }
        let is_behind = head.commit.is_none_or(|commit| bases.contains(&commit));
        let config = root.config()?;
        let is_fast_forward = match config.fast_forward(head.branch.as_deref()) {
            FastForward::Only if !is_behind => fail!(
                GitFailed,
                "{branch} cannot be fast-forwarded into {}, and git is set to allow nothing else (merge.ff)",
                root.top().display()
            ),
            FastForward::Never => head.commit.is_none(),
            _ => is_behind,
        };
        Ok(Some(Self { config, head, branch, tip, bases, is_fast_forward }))
    }

    fn incoming(&self) -> Incoming<'_> {
        Incoming { head: &self.head, branch: self.branch, tip: self.tip, is_checked_out: true, message: None }
    }

    /// A conflict that was committed on the branch, as by an eviction, counts like one that the merge would have.
    fn predict(&self, root: &Repository) -> Result<Outlook> {
        let from = self.head.commit;
        let mut open = conflicts::committed(root, self.tip, &self.bases)?;
        let merged = if self.is_fast_forward {
            Prediction::Clean { tree: self.tip }
        } else {
            root.predict_merge(self.incoming())?
        };
        match merged {
            Prediction::Conflicts(paths) => open.extend(paths),
            Prediction::Clean { tree } => {
                let changes = root.changes(from, tree)?;
                open.extend(
                    from.map(|from| conflicts::labelled(root, from, tree, &changes)).transpose()?.unwrap_or_default(),
                );
                if open.is_empty() {
                    return Ok(Outlook::Clean { to: tree, changes });
                }
            }
        }
        Ok(Outlook::Conflicts(sorted(open)))
    }
}

enum Outlook {
    /// `to` is the commit or tree that `changes` lead to from HEAD.
    Clean {
        to: Id,
        changes: Vec<Change>,
    },
    Conflicts(Vec<RepoPathBuf>),
}

/// A branch by that name wins over any other meaning.
pub fn base_commit(root: &Repository, base: &str) -> Result<Option<Id>> {
    match BranchName::new(base).ok().map(|branch| root.branch_tip(&branch)).transpose()?.flatten() {
        None if root.branch()?.as_deref() != Some(base) => root.resolve(base),
        tip => Ok(tip),
    }
}

pub fn preview(root: &Repository, branch: &BranchName, onto: &str) -> Result<Preview> {
    let Some(plan) = MergePlan::find(root, branch, Some(onto))? else { return Ok(Preview::default()) };
    let conflicts = if let Outlook::Conflicts(paths) = plan.predict(root)? { paths } else { Vec::new() };
    Ok(Preview { files: root.diff(plan.head.commit, plan.tip)?.files, conflicts })
}

pub fn integrate(locked: &LockedTree, branch: &BranchName, onto: Option<&str>) -> Result<Integration> {
    let LockedTree { tree: root, journal } = locked;
    // All that follows is checked under the lock, though having nothing to merge does not need it.
    let lock = IndexLock::acquire(&root.call, &root.layout);
    let Some(plan) = MergePlan::find(root, branch, onto)? else { return Ok(Integration::Empty) };
    let (lock, from, tip) = (lock?, plan.head.commit, plan.tip);
    guards::require_nothing_unfinished(root)?;
    let staged = root.staged_changes()?;
    if !plan.is_fast_forward {
        require_ready_for_merge_commit(root, &plan.config, &staged)?;
    }
    let (to, changes) = match plan.predict(root)? {
        Outlook::Clean { to, changes } => (to, changes),
        Outlook::Conflicts(paths) => {
            // As with git, an edit in the way is reported before the conflict behind it.
            let touched: HashSet<_> =
                root.changes(plan.bases.first().copied(), tip)?.into_iter().map(|change| change.path).collect();
            let is_rewritten = |change: &Change| change.old.is_some() && touched.contains(&change.path);
            let changes: Vec<_> = root.changes(from, tip)?.into_iter().filter(is_rewritten).collect();
            return overwrite::require_none(root, &changes, &staged).map(|_| Integration::Conflict(paths));
        }
    };
    Unwanted::among(root, &changes, to)?.refuse(branch)?;
    let checked = overwrite::require_none(root, &changes, &staged)?;

    let absent =
        overwrite::files(&changes, |change| change.old).into_iter().filter(|(path, _)| !checked.contains_key(path));
    let merging = Merging {
        from: from.map(Hex),
        tip: Hex(tip),
        to: Hex(to),
        absent: absent.map(|(path, _)| path.to_string()).collect(),
    };
    let work = || {
        fault::point("merge-noted");
        let tree = (!plan.is_fast_forward).then_some(to);
        let merged =
            root.merge(&Merge { incoming: plan.incoming(), tree, changes: &changes, lock: &lock, checked: &checked });
        lock.release();
        root.call.pass_point_of_no_return();
        let conflicts = merged.map_err(|refusal| unmerge::set_edits_aside(root, &merging, refusal))?;
        fault::point("merge-made");
        if !conflicts.is_empty() {
            return unmerge::undo(root, &merging).map(|()| Integration::Conflict(sorted(conflicts)));
        }
        match root.head()?.commit.filter(|now| from != Some(*now)) {
            Some(merged) => Ok(Integration::Merged(merged)),
            None => fail!(GitFailed, "git merge left {} without the commits of {branch}", root.top().display()),
        }
    };
    let outcome =
        journal.journaled(&root.call, Step::Merge(merging.clone()), work, || unmerge::undo(root, &merging))?;
    root.maintain(&plan.config);
    Ok(outcome)
}

fn require_ready_for_merge_commit(root: &Repository, config: &Config, staged: &[Change]) -> Result<()> {
    let top = root.top().display();
    if !Identities::configured(config, root.call.environment()).are_known() {
        fail!(NoIdentity, "A merge commit needs an identity. Set user.name and user.email in {top}");
    }
    if !staged.is_empty() {
        let refusal = error!(UncommittedWork, "{top} has staged changes, which a merge commit would take in");
        return Err(refusal.with_paths(staged.iter().map(|change| &change.path)));
    }
    Ok(())
}

fn sorted(mut paths: Vec<RepoPathBuf>) -> Vec<RepoPathBuf> {
    paths.sort();
    paths.dedup();
    paths
}
