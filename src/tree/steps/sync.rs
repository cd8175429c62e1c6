//! A merge into an item that stops at its conflicts, as git's would, and giving that merge up again.

use std::collections::{BTreeSet, HashSet};

use super::{checkout::Checkout, merge::Merge};
use crate::{
    call::log,
    error::Result,
    fault,
    fs::RepoPathBuf,
    git::{Change, FileStatus, Id, Incoming, IndexEdit, IndexLock, Look, MergedTree, OnDisk, Repository, WriteVerbs},
    tree::{
        discarded, guards,
        journal::step::{Step, Syncing},
        locked::{LockedTree, Owner},
        own_folders,
        reset::state::{Listing, listing_of},
        submodules,
        sync_note::SyncNote,
        update::{
            apply::despite_saves,
            backups::Backups,
            plan::{Edits, OnEdit, Update, files, stamps_of},
            undo::{holding, restore_from},
        },
    },
};

pub enum Synced {
    Current,
    Updated(Id),
    /// Sorted.
    Conflict(Vec<RepoPathBuf>),
}

impl LockedTree {
    /// The conflicts of a sync that was killed before it could report them. They are given only once.
    pub fn take_untold_conflicts(&self) -> Result<Vec<RepoPathBuf>> {
        let is_untold = SyncNote::take_untold(self)? && SyncNote::under_way(self)?.is_some();
        Ok(if is_untold { self.status(Look::Conflicts)?.unmerged() } else { Vec::new() })
    }

    /// Leaves `merged` in the files and the index. `false` if HEAD has moved since it was worked out.
    pub fn leave_conflicts(&self, incoming: Incoming<'_>, from: Id, merged: &MergedTree) -> Result<bool> {
        let mut changes = self.changes(Some(from), merged.tree)?;
        let changed: HashSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        // A conflict whose file stays as it is must not hold an edit either.
        for conflict in merged.conflicts.iter().filter(|conflict| !changed.contains(&conflict.path)) {
            let entry = self.entry_at(from, &conflict.path)?;
            changes.push(Change { path: conflict.path.clone(), old: entry, new: entry });
        }
        let merge = Merge { incoming, tree: Some(merged.tree), changes: &changes, owner: Owner::Item };
        let attempt = || self.leave_conflicts_once(&merge, from, merged);
        submodules::making_room(self, &changes, Owner::Item, || despite_saves(attempt))
    }

    fn leave_conflicts_once(&self, merge: &Merge<'_>, from: Id, merged: &MergedTree) -> Result<bool> {
        let Incoming { head, tip, .. } = merge.incoming;
        let Some(mut checkout) = Checkout::prepare(self, &merge.destination())? else { return Ok(false) };
        guards::require_signature(self, merge.incoming)?;
        let unmerged: BTreeSet<_> = merged.conflicts.iter().map(|conflict| &conflict.path).collect();
        let index = &mut checkout.update.index;
        index.entries.iter_mut().filter(|it| unmerged.contains(&it.path)).for_each(|it| it.entry = None);
        index.conflicts.clone_from(&merged.conflicts);

        let note = SyncNote { from, tip, edited_before: self.status(Look::Everything)?.uncommitted() };
        let paths = merge.changes.iter().map(|change| change.path.clone()).collect();
        let message = conflict_message(self, merge.incoming, &unmerged)?;
        let begun = checkout.begin(&Step::Merge(checkout.merging.clone()), "merge", || {
            self.remember_origin(head)?;
            self.set_pseudo_ref("AUTO_MERGE", merged.tree)?;
            note.write(self)?;
            self.journal.write(&Step::Sync(Syncing { from, tip, paths, is_given_up: false }))?;
            fault::point("sync-noted");
            self.call.check()?;
            self.note_merge(tip, &message, true)
        });
        checkout.lock.release();
        let (guard, ()) = begun.inspect_err(|_| drop(SyncNote::forget(self)))?;
        guard.commit(|| {
            fault::point("sync-merged");
            complete(self, from, tip).map(|()| true)
        })
    }

    /// Follows a commit, which has concluded the sync if one was under way.
    pub(super) fn conclude_sync(&self) -> Result<()> {
        let Some(SyncNote { from, .. }) = SyncNote::read(self)? else { return Ok(()) };
        self.head()?.commit.inspect(|now| submodules::follow(self, Some(from), *now, Owner::Item));
        SyncNote::forget(self)
    }

    /// Gives up any unfinished merge. If the agent began it, only the merge's own files go back, as under git.
    pub fn abort_sync(&self) -> Result<()> {
        let (Some(tip), Some(from)) = (self.merge_head()?, self.head()?.commit) else {
            return guards::require_nothing_unfinished(self);
        };
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let paths = SyncNote::under_way(self)?.map(|note| edited_since(self, &note)).transpose()?.unwrap_or_default();
        let syncing = Syncing { from, tip, paths, is_given_up: true };
        let guard = self.journal.begin(&self.call, &Step::Sync(syncing.clone()))?;
        match take_back(self, &syncing, &lock) {
            Ok(update) => guard.commit(|| finish_taking_back(self, &syncing, Some(&update), lock)),
            // With half of the merge in the files, the note stays. A commit would drop the base branch's other changes.
            Err(failure) if Backups::of(&self.layout).folder().exists() => Err(failure),
            Err(failure) => Err(guard.roll_back(failure, || Ok(None))),
        }
    }
}

/// What `git commit` will offer, should the agent conclude the merge with git.
fn conflict_message(tree: &Repository, incoming: Incoming<'_>, paths: &BTreeSet<&RepoPathBuf>) -> Result<Vec<u8>> {
    let config = tree.config()?;
    let comment = config.comment_prefix();
    let list: String =
        paths.iter().map(|path| format!("{comment}\t{}\n", path.to_string().replace('\n', " "))).collect();
    Ok([tree.merge_message(incoming)?, format!("\n{comment} Conflicts:\n{list}").into()].concat())
}

/// What is left to do once git knows of the merge.
fn complete(tree: &Repository, from: Id, tip: Id) -> Result<()> {
    Backups::of(&tree.layout).hand_to(&Backups::of_sync(&tree.layout))?;
    submodules::follow(tree, Some(from), tip, Owner::Item);
    if let Err(cause) = tree.rerere() {
        log!(tree.call, "rerere offers no resolution, for {}", cause.code.as_str());
    }
    Ok(())
}

fn edited_since(tree: &Repository, note: &SyncNote) -> Result<Vec<RepoPathBuf>> {
    let before = HashSet::<_>::from_iter(&note.edited_before);
    let began = SyncNote::written_at(tree)?;
    let mut status = tree.status(Look::Everything)?;
    status.paths.retain(|listed| {
        // An older untracked file was ignored until the merge changed the rules.
        let is_new = || listed.metadata.as_ref().and_then(|it| it.modified().ok()).is_some_and(|time| time >= began);
        !before.contains(&listed.path)
            && (listed.summary() != FileStatus::Untracked
                || is_new() && !listed.path.is_within(own_folders::BOOKKEEPING))
    });
    Ok(status.uncommitted())
}

/// After a kill, and perhaps after more work. A merge that got as far as leaving its conflicts stays.
pub fn recover(tree: &LockedTree, syncing: &Syncing) -> Result<()> {
    let is_under_way = tree.merge_head()? == Some(syncing.tip);
    if tree.head()?.commit != Some(syncing.from) {
        return tree.conclude_sync();
    }
    if is_under_way && !syncing.is_given_up {
        complete(tree, syncing.from, syncing.tip)?;
        return SyncNote::mark_untold(tree);
    }
    let lock = IndexLock::acquire(&tree.call, &tree.layout)?;
    let update = if is_under_way || !syncing.is_given_up && has_traces(tree, syncing)? {
        if !syncing.is_given_up && !Backups::of_sync(&tree.layout).folder().exists() {
            Backups::of(&tree.layout).hand_to(&Backups::of_sync(&tree.layout))?;
        }
        Some(take_back(tree, syncing, &lock)?)
    } else {
        // Where nothing of the merge is left, an edit is simply the agent's.
        None
    };
    finish_taking_back(tree, syncing, update.as_ref(), lock)
}

fn has_traces(tree: &Repository, Syncing { from, tip, paths, .. }: &Syncing) -> Result<bool> {
    let paths = HashSet::<_>::from_iter(paths);
    let mut theirs = tree.changes(Some(*from), *tip)?;
    theirs.retain(|change| paths.contains(&change.path));
    let stamps = stamps_of(tree, theirs.iter().map(|change| &*change.path))?;
    Ok(tree.unfinished()?.is_none()
        && !(holding(tree, &stamps, files(&theirs, |change| change.new))?.is_empty()
            && tree.status(Look::Conflicts)?.unmerged().is_empty()))
}

/// Puts the noted paths and the staged ones back to HEAD's. What is not as the merge left it becomes discarded work.
fn take_back(tree: &LockedTree, syncing: &Syncing, lock: &IndexLock) -> Result<Update> {
    let attempt = || {
        let merged_tree = tree.merged_files()?;
        let merged = listing_of(tree, merged_tree)?;
        let update = plan_taking_back(tree, syncing, merged_tree, &merged)?;
        let is_agents = |staged: &Change| merged.get(&staged.path) != staged.new.as_ref();
        let write = || tree.update(&update, lock, "restore").map_err(|failure| failure.cause);
        discarded::keeping_staged(tree, is_agents, write)?;
        Ok(update)
    };
    let has_submodules = !submodules::pointers_if_any(tree)?.is_empty();
    let changes = if has_submodules { tree.changes(Some(syncing.tip), syncing.from)? } else { Vec::new() };
    submodules::making_room(tree, &changes, Owner::Item, || despite_saves(attempt))
}

/// `merged` lists `merged_tree`, which the merge wrote to the files.
fn plan_taking_back(tree: &Repository, syncing: &Syncing, merged_tree: Option<Id>, merged: &Listing) -> Result<Update> {
    let status = tree.status(Look::INDEX)?;
    let in_index = status.paths.iter().filter(|listed| listed.is_staged() || listed.disk == OnDisk::Intended);
    let in_index: Vec<_> = in_index.map(|listed| &listed.path).collect();
    let staying = HashSet::<_>::from_iter(edited_before(tree, syncing)?);
    let committed = listing_of(tree, Some(syncing.from))?;
    // The merge refused every edit in its way, except a deletion.
    let was_deleted = |path: &RepoPathBuf| {
        staying.contains(path)
            && committed.contains_key(path)
            && merged.get(path).is_some_and(|it| it.is_blob() && Some(it) != committed.get(path))
    };
    let paths = syncing.paths.iter().chain(in_index.iter().copied());
    let paths = paths.filter(|path| !staying.contains(*path) || was_deleted(path));
    let change = |path: &RepoPathBuf| Change {
        path: path.clone(),
        old: merged.get(path).copied(),
        new: committed.get(path).copied(),
    };
    let mut changes: Vec<_> = BTreeSet::from_iter(paths).into_iter().map(change).collect();
    changes.iter_mut().filter(|change| was_deleted(&change.path)).for_each(|change| change.new = None);
    let stamps = stamps_of(tree, changes.iter().map(|change| &*change.path))?;
    let as_committed = holding(tree, &stamps, files(&changes, |change| change.new))?;
    changes.retain(|change| !as_committed.contains(&change.path));
    let as_merged = holding(tree, &stamps, files(&changes, |change| change.old))?;
    let is_edited = |path: &&RepoPathBuf| stamps.contains_key(*path) && !as_merged.contains(*path);
    let modified = changes.iter().map(|change| &change.path).filter(is_edited).cloned().collect();
    // A file that is missing is written again, even where the merge did not change it.
    changes.iter_mut().filter(|it| !stamps.contains_key(&it.path) && it.old == it.new).for_each(|it| it.old = None);

    let edits = Edits { stamps, modified, deleted: BTreeSet::new() };
    let mut update = Update::plan(tree, (merged_tree, syncing.from), &changes, edits, OnEdit::Keep)?;
    if SyncNote::read(tree)?.is_some_and(|note| note.from == syncing.from && note.tip == syncing.tip) {
        restore_from(&mut update, &changes, &Backups::of_sync(&tree.layout))?;
    }
    let unstaged: Vec<_> = in_index.into_iter().map(change).collect();
    update.index = IndexEdit { ends_conflicts: true, ..IndexEdit::of(&unstaged) };
    Ok(update)
}

fn finish_taking_back(tree: &LockedTree, syncing: &Syncing, update: Option<&Update>, lock: IndexLock) -> Result<()> {
    if let Some(update) = update {
        tree.release_backups(update);
        tree.forget_merge()?;
    }
    lock.release();
    tree.announce_index();
    fault::point("sync-given-up");
    submodules::follow_except(tree, Some(syncing.tip), syncing.from, Owner::Item, &edited_before(tree, syncing)?);
    SyncNote::forget(tree)
}

/// What was uncommitted before the merge, if that is a sync's.
fn edited_before(tree: &Repository, Syncing { from, tip, .. }: &Syncing) -> Result<Vec<RepoPathBuf>> {
    let note = SyncNote::read(tree)?.filter(|note| note.from == *from && note.tip == *tip);
    Ok(note.map(|note| note.edited_before).unwrap_or_default())
}
