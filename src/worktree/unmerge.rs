//! Taking back a merge that failed or was killed while it was changing the root's files.

use std::collections::HashSet;

use bstr::ByteSlice;

use super::{
    guards::listed,
    journal::Merging,
    overwrite::{self, files},
};
use crate::{
    error::{Result, fail},
    fs::confined::{self, STAGING_NAME},
    git::{Change, Mode, Repository},
};

/// The files among `changes` that the user has deleted. Ask before the merge.
pub fn absent_files(root: &Repository, changes: &[Change]) -> Result<Vec<String>> {
    let mut absent = Vec::new();
    for (path, _) in files(changes, |change| change.old) {
        absent.extend(confined::inspect(root.top(), path)?.is_none().then(|| path.to_str_lossy().into_owned()));
    }
    Ok(absent)
}

/// A merge moves HEAD last, so one that has done so is complete. Only files that hold what it wrote are touched.
pub fn undo(root: &Repository, merging: &Merging) -> Result<()> {
    let from = merging.from.map(|from| from.0);
    if root.head()?.commit != from {
        return root.quit_merge(merging.tip.0);
    }
    let changes = root.changes(from, merging.to.0)?;
    let unlike_old: HashSet<_> = root.differing(&files(&changes, |change| change.old))?.into_iter().collect();
    let unlike_new = overwrite::not_checked_out(root, &files(&changes, |change| change.new))?;
    let absent: HashSet<_> = merging.absent.iter().map(String::as_str).collect();
    let (mut to_delete, mut to_restore, mut edited) = (Vec::new(), Vec::new(), Vec::new());
    for Change { path, old, new } in &changes {
        let belongs = old.is_some_and(|old| old.mode != Mode::Submodule) && !absent.contains(&*path.to_str_lossy());
        match confined::inspect(root.top(), path)?.filter(|found| !found.is_dir()) {
            Some(_) if old.is_some() && !unlike_old.contains(path) => continue,
            Some(_) if new.is_some() && !unlike_new.contains(path) => to_delete.push(path),
            Some(_) => edited.push(path.clone()),
            None => {}
        }
        to_restore.extend(belongs.then(|| path.clone()));
    }
    if !edited.is_empty() {
        fail!(
            Interrupted,
            "A merge into {} stopped half-way, and these files now hold neither their old nor their merged content: {}. Move them away, then call again to have the merge undone",
            root.top().display(),
            listed(&edited)
        );
    }

    for folder in changes.iter().map(|change| confined::parent(&change.path)).collect::<HashSet<_>>() {
        confined::delete(root.top(), &confined::child(folder, STAGING_NAME.as_bytes()))?;
    }
    to_delete.into_iter().try_for_each(|path| confined::delete(root.top(), path))?;
    if root.staged_changes().map_or(true, |staged| !overwrite::overlapping(&changes, &staged).is_empty())
        || !to_restore.is_empty()
    {
        root.unstage(&changes.into_iter().map(|change| change.path).collect::<Vec<_>>())?;
    }
    if !to_restore.is_empty() {
        root.restore_files(&to_restore)?;
    }
    root.quit_merge(merging.tip.0)
}
