//! Taking back a merge that failed or was killed while it was changing the root's files.

use std::{collections::HashSet, fs};

use bstr::ByteSlice;

use super::{
    guards::listed,
    journal::Merging,
    overwrite::{self, files},
};
use crate::{
    error::{Error, IoContext, Result, fail},
    fs::confined::{self, STAGING_NAME},
    git::{Change, Mode, RepoPath, Repository, Unfinished},
    timestamp,
};

/// The files among `changes` that the user has deleted. Ask before the merge.
pub fn absent_files(root: &Repository, changes: &[Change]) -> Result<Vec<String>> {
    let mut absent = Vec::new();
    for (path, _) in files(changes, |change| change.old) {
        absent.extend(confined::inspect(root.top(), path)?.is_none().then(|| path.to_str_lossy().into_owned()));
    }
    Ok(absent)
}

/// What has become of the files that a merge changes.
#[derive(Default)]
struct Damage {
    to_delete: Vec<RepoPath>,
    to_restore: Vec<RepoPath>,
    /// They hold neither their old nor their merged content.
    edited: Vec<RepoPath>,
}

fn assess(root: &Repository, merging: &Merging, changes: &[Change]) -> Result<Damage> {
    let unlike_old: HashSet<_> = root.differing(&files(changes, |change| change.old))?.into_iter().collect();
    let unlike_new = overwrite::not_checked_out(root, &files(changes, |change| change.new))?;
    let absent: HashSet<_> = merging.absent.iter().map(String::as_str).collect();
    let mut damage = Damage::default();
    for Change { path, old, new } in changes {
        let belongs = old.is_some_and(|old| old.mode != Mode::Submodule) && !absent.contains(&*path.to_str_lossy());
        match confined::inspect(root.top(), path)?.filter(|found| !found.is_dir()) {
            Some(_) if old.is_some() && !unlike_old.contains(path) => continue,
            Some(_) if new.is_some() && !unlike_new.contains(path) => damage.to_delete.push(path.clone()),
            Some(_) => damage.edited.push(path.clone()),
            None => {}
        }
        damage.to_restore.extend(belongs.then(|| path.clone()));
    }
    Ok(damage)
}

/// A hook that edits merged files and then refuses, as formatters do, keeps git from aborting. Those files are moved
/// into the git folder, so that the merge can be undone. Gives `refusal`, with their place added.
pub fn set_edits_aside(root: &Repository, merging: &Merging, refusal: Error) -> Error {
    let place = root.layout.git_dir.join(format!("refused-merge-{}", timestamp::now_for_file_name()));
    let mut moved = Vec::new();
    let mut attempt = || -> Result<()> {
        if root.unfinished()? != Some(Unfinished::MERGE) || root.resolve("MERGE_HEAD")? != Some(merging.tip.0) {
            return Ok(());
        }
        for path in assess(root, merging, &root.changes(merging.from.map(|from| from.0), merging.to.0)?)?.edited {
            let (from, to) = (confined::join(root.top(), &path), confined::join(&place, &path));
            fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::rename(&from, &to)).cannot("move", &from)?;
            moved.push(path);
        }
        Ok(())
    };
    // What cannot be moved stops the undo, which then names it.
    let _ = attempt();
    if moved.is_empty() {
        return refusal;
    }
    let note = format!("Edits that were made to {} during the merge are kept in {}", listed(&moved), place.display());
    Error::new(refusal.code, format!("{refusal}\n{note}"))
}

/// A merge moves HEAD last, so one that has done so is complete. Only files that hold what it wrote are touched.
pub fn undo(root: &Repository, merging: &Merging) -> Result<()> {
    let from = merging.from.map(|from| from.0);
    if root.head()?.commit != from {
        return root.quit_merge(merging.tip.0);
    }
    let changes = root.changes(from, merging.to.0)?;
    let Damage { to_delete, to_restore, edited } = assess(root, merging, &changes)?;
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
    to_delete.iter().try_for_each(|path| confined::delete(root.top(), path))?;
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
