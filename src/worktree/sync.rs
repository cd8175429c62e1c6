//! Merging the base branch into an item, where a conflict stays for the agent to resolve.

use super::{
    item::IsolatedWorktree,
    land::plan::{MergePlan, until_head_stays},
};
use crate::{
    error::{Result, fail},
    git::{BranchName, Id, Prediction},
    tree::{Intent, LockedTree, Owner, Synced, guards, refused_commit},
};

impl IsolatedWorktree {
    /// It fast-forwards when it can and merges otherwise. `merge.ff` is for the history of the branch that others share.
    pub fn sync(&self) -> Result<Synced> {
        let root = self.root()?;
        let tree = self.lock_tree(Intent::Work(self.branch()?))?;
        let Some(tip) = self.base_commit(&root)? else {
            if root.branch()?.as_deref() == Some(&self.base) {
                return Ok(Synced::Current);
            }
            fail!(WrongBranch, "{} has no branch {} to sync with", root.top().display(), self.base);
        };
        let untold = tree.take_untold_conflicts()?;
        if !untold.is_empty() {
            return Ok(Synced::Conflict(untold));
        }
        let base = BranchName::new(&self.base).or_else(|_| BranchName::new(&tip.to_string()))?;
        refused_commit::keeping(&tree, || until_head_stays(self.branch()?, || sync(&tree, &base, tip)))
    }

    pub fn abort_sync(&self) -> Result<()> {
        self.lock_tree(Intent::Work(self.branch()?))?.abort_sync()
    }
}

/// `None` if the agent has moved HEAD meanwhile.
fn sync(tree: &LockedTree, base: &BranchName, tip: Id) -> Result<Option<Synced>> {
    guards::require_nothing_unfinished(tree)?;
    let Some(plan) = MergePlan::new(tree, tree.head()?, base, tip)? else { return Ok(Some(Synced::Current)) };
    plan.require_identity(tree)?;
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
