//! Merging the base branch into an item, where a conflict stays for the agent to resolve, and giving that up again.

use std::{collections::HashSet, fs, path::PathBuf};

use filetime::FileTime;
use serde::{Deserialize, Serialize};

use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::{RepoPathBuf, confined, remove},
    git::{BranchName, Change, Conflict, FileStatus, Id, IndexLock, Prediction, Repository, Unfinished},
    tree::{
        discarded, guards,
        journal::{self, Hex, Step, Syncing},
        lock::LockedTree,
        own_folders, submodules,
        update::overwrite,
    },
    worktree::{
        commit::Owner,
        land::integrate::{Integration, MergePlan, sorted},
    },
};

pub enum Synced {
    Current,
    Updated(Id),
    /// Sorted.
    Conflict(Vec<RepoPathBuf>),
}

/// Lies in the registration while a sync's conflict is open.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    from: Hex,
    tip: Hex,
    /// What was uncommitted before, and so stays if the sync is given up.
    edited_before: Vec<RepoPathBuf>,
}

fn note_of(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-sync.json")
}

/// Says that a sync was killed before it could tell of its conflicts.
fn reminder_of(tree: &Repository) -> PathBuf {
    tree.layout.git_dir.join("item-sync-untold")
}

/// The commit that an unfinished merge brings in.
fn incoming(tree: &Repository) -> Result<Option<Id>> {
    if tree.unfinished()? == Some(Unfinished::MERGE) { tree.resolve(Unfinished::MERGE.marker) } else { Ok(None) }
}

/// `None` unless the unfinished merge is a sync's, and not one that the agent began with git.
fn under_way(tree: &Repository) -> Result<Option<Note>> {
    let Some(note) = journal::read_note::<Note>(&note_of(tree))? else { return Ok(None) };
    Ok((incoming(tree)? == Some(note.tip.0) && tree.head()?.commit == Some(note.from.0)).then_some(note))
}

/// The unmerged paths of an unfinished sync, sorted. `None` if there is no such sync.
pub fn conflicts(tree: &Repository) -> Result<Option<Vec<RepoPathBuf>>> {
    under_way(tree)?.map(|_| unmerged(tree)).transpose()
}

/// What was uncommitted before an unfinished sync. `None` if there is no such sync.
pub fn edited_before(tree: &Repository) -> Result<Option<Vec<RepoPathBuf>>> {
    Ok(under_way(tree)?.map(|note| note.edited_before))
}

/// The submodules that could not follow an unfinished sync. To stage one would take the base branch's change back.
pub fn lagging_submodules(tree: &Repository, conflicts: &[Conflict]) -> Result<Vec<RepoPathBuf>> {
    let Some(Note { from, tip, .. }) = under_way(tree)? else { return Ok(Vec::new()) };
    let mut lagging = submodules::lagging(tree, from.0, tip.0)?;
    lagging.retain(|path| conflicts.iter().all(|it| it.is_staged || it.path != *path));
    Ok(lagging)
}

/// Notes a sync of `tip` into `from` that began on another clone, or else forgets any. Its files are written afterwards.
pub fn take_over(tree: &Repository, sync: Option<(Hex, Hex, &[RepoPathBuf])>) -> Result<()> {
    let file = note_of(tree);
    let Some((from, tip, edited_before)) = sync else { return remove::file(&file) };
    let note = Note { from, tip, edited_before: edited_before.to_vec() };
    if journal::read_note(&file).ok().flatten().as_ref() == Some(&note) {
        return Ok(());
    }
    journal::write_note(&file, &note)?;
    // Those files must count as newer, however coarse the clock is.
    let earlier = FileTime::from_unix_time(FileTime::now().unix_seconds() - 2, 0);
    filetime::set_file_mtime(&file, earlier).cannot("write", &file)
}

fn unmerged(tree: &Repository) -> Result<Vec<RepoPathBuf>> {
    Ok(sorted(tree.conflicts()?.into_iter().filter(|it| !it.is_staged).map(|it| it.path).collect()))
}

/// Follows a commit, which has concluded the sync if one was under way.
pub fn conclude(tree: &Repository) -> Result<()> {
    let Some(Note { from, .. }) = journal::read_note(&note_of(tree))? else { return Ok(()) };
    tree.head()?.commit.inspect(|now| submodules::follow(tree, Some(from.0), *now));
    remove::file(&note_of(tree))
}

/// It fast-forwards when it can and merges otherwise. `merge.ff` is for the history of the branch that others share.
pub fn sync(locked: &LockedTree, base: &BranchName, tip: Id) -> Result<Synced> {
    let tree = &locked.tree;
    if reminder_of(tree).exists() {
        let untold = conflicts(tree)?.unwrap_or_default();
        remove::file(&reminder_of(tree))?;
        if !untold.is_empty() {
            return Ok(Synced::Conflict(untold));
        }
    }
    guards::require_nothing_unfinished(tree)?;
    let lock = IndexLock::acquire(&tree.call, &tree.layout);
    let Some(plan) = MergePlan::new(tree, tree.head()?, base, tip)? else { return Ok(Synced::Current) };
    let (lock, from, staged) = (lock?, plan.head.commit, plan.require_ready(tree)?);
    let merged = match plan.predict(tree)? {
        Prediction::Clean { tree: to } => {
            plan.apply(locked, Owner::Item, &lock, &staged, to, &tree.changes(from, to)?)?
        }
        Prediction::Conflicts(paths) => Integration::Conflict(paths),
    };
    match (merged, from) {
        (Integration::Merged(commit), _) => Ok(Synced::Updated(commit)),
        (_, Some(from)) => leave_conflict(locked, &lock, &plan, from),
        (_, None) => fail!(Internal, "A branch without commits has a conflict"),
    }
}

fn leave_conflict(
    LockedTree { tree, journal }: &LockedTree,
    lock: &IndexLock,
    plan: &MergePlan,
    from: Id,
) -> Result<Synced> {
    tree.require_git("leaving a conflict in the files")?;
    let mut changes = tree.changes(Some(from), plan.tip)?;
    let paths = overwrite::overlapping(&tree.changes(plan.bases.first().copied(), plan.tip)?, &changes);
    let touched: HashSet<_> = paths.iter().collect();
    changes.retain(|change| touched.contains(&change.path));
    // Git would overwrite an ignored file.
    overwrite::require_none(tree, &changes, &[])?;

    let note = Note { from: Hex(from), tip: Hex(plan.tip), edited_before: tree.uncommitted()?.paths };
    let syncing = Syncing { from: note.from, tip: note.tip, paths, is_given_up: false };
    let work = || {
        journal::write_note(&note_of(tree), &note)?;
        fault::point("sync-noted");
        lock.release();
        tree.call.step("merge", || tree.start_merge(plan.incoming()))?;
        tree.call.pass_point_of_no_return();
        fault::point("sync-merged");
        submodules::follow(tree, Some(from), plan.tip);
        match tree.head()?.commit.filter(|now| *now != from) {
            Some(merged) => remove::file(&note_of(tree)).map(|()| Synced::Updated(merged)),
            None => unmerged(tree).map(Synced::Conflict),
        }
    };
    journal.journaled(&tree.call, Step::Sync(syncing.clone()), work, || {
        lock.release();
        take_back(tree, &syncing)
    })
}

/// Gives up any unfinished merge. Of one that the agent began, only the merge's own files go back, as under git.
pub fn abort(LockedTree { tree, journal }: &LockedTree) -> Result<()> {
    let (Some(tip), Some(from)) = (incoming(tree)?, tree.head()?.commit) else {
        return guards::require_nothing_unfinished(tree);
    };
    // The undo takes the lock several times. Another program that holds it must stop this call before the first.
    IndexLock::acquire(&tree.call, &tree.layout)?.release();
    let paths = match under_way(tree)? {
        Some(note) => edited_since(tree, &note)?,
        None => Vec::new(),
    };
    let syncing = Syncing { from: Hex(from), tip: Hex(tip), paths, is_given_up: true };
    tree.call.check()?;
    tree.call.pass_point_of_no_return();
    // After a failure the note stays, since a commit of half of the merge would drop the base branch's other changes.
    journal.begin(Step::Sync(syncing.clone()))?;
    tree.call.step("restore", || take_back(tree, &syncing))?;
    journal.end()
}

fn edited_since(tree: &Repository, note: &Note) -> Result<Vec<RepoPathBuf>> {
    let written = |file: &PathBuf| fs::symlink_metadata(file).and_then(|found| found.modified());
    let (before, file) = (HashSet::<_>::from_iter(&note.edited_before), note_of(tree));
    let began = written(&file).cannot("inspect", &file)?;
    // An older untracked file was ignored until the merge changed the rules.
    let is_new = |path: &RepoPathBuf| {
        !path.is_within(own_folders::BOOKKEEPING) && written(&path.under(tree.top())).is_ok_and(|time| time > began)
    };
    let files = tree.file_statuses()?.into_iter().filter(|(path, _)| !before.contains(path));
    Ok(files.filter(|(path, status)| *status != FileStatus::Untracked || is_new(path)).map(|(path, _)| path).collect())
}

/// After a kill, and perhaps after more work. A merge that got as far as leaving its conflicts stays.
pub fn recover(tree: &Repository, syncing: &Syncing) -> Result<()> {
    match (incoming(tree)? == Some(syncing.tip.0), syncing.is_given_up) {
        (true, true) => take_back(tree, syncing),
        (true, false) => {
            submodules::follow(tree, Some(syncing.from.0), syncing.tip.0);
            fs::write(reminder_of(tree), "").cannot("write", &reminder_of(tree))
        }
        (false, false) if has_traces(tree, syncing)? => take_back(tree, syncing),
        // Where nothing of the merge is left, an edit is simply the agent's.
        (false, false) => conclude(tree),
        (false, true) => finish_taking_back(tree, syncing),
    }
}

fn has_traces(tree: &Repository, Syncing { from, tip, paths, .. }: &Syncing) -> Result<bool> {
    let (mut theirs, paths) = (tree.changes(Some(from.0), tip.0)?, HashSet::<_>::from_iter(paths));
    theirs.retain(|change| paths.contains(&change.path) && change.path.under(tree.top()).exists());
    Ok(tree.unfinished()?.is_none() && !(holding(tree, &theirs)?.is_empty() && unmerged(tree)?.is_empty()))
}

/// The paths at which no file differs from the change's new side.
fn holding(tree: &Repository, changes: &[Change]) -> Result<HashSet<RepoPathBuf>> {
    let files = overwrite::files(changes, |change| change.new);
    let unlike: HashSet<_> = tree.differing(&files)?.into_iter().collect();
    Ok(files.into_iter().map(|(path, _)| path.to_owned()).filter(|path| !unlike.contains(path)).collect())
}

/// Puts the noted paths and the staged ones back to HEAD's, and ends the merge. Can be repeated from any point.
fn take_back(tree: &Repository, syncing @ Syncing { from, paths, .. }: &Syncing) -> Result<()> {
    let head = tree.head()?;
    let (Some(branch), true) = (&head.branch, head.commit == Some(from.0)) else { return Ok(()) };
    let before = HashSet::<_>::from_iter(staying(tree, syncing)?);
    let staged = tree.staged_paths()?;
    let paths: HashSet<_> = paths.iter().chain(&staged).filter(|path| !before.contains(*path)).collect();
    let entries_in = |tree_id| -> Result<Vec<_>> {
        Ok(tree.changes(None, tree_id)?.into_iter().filter(|file| paths.contains(&file.path)).collect())
    };
    let (committed, merged) =
        (entries_in(from.0)?, tree.merged_files()?.map(entries_in).transpose()?.unwrap_or_default());
    let (as_committed, as_merged) = (holding(tree, &committed)?, holding(tree, &merged)?);

    let mut doomed = Vec::new();
    for path in paths.iter().filter(|path| !as_committed.contains(**path)) {
        doomed.extend(confined::inspect(tree.top(), path)?.filter(|found| !found.is_dir()).map(|_| (*path).clone()));
    }
    let edited = sorted(doomed.iter().filter(|path| !as_merged.contains(*path)).cloned().collect());
    discarded::keep_copies(tree, tree.top(), branch, Some(*from), edited)?;
    fault::point("sync-edits-kept");
    doomed.iter().try_for_each(|path| confined::delete(tree.top(), path))?;
    fault::point("sync-files-deleted");
    // The files come before the index, so that a repetition still finds the staged paths.
    let is_missing = |path: &RepoPathBuf| fs::symlink_metadata(path.under(tree.top())).is_err();
    let missing = overwrite::files(&committed, |file| file.new).into_iter().map(|(path, _)| path.to_owned());
    tree.give_up_merge(&missing.filter(is_missing).collect::<Vec<_>>())?;
    fault::point("sync-given-up");
    finish_taking_back(tree, syncing)
}

fn finish_taking_back(tree: &Repository, syncing: &Syncing) -> Result<()> {
    submodules::follow_except(tree, Some(syncing.tip.0), syncing.from.0, &staying(tree, syncing)?);
    remove::file(&note_of(tree))
}

/// What was uncommitted before the merge, if that is a sync's.
fn staying(tree: &Repository, Syncing { from, tip, .. }: &Syncing) -> Result<Vec<RepoPathBuf>> {
    let note = journal::read_note::<Note>(&note_of(tree))?.filter(|note| (note.from, note.tip) == (*from, *tip));
    Ok(note.map(|note| note.edited_before).unwrap_or_default())
}
