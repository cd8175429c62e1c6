//! What a merge would overwrite that git holds no copy of.

use std::collections::HashSet;

use bstr::ByteSlice;

use super::guards::listed;
use crate::{
    error::{Result, fail},
    fs::confined::{self, Kind},
    git::{Change, Entry, Mode, RepoPath, Repository, names},
};

/// One side of each change, where that is a file or a link.
pub fn files(changes: &[Change], side: impl Fn(&Change) -> Option<Entry>) -> Vec<(&[u8], Entry)> {
    let entries = changes.iter().filter_map(|change| Some((&change.path[..], side(change)?)));
    entries.filter(|(_, entry)| entry.mode != Mode::Submodule).collect()
}

/// `changes` lead from HEAD to the merge's result.
pub fn require_none(root: &Repository, changes: &[Change], staged: &[Change]) -> Result<()> {
    for Change { path, old, new } in changes {
        new.or(*old).map_or(Ok(()), |entry| names::require_safe_path(path, entry.mode))?;
    }
    let arriving: HashSet<_> =
        changes.iter().filter(|change| change.new.is_some()).map(|change| &change.path[..]).collect();
    if let Some(both) =
        arriving.iter().flat_map(|path| confined::parents(path)).find(|folder| arriving.contains(folder))
    {
        fail!(UnsafePath, "The branch has {} both as a file and as a folder", both.as_bstr());
    }
    let mut at_risk = overlapping(changes, staged);
    at_risk.extend(root.differing(&files(changes, |change| change.old))?);
    at_risk.extend(in_the_way(root, changes)?);
    at_risk.sort();
    at_risk.dedup();
    if !at_risk.is_empty() {
        fail!(
            WouldOverwrite,
            "The merge would overwrite uncommitted work in {}: {}. Commit it or move it away first",
            root.top().display(),
            listed(&at_risk)
        );
    }
    Ok(())
}

/// Staged paths that the merge changes too, or that would be a file on one side and a folder on the other.
pub fn overlapping(changes: &[Change], staged: &[Change]) -> Vec<RepoPath> {
    if staged.is_empty() {
        return Vec::new();
    }
    let changed: HashSet<_> = changes.iter().map(|change| &change.path[..]).collect();
    let folders: HashSet<_> = changed.iter().flat_map(|path| confined::parents(path)).collect();
    let overlaps = |path: &[u8]| {
        folders.contains(path) || confined::parents(path).chain([path]).any(|part| changed.contains(part))
    };
    staged.iter().map(|change| change.path.clone()).filter(|path| overlaps(path)).collect()
}

/// Untracked and ignored files that stand where the merge adds a file or needs a folder.
fn in_the_way(root: &Repository, changes: &[Change]) -> Result<Vec<RepoPath>> {
    let ignores_case = root.config()?.is_true("core.ignorecase");
    let spelling = |path: &[u8]| if ignores_case { path.to_lowercase() } else { path.to_vec() };
    let leaving: HashSet<_> = files(changes, |change| change.old).into_iter().map(|(path, _)| spelling(path)).collect();
    let mut found = Vec::new();
    let mut note = |path: &[u8]| found.extend((!leaving.contains(&spelling(path))).then(|| path.to_vec()));

    let arriving: Vec<_> = changes.iter().filter_map(|change| Some((&change.path[..], change.new?.mode))).collect();
    for folder in arriving.iter().flat_map(|(path, _)| confined::parents(path)).collect::<HashSet<_>>() {
        if confined::inspect(root.top(), folder)?.is_some_and(|metadata| !metadata.is_dir()) {
            note(folder);
        }
    }
    for (path, mode) in arriving {
        match confined::inspect(root.top(), path)? {
            Some(metadata) if !metadata.is_dir() => note(path),
            Some(_) if mode != Mode::Submodule => confined::walk(root.top(), path, |inner, is_folder| {
                if !is_folder {
                    note(inner);
                }
                Ok(true)
            })?,
            _ => {}
        }
    }
    Ok(found)
}

/// The paths among `entries` at which the disk has something that a checkout of them did not write. A kill or a full
/// disk can leave a file empty or cut short.
pub fn not_checked_out(tree: &Repository, entries: &[(&[u8], Entry)]) -> Result<HashSet<RepoPath>> {
    let mut unlike: HashSet<_> = tree.differing(entries)?.into_iter().collect();
    for (path, entry) in entries {
        if unlike.contains(*path)
            && let Ok(start) = confined::read(&confined::join(tree.top(), path), Kind::File)
            && tree.blob(entry.id)?.starts_with(&start)
        {
            unlike.remove(*path);
        }
    }
    Ok(unlike)
}
