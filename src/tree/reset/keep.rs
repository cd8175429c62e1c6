//! What a reset would lose, as discarded work. The files are copied, since the worktree stays.

use std::{fs, path::Path};

use super::{
    plan::{Plan, Resetting},
    state::Line,
};
use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        copy::{Copier, Original},
        platform,
        walk::{self, Choice},
    },
    git::Repository,
    tree::{
        discarded::{Entry, Files, Work},
        guards,
        lock::WorktreeLock,
    },
    worktree::transfer::saved::ids,
};

/// Writes nothing yet. `None` if the new state has all that the worktree has.
pub fn entry(lock: &WorktreeLock, tree: &Repository, plan: &Plan, resetting: &Resetting) -> Result<Option<Entry>> {
    let (now, Resetting { branch, safe, .. }) = (plan.now, resetting);
    let is_lost_file = |line: &Line| {
        now.listed.binary_search(&line.path).is_ok() && line.entry() != plan.disk.get(&line.path).copied()
    };
    // What is staged as it is on disk goes with its file.
    let is_lost_entry =
        |line: &Line| line.entry() != plan.index.get(&line.path).copied() && now.state.file(&line.path) != Some(line);
    let has_strays = !now.repositories.is_empty() || !plan.ignored.is_empty();
    let mut files = Files::default();
    if has_strays {
        guards::require_nobody_inside(&lock.root, &lock.folder)?;
    }
    if has_strays || now.state.files.iter().any(is_lost_file) || now.state.staged.iter().any(is_lost_entry) {
        files = Files::uncommitted(tree)?.and(now.repositories.iter().chain(&plan.ignored).cloned());
    }
    // The registration stays, so its commits are at risk only if HEAD is away from the branch, or holds a stash back.
    let is_away = now.is_off_branch || now.series.is_some() || now.state.unfinished.is_some();
    let registration = lock.registration()?.filter(|_| is_away);
    let safe = [ids(safe), plan.target.tips()].concat();
    let tip = tree.branch_tip(branch)?;
    let work = Work { branch, tip, is_doomed: true, registration: registration.as_ref(), safe: &safe, files };
    let mut entry = work.into_entry(lock, false)?;
    entry.iter_mut().for_each(|entry| entry.record.has_submodules = false);
    Ok(entry)
}

/// The files come last, since they make the entry complete.
pub fn fill(root: &Repository, tree: &Repository, entry: &Entry) -> Result<()> {
    entry.write(root)?;
    let (call, git_dir) = (&tree.call, &tree.layout.git_dir);
    let phase = call.phase("keep", None);
    let copy = |from: &Path, to: &Path, paths: &[RepoPathBuf]| {
        let staging = to.with_extension("new");
        fs::create_dir(&staging).cannot("create", &staging)?;
        let copier = Copier { call, from, to: &staging, original: Original::StaysInUse, phase: &phase };
        paths.iter().try_for_each(|path| copier.copy(path))?;
        platform::rename(&staging, to).cannot("create", to)
    };
    if entry.record.has_index {
        let choose = |_: &RepoPath, is_folder| if is_folder { Choice::Skip } else { Choice::Take };
        copy(git_dir, &entry.registration(), &walk::paths(call, git_dir, RepoPath::TOP, choose)?)?;
    }
    if !entry.record.files.is_empty() {
        copy(tree.top(), &entry.files(), &entry.record.files)?;
    }
    phase.finish();
    Ok(())
}
