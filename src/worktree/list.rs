//! What a restarted orchestrator finds. Nothing here writes.

use std::path::{Path, PathBuf};

use super::{
    journal::{Journal, Step},
    site::{self, State},
};
use crate::{
    call::Call,
    error::Result,
    git::{Head, Id, Registration, Repository},
};

/// What a damaged HEAD or branch comes to.
const NOWHERE: Head = Head { branch: None, commit: None };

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
    /// Commits that the root's HEAD lacks.
    pub unmerged_commits: usize,
}

/// Every linked worktree, sorted by path. None outside a repository.
pub fn list(root: &Path, call: &Call) -> Result<Vec<WorktreeInfo>> {
    let Some(root) = Repository::containing(root, call)? else { return Ok(Vec::new()) };
    let (mut registrations, root_head) = (Registration::all(&root.layout)?, root.head()?.commit);
    registrations.sort_by(|a, b| a.folder.as_os_str().cmp(b.folder.as_os_str()));
    registrations.into_iter().map(|registration| describe(&root, root_head, registration)).collect()
}

fn describe(root: &Repository, root_head: Option<Id>, registration: Registration) -> Result<WorktreeInfo> {
    let head = site::or_harmless(root.registered(&registration).head(), NOWHERE)?;
    Ok(WorktreeInfo {
        condition: site::or_harmless(condition(root, &registration.folder), Condition::Broken)?,
        is_locked: registration.is_locked(),
        unmerged_commits: site::or_harmless(
            head.commit.map_or(Ok(0), |commit| root.count_commits(commit, root_head)),
            0,
        )?,
        head,
        folder: registration.folder,
    })
}

fn condition(root: &Repository, folder: &Path) -> Result<Condition> {
    let is_being_created = || Ok(matches!(Journal::of(&root.layout, folder).pending()?, Some(Step::Create(_))));
    Ok(match site::state(root, folder)? {
        State::Missing(_) => Condition::Missing,
        State::Foreign(_) => Condition::Broken,
        State::Live(tree, _) if !tree.layout.index().exists() && is_being_created()? => Condition::Broken,
        State::Live(tree, _) if site::is_half_made(&tree)? || tree.head()? == NOWHERE => Condition::Broken,
        State::Live(tree, _) if tree.is_clean()? => Condition::Clean,
        State::Live(..) => Condition::Dirty,
    })
}
