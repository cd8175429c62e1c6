//! Moving a checked-out branch to any commit, with its files. Uncommitted work stays, or the move is refused.

use std::collections::HashMap;

use crate::{
    error::{Code, Result, error},
    fault,
    fs::RepoPathBuf,
    git::{Change, Drafts, Head, Id, IndexLock, Prediction, Repository, Scope, Staged, Switch},
    tree::{
        guards,
        journal::{Hex, Landed, Merging, Step},
        lock::LockedTree,
        update::{overwrite, undo},
    },
    worktree::commit::Owner,
};

/// What becomes of an edit in a file that the move changes too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edits {
    Refuse,
    /// The two are merged, unless they conflict. The edit is then no longer staged.
    Carry,
}

#[derive(Clone, Copy)]
pub struct Move<'a> {
    pub from: &'a Head,
    pub to: Id,
    /// An item's submodules come along, and the user's stay, as under git.
    pub owner: Owner,
    pub edits: Edits,
    /// For the reflog.
    pub reason: &'a str,
    /// The landing that this move completes. After a kill, it is then made again rather than only undone.
    pub completes: Option<&'a Landed>,
}

/// Trees that have the edits: on top of HEAD, and on top of the commit that it moves to.
struct Carried {
    before: Staged,
    after: Id,
    changes: Vec<Change>,
}

impl Move<'_> {
    /// `false` if HEAD is no longer at `from`.
    pub fn make(self, locked: &LockedTree) -> Result<bool> {
        self.run(locked, false)
    }

    /// Rejects where [`make`](Self::make) would, and changes nothing. `to` may be just the commit's tree.
    pub fn check(self, locked: &LockedTree) -> Result<()> {
        self.run(locked, true).map(drop)
    }

    fn run(self, LockedTree { tree, journal }: &LockedTree, only_checks: bool) -> Result<bool> {
        let lock = &IndexLock::acquire(&tree.call, &tree.layout)?;
        if tree.head()? != *self.from {
            return Ok(false);
        }
        guards::require_nothing_unfinished(tree)?;
        let (mut staged, plain) = (tree.staged_changes()?, tree.changes(self.from.commit, self.to)?);
        let verdict = overwrite::require_none(tree, &plain, &staged);
        let has_edits = match &verdict {
            // A deleted file is in nobody's way, but its deletion would be lost.
            Ok(on_disk) => on_disk.len() < overwrite::files(&plain, |change| change.old).len(),
            Err(refusal) => refusal.code == Code::WouldOverwrite,
        };
        let scope = Scope::of(plain.iter().map(|change| change.path.clone()).collect());
        let carried = if has_edits && self.edits == Edits::Carry { self.carry(tree, &scope, &staged)? } else { None };
        let (from_tree, to_tree, changes, checked) = match &carried {
            None => (self.from.commit, self.to, &plain, &verdict?),
            Some(Carried { before, after, changes }) => {
                staged.retain(|change| !scope.contains(&change.path));
                (Some(before.tree), *after, changes, &overwrite::require_none(tree, changes, &staged)?)
            }
        };
        if only_checks {
            return Ok(true);
        }

        let edited = carried.as_ref().map(|carried| Hex(carried.before.tree));
        let merging =
            Merging { edited, ..Merging::new(self.owner, self.from.commit, self.to, to_tree, changes, checked) };
        let work = || {
            fault::point("switch-noted");
            if carried.is_some() {
                // Git replaces only files that are as the index has them.
                let drafts = Drafts::of(&tree.layout);
                tree.stage(self.from, &scope, &drafts).and_then(|_| drafts.publish()).and(drafts.discard())?;
            }
            let Self { from: head, to, reason, .. } = self;
            tree.switch(&Switch { head, to, from_tree, to_tree, changes, lock, checked, reason })?;
            lock.release();
            fault::point("switch-made");
            undo::complete(tree, &merging, to).map(|()| true)
        };
        let step = Step::Switch { merging: merging.clone(), completes: self.completes.cloned() };
        journal.journaled(&tree.call, step, work, || {
            lock.release();
            undo::undo(tree, &merging)
        })
    }

    /// `None` if no file in `scope` is edited.
    fn carry(self, tree: &Repository, scope: &Scope, staged: &[Change]) -> Result<Option<Carried>> {
        let (Some(from), drafts) = (self.from.commit, Drafts::of(&tree.layout)) else { return Ok(None) };
        let before = drafts.discard().and_then(|()| tree.stage(self.from, scope, &drafts));
        let before = drafts.discard().and(before)?;
        let refuse = |paths: Vec<RepoPathBuf>| {
            let top = tree.top().display();
            let clash = error!(WouldOverwrite, "Uncommitted work in {top} conflicts with changes of the base branch");
            Err(clash.with_paths(paths).advising("Commit it or move it away first"))
        };
        // A version that only the index has would be lost.
        let on_disk: HashMap<_, _> = before.changes.iter().map(|change| (&change.path, change.new)).collect();
        let is_lost = |change: &&Change| scope.contains(&change.path) && on_disk.get(&change.path) != Some(&change.new);
        let lost: Vec<_> = staged.iter().filter(is_lost).map(|change| change.path.clone()).collect();
        if !lost.is_empty() {
            return refuse(lost);
        }
        if before.changes.is_empty() {
            return Ok(None);
        }
        match tree.merge_trees(from, before.tree, self.to)? {
            Prediction::Conflicts(paths) => refuse(paths),
            Prediction::Clean { tree: after } => {
                Ok(Some(Carried { changes: tree.changes(Some(before.tree), after)?, before, after }))
            }
        }
    }
}
