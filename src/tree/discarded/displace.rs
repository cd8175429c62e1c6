//! Keeping files that are in a step's way.

use std::path::Path;

use super::{entry::DiscardedEntry, record::Record, survey};
use crate::{
    error::Result,
    fs::{RepoPathBuf, platform},
    git::{BranchName, Change, Id, Look, OnDisk, Repository, Status},
    tree::{locked::LockedFolder, trash},
};

/// Stands for the branch of a working tree that is on none.
const DETACHED: &str = "detached-head";

/// Keeps the edits that an update is about to replace. They lie below `from`, and go with the tree's commit.
pub fn displace(tree: &Repository, from: &Path, files: Vec<RepoPathBuf>) -> Result<Option<DiscardedEntry>> {
    if files.is_empty() {
        return Ok(None);
    }
    keep_files(tree, from, record_of(tree, files)?)
}

/// Runs `work`, which drops the staged changes that `is_lost` picks. If a file no longer has such a version, the index is
/// kept first.
pub fn keeping_staged<T>(
    tree: &Repository,
    is_lost: impl Fn(&Change) -> bool,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut staged = tree.status(Look::INDEX)?.staged();
    staged.retain(|change| change.new.is_some_and(|entry| entry.is_blob()) && is_lost(change));
    let paths: Vec<_> = staged.into_iter().map(|change| change.path).collect();
    let status = if paths.is_empty() { Status::default() } else { tree.status(Look::IndexAnd(&paths))? };
    if paths.iter().filter_map(|path| status.get(path)).all(|listed| listed.disk == OnDisk::Unchanged) {
        return work();
    }
    let mut record = record_of(tree, Vec::new())?;
    record.has_index = true;
    let entry = DiscardedEntry::new(tree, record, tree.merge_head()?, status.staged_blobs().unwrap_or_default())?;
    let outcome = entry.write(tree).and_then(|()| entry.copy_registration(tree)).and_then(|()| work());
    outcome.inspect_err(|_| entry.withdraw(tree))
}

fn record_of(tree: &Repository, files: Vec<RepoPathBuf>) -> Result<Record> {
    let head = tree.head()?;
    let branch = head.branch.map_or_else(|| BranchName::new(DETACHED), Ok)?;
    Ok(Record::of_files(tree.top(), &branch, head.commit, files))
}

/// Keeps the record's files, which lie below `from` and are about to be replaced or deleted. `None` if it has none.
pub fn keep_files(root: &Repository, from: &Path, mut record: Record) -> Result<Option<DiscardedEntry>> {
    record.files.sort();
    (!record.files.is_empty()).then(|| keep(root, record, |entry| entry.copy_files(&root.call, from))).transpose()
}

/// Keeps the commits that `tip` has beyond `base`, before the branch leaves them.
pub fn keep_commits(root: &Repository, folder: &Path, branch: &BranchName, tip: Id, base: Id) -> Result<()> {
    let mut entry =
        DiscardedEntry::new(root, Record::of_files(folder, branch, Some(tip), Vec::new()), None, Vec::new())?;
    entry.safe = vec![base];
    entry.filled(root, |_| Ok(())).map(drop)
}

/// Clears the way for a checkout, after which the files come back. Gives the entry's id.
pub fn set_leftovers_aside(locked: &LockedFolder, branch: &BranchName) -> Result<String> {
    let LockedFolder { root, path, .. } = locked;
    let mut record = Record::of_files(path, branch, None, survey::everything_in(&root.call, path)?);
    record.awaits_open = true;
    let entry = keep(root, record, |entry| {
        if !entry.take_folder(&root.call, path)? {
            trash::delete_folder(locked)?;
        }
        Ok(())
    })?;
    Ok(entry.id)
}

/// Follows a checkout that failed. If the files cannot be moved, they wait for the next one.
pub fn put_leftovers_back(LockedFolder { root, path, .. }: &LockedFolder, id: &str) {
    if let Ok(Some(entry)) = root.call.shielding(|| DiscardedEntry::lock(root, id))
        && platform::rename(entry.files(), path).is_ok()
    {
        entry.withdraw(root);
    }
}

fn keep(root: &Repository, record: Record, fill: impl FnOnce(&DiscardedEntry) -> Result<()>) -> Result<DiscardedEntry> {
    DiscardedEntry::new(root, record, None, Vec::new())?.filled(root, fill)
}
