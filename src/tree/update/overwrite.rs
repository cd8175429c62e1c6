//! What a merge would overwrite that git holds no copy of.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
};

use crate::{
    error::{Result, error, fail},
    fs::{
        RepoPath, RepoPathBuf,
        apply::{self, Needs},
        confined::{self, Kind},
        stamp::Stamp,
    },
    git::{Change, Entry, Mode, Repository, names},
};

/// One side of each change, where that is a file or a link.
pub fn files(changes: &[Change], side: impl Fn(&Change) -> Option<Entry>) -> Vec<(&RepoPath, Entry)> {
    let entries = changes.iter().filter_map(|change| Some((&*change.path, side(change)?)));
    entries.filter(|(_, entry)| entry.mode != Mode::Submodule).collect()
}

/// `changes` lead from HEAD to the merge's result. Gives the files that may be replaced, as they were before the check.
pub fn require_none<'a>(
    root: &Repository,
    changes: &'a [Change],
    staged: &[Change],
) -> Result<HashMap<&'a RepoPath, Stamp>> {
    for Change { path, old, new } in changes {
        new.or(*old).map_or(Ok(()), |entry| names::require_safe_path(path, entry.mode))?;
    }
    let needs = |entry: Entry| if entry.mode == Mode::Submodule { Needs::Folder } else { Needs::File };
    let arriving: HashMap<_, _> =
        changes.iter().filter_map(|change| Some((&*change.path, needs(change.new?)))).collect();
    if let Some(both) = arriving.keys().flat_map(|path| path.parents()).find(|folder| arriving.contains_key(folder)) {
        fail!(UnsafePath, "The branch has {both} both as a file and as a folder");
    }
    let (leaving, mut checked) = (files(changes, |change| change.old), HashMap::new());
    for (path, _) in &leaving {
        checked.extend(confined::inspect(root.top(), path)?.map(|found| (*path, Stamp::of(&found))));
    }
    let mut at_risk = BTreeSet::from_iter(overlapping(changes, staged));
    at_risk.extend(root.differing(&leaving)?);
    at_risk.extend(apply::in_the_way(&root.call, root.top(), arriving, leaving.iter().map(|(path, _)| *path))?.staying);
    if !at_risk.is_empty() {
        let refusal = error!(WouldOverwrite, "The merge would overwrite uncommitted work in {}", root.top().display());
        return Err(refusal.with_paths(at_risk).advising("Commit it or move it away first"));
    }
    Ok(checked)
}

/// Staged paths that the merge changes too, or that would be a file on one side and a folder on the other.
pub fn overlapping(changes: &[Change], staged: &[Change]) -> Vec<RepoPathBuf> {
    if staged.is_empty() {
        return Vec::new();
    }
    let changed: HashSet<_> = changes.iter().map(|change| &*change.path).collect();
    let folders: HashSet<_> = changed.iter().flat_map(|path| path.parents()).collect();
    let overlaps =
        |path: &RepoPath| folders.contains(path) || path.parents_and_self().any(|part| changed.contains(part));
    staged.iter().map(|change| change.path.clone()).filter(|path| overlaps(path)).collect()
}

/// Whether the file holds the start of `entry`, as a checkout leaves it that is killed or meets a full disk.
pub fn is_cut_short(repository: &Repository, file: &Path, entry: Entry) -> Result<bool> {
    let Ok(start) = confined::read(file, Kind::File) else { return Ok(false) };
    Ok(entry.mode.is_regular_file() && repository.blob(entry.id)?.starts_with(&start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_staged_file_overlaps_its_own_path_and_a_folder_of_its_name() {
        let changes = |names: &[&str]| -> Vec<_> {
            names.iter().map(|name| Change { path: path(name).to_owned(), old: None, new: None }).collect()
        };
        let found = overlapping(&changes(&["a", "b/c", "d"]), &changes(&["a", "b", "b/other", "d/e", "dd"]));
        assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>(), ["a", "b", "d/e"]);
    }
}
