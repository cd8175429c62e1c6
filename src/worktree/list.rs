//! What a restarted orchestrator finds. Nothing here writes.

use std::path::{Path, PathBuf};

use crate::{
    call::Call,
    error::Result,
    git::{Head, Id, IfDamaged, Registration, Repository},
    tree::{
        folder::{self, FolderState},
        look,
    },
};

/// What a damaged HEAD or branch comes to.
const NOWHERE: Head = Head { branch: None, commit: None };
/// A worktree can come or go while it is looked at, so it takes several looks to call one broken.
const LOOKS: usize = 3;

#[derive(PartialEq, Eq)]
pub enum Condition {
    Clean,
    Dirty,
    Missing,
    Broken,
}

pub struct WorktreeInfo {
    pub folder: PathBuf,
    pub head: Head,
    pub condition: Condition,
    pub is_locked: bool,
    /// Commits that the root's HEAD lacks. `None` if they cannot be counted.
    pub unmerged_commits: Option<usize>,
}

/// Every linked worktree, sorted by path, but for those that a call is making or removing. None outside a repository.
pub fn list(root: &Path, call: &Call) -> Result<Vec<WorktreeInfo>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let (mut registrations, root_head) = (Registration::all(&root.layout)?, root.head()?.commit);
    registrations.sort_by(|a, b| a.folder.as_os_str().cmp(b.folder.as_os_str()));
    let (phase, mut found) = (call.phase("status", Some(registrations.len() as u64)), Vec::new());
    for registration in &registrations {
        found.extend(describe_settled(&root, root_head, registration)?);
        phase.advance(1)?;
    }
    phase.finish();
    Ok(found)
}

fn describe_settled(
    root: &Repository,
    root_head: Option<Id>,
    registration: &Registration,
) -> Result<Option<WorktreeInfo>> {
    let mut looks = 0;
    loop {
        // A worktree that is going can fail a look in any way.
        let info = describe(root, root_head, registration);
        let is_changing = look::is_coming_or_going(root, &registration.folder)?;
        if is_changing || Registration::read(&registration.git_dir)?.is_none_or(|now| now.folder != registration.folder)
        {
            return Ok(None);
        }
        looks += 1;
        if info.as_ref().is_ok_and(|info| info.condition != Condition::Broken) || looks == LOOKS {
            return info.map(Some);
        }
    }
}

fn describe(root: &Repository, root_head: Option<Id>, registration: &Registration) -> Result<WorktreeInfo> {
    let head = root.registered(registration).head().if_damaged(NOWHERE)?;
    let count = head.commit.map_or(Ok(0), |commit| root.count_commits(commit, root_head.as_slice()));
    let unmerged_commits = count.map(Some).if_damaged(None)?.filter(|_| head != NOWHERE);
    let condition = unmerged_commits.map_or(Ok(Condition::Broken), |_| condition(root, &registration.folder));
    Ok(WorktreeInfo {
        condition: condition.if_damaged(Condition::Broken)?,
        is_locked: registration.is_locked(),
        unmerged_commits,
        head,
        folder: registration.folder.clone(),
    })
}

fn condition(root: &Repository, folder: &Path) -> Result<Condition> {
    Ok(match folder::state(root, folder)? {
        FolderState::Missing(_) => Condition::Missing,
        FolderState::Foreign(_) => Condition::Broken,
        FolderState::Live(tree, _) if look::is_half_checked_out(&tree)? => Condition::Broken,
        FolderState::Live(tree, _) if look::status(&tree)?.is_clean() => Condition::Clean,
        FolderState::Live(..) => Condition::Dirty,
    })
}
