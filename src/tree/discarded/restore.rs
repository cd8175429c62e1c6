//! Bringing discarded work back into a new worktree. It is copied, so the entry is whole until the worktree is.

use std::{collections::HashSet, path::Path};

use bstr::ByteSlice;

use super::{
    entry::{self, DiscardedEntry},
    record::{Ignored, Reason, Record},
    summary, survey,
};
use crate::{
    call::{Phase, log},
    error::Result,
    fs::{
        RepoPath, RepoPathBuf, confined,
        copy::{Copier, Original, is_copy},
        database, platform, walk,
    },
    git::{BranchName, EntryUpdate, IfDamaged, IndexEdit, IndexLock, PathClass, Registration, Repository, WriteVerbs},
    tree::{
        folder,
        locked::LockedTree,
        nested::{self, Nested},
    },
};

/// The ids of the entries that wait for `branch`, oldest first.
pub fn waiting_for(root: &Repository, branch: &BranchName) -> Result<Vec<String>> {
    let waiting = summary::waiting_for(root, branch)?;
    Ok(waiting.into_iter().rev().filter(|(_, record)| record.awaits_open).map(|(id, _)| id).collect())
}

/// The entries that come back with `branch`: the latest eviction's first, since the first to have a path gets it. A new
/// branch is not the one that was evicted under its name.
pub fn awaiting(
    root: &Repository,
    branch: &BranchName,
    is_new: bool,
    except: Option<&DiscardedEntry>,
) -> Result<Vec<DiscardedEntry>> {
    let mut entries = Vec::new();
    for id in waiting_for(root, branch)? {
        if except.is_none_or(|except| except.id != id)
            && let Some(mut entry) = DiscardedEntry::lock(root, &id)?
        {
            if is_new && entry.record.head.is_some() {
                entry.stop_waiting(root)?;
            } else {
                entries.push(entry);
            }
        }
    }
    let (evicted, leftovers): (Vec<_>, _) = entries.into_iter().partition(|it| it.record.reason == Reason::Evicted);
    Ok(evicted.into_iter().rev().chain(leftovers).collect())
}

/// The entries that have been copied into a new worktree.
#[derive(Default)]
pub struct Returned {
    whole: Vec<DiscardedEntry>,
    /// Some of their files had no room, or could not be read.
    partly: Vec<DiscardedEntry>,
    paths: Vec<RepoPathBuf>,
}

impl Returned {
    /// The worktree is complete. An entry that is not all back stays among the discarded work.
    pub fn finish(self, root: &Repository) {
        self.whole.into_iter().for_each(|entry| entry.consume(root));
        for mut entry in self.partly {
            log!(root.call, "some files of {} could not be brought back, so it stays", entry.id);
            let _ = entry.stop_waiting(root);
        }
    }
}

/// Only the work that was asked for can fail the call. No entry's file replaces another's.
pub fn bring_back(
    tree: &LockedTree,
    asked_for: Option<DiscardedEntry>,
    awaiting: Vec<DiscardedEntry>,
) -> Result<Returned> {
    let mut returned = Returned::default();
    if asked_for.is_none() && awaiting.is_empty() {
        return Ok(returned);
    }
    let phase = tree.call.phase("recover", None);
    for (entry, is_asked_for) in
        asked_for.into_iter().map(|it| (it, true)).chain(awaiting.into_iter().map(|it| (it, false)))
    {
        let outcome = without_room(tree, &entry.record, &returned.paths)
            .and_then(|blocked| Ok(restore(tree, &entry, &blocked, &phase)? && blocked.is_empty()));
        let is_whole = if is_asked_for { outcome? } else { outcome.or_keep(false)? };
        returned.paths.extend(entry.record.paths().cloned());
        (if is_whole { &mut returned.whole } else { &mut returned.partly }).push(entry);
    }
    phase.finish();
    Ok(returned)
}

/// Brings back what still waits for a worktree that is there already, as after a kill. No file is replaced.
pub fn bring_back_the_rest(root: &Repository, tree: &LockedTree, branch: &BranchName) -> Result<()> {
    let mut returned = Returned::default();
    for entry in awaiting(root, branch, false, None)? {
        let is_whole = restore_the_rest(tree, &entry).or_keep(false)?;
        (if is_whole { &mut returned.whole } else { &mut returned.partly }).push(entry);
    }
    returned.finish(root);
    Ok(())
}

/// Whether all of it is back, by this call or by an earlier one.
fn restore_the_rest(tree: &Repository, entry: &DiscardedEntry) -> Result<bool> {
    let (call, kept) = (&tree.call, entry.files());
    let mut blocked = without_room(tree, &entry.record, &[])?;
    let mut is_whole = blocked.is_empty();
    for path in entry.record.paths() {
        if !folder::is_vacant(&path.under(tree.top()))? {
            let files = if path.under(&kept).is_dir() { walk::files(call, &kept, path)? } else { vec![path.clone()] };
            is_whole &= files.iter().all(|file| is_copy(call, &kept, tree.top(), file));
            blocked.insert(path.clone());
        }
    }
    let phase = call.phase("recover", None);
    is_whole &= restore(tree, entry, &blocked, &phase)?;
    phase.finish();
    Ok(is_whole)
}

/// Those of the entry's paths that have no room: another entry has them, or the branch has since come to track them.
fn without_room(tree: &Repository, record: &Record, taken: &[RepoPathBuf]) -> Result<HashSet<RepoPathBuf>> {
    let mut blocked: HashSet<_> = record.paths().filter(|path| path.overlaps(taken)).cloned().collect();
    if record.head.is_some() && record.head != tree.head()?.commit {
        let paths: Vec<_> = record.paths().cloned().collect();
        // A database's log must not come to lie beside another version of it.
        let owners = paths.iter().map(|path| database::owner_of(path).unwrap_or(path).to_owned());
        let classes = tree.classify(&Vec::from_iter(owners))?;
        blocked
            .extend(paths.into_iter().zip(classes).filter(|(_, it)| *it == PathClass::Tracked).map(|(path, _)| path));
    }
    Ok(blocked)
}

/// Whether all of it is back, but for the `blocked` paths.
fn restore(tree: &Repository, entry: &DiscardedEntry, blocked: &HashSet<RepoPathBuf>, phase: &Phase) -> Result<bool> {
    let (Record { files, ignored, deleted, has_index, has_submodules, .. }, call) = (&entry.record, &tree.call);
    let copy =
        |from: &Path, to: &Path, path: &RepoPath| Copier { call, from, to, original: Original::Goes, phase }.copy(path);
    let mut is_whole = true;
    deleted.iter().try_for_each(|path| confined::delete(tree.top(), path))?;
    let files: Vec<_> = files.iter().filter(|path| !blocked.contains(*path)).collect();
    for path in &files {
        // A repository may have taken a file's place.
        if path.under(&entry.files()).is_dir() {
            confined::delete(tree.top(), path)?;
        }
        copy(&entry.files(), tree.top(), path)?;
    }
    // What a container wrote may be closed to us.
    for Ignored { path, .. } in ignored.iter().filter(|ignored| !blocked.contains(&ignored.path)) {
        is_whole &= copy(&entry.files(), tree.top(), path).map(|()| true).or_keep(false)?;
    }

    let has_submodules = *has_submodules && blocked.is_empty();
    let is_needed = |path: &&RepoPathBuf| match &***path {
        path if path == nested::MODULES => has_submodules,
        path => *has_index && entry::goes_with_the_index(path),
    };
    let state = survey::everything_in(call, &entry.registration())?;
    state.iter().filter(is_needed).try_for_each(|path| copy(&entry.registration(), &tree.layout.git_dir, path))?;
    if has_submodules {
        link_submodules(tree)?;
    }
    if *has_index {
        tree.resume_from(&entry.registration())?;
    } else {
        forget_sizes(tree, &files)?;
    }
    Ok(is_whole)
}

/// Git takes a file of another size for edited without asking its filter, which may strip the difference.
fn forget_sizes(tree: &Repository, files: &[&RepoPathBuf]) -> Result<()> {
    if files.is_empty() || !tree.config()?.has_filters_besides_lfs() {
        return Ok(());
    }
    let Some(head) = tree.head()?.commit else { return Ok(()) };
    let mut edit = IndexEdit::default();
    for path in tree.filtered_among(&Vec::from_iter(files.iter().map(|path| &***path)))? {
        let entry = tree.entry_at(head, &path)?.filter(|entry| entry.mode.is_regular_file());
        edit.entries.extend(entry.map(|entry| EntryUpdate { path, entry: Some(entry), stamp: None }));
    }
    if edit.entries.is_empty() {
        Ok(())
    } else {
        tree.edit_index(&edit, &IndexLock::acquire(&tree.call, &tree.layout)?)
    }
}

/// A submodule's `.git` file still names the old worktree's registration.
fn link_submodules(tree: &Repository) -> Result<()> {
    for folder in Nested::find(&tree.call, tree.top())?.repositories.iter().map(|path| path.under(tree.top())) {
        let Some(old) = Registration::named_by(&folder).if_damaged(None)?.filter(|old| !old.exists()) else { continue };
        let old = platform::to_bytes(&old);
        let below = old.find_iter("/modules/").filter_map(|start| RepoPath::new(&old[start + 1..]).ok());
        if let Some(git_dir) = below.map(|below| below.under(&tree.layout.git_dir)).find(|git_dir| git_dir.exists()) {
            tree.link_submodule(&git_dir, &folder)?;
        }
    }
    Ok(())
}
