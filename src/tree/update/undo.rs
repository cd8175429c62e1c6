//! Taking back an update whose step failed, or was killed, before HEAD had moved.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    apply::despite_saves,
    backups::Backups,
    plan::{Edits, FileSource, OnEdit, Stamps, Update, files, stamps_of},
};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        body::Body,
        confined::{self, Kind, STAGING_NAME},
        stamp::Stamp,
    },
    git::{Change, Entry, EntryUpdate, Id, IndexEdit, IndexLock, Look, Mode, ObjectKind, Repository, id_of_body},
    tree::{
        discarded,
        journal::{guard::Displaced, step::Merging},
        locked::LockedTree,
    },
};

/// When the undo runs.
#[derive(Clone, Copy)]
pub enum After<'a> {
    /// At once, while we still know what the index had. An edit in the way is kept as discarded work.
    /// `written` is the stamp of the index as the update left it.
    Failure { index: &'a [EntryUpdate], written: Option<Stamp> },
    /// In a later call, when the user may have edited, committed, or put the files back.
    Kill(OnEdit),
}

/// The update's changes to the index, by their paths.
type Written<'a> = BTreeMap<&'a RepoPathBuf, &'a Change>;

impl LockedTree {
    /// Can be repeated from any point. The caller discards the backups.
    pub(in crate::tree) fn undo(&self, merging: &Merging, after: After<'_>) -> Result<Displaced> {
        let lock = IndexLock::acquire(&self.call, &self.layout)?;
        let mut file_changes = self.changes(merging.files_from(), merging.to)?;
        let mut index_changes = self.changes(merging.from, merging.index_to())?;
        let moved_to = self.head()?.commit.filter(|now| merging.from != Some(*now));
        let is_index_ours =
            matches!(after, After::Failure { written: Some(written), .. } if Some(written) == self.index_stamp());
        let keeps_index =
            is_index_ours && moved_to.is_none() && Backups::of(&self.layout).restore_index(&self.layout)?;
        if let Some(now) = moved_to {
            let committed: HashSet<_> = self.changes(merging.from, now)?.into_iter().map(|it| it.path).collect();
            file_changes.retain(|change| !committed.contains(&change.path));
            index_changes.retain(|change| !committed.contains(&change.path));
        }
        let staging = RepoPath::new(STAGING_NAME.as_bytes())?;
        for folder in file_changes.iter().map(|change| change.path.parent()).collect::<HashSet<_>>() {
            confined::delete(self.top(), &folder.join(staging))?;
        }
        let ours: Written<'_> = index_changes.iter().map(|change| (&change.path, change)).collect();
        let is_users = |staged: &Change| ours.get(&staged.path).is_some_and(|ours| ours.new != staged.new);
        despite_saves(|| {
            let Some(update) = self.plan_undo(merging, &file_changes, &ours, after)? else { return Ok(None) };
            let update = Update { keeps_index, ..update };
            let apply = || self.apply(&update, &lock, "restore", None).map_err(|failure| failure.cause);
            match after {
                After::Failure { .. } => apply(),
                After::Kill(_) => discarded::keeping_staged(self, is_users, apply),
            }
        })
    }

    pub(in crate::tree) fn index_stamp(&self) -> Option<Stamp> {
        self.layout.index().metadata().ok().as_ref().map(Stamp::of)
    }

    /// `None` if nothing of the update is left, so that any edit is simply the user's.
    fn plan_undo(
        &self,
        merging: &Merging,
        file_changes: &[Change],
        ours: &Written<'_>,
        after: After<'_>,
    ) -> Result<Option<Update>> {
        let backups = Backups::of(&self.layout);
        let (back, edits) = changes_back(self, merging, file_changes, &backups)?;
        let status = self.status(Look::INDEX)?;
        let is_staged =
            status.staged().iter().any(|staged| ours.get(&staged.path).is_some_and(|ours| ours.new == staged.new));
        let is_written = files(&back, |change| change.old.or(change.new)).len() > edits.modified.len();
        // A conflict is a sync's, unless git knows of a merge that the user began.
        let is_users_merge = self.merge_head()?.is_some_and(|tip| tip != merging.tip);
        let on_edit = match after {
            _ if is_users_merge => return Ok(None),
            After::Kill(_) if !is_staged && !is_written && status.conflicts.is_empty() => return Ok(None),
            After::Kill(on_edit) => on_edit,
            After::Failure { .. } => OnEdit::Keep,
        };

        let start = merging.files_from().unwrap_or_else(|| Id::empty_tree(merging.to.kind()));
        let mut update = Update::plan(self, (Some(merging.to), start), &back, edits, on_edit)?;
        restore_from(&mut update, &back, &backups)?;
        let mut entries: Vec<_> = ours.values().map(|change| EntryUpdate::pending(&change.reversed())).collect();
        for path in status.unmerged().into_iter().filter(|path| !ours.contains_key(path)) {
            let entry = merging.from.map(|from| self.entry_at(from, &path)).transpose()?.flatten();
            entries.push(EntryUpdate { path, entry, stamp: None });
        }
        if let After::Failure { index, .. } = after {
            let staged_before: HashMap<_, _> = index.iter().map(|staged| (&staged.path, staged.entry)).collect();
            entries.iter_mut().for_each(|it| it.entry = staged_before.get(&it.path).copied().unwrap_or(it.entry));
        }
        let ends_conflicts = !status.conflicts.is_empty();
        update.index = IndexEdit { entries, ends_conflicts, tree: merging.from, ..IndexEdit::default() };
        Ok(Some(update))
    }
}

/// Has the files that go back to what `changes` lead to come from their backups, as far as there are any.
pub fn restore_from(update: &mut Update, changes: &[Change], backups: &Backups) -> Result<()> {
    let wanted: HashMap<_, _> = files(changes, |change| change.new).into_iter().collect();
    for file in update.files.iter_mut().filter(|file| file.to.is_some() && wanted.get(&*file.path) == file.to.as_ref())
    {
        if let Some(backup) = backups.find(&file.path)? {
            file.source = FileSource::Backup(backup);
        }
    }
    Ok(())
}

/// The reverse of those changes that may have reached the disk, and which of their files have been edited since.
fn changes_back(
    tree: &Repository,
    merging: &Merging,
    changes: &[Change],
    backups: &Backups,
) -> Result<(Vec<Change>, Edits)> {
    let stamps = stamps_of(tree, changes.iter().map(|change| &*change.path))?;
    let as_before = holding(tree, &stamps, files(changes, |change| change.old))?;
    let as_updated = holding(tree, &stamps, files(changes, |change| change.new))?;
    let absent: HashSet<_> = merging.absent.iter().collect();
    // With backups, we know which files were replaced.
    let has_backups = backups.folder().exists();

    let mut back = Vec::new();
    let mut edits = Edits { stamps: Stamps::new(), modified: Default::default(), deleted: Default::default() };
    for Change { path, old, new } in changes {
        let old = old.filter(|_| !absent.contains(&path.to_string()));
        let is_replaced = backups.find(path)?.is_some();
        let is_untouched = match (old.is_some_and(|old| old.is_blob()), stamps.contains_key(path)) {
            (true, _) if has_backups && !is_replaced => true,
            // Two versions may be the same to git, and still have other bytes or permissions.
            (true, true) => as_before.contains(path) && !(is_replaced && as_updated.contains(path)),
            (false, false) => [old, *new].iter().flatten().all(Entry::is_blob),
            (false, true) => !new.is_some_and(|new| new.is_blob()),
            (true, false) => false,
        };
        if is_untouched {
            continue;
        }
        back.push(Change { path: path.clone(), old: *new, new: old });
        if let Some(stamp) = stamps.get(path) {
            edits.stamps.insert(path.clone(), *stamp);
            edits.modified.extend((!as_updated.contains(path)).then(|| path.clone()));
        }
    }
    Ok((back, edits))
}

/// The paths whose files hold these entries.
pub fn holding(
    tree: &Repository,
    stamps: &Stamps,
    mut entries: Vec<(&RepoPath, Entry)>,
) -> Result<HashSet<RepoPathBuf>> {
    entries.retain(|(path, _)| stamps.contains_key(*path));
    let unlike: HashSet<_> = tree.files_unlike(&entries)?.into_iter().collect();
    let mut found = HashSet::new();
    for (path, entry) in entries {
        // A blob that was committed against its attributes looks edited as soon as it is checked out.
        if !unlike.contains(path) || is_verbatim(tree, path, entry)? {
            found.insert(path.to_owned());
        }
    }
    Ok(found)
}

fn is_verbatim(tree: &Repository, path: &RepoPath, Entry { mode, id }: Entry) -> Result<bool> {
    let kind = confined::inspect(tree.top(), path)?.as_ref().and_then(Kind::of);
    let Some(kind) = kind.filter(|kind| mode == Mode::Blob(*kind)) else { return Ok(false) };
    let file = path.under(tree.top());
    let body = Body::open(&file, kind).cannot("read", &file)?;
    Ok(id_of_body(&tree.call, id.kind(), ObjectKind::Blob, &body)? == id)
}
