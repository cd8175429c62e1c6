//! Bringing an item up to its base: by a merge, whose conflict stays for the agent to resolve, or by a rebase.

use super::{
    item::{IsolatedWorktree, no_base},
    land::{
        floor::Floor,
        plan::{MergePlan, until_head_stays},
        rebase,
        writer::Writer,
    },
    own::{base, forks},
};
use crate::{
    error::{Result, fail},
    git::{BranchName, Head, Id, Prediction},
    tree::{
        Fork, Intent, ItemRecord, LockedBranch, LockedTree, OnEdit, Owner, Rewrites, Switch, Synced,
        folder::not_a_worktree, guards, refused_commit,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyncStrategy {
    Merge,
    Rebase,
}

impl SyncStrategy {
    pub fn named(name: Option<&str>) -> Result<Self> {
        match name {
            None | Some("merge") => Ok(Self::Merge),
            Some("rebase") => Ok(Self::Rebase),
            Some(other) => fail!(InvalidArgument, "strategy must be 'merge' or 'rebase', but got {other:?}"),
        }
    }
}

impl IsolatedWorktree {
    /// It fast-forwards when it can, whatever the strategy. `merge.ff` is for the history of the branch that others share.
    pub fn sync(&self, strategy: SyncStrategy) -> Result<Synced> {
        let (root, branch) = (self.root()?, self.branch()?);
        let own = LockedBranch::under(self.lock_worktree(Intent::Work(branch))?, branch)?;
        let tree = own.tree().ok_or_else(|| not_a_worktree(&self.folder))?;
        let Some(tip) = self.base_commit(&root)? else {
            let is_unborn = base::is_unborn(&root, &self.base)?;
            return if is_unborn { Ok(Synced::Current) } else { Err(no_base(&root, &self.base, "sync with")) };
        };
        let untold = tree.take_untold_conflicts()?;
        if !untold.is_empty() {
            return Ok(Synced::Conflict(untold));
        }
        let base = BranchName::new(&self.base).or_else(|_| BranchName::new(&tip.to_string()))?;
        let attempt = || {
            guards::require_nothing_unfinished(tree)?;
            let onto = Head { branch: None, commit: Some(tip) };
            let at = if strategy == SyncStrategy::Rebase { tree.head()?.commit } else { None };
            match at.map(|at| MergePlan::new(tree, onto, branch, at)).transpose()?.flatten() {
                Some(plan) => rebase(&own, plan, &self.base),
                None => merge(tree, &base, tip),
            }
        };
        let synced = refused_commit::keeping(tree, || until_head_stays(branch, attempt))?;
        if !matches!((&synced, strategy), (Synced::Conflict(_), SyncStrategy::Rebase)) {
            ItemRecord::update(tree, branch, |record| record.synced = Some(Fork::new(tip, &self.base)));
        }
        Ok(synced)
    }

    pub fn abort_sync(&self) -> Result<()> {
        self.lock_tree(Intent::Work(self.branch()?))?.abort_sync()
    }
}

/// `None` if the agent has moved HEAD meanwhile.
fn merge(tree: &LockedTree, base: &BranchName, tip: Id) -> Result<Option<Synced>> {
    let Some(mut plan) = MergePlan::new(tree, tree.head()?, base, tip)? else { return Ok(Some(Synced::Current)) };
    plan.require_identity(tree)?;
    plan.skip_landed_of_head(tree)?;
    let to = match (plan.predict(tree)?, plan.head.commit) {
        (Prediction::Clean { tree }, _) => tree,
        (Prediction::Conflicts(_), None) => fail!(Internal, "A branch without commits has a conflict"),
        (Prediction::Conflicts(_), Some(from)) => {
            let merged = tree.merge_with_markers(plan.incoming())?;
            if !merged.conflicts.is_empty() {
                let is_left = tree.leave_conflicts(plan.incoming(), from, &merged)?;
                return Ok(is_left.then(|| Synced::Conflict(merged.conflicts.into_iter().map(|it| it.path).collect())));
            }
            merged.tree
        }
    };
    let changes = tree.changes(plan.head.commit, to)?;
    Ok(tree.merge(&plan.merge(Owner::Item, to, &changes))?.map(Synced::Updated))
}

/// `plan` is that of landing the item on its base. `None` if the agent has moved HEAD meanwhile.
fn rebase(own: &LockedBranch, mut plan: MergePlan, base: &str) -> Result<Option<Synced>> {
    let tree = own.repository();
    plan.skip_landed(tree)?;
    let Some(floor) = Floor::of(tree, &plan, base)? else {
        fail!(
            MergeConflict,
            "{base} conflicts with its upstream, whose commits {} has. Pull first, or sync by a merge",
            own.name
        );
    };
    if plan.is_fast_forward && rebase::is_done(tree, &plan, floor)? {
        return Ok(Some(Synced::Current));
    }
    let rebase::Replay { outcome, picks, is_dropping } = rebase::replay(tree, &plan, floor)?;
    if let Prediction::Conflicts(paths) = outcome {
        return Ok(Some(Synced::Conflict(paths)));
    }
    let line = tree.call.step("commit", || rebase::write(&Writer::new(own, &plan.config), &picks, floor))?;
    let Some(&to) = line.last() else { fail!(Internal, "A rebase has neither a base nor a commit") };
    plan.note_rewrite(tree, to)?;
    // An item that was stacked on this one may land the originals first.
    let copies = picks.iter().zip(&line[1..]).filter(|(pick, _)| pick.is_exact);
    Rewrites::append(&tree.layout, copies.map(|(pick, copy)| (*copy, pick.commit.id)))?;
    if is_dropping {
        own.keep_commits(plan.tip, to)?;
    }
    // The commits that the item was started on have been copied too, unless they have landed.
    let own_commits = forks::past_others(tree, &own.name, plan.range(tree)?)?;
    let fork = line.get(picks.iter().take_while(|pick| !own_commits.contains(&pick.commit.id)).count()).copied();
    let (from, reason) = (&own.at(Some(plan.tip)), &format!("sync: rebase onto {base}"));
    if !own.advance(Switch { from, to, owner: Owner::Item, on_edit: OnEdit::Carry, reason })? {
        return Ok(None);
    }
    ItemRecord::update(tree, &own.name, |record| record.fork = fork.map(|fork| Fork::new(fork, "")));
    Ok(Some(Synced::Updated(to)))
}
