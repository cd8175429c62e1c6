//! Bringing the files and the index from HEAD to another tree, before HEAD moves there.

use std::collections::HashMap;

use crate::{
    error::{Code, Error, Result, error},
    fault,
    fs::stamp::Stamp,
    git::{Change, EntryUpdate, Head, Id, IfDamaged, IndexEdit, IndexLock, ObjectKind, Repository, Status, WriteVerbs},
    tree::{
        guards,
        journal::{
            guard::{Displaced, Guard},
            step::{Merging, Step},
        },
        locked::{LockedTree, Owner},
        submodules,
        update::{
            backups::Backups,
            plan::{self, Edits, OnEdit, Update},
            undo::{After, holding},
        },
    },
};

/// Git runs these after it has written the index, and around each write to a ref.
const WATCHING_HOOKS: [&str; 2] = ["post-index-change", "reference-transaction"];

pub struct Destination<'a> {
    pub from: &'a Head,
    /// The commit that HEAD is to have.
    pub tip: Id,
    /// The commit or tree that `changes` lead to.
    pub to: Id,
    pub changes: &'a [Change],
    pub owner: Owner,
    pub on_edit: OnEdit,
    /// A merge commit would take in whatever is staged.
    pub makes_merge_commit: bool,
}

/// A checkout that nothing stands in the way of. It holds the index's lock.
pub struct Checkout<'a> {
    tree: &'a LockedTree,
    pub lock: IndexLock,
    pub update: Update,
    pub merging: Merging,
    /// The index's entries that differ from HEAD's.
    staged: Vec<EntryUpdate>,
    /// Whether a hook may run, which must find the index unlocked.
    has_hooks: bool,
    /// These get the replaced files too, once the checkout stands.
    pub lasting_backups: Option<Backups>,
}

impl<'a> Checkout<'a> {
    /// Applies the guards, and changes nothing. `None` if HEAD is no longer at `from`.
    pub fn prepare(tree: &'a LockedTree, destination: &Destination<'_>) -> Result<Option<Self>> {
        let &Destination { from, tip, to, changes, owner, on_edit, .. } = destination;
        let lock = IndexLock::acquire(&tree.call, &tree.layout)?;
        if tree.head()? != *from {
            return Ok(None);
        }
        guards::require_nothing_unfinished(tree)?;
        let (edits, status) = Edits::by_status(tree, changes)?;
        status.require_merged()?;
        if destination.makes_merge_commit {
            require_nothing_staged(tree, &status)?;
        }
        let on_edit = if is_only_staged_already(tree, &status, changes, &edits)? { OnEdit::Carry } else { on_edit };
        let mut update = Update::plan(tree, (from.commit, to), changes, edits, on_edit)?;
        update.index = IndexEdit { tree: Some(to), ..IndexEdit::of(changes) };

        let mut before = changes.to_vec();
        if let Some(carried) = update.carried {
            require_staged_on_disk(tree, &status, changes, carried.before)?;
            before = tree.changes(Some(carried.before), carried.after)?;
        }
        let tracked = plan::files(&before, |change| change.old).into_iter().map(|(path, _)| path);
        let merging = Merging {
            from: from.commit,
            tip,
            to: update.carried.map_or(to, |carried| carried.after),
            absent: tracked.filter(|path| !update.stamps.contains_key(*path)).map(ToString::to_string).collect(),
            edited: update.carried.map(|carried| carried.before),
            is_items: owner == Owner::Item,
        };
        let staged = status.staged().iter().map(EntryUpdate::pending).collect();
        let mut checkout = Self { tree, lock, update, merging, staged, has_hooks: false, lasting_backups: None };
        checkout.expect_hooks(&WATCHING_HOOKS, changes)?;
        Ok(Some(checkout))
    }

    /// Whether any of these hooks may run. Without git, the call then fails before its first change.
    pub fn expect_hooks(&mut self, names: &[&str], changes: &[Change]) -> Result<bool> {
        let Some(name) = self.tree.hooks()?.first_that_may_run(names, changes) else { return Ok(false) };
        self.has_hooks = true;
        self.tree.require_git(&format!("its {name} hook")).map(|()| true)
    }

    /// Updates the files and the index, and runs `conclude`, which moves HEAD. If that fails, all is undone.
    pub fn run<T>(self, step: &Step, phase: &'static str, conclude: impl FnOnce() -> Result<T>) -> Result<T> {
        let (guard, value) = self.begin(step, phase, conclude)?;
        self.lock.release();
        let finish = || {
            fault::point("head-moved");
            if let Some(lasting) = &self.lasting_backups {
                Backups::of(&self.tree.layout).share_with(lasting, self.update.stamps.keys().map(|path| &**path));
            }
            self.tree.release_backups(&self.update);
            complete(self.tree, &self.merging).map(|()| value)
        };
        // A switch is only ever a part of a landing.
        if matches!(step, Step::Switch { .. }) { guard.commit_part(finish) } else { guard.commit(finish) }
    }

    /// As [`run`](Self::run), but leaves it to the caller to commit the step.
    pub fn begin<T>(
        &self,
        step: &Step,
        phase: &'static str,
        conclude: impl FnOnce() -> Result<T>,
    ) -> Result<(Guard<'a>, T)> {
        let tree = self.tree;
        let guard = tree.journal.begin(&tree.call, step)?;
        fault::point("checkout-noted");
        let is_needed = !self.update.index.entries.is_empty();
        if is_needed && let Err(failure) = tree.update(&self.update, &self.lock, phase) {
            let is_undone = failure.stuck.is_empty();
            return Err(guard.roll_back(failure.cause, || if is_undone { Ok(None) } else { self.undo(None) }));
        }
        let written = tree.index_stamp().filter(|_| is_needed);
        if self.has_hooks {
            self.lock.release();
            tree.announce_index();
        }
        match conclude() {
            Ok(value) => Ok((guard, value)),
            Err(failure) => Err(guard.roll_back(failure, || self.undo(written))),
        }
    }

    fn undo(&self, written: Option<Stamp>) -> Result<Displaced> {
        self.lock.release();
        take_back(self.tree, &self.merging, After::Failure { index: &self.staged, written })
    }
}

impl LockedTree {
    /// Follows an update, once the index is unlocked. As under git, the hook cannot refuse.
    pub(super) fn announce_index(&self) {
        let _ = self.hooks().and_then(|hooks| hooks.run(WATCHING_HOOKS[0], &["1".as_ref(), "0".as_ref()]));
    }
}

fn require_nothing_staged(tree: &Repository, status: &Status) -> Result<()> {
    let staged = status.staged();
    if staged.is_empty() {
        return Ok(());
    }
    let top = tree.top().display();
    let refusal = error!(UncommittedWork, "{top} has staged changes, which a merge commit would take in");
    Err(refusal.with_paths(staged.iter().map(|change| &change.path)))
}

/// Whether all that is in the way is files that are staged, and on disk, just as the changes would leave them.
fn is_only_staged_already(tree: &Repository, status: &Status, changes: &[Change], edits: &Edits) -> Result<bool> {
    let is_alike =
        |change: &&Change| status.get(&change.path).is_some_and(|it| it.is_staged() && it.index == change.new);
    let alike: Vec<_> = changes.iter().filter(is_alike).cloned().collect();
    if alike.is_empty() {
        return Ok(false);
    }
    let stamps = plan::stamps_of(tree, alike.iter().map(|change| &*change.path))?;
    let mut settled = holding(tree, &stamps, plan::files(&alike, |change| change.new))?;
    let gone = alike.iter().filter(|change| change.new.is_none() && !stamps.contains_key(&change.path));
    settled.extend(gone.map(|change| change.path.clone()));
    let untracked = plan::untracked_in_the_way(tree, changes)?;
    Ok(untracked.iter().chain(&edits.modified).chain(&edits.deleted).all(|path| settled.contains(path)))
}

/// Only the files' edits are carried, so a version that is just in the index would be lost.
fn require_staged_on_disk(tree: &Repository, status: &Status, changes: &[Change], on_disk: Id) -> Result<()> {
    let staged: HashMap<_, _> = status.staged().into_iter().map(|change| (change.path, change.new)).collect();
    let mut lost = Vec::new();
    for (path, entry) in changes.iter().filter_map(|change| staged.get_key_value(&change.path)) {
        lost.extend((tree.entry_at(on_disk, path)? != *entry).then(|| path.clone()));
    }
    plan::require_carried(tree, lost)
}

/// What is left to do once HEAD has moved.
fn complete(tree: &Repository, merging: &Merging) -> Result<()> {
    forget_merge(tree, merging)?;
    let owner = if merging.is_items { Owner::Item } else { Owner::User };
    submodules::follow(tree, merging.from, merging.index_to(), owner);
    Ok(())
}

fn take_back(tree: &LockedTree, merging: &Merging, after: After<'_>) -> Result<Displaced> {
    let displaced = tree.undo(merging, after)?;
    forget_merge(tree, merging)?;
    Backups::of(&tree.layout).discard().map(|()| displaced)
}

/// Unless git's note is of another merge, which the user has begun since.
fn forget_merge(tree: &Repository, merging: &Merging) -> Result<()> {
    let is_ours = match tree.merge_head()? {
        Some(tip) => tip == merging.tip,
        // Git has this ref before it has its note of the merge.
        None => tree.has_state("AUTO_MERGE")? && tree.unfinished()?.is_none(),
    };
    if is_ours { tree.forget_merge() } else { Ok(()) }
}

/// Completes the checkout if HEAD has moved, and otherwise undoes it. An edit that was made since stays in its file, on
/// top of the old content. Where that cannot be, an item's is kept as discarded work, and the user is asked.
pub fn recover(tree: &LockedTree, merging: &Merging) -> Result<()> {
    match complete_or_undo(tree, merging) {
        Err(failure) if failure.code == Code::GitFailed && is_pruned(tree, merging)? => {
            let (top, journal) = (tree.top().display(), tree.journal.file().display());
            let stuck =
                error!(Interrupted, "A merge into {top} stopped half-way, and git has since pruned its objects");
            Err(stuck.advising(format!("Its changes show in git status. Keep or restore them, then delete {journal}")))
        }
        outcome => outcome,
    }
}

/// No ref reaches what a checkout is about to bring, so `git gc` may take it after a kill.
fn is_pruned(tree: &Repository, merging: &Merging) -> Result<bool> {
    let ids = Vec::from_iter([merging.tip, merging.to].into_iter().chain(merging.edited));
    Ok(!tree.missing(ObjectKind::Tree, &tree.missing(ObjectKind::Commit, &ids)?)?.is_empty())
}

fn complete_or_undo(tree: &LockedTree, merging: &Merging) -> Result<()> {
    if let Some(now) = tree.head()?.commit.filter(|now| merging.from != Some(*now))
        && tree.count_commits(merging.tip, &[now])? == 0
    {
        unstage_carried_edits(tree, merging)?;
        return complete(tree, merging);
    }
    // Someone has given our merge up, and begun one of their own.
    if Backups::of(&tree.layout).is_foreign_merge(&tree.layout)? {
        return Ok(());
    }
    match take_back(tree, merging, After::Kill(OnEdit::Carry)) {
        Err(clash) if clash.code == Code::WouldOverwrite && merging.is_items => {
            take_back(tree, merging, After::Kill(OnEdit::Keep)).map(drop)
        }
        Err(clash) if clash.code == Code::WouldOverwrite => Err(interrupted(tree, &clash)),
        outcome => outcome.map(drop),
    }
}

/// The journals of 0.1.0 are from a time when carried edits were staged for the length of the step.
fn unstage_carried_edits(tree: &Repository, merging: &Merging) -> Result<()> {
    if merging.edited.is_none() {
        return Ok(());
    }
    let changes = tree.changes(Some(merging.tip), merging.to).if_damaged(Vec::new())?;
    let carried: Vec<_> = changes.into_iter().map(|it| it.path).collect();
    if carried.is_empty() { Ok(()) } else { tree.unstage(&carried) }
}

fn interrupted(tree: &Repository, clash: &Error) -> Error {
    let top = tree.top().display();
    let stuck = error!(
        Interrupted,
        "A merge into {top} stopped half-way, and these files now hold neither their old nor their merged content"
    );
    stuck.with_paths(clash.paths()).advising("Move them away, then call again to have the merge undone")
}
