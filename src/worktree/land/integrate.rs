//! Merging a branch into a working tree. The result is worked out first, so a conflict or a refusal touches nothing.

use std::{collections::HashSet, sync::Arc};

use crate::{
    error::{Result, error, fail},
    fault,
    fs::RepoPathBuf,
    git::{
        BranchName, Change, ChangedFile, Config, FastForward, Head, Id, Identities, Incoming, IndexLock, Merge,
        Prediction, Repository,
    },
    tree::{
        guards,
        journal::{Merging, Step},
        lock::LockedTree,
        update::{overwrite, undo},
    },
    worktree::commit::{Owner, conflicts, unwanted::Unwanted},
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

/// How a branch that has something to bring in relates to `head`.
pub struct MergePlan {
    pub config: Arc<Config>,
    /// Only a plan for a working tree's own HEAD can be applied.
    pub head: Head,
    pub branch: BranchName,
    pub tip: Id,
    pub bases: Vec<Id>,
    pub is_fast_forward: bool,
    /// Of a merge commit, in place of git's default.
    pub message: Option<String>,
}

pub enum Outlook {
    /// `to` is the commit or tree that `changes` lead to from `head`.
    Clean {
        to: Id,
        changes: Vec<Change>,
    },
    Conflicts(Vec<RepoPathBuf>),
}

impl MergePlan {
    /// `None` if there is nothing to merge. It fast-forwards if it can.
    pub fn new(repository: &Repository, head: Head, branch: &BranchName, tip: Id) -> Result<Option<Self>> {
        let bases = head.commit.map(|commit| repository.merge_bases(commit, tip)).transpose()?.unwrap_or_default();
        if bases.contains(&tip) {
            return Ok(None);
        }
        let (config, is_fast_forward) = (repository.config()?, head.commit.is_none_or(|it| bases.contains(&it)));
        Ok(Some(Self { config, head, branch: branch.clone(), tip, bases, is_fast_forward, message: None }))
    }

    /// Into the root's HEAD. `onto` is the branch that the root must be on.
    fn into_root(root: &Repository, branch: &BranchName, onto: Option<&str>) -> Result<Option<Self>> {
        let Some(tip) = root.branch_tip(branch)? else { return Ok(None) };
        let head = root.head()?;
        if let Some(onto) = onto.filter(|onto| head.branch.as_deref() != Some(onto)) {
            if root.count_commits(tip, base_commit(root, onto)?.as_slice())? == 0 {
                return Ok(None);
            }
            guards::require_on_branch(root, onto)?;
        }
        Self::new(root, head, branch, tip)
    }

    /// Git's settings may forbid a fast-forward, or all else.
    pub fn follow_settings(&mut self) -> Result<()> {
        let (branch, target) = (&self.branch, self.head.branch.as_deref());
        match self.config.fast_forward(target) {
            FastForward::Only if !self.is_fast_forward => fail!(
                GitFailed,
                "{branch} cannot be fast-forwarded into {}, and git is set to allow nothing else (merge.ff)",
                target.unwrap_or("HEAD")
            ),
            FastForward::Never => self.is_fast_forward = self.head.commit.is_none(),
            _ => {}
        }
        Ok(())
    }

    pub fn incoming(&self) -> Incoming<'_> {
        let Self { head, branch, tip, message, .. } = self;
        Incoming { head, branch, tip: *tip, is_checked_out: true, message: message.as_deref() }
    }

    /// After a fast-forward, the "tree" is the branch's commit.
    pub fn predict(&self, repository: &Repository) -> Result<Prediction> {
        if self.is_fast_forward {
            return Ok(Prediction::Clean { tree: self.tip });
        }
        let is_checked_out = repository.branch()? == self.head.branch;
        repository.predict_merge(Incoming { is_checked_out, ..self.incoming() })
    }

    /// A conflict that was committed on the branch, as by an eviction, counts like one that the merge would have.
    pub fn outlook(&self, repository: &Repository, prediction: Prediction) -> Result<Outlook> {
        let from = self.head.commit;
        let mut open = conflicts::committed(repository, self.tip, &self.bases)?;
        match prediction {
            Prediction::Conflicts(paths) => open.extend(paths),
            Prediction::Clean { tree } => {
                let changes = repository.changes(from, tree)?;
                let labelled = from.map(|from| conflicts::labelled(repository, from, tree, &changes));
                open.extend(labelled.transpose()?.unwrap_or_default());
                if open.is_empty() {
                    return Ok(Outlook::Clean { to: tree, changes });
                }
            }
        }
        Ok(Outlook::Conflicts(sorted(open)))
    }

    /// Gives what is staged. The caller holds the index's lock.
    pub fn require_ready(&self, tree: &Repository) -> Result<Vec<Change>> {
        guards::require_nothing_unfinished(tree)?;
        let staged = tree.staged_changes()?;
        if self.is_fast_forward {
            return Ok(staged);
        }
        self.merge_identities(tree)?;
        if !staged.is_empty() {
            let top = tree.top().display();
            let refusal = error!(UncommittedWork, "{top} has staged changes, which a merge commit would take in");
            return Err(refusal.with_paths(staged.iter().map(|change| &change.path)));
        }
        Ok(staged)
    }

    pub fn merge_identities(&self, repository: &Repository) -> Result<Identities> {
        let (identities, top) = (Identities::configured(&self.config, repository.call.environment()), repository.top());
        if !identities.are_known() {
            fail!(NoIdentity, "A merge commit needs an identity. Set user.name and user.email in {}", top.display());
        }
        Ok(identities)
    }

    /// Makes the merge, whose `changes` lead to `to`. `lock` has been held since `staged` was read.
    pub fn apply(
        &self,
        LockedTree { tree, journal }: &LockedTree,
        owner: Owner,
        lock: &IndexLock,
        staged: &[Change],
        to: Id,
        changes: &[Change],
    ) -> Result<Integration> {
        let (from, checked) = (self.head.commit, &overwrite::require_none(tree, changes, staged)?);
        let merging = Merging::new(owner, from, self.tip, to, changes, checked);
        let work = || {
            fault::point("merge-noted");
            let result = (!self.is_fast_forward).then_some(to);
            let merged = tree.merge(&Merge { incoming: self.incoming(), tree: result, changes, lock, checked });
            lock.release();
            tree.call.pass_point_of_no_return();
            let conflicts = merged.map_err(|refusal| undo::set_edits_aside(tree, &merging, refusal))?;
            fault::point("merge-made");
            if !conflicts.is_empty() {
                return undo::undo(tree, &merging).map(|()| Integration::Conflict(sorted(conflicts)));
            }
            match tree.head()?.commit.filter(|now| from != Some(*now)) {
                Some(merged) => undo::complete(tree, &merging, merged).map(|()| Integration::Merged(merged)),
                None => {
                    fail!(GitFailed, "git merge left {} without the commits of {}", tree.top().display(), self.branch)
                }
            }
        };
        let outcome =
            journal.journaled(&tree.call, Step::Merge(merging.clone()), work, || undo::undo(tree, &merging))?;
        tree.maintain(&self.config);
        Ok(outcome)
    }
}

/// A branch by that name wins over any other meaning.
pub fn base_commit(root: &Repository, base: &str) -> Result<Option<Id>> {
    match BranchName::new(base).ok().map(|branch| root.branch_tip(&branch)).transpose()?.flatten() {
        None if root.branch()?.as_deref() != Some(base) => root.resolve(base),
        tip => Ok(tip),
    }
}

/// The base branch need not be checked out.
pub fn preview(root: &Repository, branch: &BranchName, onto: &str) -> Result<Preview> {
    let base = BranchName::new(onto).ok();
    let plan = match (base.as_ref().map(|base| root.branch_tip(base)).transpose()?.flatten(), root.branch_tip(branch)?)
    {
        (commit @ Some(_), Some(tip)) => MergePlan::new(root, Head { branch: base, commit }, branch, tip)?,
        _ => MergePlan::into_root(root, branch, Some(onto))?,
    };
    let Some(mut plan) = plan else { return Ok(Preview::default()) };
    plan.follow_settings()?;
    let outlook = plan.outlook(root, plan.predict(root)?)?;
    let conflicts = if let Outlook::Conflicts(paths) = outlook { paths } else { Vec::new() };
    Ok(Preview { files: root.diff(plan.head.commit, plan.tip)?.files, conflicts })
}

pub fn integrate(locked: &LockedTree, branch: &BranchName, onto: Option<&str>) -> Result<Integration> {
    let root = &locked.tree;
    // All that follows is checked under the lock, though having nothing to merge does not need it.
    let lock = IndexLock::acquire(&root.call, &root.layout);
    let Some(mut plan) = MergePlan::into_root(root, branch, onto)? else { return Ok(Integration::Empty) };
    plan.follow_settings()?;
    let (lock, staged) = (lock?, plan.require_ready(root)?);
    match plan.outlook(root, plan.predict(root)?)? {
        Outlook::Clean { to, changes } => {
            Unwanted::among(root, &changes, to)?.refuse(branch)?;
            plan.apply(locked, Owner::User, &lock, &staged, to, &changes)
        }
        Outlook::Conflicts(paths) => {
            // As with git, an edit in the way is reported before the conflict behind it.
            let touched: HashSet<_> =
                root.changes(plan.bases.first().copied(), plan.tip)?.into_iter().map(|change| change.path).collect();
            let is_rewritten = |change: &Change| change.old.is_some() && touched.contains(&change.path);
            let changes: Vec<_> = root.changes(plan.head.commit, plan.tip)?.into_iter().filter(is_rewritten).collect();
            overwrite::require_none(root, &changes, &staged).map(|_| Integration::Conflict(paths))
        }
    }
}

pub fn sorted(mut paths: Vec<RepoPathBuf>) -> Vec<RepoPathBuf> {
    paths.sort();
    paths.dedup();
    paths
}
