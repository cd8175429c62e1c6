//! What a reset would lose, as discarded work. A file that stays, or that the new state has anyway, is not among it.

use super::{plan::Plan, state::Line};
use crate::{
    error::Result,
    fs::RepoPathBuf,
    git::Repository,
    tree::{
        discarded::{DiscardedEntry, Files, Reason, Work},
        guards,
        journal::step::Resetting,
        locked::LockedFolder,
    },
};

/// Writes nothing yet. `None` if the new state has all that the worktree has.
pub fn entry(
    locked: &LockedFolder,
    tree: &Repository,
    plan: &Plan<'_>,
    Resetting { branch, safe, .. }: &Resetting,
) -> Result<Option<DiscardedEntry>> {
    let now = plan.now;
    let differs = |line: &Line| line.entry() != plan.disk.get(&line.path).copied();
    let is_lost_file =
        |line: &Line| now.status.get(&line.path).is_some() && !plan.spared.contains(&line.path) && differs(line);
    // What is staged as it is on disk goes with its file.
    let is_lost_entry =
        |line: &Line| line.entry() != plan.index.get(&line.path).copied() && now.state.file(&line.path) != Some(line);
    let has_strays = !plan.repositories.is_empty() || !plan.ignored.is_empty();
    if has_strays {
        guards::require_nobody_inside(&locked.root, &locked.path)?;
    }
    let mut files = Files::default();
    if has_strays || now.state.files.iter().any(is_lost_file) || now.state.staged.iter().any(is_lost_entry) {
        let is_lost = |path: &RepoPathBuf| !plan.spared.contains(path) && now.state.file(path).is_none_or(differs);
        let strays = plan.repositories.iter().chain(&plan.ignored).cloned();
        files = Files::uncommitted(tree, &now.status)?.keeping(is_lost).and(strays);
    }
    // The registration stays, so its commits are at risk only if HEAD is away from the branch, or holds a stash back.
    let is_away = now.is_off_branch || now.series.is_some() || now.state.unfinished.is_some();
    let registration = locked.registration()?.filter(|_| is_away);
    let safe = [&safe[..], &plan.target.tips()].concat();
    let tip = tree.branch_tip(branch)?;
    let work = Work {
        branch,
        tip,
        is_doomed: true,
        registration: registration.as_ref(),
        safe: &safe,
        reason: Reason::Displaced,
    };
    work.into_entry(locked, files)
}

/// The files come last, since they make the entry complete.
pub fn fill(root: &Repository, tree: &Repository, entry: &DiscardedEntry) -> Result<()> {
    entry.write(root)?;
    entry.copy_registration(tree)?;
    entry.copy_files(&tree.call, tree.top())
}
