//! Taking back a merge that failed or was killed while it was changing the root's files.

use std::{collections::HashSet, fs};

use super::overwrite::{self, files};
use crate::{
    error::{Code, Error, IoContext, Result, error},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, STAGING_NAME},
        platform,
    },
    git::{Change, Entry, Id, Mode, Repository, Unfinished},
    timestamp,
    tree::{journal::Merging, submodules},
};

/// What to make of a file that holds only the start of its merged content.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CutShort {
    /// Git has only just failed, and nobody has had the time to edit.
    ByGit,
    MayBeAnEdit,
}

/// What has become of the files that a merge changes.
#[derive(Default)]
struct Damage {
    to_delete: Vec<RepoPathBuf>,
    to_restore: Vec<RepoPathBuf>,
    /// They hold neither their old nor their merged content.
    edited: Vec<RepoPathBuf>,
}

fn assess(root: &Repository, merging: &Merging, changes: &[Change], cut_short: CutShort) -> Result<Damage> {
    let unlike_old: HashSet<_> = root.differing(&files(changes, |change| change.old))?.into_iter().collect();
    let unlike_new: HashSet<_> = root.differing(&files(changes, |change| change.new))?.into_iter().collect();
    let absent: HashSet<_> = merging.absent.iter().collect();
    let mut damage = Damage::default();
    for Change { path, old, new } in changes {
        let belongs = old.is_some_and(|old| old.mode != Mode::Submodule) && !absent.contains(&path.to_string());
        let is_merged = || match *new {
            Some(_) if !unlike_new.contains(path) => Ok(true),
            Some(new) if cut_short == CutShort::ByGit => overwrite::is_cut_short(root, &path.under(root.top()), new),
            _ => Ok(false),
        };
        match confined::inspect(root.top(), path)?.filter(|found| !found.is_dir()) {
            Some(_) if old.is_some() && !unlike_old.contains(path) => continue,
            Some(_) if is_merged()? => damage.to_delete.push(path.clone()),
            Some(_) => {
                damage.edited.push(path.clone());
                continue;
            }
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
        let is_ours =
            root.unfinished()? == Some(Unfinished::MERGE) && root.resolve("MERGE_HEAD")? == Some(merging.tip.0);
        // An abort can end git in the hook, before it has noted the merge.
        if !is_ours && refusal.code != Code::Aborted {
            return Ok(());
        }
        let changes = root.changes(merging.from.map(|from| from.0), merging.to.0)?;
        if !is_ours && !is_staged(root, &changes) {
            return Ok(());
        }
        for path in assess(root, merging, &changes, CutShort::MayBeAnEdit)?.edited {
            let (from, to) = (path.under(root.top()), path.under(&place));
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| platform::rename(&from, &to))
                .cannot("move", &from)?;
            moved.push(path);
        }
        Ok(())
    };
    // What cannot be moved stops the undo, which then names it.
    let _ = attempt();
    if moved.is_empty() {
        return refusal;
    }
    refusal.advising(format!("The files that were edited during the merge are kept in {}", place.display()))
}

fn is_staged(root: &Repository, changes: &[Change]) -> bool {
    root.staged_changes().map_or(true, |staged| !overwrite::overlapping(changes, &staged).is_empty())
}

/// Follows a failure at once.
pub fn undo(root: &Repository, merging: &Merging) -> Result<()> {
    take_back(root, merging, CutShort::ByGit)
}

/// Follows a kill, after which the user may have edited, committed or switched branches.
pub fn recover(root: &Repository, merging: &Merging) -> Result<()> {
    take_back(root, merging, CutShort::MayBeAnEdit)
}

/// What is left to do once HEAD has moved to `now`.
pub fn complete(root: &Repository, merging: &Merging, now: Id) -> Result<()> {
    unstage_edits(root, merging)?;
    if merging.with_submodules {
        submodules::follow(root, merging.from.map(|from| from.0), now);
    }
    Ok(())
}

/// Edits are staged only for the time that they are being carried to another commit.
fn unstage_edits(root: &Repository, Merging { from, tip, to, edited, .. }: &Merging) -> Result<()> {
    let Some(edited) = edited else { return Ok(()) };
    let (before, after) = (root.changes(from.map(|from| from.0), edited.0)?, root.changes(Some(tip.0), to.0)?);
    root.unstage(&before.into_iter().chain(after).map(|change| change.path).collect::<Vec<_>>())
}

/// Writes those of `missing` that held a carried edit, which the index will not have, and takes them off the list.
fn restore_edits(root: &Repository, merging: &Merging, missing: &mut Vec<RepoPathBuf>) -> Result<()> {
    let Some(edited) = merging.edited else { return Ok(()) };
    for Change { path, new, .. } in root.changes(merging.from.map(|from| from.0), edited.0)? {
        if let Some(Entry { mode: Mode::Blob(kind), id }) = new
            && missing.extract_if(.., |other| *other == path).count() > 0
        {
            let content = root.blob(id)?;
            confined::make_parents(root.top(), &path)?;
            confined::replace_with(root.top(), &path, |staging| confined::create(staging, kind, &content).map(drop))?;
        }
    }
    unstage_edits(root, merging)
}

/// Only files that hold what the merge wrote are touched.
fn take_back(root: &Repository, merging: &Merging, cut_short: CutShort) -> Result<()> {
    let (from, tip) = (merging.from.map(|from| from.0), merging.tip.0);
    let mut changes = root.changes(merging.edited.map(|edited| edited.0).or(from), merging.to.0)?;
    if let Some(now) = root.head()?.commit.filter(|now| from != Some(*now)) {
        // A merge moves HEAD last, so one that has done so is complete.
        if root.count_commits(tip, &[now])? == 0 {
            return complete(root, merging, now).and_then(|()| root.quit_merge(tip));
        }
        let committed_since: HashSet<_> = root.changes(from, now)?.into_iter().map(|change| change.path).collect();
        changes.retain(|change| !committed_since.contains(&change.path));
    }
    let Damage { to_delete, mut to_restore, edited } = assess(root, merging, &changes, cut_short)?;
    let is_staged = is_staged(root, &changes);
    // Where nothing of the merge is left, an edit is simply the user's.
    if !edited.is_empty() && (is_staged || !to_delete.is_empty() || !to_restore.is_empty()) {
        let top = root.top().display();
        let stuck = error!(
            Interrupted,
            "A merge into {top} stopped half-way, and these files now hold neither their old nor their merged content"
        );
        return Err(stuck.with_paths(edited).advising("Move them away, then call again to have the merge undone"));
    }

    let staging = RepoPath::new(STAGING_NAME.as_bytes())?;
    for folder in changes.iter().map(|change| change.path.parent()).collect::<HashSet<_>>() {
        confined::delete(root.top(), &folder.join(staging))?;
    }
    to_delete.iter().try_for_each(|path| confined::delete(root.top(), path))?;
    restore_edits(root, merging, &mut to_restore)?;
    if is_staged || !to_restore.is_empty() {
        root.unstage(&changes.into_iter().map(|change| change.path).collect::<Vec<_>>())?;
    }
    if !to_restore.is_empty() {
        root.restore_files(&to_restore)?;
    }
    root.quit_merge(tip)
}
