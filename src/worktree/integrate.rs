//! Merging a branch into the root. The result is worked out first, so a conflict or a refusal touches nothing.

use std::collections::HashSet;

use super::{
    guards::{self, listed},
    journal::{Hex, Merging, Step},
    overwrite,
    turn::{self, Turn},
    unmerge,
};
use crate::{
    error::{Result, fail},
    fault,
    git::{Change, ChangedFile, FastForward, Head, Id, Identities, Incoming, Merge, Prediction, RepoPath, Repository},
};

pub enum Integration {
    Merged(Id),
    /// Sorted.
    Conflict(Vec<RepoPath>),
    Empty,
}

#[derive(Default)]
pub struct Preview {
    pub files: Vec<ChangedFile>,
    pub conflicts: Vec<RepoPath>,
}

/// How a branch that has something to bring in relates to HEAD.
struct Approach {
    head: Head,
    tip: Id,
    base: Option<Id>,
    is_fast_forward: bool,
}

impl Approach {
    /// `None` if there is nothing to merge. `onto` is the branch that the root must be on.
    fn find(root: &Repository, branch: &str, onto: Option<&str>) -> Result<Option<Self>> {
        let Some(tip) = root.branch_tip(branch)? else { return Ok(None) };
        let head = root.head()?;
        if let Some(onto) = onto.filter(|onto| head.branch.as_deref() != Some(onto)) {
            if root.count_commits(tip, base_commit(root, onto)?)? == 0 {
                return Ok(None);
            }
            guards::require_on_branch(root, onto)?;
        }
        let bases = head.commit.map(|commit| root.merge_bases(commit, tip)).transpose()?.unwrap_or_default();
        if bases.contains(&tip) {
            return Ok(None);
        }
        let is_behind = head.commit.is_none_or(|commit| bases.contains(&commit));
        let is_fast_forward = match root.config()?.fast_forward(head.branch.as_deref()) {
            FastForward::Only if !is_behind => fail!(
                GitFailed,
                "{branch} cannot be fast-forwarded into {}, and git is set to allow nothing else (merge.ff)",
                root.top().display()
            ),
            FastForward::Never => head.commit.is_none(),
            _ => is_behind,
        };
        Ok(Some(Self { head, tip, base: bases.first().copied(), is_fast_forward }))
    }

    fn incoming<'a>(&'a self, branch: &'a str) -> Incoming<'a> {
        Incoming { head: &self.head, branch, tip: self.tip }
    }
}

/// A branch by that name wins over any other meaning.
pub fn base_commit(root: &Repository, base: &str) -> Result<Option<Id>> {
    match root.branch_tip(base)? {
        None if root.head()?.branch.as_deref() != Some(base) => root.resolve(base),
        tip => Ok(tip),
    }
}

pub fn preview(root: &Repository, branch: &str, onto: &str) -> Result<Preview> {
    let Some(approach) = Approach::find(root, branch, Some(onto))? else { return Ok(Preview::default()) };
    let prediction = (!approach.is_fast_forward).then(|| root.predict_merge(approach.incoming(branch))).transpose()?;
    let conflicts = if let Some(Prediction::Conflicts(paths)) = prediction { sorted(paths) } else { Vec::new() };
    Ok(Preview { files: root.diff(approach.head.commit, approach.tip)?.files, conflicts })
}

pub fn integrate(Turn { tree: root, journal }: &Turn, branch: &str, onto: Option<&str>) -> Result<Integration> {
    let Some(approach) = Approach::find(root, branch, onto)? else { return Ok(Integration::Empty) };
    let (incoming, from, tip) = (approach.incoming(branch), approach.head.commit, approach.tip);
    guards::require_nothing_unfinished(root)?;
    let staged = root.staged_changes()?;
    let mut tree = None;
    if !approach.is_fast_forward {
        require_ready_for_merge_commit(root, &staged)?;
        match root.predict_merge(incoming)? {
            Prediction::Clean { tree: merged } => tree = Some(merged),
            Prediction::Conflicts(paths) => {
                // As with git, an edit in the way is reported before the conflict behind it.
                let touched: HashSet<_> =
                    root.changes(approach.base, tip)?.into_iter().map(|change| change.path).collect();
                let is_rewritten = |change: &Change| change.old.is_some() && touched.contains(&change.path);
                let changes: Vec<_> = root.changes(from, tip)?.into_iter().filter(is_rewritten).collect();
                overwrite::require_none(root, &changes, &staged)?;
                return Ok(Integration::Conflict(sorted(paths)));
            }
        }
    }
    let to = tree.unwrap_or(tip);
    let changes = root.changes(from, to)?;
    overwrite::require_none(root, &changes, &staged)?;

    let merging =
        Merging { from: from.map(Hex), tip: Hex(tip), to: Hex(to), absent: unmerge::absent_files(root, &changes)? };
    let work = || {
        fault::point("merge-noted");
        let merged = root.merge(&Merge { incoming, tree, changes: &changes });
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
    turn::noted(journal, Step::Merge(merging.clone()), work, || unmerge::undo(root, &merging))
}

fn require_ready_for_merge_commit(root: &Repository, staged: &[Change]) -> Result<()> {
    let top = root.top().display();
    if !Identities::configured(&*root.config()?, root.call.environment()).are_known() {
        fail!(NoIdentity, "A merge commit needs an identity. Set user.name and user.email in {top}");
    }
    if !staged.is_empty() {
        let paths: Vec<_> = staged.iter().map(|change| change.path.clone()).collect();
        fail!(UncommittedWork, "{top} has staged changes, which a merge commit would take in: {}", listed(&paths));
    }
    Ok(())
}

fn sorted(mut paths: Vec<RepoPath>) -> Vec<RepoPath> {
    paths.sort();
    paths.dedup();
    paths
}
